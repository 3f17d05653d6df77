"""The verdicts of the command on scans with and without a fault, simulated and real."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from benchmarks.running import command
from rest2task_app.models.bundle import load_bundle
from rest2task_app.signal.maps import read_map
from rest2task_app.simulate.population import Population
from rest2task_app.simulate.study import save, write_study
from rest2task_app.stats.scores import Z_90
from testdata import faults
from testdata.shared import SHARED, script

PATIENTS = {
    "clean": (60, faults.clean),
    "right-dominant": (30, faults.clean),
    "white noise": (10, faults.white_noise),
    "smooth noise": (20, faults.smooth_noise),
    "displaced by 15 mm": (20, faults.displaced),
    "silent lesion": (20, faults.silent_lesion),
    "two noisy minutes": (20, faults.short_and_noisy),
    "turned by 18 degrees": (20, faults.turned),
}


def train(rest: Path, output: Path, *options: object) -> list[str]:
    """Return who was left out."""
    command(rest, output, "group", "-d", f"statmaps={rest.with_name('statmaps')}", *options)
    return pd.read_csv(output / "group/exclusions.tsv", sep="\t")["participant_id"].tolist()


def outcome(output: Path, label: str) -> dict[str, float]:
    """The worst of a person's verdicts, and the checks that any of their maps did not pass."""
    paths = output.glob(f"sub-{label}/func/*.json")
    verdicts = [json.loads(path.read_text())["Verdict"] for path in paths]
    levels = {verdict["Level"] for verdict in verdicts}
    checks = (check for verdict in verdicts for check in verdict["Checks"].items())
    failed = {name: 1 for name, check in checks if check["Level"] in ("caution", "poor")}
    return {"good": levels == {"good"}, "poor": "poor" in levels, **failed}


def counted(rows: list[dict[str, object]], by: list[str]) -> pd.DataFrame:
    groups = pd.DataFrame(rows).fillna(0).groupby(by, sort=False)
    return groups.sum().astype(int).assign(people=groups.size())


def simulated(work: Path) -> pd.DataFrame:
    """Patients at 10 mm, with a model of 20 people and with that model's language map."""
    population, folder = Population(10), work / "simulated"
    shutil.rmtree(folder, ignore_errors=True)
    write_study(folder, population, [f"t{n:02d}" for n in range(20)], repeats=1)
    train(folder / "fmriprep", folder / "trained")
    bundle = load_bundle(model := folder / "trained/models/ensemble")
    save(story := folder / "story.nii.gz", bundle.grid, bundle.fit.mean[1])
    measured = {
        (kind, label): faults.write_scan(
            folder / "patients", population, label, fault, "right" in kind
        )
        for at, (kind, (count, fault)) in enumerate(PATIENTS.items())
        for label in (f"{at}x{n:02d}" for n in range(count))
    }
    rows = []
    for source, option in (("model", ("--model", model)), ("group map", ("--group-map", story))):
        command(folder / "patients", output := folder / source, "participant", *option)
        for (kind, label), maps in measured.items():
            row = {"with": source, "scan": kind, **outcome(output, label)}
            if source == "model":
                sidecar = next(output.glob(f"sub-{label}/func/*story_stat-z*.json"))
                row[f"called {json.loads(sidecar.read_text())['Laterality']['Side']}"] = 1
                row["per mille inside"] = 1000 * _inside(output, label, population, maps)
            rows.append(row)
    table = counted(rows, ["with", "scan"])
    table["per mille inside"] //= table["people"]
    return table.T


def _inside(output: Path, label: str, population: Population, measured: np.ndarray) -> float:
    """The share of one run's values that lie in the 90% interval."""
    predicted, sd = (
        np.array([read_map(path, 0, population.grid) for path in sorted(paths)])
        for paths in (output.glob(f"sub-{label}/func/*stat-{s}_*.nii.gz") for s in ("z", "sd"))
    )
    errors = np.abs(measured - predicted) / sd
    return float(np.mean(errors[np.isfinite(errors)] <= Z_90))


def real(work: Path) -> pd.DataFrame:
    """Each third of real/hcp30 is predicted by a model of the others, as it is and with faults."""
    folder, rows = work / "real", []
    shutil.rmtree(folder, ignore_errors=True)
    script("real/hcp30/write_bids.py", folder)
    labels = [f"{n:02d}" for n in range(1, 31)]
    scans = {"hcp30": folder / "rest", **dict(_changed_copies(folder))}
    for third in range(3):
        patients, trained = labels[third::3], folder / f"trained{third}"
        train(folder / "rest", trained, "--participant-label", *sorted(set(labels) - set(patients)))
        for kind, rest in scans.items():
            options = "--model", trained / "models/ensemble", "--participant-label", *patients
            command(rest, output := folder / f"out {kind}", "participant", *options)
            rows += [{"scan": kind, **outcome(output, label)} for label in patients]
    script("real/lemon1/write_bids.py", folder / "lemon1")
    shutil.copy(SHARED / "real/atlases/LanA_n806.nii.gz", language := folder / "language.nii.gz")
    command(folder / "lemon1/volume", folder / "out lemon1", "participant", "--group-map", language)
    rows.append({"scan": "lemon1", **outcome(folder / "out lemon1", "01")})
    return counted(rows, ["scan"]).T


def _changed_copies(folder: Path) -> Iterator[tuple[str, Path]]:
    rng = np.random.default_rng(0)
    changes = {
        "sides swapped": lambda series: np.roll(series, 180, 1),
        "parcels shifted in time": lambda series: np.column_stack(
            [np.roll(column, rng.integers(len(column))) for column in series.T]
        ),
    }
    for kind, change in changes.items():
        for path in (copy := shutil.copytree(folder / "rest", folder / kind)).rglob("*.nii"):
            image = nib.load(path, mmap=False)
            series = change(image.get_fdata(dtype=np.float32))
            nib.Cifti2Image(series, image.header, image.nifti_header).to_filename(path)
        yield kind, copy


def training(work: Path) -> pd.DataFrame:
    """Who is left out of five simulated studies of 24 people, and of the real ones."""
    shutil.rmtree(folder := work / "training", ignore_errors=True)
    kinds = ["maps 50 times too large", "one map reversed", "maps of noise", "rest of noise"]
    kinds += ["right-dominant"] * 4 + ["clean"] * 16
    rows, labels = [], [f"{n:02d}" for n in range(len(kinds))]
    for seed in range(5):
        population, study, rng = (
            Population(10, seed=seed),
            folder / str(seed),
            np.random.default_rng(seed),
        )
        write_study(study, population, labels, repeats=1, mirrored=labels[4:8])
        for at, path in enumerate(sorted(study.glob("statmaps/sub-0[012]/func/*"))):
            values = read_map(path, 0, population.grid)
            noise = 2 * population.noise(rng, 1, 8)[0]
            changed = (50 * values, -values if at == 3 + seed % 3 else values, noise)[at // 3]
            save(path, population.grid, changed)
        faults.write_scan(study / "fmriprep", population, "03", faults.smooth_noise)
        left_out = train(study / "fmriprep", study / "out", "--steps", "train")
        rows += [
            {"person": k, "left out": f"sub-{n}" in left_out}
            for n, k in zip(labels, kinds, strict=True)
        ]
    for name in ("hcp30", "mdtb24_voxels"):
        script(f"real/{name}/write_bids.py", folder / name)
        left_out = train(folder / name / "rest", folder / name / "out", "--steps", "train")
        rows += [
            {"person": name, "left out": p.name in left_out}
            for p in (folder / name).glob("rest/sub-*")
        ]
    return counted(rows, ["person"])
