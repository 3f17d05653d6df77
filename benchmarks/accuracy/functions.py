"""Seeded maps and the side of language, in real people.

python -m benchmarks functions [CASE ...] [--work DIR]
"""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.running import command, run_cases
from rest2task_app.models.sidedness import Sides
from rest2task_app.settings import FUNCTION_NAMES
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.images import open_image
from rest2task_app.signal.maps import Contrast, read_map
from rest2task_app.stats.scores import correlation
from testdata.shared import SHARED, script

LABELS = [f"{number:02d}" for number in range(1, 31)]
FOLDS = 5
TOP = 0.02


def written(output: Path, contrast: str, label: str = "01") -> tuple[Path, dict]:
    """A person's map of a contrast, and its sidecar."""
    files = output.glob(f"sub-{label}/func/*contrast-{contrast}_stat-[ze]*")
    sidecar, image = sorted(files, key=lambda path: path.suffix != ".json")
    return image, json.loads(sidecar.read_text())


def values_of(output: Path, contrast: str, grid: Grid, label: str = "01") -> np.ndarray:
    return read_map(written(output, contrast, label)[0], 0, grid)


def hcp30(work: Path) -> pd.DataFrame:
    """Each kind of language map against the measured story-math map. Models are of four folds."""
    shutil.rmtree(folder := work / "hcp30", ignore_errors=True)
    script("real/hcp30/write_bids.py", folder)
    paths = sorted(folder.glob("statmaps/*/func/*storyVsMath*"))
    grid = open_image(paths[0]).grid
    maps = {label: read_map(path, 0, grid) for label, path in zip(LABELS, paths, strict=True)}
    command(rest := folder / "rest", folder / "seeded", "participant")
    for fold in range(FOLDS):
        others = sorted(set(LABELS) - set(patients := LABELS[fold::FOLDS]))
        study = "-d", f"statmaps={folder / 'statmaps'}", "--participant-label", *others
        command(rest, model := folder / f"model{fold}", "group", *study)
        mean = np.mean([maps[label] for label in others], 0)
        (group := model / "storyVsMath.pscalar.nii").write_bytes(
            grid.encode(mean, "storyVsMath")[0]
        )
        chosen = "participant", "--participant-label", *patients
        command(rest, folder / "trained", *chosen, "--model", model / "models/ensemble")
        command(rest, folder / "tailored", *chosen, "--group-map", group)

    story, sides = Contrast("language", "story", "z"), Sides(grid)
    measured = [sides.of_measured(maps[label], story).to_json() for label in LABELS]
    rows = {}
    for kind in ("seeded", "tailored", "trained"):
        output, contrast = folder / kind, "language" if kind == "seeded" else "storyVsMath"
        about = [written(output, contrast, label)[1] for label in LABELS]
        r = [correlation(values_of(output, contrast, grid, n), maps[n]) for n in LABELS]
        good = sum(sidecar["Verdict"]["Level"] == "good" for sidecar in about)
        rows[kind] = {"r": np.mean(r), "good": good}
        rows[kind] |= _agreement([sidecar["Laterality"] for sidecar in about], measured)
    return pd.DataFrame(rows)


def _agreement(said: list[dict], measured: list[dict]) -> dict[str, float]:
    truth = np.array([side["Index"] for side in measured])
    called = np.array([{"left": 1, "right": -1}.get(side["Side"], 0) for side in said])
    low, high = np.transpose([side["Interval90"] for side in said])
    shown = np.array([np.nanmean(np.array(side["MapIndex"], float)) for side in said])
    row = {
        "r of the map's index": correlation(shown, truth),
        "given a side": np.count_nonzero(called),
        "given the wrong side": np.sum(called * truth < 0),
        "interval holds the measured index": np.sum((low <= truth) & (truth <= high)),
        "measured on the left": np.sum(truth > 0.2),
        "measured on the right": np.sum(truth < -0.2),
    }
    for region in ("language", "frontal", "temporal"):
        ours, theirs = (
            np.array([side["Regions"].get(region, side)["Index"] for side in sides], float)
            for sides in (said, measured)
        )
        row[f"r of the {region} index"] = correlation(ours, theirs)
        row[f"RMS error of the {region} index"] = np.sqrt(np.nanmean((ours - theirs) ** 2))
    return row


def _mapped(folder: Path, *options: object, **change: object) -> Path:
    """Write real/lemon1, changed as its script allows, and map its volume."""
    shutil.rmtree(folder, ignore_errors=True)
    runpy.run_path(str(SHARED / "real/lemon1/write_bids.py"))["write"](folder, **change)
    command(folder / "volume", folder / "out", "participant", *options)
    return folder / "out"


def lemon1(work: Path) -> pd.DataFrame:
    """One real run in voxels: its halves, its mirror image, LanA, and what the functions share."""
    whole, mirrored = _mapped(work / "whole"), _mapped(work / "mirrored", mirror=True)
    parts = slice(326), slice(326, None)
    halves = [_mapped(work / f"half{at}", frames=part) for at, part in enumerate(parts)]
    grid = open_image(written(whole, "language")[0]).grid
    lana = read_map(SHARED / "real/atlases/LanA_n806.nii.gz", 0, grid, thresholded=True)
    hand, rows = values_of(whole, "hand", grid), {}
    for name in FUNCTION_NAMES:
        values, flipped = values_of(whole, name, grid), values_of(mirrored, name, grid)
        flipped = flipped.reshape(grid.shape, order="F")[::-1].ravel(order="F")
        top, of_hand = (each >= np.nanquantile(each, 1 - TOP) for each in (values, hand))
        rows[name] = {
            "r of the halves": correlation(*(values_of(half, name, grid) for half in halves)),
            "r with LanA": correlation(values, lana),
            "r with the mirrored run's": correlation(values, flipped),
            "top 2% shared with hand": of_hand[top].mean(),
            "stability": written(whole, name)[1]["Verdict"]["Checks"]["network"]["Value"],
        }
    return pd.DataFrame(rows)


def lesions(work: Path) -> pd.DataFrame:
    """The language map of real/lemon1 under each of ten real masks, all of the left hemisphere."""
    whole, rows = _mapped(work / "whole", "--function", "language"), {}
    grid = open_image(written(whole, "language")[0]).grid
    for mask in (None, *sorted(SHARED.glob("real/lesions/*.nii.gz"))):
        options = "--function", "language", *(("--lesion-mask", mask) if mask else ())
        command(work / "whole/volume", output := work / "whole/lesioned", "participant", *options)
        about = written(output, "language")[1]
        rows[mask.name if mask else "none"] = {
            "coverage": about["Coverage"],
            "verdict": about["Verdict"]["Level"],
            "r": correlation(*(values_of(each, "language", grid) for each in (output, whole))),
            "index": about["Laterality"]["Index"],
            "side": about["Laterality"]["Side"],
        }
    return pd.DataFrame(rows).T


def main() -> None:
    cases = {"hcp30": hcp30, "lemon1": lemon1, "lesions": lesions}
    run_cases("functions", __doc__.splitlines()[0], cases)
