"""Contrasts between all networks, pooled experiments, and the exclusion for motion."""

import json
import shutil

import numpy as np
import pytest

from rest2task_app.adaptive.analysis.outliers import high_outliers
from rest2task_app.adaptive.config import read_experiment
from rest2task_app.adaptive.live.preparation import Paths
from rest2task_app.adaptive.search.glm import responses
from tests.adaptive.bench import DEFAULTS, SMALL, TOML, Session, adaptive, read_tsv

RESPONSES = {"a": np.array([2.0, 1, 0]), "b": np.array([0.0, 0.5, 2]), "c": np.array([0.0, 2, 0.5])}
# Each experiment's people, networks and target. They share sub-02.
EXPERIMENTS = {"one": (("01", "02"), "ab", "a"), "two": (("02", "03"), "cba", "b")}


class Planted:
    """Each network has a response of its own to the three tasks."""

    TISSUE = SMALL.tissue(SMALL.points)

    def __init__(self, timing, names, seed):
        self.timing, self.rng = timing, np.random.default_rng(seed)
        self.masks = {name: SMALL.network(at, len(names)) for at, name in enumerate(names)}

    def volume(self, number, tasks):
        time, blocks = self.timing.middle(np.array([number])), self.timing.events(len(tasks)).blocks
        shapes = responses(time, blocks)[0]
        change = sum(mask * (shapes @ RESPONSES[name][tasks]) for name, mask in self.masks.items())
        return np.float32(self.TISSUE * (1 + self.rng.normal(change, 0.2) / 100))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("pooled")
    (root / "export").mkdir()
    for label, (people, names, target) in EXPERIMENTS.items():
        parts = {"top": f"label = '{label}'\nstrategy = 'cycle'", "blocks": 3}
        parts["space"] = "grid = { level = [1, 2, 3] }"
        parts["more"] = "[processing]\nmotion_correction = false\nsmoothing = 0\ndespike = 'off'"
        maps = ", ".join(f"{name} = '{label}-{name}.nii.gz'" for name in names)
        text = TOML.format(**DEFAULTS | parts).replace('target = "a"', f"target = '{target}'")
        (path := root / f"{label}.toml").write_text(
            text.replace('a = "a.nii.gz", b = "b.nii.gz"', maps)
        )
        SMALL.write(read_experiment(path), Paths(path, "01"))
        for person in people:
            shutil.rmtree(root / "export" / person, ignore_errors=True)
            with Session(path, person) as session:
                session.person = Planted(session.timing, names, int(person))
                session.finish()
    return root / "out"


@pytest.fixture(scope="module")
def pooled(runs):
    adaptive("analyze", runs, runs.parent / "pooled", "--task-id", "one", "--pool", "two")
    return lambda name: read_tsv(runs.parent / "pooled" / "group" / f"task-one+two_{name}.tsv")


def test_the_first_experiments_contrast_is_measured_in_the_runs_of_both(pooled):
    tasks = pooled("tasks").sort_values("level")
    assert tasks["mean"].tolist() == pytest.approx(RESPONSES["a"] - RESPONSES["b"], abs=0.15)
    assert tasks["blocks"].tolist() == [4, 4, 4]
    assert pooled("people")["participant_id"].nunique() == 3
    assert pooled("distances")["runs"].tolist() == [2, 2]  # the other search had another aim


def test_every_contrast_comes_from_the_runs_that_recorded_its_networks(pooled):
    parts = pooled("networks").fillna("").groupby(["comparison", "network", "versus"])
    assert parts.ngroups == 6 + 3 + 3
    for (comparison, network, versus), rows in parts:
        others = [name for name in RESPONSES if name != network]
        against = {"pair": [versus], "others": others, "baseline": []}[comparison]
        expected = RESPONSES[network] - sum(RESPONSES[name] / len(against) for name in against)
        for column in ("mean", "observed"):
            assert rows[column].tolist() == pytest.approx(expected, abs=0.15)
        people, blocks = (2, 2) if "c" in (network, *against) else (3, 4)
        assert set(rows["people"]) == {people} and set(rows["blocks"]) == {blocks}


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--pool two", 2, "needs --task-id"),
        ("--task-id two --pool two", 2, "needs --task-id"),
        ("--task-id one --pool three", 65, "no run of task three"),
        ("--task-id two --pool one", 65, "did not record c"),
        ("", 65, "Choose runs of one experiment"),
    ],
)
def test_what_cannot_be_pooled_is_refused(runs, tmp_path, options, status, message):
    assert message in adaptive("analyze", runs, tmp_path, *options.split(), status=status).err
    assert not any(tmp_path.iterdir())


def test_experiments_with_other_tasks_are_not_pooled(runs, tmp_path):
    shutil.copytree(runs / "live", tmp_path / "live")
    for log in tmp_path.glob("live/*task-two*/log.jsonl"):
        log.write_text(log.read_text().replace("[1.0, 2.0, 3.0]", "[3.0, 2.0, 1.0]"))
    result = adaptive("analyze", tmp_path, tmp_path, "--task-id", "one", "--pool", "two", status=65)
    assert "cannot be pooled" in result.err


def test_a_run_that_moved_is_named_and_left_out_on_request(runs, tmp_path):
    out = shutil.copytree(runs, tmp_path / "out")
    for log, mm in zip(sorted(out.glob("live/*/log.jsonl")), (0.05, 0.06, 0.07, 0.5), strict=True):
        records = list(map(json.loads, log.read_text().splitlines()))
        for record in (record for record in records if record["event"] == "volume"):
            record["motion"] = [mm * (record["volume"] % 2), 0, 0, 0, 0, 0]
        log.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    for option, kept in (((), True), (("--exclude-motion",), False)):
        result = adaptive("analyze", out, out, "--task-id", "one", "--pool", "two", *option)
        assert "sub-03_task-two_run-1 has far more head motion" in result.err
        listed = read_tsv(out / "group/task-one+two_runs.tsv")
        assert listed["motion_outlier"].tolist() == [False, False, False, True]
        assert listed["included"].tolist() == [True, True, True, kept]
        assert set(read_tsv(out / "group/task-one+two_tasks.tsv")["blocks"]) == {3 + kept}
        page = (out / "task-one+two_group.html").read_text()
        assert ("Left out: an outlier in motion" in page) != kept
        fate = "Kept despite unusually large" if kept else "Left out for"
        assert f"{fate} head motion: sub-03_task-two_run-1." in page


@pytest.mark.parametrize(("count", "critical"), [(8, 2.127), (10, 2.290), (20, 2.708)])
def test_grubbs_test_has_the_tabulated_critical_values(count, critical):
    others = np.linspace(0, 1, count - 1)
    samples = [np.append(others, highest) for highest in np.arange(1, 3, 0.002)]
    first = next(sample for sample in samples if high_outliers(sample).any())
    assert (first[-1] - first.mean()) / first.std(ddof=1) == pytest.approx(critical, abs=0.005)


def test_grubbs_test_is_repeated_and_spares_those_who_lay_still():
    usual = np.linspace(0.08, 0.12, 20)
    assert np.flatnonzero(high_outliers(np.r_[0.22, usual, 0.23])).tolist() == [0, 21]
    for values in (np.r_[0, usual], np.zeros(5), np.array([0.1, 9])):
        assert not high_outliers(values).any()
