"""A tiny fMRIPrep folder with planted responses, and nilearn's answer for it."""

import json
import zlib

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.glm.first_level import FirstLevelModel

from rest2task_app.signal.confounds import MOTION, TISSUE
from rest2task_app.simulate.study import describe
from tests.e2e.glm.tasks import response
from tests.support import rest2task

SPACE = "space-MNI152NLin2009cAsym"
TR, FRAMES, SHAPE = 2.0, 90, (10, 10, 9)
AFFINE = np.diag([3.0, 3.0, 3.0, 1])
MASK = np.pad(np.ones((6, 6, 5), bool), 2)
BLOCKS = {"face": (10, 70, 130), "house": (40, 100, 156)}
HALVES = np.indices(SHAPE)[0] < 5, np.indices(SHAPE)[0] >= 5  # where each condition responds
PERCENT = 2.0
CONTRASTS = {"face", "house", "faceMinusHouse"}  # of BLOCKS, without a stats model


def events_text(blocks=BLOCKS, duration=12):
    rows = sorted((onset, name) for name, onsets in blocks.items() for onset in onsets)
    return "onset\tduration\ttrial_type\n" + "".join(f"{o}\t{duration}\t{n}\n" for o, n in rows)


def weighted(name, **weights):
    conditions = [f"trial_type.{condition}" for condition in weights]
    return {"Name": name, "ConditionList": conditions, "Weights": [*weights.values()], "Test": "t"}


def stats_model(x=("trial_type.*", 1), instructions=(), **node):
    node = node or {"Contrasts": [weighted("difference", face=1, house=-1)]}
    run = {
        "Level": "Run",
        "Name": "run",
        "GroupBy": ["run", "subject"],
        "Transformations": {"Transformer": "pybids-transforms-v1", "Instructions": [*instructions]},
        "Model": {"Type": "glm", "X": [*x]},
    }
    return {"Name": "test", "BIDSModelVersion": "1.0.0", "Nodes": [run | node]}


def with_derivatives(table):
    motion = table[list(MOTION)]
    return pd.concat(
        [motion, motion.diff().fillna(0).add_suffix("_d"), table.filter(TISSUE)], axis=1
    )


def nilearn_model(tr, mask, **changes):
    settings = {"hrf_model": "spm + derivative", "high_pass": 1 / 128, "smoothing_fwhm": 5}
    return FirstLevelModel(t_r=tr, mask_img=mask, **(settings | changes))


class Lab:
    def __init__(self, root):
        self.root, self.raw, self.out = root, root / "raw", root / "out"
        self.fmriprep = self.raw / "derivatives" / "fmriprep"
        describe(self.fmriprep)
        (self.raw / "dataset_description.json").write_text('{"Name": "raw"}')

    def path(self, name, ending, root=None):
        levels = [part for part in name.split("_") if part.startswith(("sub-", "ses-"))]
        folder = (root or self.fmriprep).joinpath(*levels, "func")
        folder.mkdir(parents=True, exist_ok=True)
        return folder / "_".join(filter(None, (name, ending)))

    def events(self, name):
        return self.path(name, "events.tsv", self.raw)

    def confounds(self, name):
        return self.path(name, "desc-confounds_timeseries.tsv")

    def bold(self, name, space=SPACE):
        return self.path("_".join(filter(None, (name, space))), "desc-preproc_bold.nii.gz")

    def add(self, name, blocks=BLOCKS, start=0.0, space=SPACE, duration=12, noise=1.0, seed=None):
        rng = np.random.default_rng(zlib.crc32((seed or name).encode()))
        signal = noise * rng.standard_normal((*SHAPE, FRAMES))
        for half, onsets in zip(HALVES, blocks.values(), strict=False):
            signal[half] += PERCENT * response(start + TR * np.arange(FRAMES), onsets, duration)
        bold = self.bold(name, space)
        nib.Nifti1Image((1000 + 10 * signal).astype(np.float32), AFFINE).to_filename(bold)
        mask = str(bold).replace("preproc_bold", "brain_mask")
        nib.Nifti1Image(MASK.astype(np.uint8), AFFINE).to_filename(mask)
        self.set_sidecar(name, space, StartTime=start)
        table = pd.DataFrame(rng.normal(0, 0.001, (FRAMES, 8)), columns=[*MOTION, *TISSUE])
        table.to_csv(self.confounds(name), sep="\t", index=False)
        self.events(name).write_text(events_text(blocks, duration))
        return name

    def plant(self, name, *courses, noise=0.1):
        """Replace a run's data: each half of the image follows a time course, in percent."""
        signal = noise * np.random.default_rng(0).standard_normal((*SHAPE, len(courses[0])))
        for half, course in zip(HALVES, courses, strict=False):
            signal[half] += course
        image = nib.Nifti1Image((1000 + 10 * signal).astype(np.float32), AFFINE)
        image.to_filename(self.bold(name))
        table = np.random.default_rng(1).normal(0, 0.001, (len(courses[0]), 6))
        pd.DataFrame(table, columns=MOTION).to_csv(self.confounds(name), sep="\t", index=False)

    def write_events(self, name, **columns):
        pd.DataFrame(columns).to_csv(self.events(name), sep="\t", index=False, na_rep="n/a")

    def halves(self, name, contrast, stat="effect"):
        """A map's mean in each half of the brain."""
        values = self.map(name, contrast, stat)
        return [values[MASK & half].mean() for half in HALVES]

    def design_sidecar(self, name):
        return json.loads(self.path(name, f"{SPACE}_design.json", self.out).read_text())

    def set_sidecar(self, name, space=SPACE, **keys):
        path = self.bold(name, space).with_suffix("").with_suffix(".json")
        path.write_text(json.dumps({"RepetitionTime": TR} | keys))

    def change_confounds(self, name, change):
        table = change(pd.read_csv(self.confounds(name), sep="\t"))
        table.to_csv(self.confounds(name), sep="\t", index=False, na_rep="n/a")

    def change_bold(self, name, change):
        values = nib.load(self.bold(name)).get_fdata(dtype=np.float32)
        change(values)
        nib.Nifti1Image(values, AFFINE).to_filename(self.bold(name))

    def model(self, content):
        (path := self.root / "model-test_smdl.json").write_text(json.dumps(content))
        return "--stats-model", path

    def glm(self, *options, **checks):
        return rest2task(self.raw, self.out, "participant", "--steps", "glm", *options, **checks)

    def output(self, name, contrast, stat="z", space=SPACE, extension=".nii.gz"):
        ending = f"contrast-{contrast}_stat-{stat}_desc-measured_statmap{extension}"
        return self.path("_".join(filter(None, (name, space))), ending, self.out)

    def map(self, *names, **more):
        return nib.load(self.output(*names, **more)).get_fdata()

    def sidecar(self, name, contrast):
        return json.loads(self.output(name, contrast, extension=".json").read_text())

    def design(self, name):
        return pd.read_csv(self.path(name, f"{SPACE}_design.tsv", self.out), sep="\t")

    def contrasts(self, name):
        paths = self.out.glob(f"sub-*/**/{name}_{SPACE}_*stat-z*.nii.gz")
        return {path.name.split("contrast-")[1].split("_")[0] for path in paths}

    def nilearn(self, names, kept=None, confounds=with_derivatives, **changes):
        tables = [confounds(pd.read_csv(self.confounds(name), sep="\t")) for name in names]
        return nilearn_model(TR, nib.Nifti1Image(MASK.astype(np.uint8), AFFINE), **changes).fit(
            [self.bold(name) for name in names],
            [pd.read_csv(self.events(name), sep="\t") for name in names],
            tables,
            sample_masks=kept,
        )
