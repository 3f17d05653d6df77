"""How often the side that is called is right, undetermined or wrong, in simulated people.

    python -m benchmarks laterality WORK_DIR [--training 20] [--people 16] [--mm 10]

Each row is a model and a kind of unseen person. `held` counts the people whose measured index
lies in the 90% interval. The language network is in the left hemisphere unless it is mirrored.
"""

import argparse
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.running import command
from rest2task_app.signal.maps import read_map
from rest2task_app.signal.regions import language_regions
from rest2task_app.simulate.population import LANGUAGE_MM, Population
from rest2task_app.simulate.study import SPACE, save, write_study
from rest2task_app.stats.laterality import map_index

LESION_MM = 18
LANGUAGE = "**/*contrast-story_stat-z*_statmap"


def labels(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number:02d}" for number in range(count)]


def train(root: Path, population: Population, count: int, mirrored: float, null: bool) -> Path:
    """With `null`, the task maps are of other people than the rest."""
    people = labels("t", count)
    write_study(root, population, people, repeats=1, mirrored=people[: round(mirrored * count)])
    if null:
        for path in sorted((root / "statmaps").glob("sub-*/func/*")):
            stranger = np.random.default_rng(int(path.name[5:7]))
            person = population.person(stranger, stranger.random() < mirrored)
            at = ["faces", "story", "hand"].index(path.name.split("contrast-")[1].split("_")[0])
            save(path, population.grid, population.measure(person, stranger)[at].astype("f4"))
    command(root / "fmriprep", root / "out", "group", "-d", f"statmaps={root / 'statmaps'}")
    return root / "out" / "models"


def write_patients(root: Path, population: Population, count: int) -> None:
    """Left, right, and each of the two with a lesion in one node of their own language network."""
    kinds = {kind: labels(kind, count) for kind in ("left", "right")}
    kinds |= {f"{kind}lesion": labels(f"{kind}lesion", count // 2) for kind in kinds}
    everyone = [label for own in kinds.values() for label in own]
    write_study(
        root, population, everyone, repeats=1, mirrored=kinds["right"] + kinds["rightlesion"]
    )
    for at, label in enumerate(kinds["leftlesion"] + kinds["rightlesion"]):
        node = LANGUAGE_MM[at % len(LANGUAGE_MM)] * (1 if "left" in label else -1, 1, 1)
        inside = np.linalg.norm(population.grid.geometry.points - node, axis=1) < LESION_MM
        name = f"sub-{label}/anat/sub-{label}_{SPACE}_label-lesion_roi.nii.gz"
        save(root / "fmriprep" / name, population.grid, inside.astype(np.uint8))


def outcomes(patients: Path, output: Path, population: Population) -> Iterator[dict[str, object]]:
    for path in sorted(output.glob("**/*contrast-[sl]*_stat-z*.json")):  # story, or language
        subject, found = path.name.split("_")[0], json.loads(path.read_text())["Laterality"]
        kind = subject.removeprefix("sub-").rstrip("0123456789")
        measured = next((patients / "statmaps" / subject).glob(f"{LANGUAGE}.nii.gz"))
        region = language_regions(grid := population.grid)["language"]
        index = map_index(read_map(measured, 0, grid), grid, region)
        (low, high), true = found["Interval90"], kind.startswith(found["Side"])
        yield {
            "person": kind,
            "correct": true,
            "undetermined": found["Side"] == "undetermined",
            "wrong": not true and found["Side"] != "undetermined",
            "held": np.nan if low is None else float(low <= index <= high),
            "map on own side": (found["MapIndex"][2] > 0) == kind.startswith("left"),
        }


def rates(work: Path, population: Population, training: int, people: int) -> pd.DataFrame:
    write_patients(patients := work / "patients", population, people)
    usual = train(work / "usual", population, training, 0, False)
    maps = sorted((work / "usual" / "statmaps").glob(f"{LANGUAGE}.nii.gz"))
    mean = np.mean([read_map(path, 0, population.grid) for path in maps], 0)
    save(work / "story.nii.gz", population.grid, mean)
    sources = {"all left": ("--model", usual / "ensemble")}
    for name, mirrored, null in (
        ("10% right", 0.1, False),
        ("30% right", 0.3, False),
        ("tasks unrelated to rest", 0.1, True),
    ):
        models = train(work / f"study{len(sources)}", population, training, mirrored, null)
        sources[name] = ("--model", models / "ensemble")
    sources["group mean"] = ("--model", usual / "groupmean")
    sources["tailored"] = ("--group-map", work / "story.nii.gz")
    sources["seeded"] = ("--function", "language")
    rows = []
    for name, options in sources.items():
        shutil.rmtree(output := work / "predicted", ignore_errors=True)
        command(patients / "fmriprep", output, "participant", *options)
        rows += [{"model": name, **row} for row in outcomes(patients, output, population)]
    groups = pd.DataFrame(rows).groupby(["model", "person"], sort=False)
    return groups.sum().assign(people=groups.size())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--training", type=int, default=20)
    parser.add_argument("--people", type=int, default=16)
    parser.add_argument("--mm", type=int, default=10)
    given = parser.parse_args()
    print(rates(given.work, Population(given.mm), given.training, given.people).to_string())
