"""The group analysis, on runs of the real loop with a planted optimum."""

import html
import shutil

import nibabel as nib
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse, spatial, stats

from rest2task_app.adaptive.analysis.projection import Reader, max_t, permutation_tests, sign_flips
from rest2task_app.adaptive.analysis.runs import read_runs
from rest2task_app.adaptive.analysis.voxels import Profiles, block_effects, read_layout
from rest2task_app.adaptive.live.measurement import percent
from rest2task_app.adaptive.live.motion import to_matrix
from rest2task_app.adaptive.search.glm import responses
from tests.adaptive.bench import SMALL, Session, adaptive, experiment, read_tsv

CONTRASTS = 2 - 0.5 * (np.arange(5) - 2.3) ** 2
NAMES = ["one", "two", "<b>three", "four", "five"]
TASKS = ", ".join(f"{{ name = '{n}', at = [{x}], expected = {-x} }}" for x, n in enumerate(NAMES))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("adaptive"), np.random.default_rng(0)
    space, quick = f"axes = ['level']\ntasks = [{TASKS}]", "[processing]\nmotion_correction = false"
    path = experiment(root, blocks=7, top="strategy = 'cycle'", space=space, more=quick)
    for person in range(8):
        with Session(path, f"0{person}", person, rng.normal(CONTRASTS, 0.15)) as session:
            session.person.motion *= 0
            session.finish() if person < 7 else session.scan(until=20)
    result = adaptive("analyze", root / "out", root / "analysis")
    assert "sub-07_task-adaptive_run-1 is left out" in result.err
    return root


def table(study, name):
    return read_tsv(study / "analysis" / "group" / f"task-adaptive_{name}.tsv")


def test_the_group_estimate_and_the_sampling(study):
    tasks = table(study, "tasks").set_index("task").loc[NAMES]
    assert tasks["mean"].idxmax() == "<b>three"
    assert np.corrcoef(tasks["mean"], CONTRASTS)[0, 1] > 0.99
    paths = sorted(study.glob("out/sub-0[0-6]/func/*_events.tsv"))
    levels = np.array([read_tsv(path)["level"] for path in paths])
    counts = np.bincount(levels[:, 5:].ravel(), minlength=5)
    assert tasks["frequency"].tolist() == pytest.approx(counts / 14, abs=1e-5)
    steps = np.abs(np.diff(levels)).mean(0)
    assert table(study, "distances")["distance"].tolist() == pytest.approx(steps, abs=1e-4)
    assert table(study, "runs")["included"].tolist() == [True] * 7 + [False]


def test_the_back_projection_finds_the_target_network(study):
    regions = table(study, "regions")
    similar = regions[regions["test"] == "similarity"].groupby("network")["p_corrected"]
    assert similar.size().tolist() == [3, 3]  # each network, and its two clusters
    assert similar.max()["a"] < 0.05 < similar.min()["b"]
    beyond = regions.query("test == 'beyond_expected' and network == 'a'")
    assert (beyond["z"] > 0).all() and (beyond["p_corrected"] < 0.05).all()
    image = nib.load(study / "analysis/group/task-adaptive_stat-z_desc-similarity_statmap.nii.gz")
    points = nib.affines.apply_affine(image.affine, np.argwhere(image.get_fdata() > 1.3))
    distances = np.linalg.norm(points[:, None] - SMALL.points[SMALL.network(0, 2)], axis=2).min(1)
    assert len(points) > 20 and np.mean(distances < 10) > 0.9


def test_the_mixed_models_find_the_curve(study):
    mixed = table(study, "mixed").set_index("term")
    assert mixed.index.tolist() == ["level", "level squared"]
    assert mixed.loc["level squared", "p"] < 0.001
    assert -2.2 < mixed.loc["level squared", "coefficient"] < -1.4  # -2, less smoothing


def test_the_report_says_that_it_is_simulated_and_escapes_names(study):
    page = (study / "analysis" / "task-adaptive_group.html").read_text()
    assert "best task is &lt;b&gt;three" in page and "<b>three" not in page
    assert "These runs are simulated" in page and "Left out" in page


def test_the_report_opens_with_what_was_planted(study):
    page = html.unescape((study / "analysis" / "task-adaptive_group.html").read_text())
    opening = page.partition('<section id="findings">')[2].partition("</section>")[0]
    for sentence in (
        "Second is four,",
        "The response rises with the contrast in the network a.",
        "higher with the group's estimate than with the experiment's expected values in the network a.",
        "curves downwards along level",
        "blocks from 7 participants.",
        "Left out for too few measured blocks: sub-07_task-adaptive_run-1.",
    ):
        assert sentence in opening
    assert "network b" not in opening


def test_one_person_gets_a_report_and_no_stale_maps(study, tmp_path):
    shutil.copytree(study / "analysis", tmp_path / "analysis")
    adaptive("analyze", study / "out", tmp_path / "analysis", "--participant-label", "sub-01")
    assert table(tmp_path, "regions").empty and not list(tmp_path.rglob("*statmap*"))
    assert set(table(tmp_path, "people")["participant_id"]) == {"sub-01"}
    assert "None was run" in (tmp_path / "analysis" / "task-adaptive_group.html").read_text()


def test_runs_that_do_not_belong_together_or_are_damaged_are_refused(study, tmp_path):
    shutil.copytree(study / "out" / "live", tmp_path / "live")
    assert "_bold.nii does not exist" in adaptive("analyze", tmp_path, tmp_path, status=65).err
    log = tmp_path / "live/sub-01_task-adaptive_run-1/log.jsonl"
    log.write_text(log.read_text().replace('"target": "a"', '"target": "b"'))
    assert "differ in their tasks" in adaptive("analyze", tmp_path, tmp_path, status=65).err
    log.write_text(log.read_text().replace('"means"', '"mean"'))
    assert "log.jsonl is damaged" in adaptive("analyze", tmp_path, tmp_path, status=65).err


class Planted:
    """A person whose control network alone carries the contrast, with two zones beside it."""

    CONTROL, Z = SMALL.network(1, 2), SMALL.points[..., 2]
    FLAT, FADING = Z > 20, Z < -20  # each responds to all tasks alike
    TISSUE = SMALL.tissue(SMALL.points)

    def __init__(self, timing, rng):
        self.timing, self.rng = timing, rng

    def volume(self, number, tasks):
        time, blocks = self.timing.middle(np.array([number])), self.timing.events(len(tasks)).blocks
        shapes = responses(time, blocks)[0]
        change = (
            self.CONTROL * -(shapes @ CONTRASTS[tasks])
            + self.FLAT * 2 * shapes.sum()
            + self.FADING * (shapes @ (2 * 0.8 ** np.arange(len(tasks))))
        )
        noisy = change + self.rng.normal(0, 0.7, change.shape)
        return np.float32(self.TISSUE * (1 + noisy / 100))


class Moving:
    """A person without noise who moves a little, and in whom one side of the head responds."""

    NETWORK = (SMALL.points[..., 0] > 10) & (SMALL.points[..., 1] > 15)

    def __init__(self, timing):
        self.timing = timing

    def volume(self, number, tasks):
        time, blocks = self.timing.middle(np.array([number])), self.timing.events(len(tasks)).blocks
        change = self.NETWORK * (responses(time, blocks)[0] @ CONTRASTS[tasks])
        rng = np.random.default_rng(number)
        moved = to_matrix(rng.normal(0, [0.03] * 3 + [0.0005] * 3), np.zeros(3))
        points = nib.affines.apply_affine(moved, SMALL.points)
        return np.float32(SMALL.tissue(points) * (1 + change / 100))


def test_only_voxels_whose_own_response_follows_the_contrast_are_found(tmp_path):
    space = f"axes = ['level']\ntasks = [{TASKS}]"
    quick = "[processing]\nmotion_correction = false\nsmoothing = 0"
    path = experiment(tmp_path, blocks=10, space=space, more=quick)
    for person in range(8):
        with Session(path, f"0{person}") as session:
            session.person = Planted(session.timing, np.random.default_rng(person))
            session.finish()
    adaptive("analyze", tmp_path / "out", tmp_path / "analysis")
    regions = table(tmp_path, "regions")
    assert (regions.query("network == 'a'")["p_corrected"] > 0.05).all()
    control = regions.query("network == 'b' and test == 'similarity'")
    assert (control["p_corrected"] < 0.05).all() and (control["z"] < 0).all()
    page = (tmp_path / "analysis" / "task-adaptive_group.html").read_text()
    assert "falls as the contrast rises in the network b." in page
    found = {}
    for test in ("similarity", "beyondexpected"):
        name = f"task-adaptive_stat-logp_desc-{test}_statmap.nii.gz"
        image = nib.load(tmp_path / "analysis" / "group" / name)
        voxels = np.argwhere(image.get_fdata() > -np.log10(0.05))
        found[test] = nib.affines.apply_affine(image.affine, voxels)
        away = spatial.KDTree(SMALL.points[Planted.CONTROL]).query(found[test])[0]
        assert (away < SMALL.mm).all()
    assert len(found["similarity"]) > 0.5 * Planted.CONTROL.sum()


def test_motion_correction_lends_a_networks_response_to_no_other_voxel(tmp_path):
    path = experiment(tmp_path, blocks=6, top="strategy = 'cycle'")
    with Session(path) as session:
        session.person = Moving(session.timing)
        session.finish()
    run = read_runs(tmp_path / "out", (), None)[0]
    layout = read_layout(run)
    far = spatial.KDTree(SMALL.points[Moving.NETWORK]).query(layout.points)[0] > 25
    series = nib.load(run.files.bold).get_fdata()[*layout.grid.voxels.T].T[run.measured.used]
    plain, ours = run.measured.fit(percent(series)).effects, block_effects(run, layout)
    contrasts, tested = CONTRASTS[run.measured.tasks], ours.any(0)
    before, after = (np.polyfit(contrasts, effects, 1)[0] for effects in (plain, ours))
    assert np.linalg.norm(after[far & tested]) < 0.4 * np.linalg.norm(before[far & tested])
    inside = Moving.NETWORK[*layout.grid.voxels.T]
    assert np.median(after[inside & tested]) == pytest.approx(1, abs=0.05)


def test_a_voxels_similarity_is_its_partial_correlation_over_the_measured_blocks():
    rng, blocks = np.random.default_rng(0), np.arange(15)
    tasks, reference, effects = rng.integers(6, size=15), rng.normal(size=6), rng.normal(size=15)
    effects[4] = np.nan
    design = np.column_stack([reference[tasks], np.ones(15), blocks, np.log(blocks + 1)])
    fit = sm.OLS(effects, design, missing="drop").fit()
    partial = fit.tvalues[0] / np.hypot(fit.tvalues[0], fit.df_resid**0.5)
    profiles = Profiles.of(tasks, 6, effects[:, None])
    for unit in (1, 1e-12):
        assert profiles.correlations(unit * reference) == pytest.approx([partial], abs=1e-5)


@pytest.mark.parametrize(
    ("tasks", "effects"),
    [([2, 2, 2, 2, 2], [1, 3, 2, 5, 4]), ([0, 1, 2], [3, 3, 3]), ([0, 1, 2, 0], [0, 0, 0, 0])],
    ids=["one task", "one response", "no signal"],
)
def test_what_does_not_vary_is_similar_to_nothing(tasks, effects):
    profiles = Profiles.of(np.array(tasks), 3, np.array(effects, float)[:, None])
    assert profiles.correlations(np.array([0.3, 1.1, 2.0])) == [0]


def test_the_maximum_t_is_that_of_scipys_permutation_test():
    values = np.random.default_rng(0).normal(0.8, 1, (7, 4))

    def largest(rows):
        return np.abs(stats.ttest_1samp(rows[:, None] * values, 0).statistic).max()

    null = stats.permutation_test([np.ones(7)], largest, permutation_type="samples")
    ours, t = max_t(values, sign_flips(7, 128, 0), 4), stats.ttest_1samp(values, 0).statistic
    assert ours.t == pytest.approx(t)
    assert ours.p == pytest.approx((null.null_distribution[:, None] >= np.abs(t) - 1e-9).mean(0))


def back_projected(estimates, effects, expected=None):
    """People see each task once, in an order of their own. `effects` is people x tasks x voxels."""
    people, tasks, voxels = effects.shape
    rng, weights = np.random.default_rng(0), sparse.eye_array(voxels, format="csr")
    orders = [rng.permutation(tasks) for _ in range(people)]
    readers = [
        Reader([(Profiles.of(order, tasks, own[order]), weights)])
        for order, own in zip(orders, effects, strict=True)
    ]
    return permutation_tests(readers, estimates, expected, sign_flips(people, 256, 0), 0)


def test_noise_is_not_found_similar_though_the_group_is_made_of_it():
    rng, alarms = np.random.default_rng(0), []
    for _ in range(300):
        estimates = rng.normal(size=(8, 12))
        effects = estimates[:, :, None] + rng.normal(0, 0.3, (8, 12, 4))
        tests = back_projected(estimates, effects, rng.normal(size=12))
        alarms.append([test.p.min() < 0.05 for test in tests.values()])
    assert np.mean(alarms, 0).max() < 0.07


@pytest.mark.parametrize("people", [7, 8, 10])
def test_responding_voxels_are_found_among_silent_ones_in_groups_of_any_size(people):
    rng, truth = np.random.default_rng(0), np.sin(np.arange(16))
    gains = np.repeat([2, -2, 0], 10)
    effects = rng.normal(truth[:, None] * gains, 1, (people, 16, 30))
    p = back_projected(rng.normal(truth, 0.2, (people, 16)), effects)["similarity"].p
    assert (p[gains != 0] < 0.05).all() and (p[gains == 0] < 0.05).sum() <= 1
