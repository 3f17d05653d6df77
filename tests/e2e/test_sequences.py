"""Random sequences of commands into one folder: whatever looks current is what a fresh folder would hold.

The oracle knows nothing of the record. It runs each command into an empty folder as well, and says
which of those folders may account for each visible file.
"""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rest2task_app.simulate.population import Population
from rest2task_app.simulate.study import save, write_study
from tests.e2e.patients import near
from tests.e2e.runtime.helpers import finish, group, start
from tests.e2e.transforms import write_anatomy
from tests.support import rest2task, table, train

LABELS = list("12345678")
STEPS = 14


class Killed(BaseException):
    """Nothing in the product catches it, so a command stops where it stands."""


@pytest.fixture(scope="module", autouse=True)
def quick():
    """A report stands here for the maps that it shows, which takes no drawing."""

    def page(content):
        maps = [p.values for session in content.sessions for p in session.predictions]
        return hashlib.sha256(np.array(maps).tobytes()).hexdigest()

    def group_page(content, text, analyses, notices):
        tables = [*(content.summary.tables.values() if content and content.summary else ())]
        return repr((content and content.methods, content and len(content.sample), tables, notices))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rest2task_app.stats.inference.RESAMPLES", 5)
        patch.setattr("rest2task_app.reports.participant.participant_report", page)
        patch.setattr("rest2task_app.reports.group.group_report", group_page)
        yield


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    root, population = tmp_path_factory.mktemp("world"), Population(mm=20, networks=6)
    write_study(root, population, LABELS, frames=110, repeats=1)
    for seed, name in enumerate(("clinic", "rescanned")):
        population.seed = seed
        write_study(root / name, population, ["p"], frames=110, repeats=0)
        write_anatomy(root / name / "fmriprep/sub-p/anat", "sub-p")
    save(root / "lesion.nii.gz", population.grid, np.uint8(near(population, (30, -20, 30), 30)))
    save(root / "empty.nii.gz", population.grid, np.zeros(population.grid.size, np.uint8))
    people = pd.DataFrame({"participant_id": LABELS, "age": np.arange(8.0)})
    people.to_csv(root / "fmriprep/participants.tsv", sep="\t", index=False)
    for name, options in (("all", ()), ("fewer", ("--contrast", "hand"))):
        train(root, root / name, "--steps", "train", "-w", root / "work", *options)
    return root


def draw(world, rng):
    """Return a command without its output folder, and whether it writes reports."""

    def one(*choices):
        return choices[rng.integers(len(choices))]

    if rng.random() < 0.5:
        model = one(
            *(("--model", world / name / "models/ensemble") for name in ("all", "fewer")), ()
        )
        story = next(world.glob("statmaps/sub-1/func/*story*"))
        masks = (
            ("--lesion-mask", world / f"{name}.nii.gz") for name in ("lesion", "lesion", "empty")
        )
        options = (
            *one(model, model, ("--group-map", story)),
            *one((), (), *masks),
            *one((), ("--t1w",)),
        )
        return (world / one("clinic", "clinic", "rescanned") / "fmriprep", "participant", *options)
    start = (
        world / "fmriprep",
        "group",
        "-d",
        f"statmaps={world / 'statmaps'}",
        "-w",
        world / "work",
    )
    if rng.random() < 0.25:
        return (
            *start,
            "--steps",
            "traits",
            "--traits",
            "age",
            "--permutations",
            9,
            "--maps",
            "ensemble",
        )
    people = one((), (), ("--participant-label", *LABELS[:6]))
    steps = one(
        ("--folds", 2), ("--folds", 2), ("--folds", 3), ("--folds", 99), ("--steps", "train")
    )
    return (*start, *people, *steps, *one((), ("--contrast", "hand")))


def run(command, out, reports):
    """Return whether the command ended well."""
    try:
        rest2task(command[0], out, *command[1:], reports=reports)
    except AssertionError as error:
        assert "rest2task: error" in str(error)
        return False
    return True


def visible(out):
    """The results that a user sees, without the names under which the folder knows its sources."""
    found = {}
    for path in (path for path in out.rglob("*") if path.is_file()):
        name, content = path.relative_to(out), path.read_bytes()
        if name.parts[0].startswith(("sub-", "group", "models")) and "/." not in f"/{name}":
            if path.suffix == ".json":
                about = json.loads(content)
                content = json.dumps(
                    {k: v for k, v in about.items() if k not in ("Sources", "SpatialReference")}
                )
            found[name.as_posix()] = content
    return found


def agree(ours, fresh):
    return all(fresh.get(name) == content for name, content in ours.items())


def only(files, *starts):
    return {name: content for name, content in files.items() if name.startswith(starts)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("REST2TASK_SEQUENCES", 4))))
def test_whatever_looks_current_is_what_a_fresh_folder_would_hold(
    world, tmp_path, monkeypatch, seed
):
    rng, out, fsync = np.random.default_rng(seed), tmp_path / "out", os.fsync
    studies, predictions, ever = [], [], set()

    def fresh(*commands):
        shutil.rmtree(folder := tmp_path / "fresh", ignore_errors=True)
        for command in commands:
            run(command, folder, True)
        return visible(folder)

    for _ in range(STEPS):
        command, reports = draw(world, rng), rng.random() < 0.7
        writes = iter(range(rng.integers(1, 60) if rng.random() < 0.25 else 10**9))

        def dying(file, writes=writes):
            if next(writes, None) is None:
                raise Killed
            fsync(file)

        before, ended = visible(out), None
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(os, "fsync", dying)
            ended = run(command, out, reports)
        now = visible(out)
        (predictions if command[1] == "participant" else studies).append(command)

        # The study's files come from one training, and perhaps from an analysis of its maps.
        analysis = next((c for c in reversed(studies) if "traits" in c), None)
        trainings = [c for c in reversed(studies) if "traits" not in c]
        study = only(now, "group", "models", *(f"sub-{label}/" for label in LABELS))
        study = {n: c for n, c in study.items() if "exclusions" not in n}
        analysed = [analysis] * any("traits" in name for name in study)
        source = next((c for c in trainings if agree(study, fresh(c, *analysed))), None)
        assert source or not study, command
        if ended and command[1] == "group" and "traits" not in command and "train" not in command:
            assert source == command
            assert only(fresh(command), "sub-", "group/", "models").keys() <= now.keys()

        # Each method's maps come from one prediction. If that was the last, it left no others.
        def outcomes(source=source):
            """A command that names no model took the folder's, or mapped functions without one."""
            for c in reversed(predictions):
                if source and not {"--model", "--group-map"} & {*c}:
                    yield fresh(source, c)
                yield fresh(c)

        for desc in ("ensemble", "tailored", "seeded"):
            maps = {n: c for n, c in only(now, "sub-p/").items() if f"desc-{desc}" in n}
            assert not maps or any(agree(maps, files) for files in outcomes()), command
            option = {"ensemble": "--model", "tailored": "--group-map"}.get(desc)
            if ended is not None and option in command:
                assert maps == only(fresh(command), "sub-p/"), command
        if "sub-p.html" in now:
            shown = (only(files, "sub-p") for files in outcomes())
            assert any("sub-p.html" in files and agree(files, now) for files in shown), command

        # Nothing that was ever shown is lost.
        ever |= {
            content for name, content in before.items() if name.endswith((".gz", ".safetensors"))
        }
        assert ever <= {path.read_bytes() for path in out.rglob("*") if path.is_file()}, command


def test_a_second_group_job_waits_for_the_first(world, tmp_path):
    out = tmp_path / "out"
    for job in [start(*group(world, out), "--random-seed", seed) for seed in (1, 2)]:
        finish(job)
    folds = table(out, "folds").set_index("participant_id")["fold"]
    sidecars = list(out.glob("sub-*/func/*.json"))
    assert {path.parts[-3] for path in sidecars} == {f"sub-{label}" for label in LABELS}
    assert all(json.loads(p.read_text())["Fold"] == folds[Path(p).parts[-3]] for p in sidecars)
