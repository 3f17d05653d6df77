"""The real runs of Haxby et al. (2001) through the loop, and nilearn's fit of the whole run."""

import json
import warnings

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn.glm.first_level import make_first_level_design_matrix

from rest2task_app.adaptive.live.protocol import shown_file
from rest2task_app.adaptive.live.run import Request, opened
from testdata.shared import SHARED

HAXBY = SHARED / "real" / "haxby"
TR = 2.5
# The blocks are 35 or 37.5 s apart, so the client reports each onset. The last rest is cut short.
TOML = """\
[scan]
reference = "reference.nii"
[timing]
tr = 2.5
blocks = 8
dummy_volumes = 0
instruction = 0
gap = 0
task = 22.5
rest = 15.3125
[processing]
motion_correction = false
smoothing = 0
despike = "off"
drift = "linear"
[networks]
target = "vt"
maps = {{ vt = "vt.nii", rest = "rest.nii" }}
[space]
axes = ["x"]
tasks = [{tasks}]
"""


def replay(run, folder):
    """The events file that the loop ends with, and the offline contrast of each block."""
    stem = f"sub-01_task-objectviewing_%srun-{run:02d}_"
    bold = nib.load(HAXBY / f"{stem % 'acq-25mm_'}bold.nii.gz")
    events = pd.read_csv(HAXBY / f"{stem % ''}events.tsv", sep="\t")
    frames, export = bold.get_fdata(dtype=np.float32), folder / "export"
    export.mkdir(parents=True)
    vt, gray = (
        nib.load(HAXBY / f"masks/acq-25mm_{n}.nii.gz").get_fdata() > 0 for n in ("vt", "gray")
    )
    bright = frames[..., 0] > 0.2 * frames[..., 0].max()
    masks = {"vt": vt & bright, "rest": gray & ~vt & bright}
    for name, values in {"reference": frames[..., 0], **masks}.items():
        nib.Nifti1Image(values.astype("f4"), bold.affine).to_filename(folder / f"{name}.nii")
    tasks = (f'{{ name = "{n}", at = [{x}] }}' for x, n in enumerate(sorted(events["trial_type"])))
    (folder / "haxby.toml").write_text(TOML.format(tasks=", ".join(tasks)))
    with opened(Request(folder / "haxby.toml", export, folder / "out", "01")) as loop:
        for block, row in enumerate(events.itertuples(), 1):
            shown = {"task": row.trial_type, "onset": row.onset}
            shown_file(loop.files.live, block).write_text(json.dumps(shown))
        for at in range(frames.shape[3]):
            nib.Nifti1Image(frames[..., at], bold.affine).to_filename(export / f"{at + 1}.nii")
            over = loop.step((at + 1) * TR)
        assert over and not loop.history.problems
        loop.finish()
    return pd.read_csv(loop.files.events, sep="\t"), offline(frames, masks, events)


def offline(frames, masks, events):
    times = (np.arange(frames.shape[3]) + 0.5) * TR
    with warnings.catch_warnings(action="ignore"):
        design = make_first_level_design_matrix(
            times, events, "spm", "polynomial", drift_order=1, oversampling=500
        )
    target, other = (
        100 * (m := frames[mask].mean(0, dtype=float)) / m.mean() for mask in masks.values()
    )
    effects = pd.Series(np.linalg.lstsq(design, target - other)[0], design.columns)
    return effects[events["trial_type"]].to_numpy()
