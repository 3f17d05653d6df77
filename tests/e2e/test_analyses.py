"""`traits` and `fuse` on task maps alone, in which a trait and a group difference are planted."""

import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2
from scipy import stats

from rest2task_app.bids.statmaps import write_map
from rest2task_app.signal.grid import VolumeGrid, cifti_grid
from rest2task_app.signal.images import open_image
from tests.reports import samples
from tests.support import SHARED, needs_shared, rest2task, table

PEOPLE, SIZE = 24, 216
RNG = np.random.default_rng(0)
SOURCES = RNG.standard_normal((2, 3, SIZE)) * 0.5 + RNG.standard_normal((3, SIZE))
GROUP = np.arange(PEOPLE) % 2
ABILITY = 2.5 * GROUP + RNG.standard_normal(PEOPLE)
COLUMNS = pd.DataFrame(
    {
        "participant_id": [f"sub-{at:02d}" for at in range(PEOPLE)],
        "ability": ABILITY.round(3),
        "unrelated": RNG.standard_normal(PEOPLE).round(3),
        "group": np.array(["control", "patient"])[GROUP],
        "pair": np.arange(PEOPLE) // 2,
    }
)
VOLUME = VolumeGrid(np.arange(SIZE), (6, 6, 6), samples.RAS)
DENSE = cifti2.BrainModelAxis.from_mask(np.ones((6, 6, 6), bool), "thalamus_left", samples.RAS)
PARCELS = cifti2.ParcelsAxis.from_brain_models([(f"p{n}", DENSE[n : n + 1]) for n in range(SIZE)])


def write_maps(root, grid=VOLUME, space="_space-Toy"):
    """The second source follows `ability`, in both contrasts."""
    rng = np.random.default_rng(1)
    for label, ability in zip(COLUMNS["participant_id"], ABILITY, strict=True):
        for name, sources in zip("ab", SOURCES, strict=True):
            values = (rng.standard_normal(3) * [1, 0.2, 1] + [0, ability, 0]) @ sources
            file = f"{label}_task-t{space}_contrast-{name}_stat-z_statmap{grid.extension}"
            write_map(
                root / label / "func" / file,
                grid,
                values + 0.3 * rng.standard_normal(SIZE),
                name,
                {},
            )
    return with_columns(root)


def with_columns(root, **columns):
    rows = COLUMNS.assign(**columns)
    rows.to_csv(root / "participants.tsv", sep="\t", index=False, na_rep="n/a")
    return root


def write_references(path, maps, grid=VOLUME):
    if grid is VOLUME:
        image = nib.Nifti1Image(maps.T.reshape(6, 6, 6, -1, order="F"), grid.affine)
    else:
        image = nib.Cifti2Image(maps, (cifti2.ScalarAxis(list("xyz")[: len(maps)]), grid.axis))
        image.nifti_header.set_intent(grid.intent)
    image.to_filename(path := path.with_name(path.name + grid.extension))
    return path


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_maps(tmp_path_factory.mktemp("maps"))


@pytest.fixture
def maps(original, tmp_path):
    return shutil.copytree(original, tmp_path / "maps")


def analyse(maps, line, *more, **checks):
    output, quick = maps.with_name("out"), ["--permutations", 199]
    quick += ["--starts", 3] if "fuse" in line else []
    result = rest2task(maps, output, "group", *quick, "--steps", *line.split(), *more, **checks)
    return output, result


def read(output, folder, file):
    return open_image(output / "group" / folder / file).read()[0]


@pytest.mark.parametrize(
    "grid", [VOLUME, cifti_grid(DENSE), cifti_grid(PARCELS)], ids=lambda g: g.kind
)
def test_what_was_planted_is_found_in_every_format(grid, tmp_path):
    maps = write_maps(tmp_path / "maps", grid)
    references = write_references(tmp_path / "nets", SOURCES.mean(0)[[2, 1]], grid)
    line = "traits fuse --traits ability unrelated --fusion iva tiva --group-column group"
    output, _ = analyse(maps, line, "--components", 3, "--references", references)

    traits = table(output, "traits")
    assert [*traits][:8] == [
        "trait",
        "maps",
        "task",
        "contrast",
        "metric",
        "value",
        "p",
        "p_corrected",
    ]
    r = traits.query("metric == 'r'").set_index(["trait", "contrast"])
    assert r.loc["ability"].index.tolist() == ["a", "b", "all"]
    assert (r.loc["ability", "value"] > 0.9).all() and (
        r.loc["ability", "p_corrected"] < 0.05
    ).all()
    assert (r.loc["unrelated", "p_corrected"] > 0.05).all()
    weights = read(output, "traits", r.loc[("ability", "a"), "file"])
    assert np.corrcoef(weights, SOURCES[0, 1])[0, 1] > 0.9

    fusion = table(output, "fusion")
    assert [*fusion][:10] == [
        "fusion",
        "maps",
        "reference",
        "task",
        "contrast",
        "component",
        "t",
        "d",
        "p",
        "p_corrected",
    ]
    found = fusion.query("p_corrected < 0.05")
    assert found[["fusion", "reference", "component"]].to_numpy().tolist() == (
        [["iva", "nets", 2]] * 2 + [["tiva", "ability", 1]] * 2
    )
    assert (found["d"] > 1.5).all() and {*found["group"]} == {"patient"}
    for row, sources in zip(found.itertuples(), [*SOURCES] * 2, strict=True):
        assert np.corrcoef(read(output, "fusion", row.file), sources[1])[0, 1] > 0.95
    profile = table(output, "fusion_profiles").query("component == 2 and contrast == 'a'")
    assert np.corrcoef(profile["value"], ABILITY)[0, 1] > 0.95
    for path in (output / "group").glob("*.tsv"):
        assert [*json.loads(path.with_suffix(".json").read_text())] == [*table(output, path.stem)]


def test_unguided_tiva_finds_the_planted_profile_and_stands_beside_a_guided_one(maps):
    line = "fuse --fusion tiva --components 3 --group-column group"
    output, result = analyse(maps, line, reports=True)
    free, profiles = table(output, "fusion"), table(output, "fusion_profiles")
    assert len(free) == 2 * 3 and free["reference"].isna().all()
    assert "guided component" not in result.out
    assert "had no guidance" in (output / "logs" / "CITATION.md").read_text()
    for row in free.itertuples():
        own = profiles.query("component == @row.component and contrast == @row.contrast")["value"]
        t, p = stats.ttest_ind(own[GROUP == 1], own[GROUP == 0])
        assert (row.t, row.p) == pytest.approx((t, p), rel=1e-3)
    best = free.loc[free.groupby("contrast")["p"].idxmin()]
    found = [read(output, "fusion", file) for file in best["file"]]
    for values, sources in zip(found, SOURCES, strict=True):
        assert abs(np.corrcoef(values, sources[1])[0, 1]) > 0.8

    analyse(maps, line, "--traits", "ability", reports=True)
    guided = table(output, "fusion")
    np.testing.assert_allclose(guided["unguided_t"], best["t"].abs(), rtol=1e-3)
    for row, values in zip(guided.itertuples(), found, strict=True):
        own, nearest = (read(output, "fusion", file) for file in (row.file, row.unguided_file))
        np.testing.assert_allclose(np.abs(nearest), np.abs(values), atol=1e-4)
        assert np.corrcoef(own, nearest)[0, 1] == pytest.approx(row.unguided_r, abs=1e-4)
    assert samples.Page((output / "group.html").read_text()).pictures("t/a, unguided")


def test_reference_sets_are_compared_at_one_order_and_a_table_groups_maps(maps, tmp_path):
    noise = np.random.default_rng(2).standard_normal((2, SIZE))
    true = SOURCES.mean(0)
    good = write_references(
        tmp_path / "good", np.array([true[0] + noise[0], true[1], true[0] - noise[0]])
    )
    (networks := tmp_path / "n.tsv").write_text("Index\tNETWORK\n2\tability\n1\tother\n3\tother\n")
    poor = write_references(tmp_path / "poor", true[:2] + 3 * noise)
    output, _ = analyse(maps, "fuse --components 2 3 --references", good, networks, poor)
    guided = table(output, "fusion").query("component < 3").groupby("reference")
    assert guided["network"].unique()["good"].tolist() == ["ability", "other"]
    assert guided["similarity"].min()["good"] > 0.85 > 0.5 > guided["similarity"].max()["poor"]
    assert table(output, "fusion_orders")["chosen"].tolist() == [0, 1, 0, 1]
    assert (
        "--components" in analyse(maps, "fuse --components 2 --references", good, status=2)[1].err
    )
    networks.write_text("index\tnetwork\n0\tfirst\n")
    assert "n.tsv, line 2" in analyse(maps, "fuse --references", good, networks, status=65)[1].err


def test_group_tests_allow_for_covariates_and_families(maps):
    line = "fuse --fusion iva tiva --traits ability --components 3 --group-column"
    with_columns(maps, proxy=ABILITY + 0.05 * COLUMNS["unrelated"] ** 2)
    output, _ = analyse(maps, line, "group", "--covariates", "proxy")
    assert table(output, "fusion")["p_corrected"].min() > 0.05

    # Each pair has a patient and a control, so a difference within pairs stays.
    output, _ = analyse(maps, line, "group", "--fold-groups", "pair")
    assert table(output, "fusion").groupby("fusion")["p"].min().tolist() == [0.005, 0.005]
    # Two sites that are the groups are one observation each.
    assert (
        "cannot be tested"
        in analyse(maps, line, "group", "--fold-groups", "group", status=65)[1].err
    )


def test_few_sites_give_few_splits_and_a_high_order_a_warning(maps):
    with_columns(maps, site=np.arange(PEOPLE) < 9)
    line = "traits fuse --traits ability --fold-groups site --fusion tiva --group-column group"
    output, result = analyse(maps, line, "--components", 12, "--permutations", 9)
    assert table(output, "traits").loc[0, ["splits", "test_share"]].tolist() == [1, 9 / 24]
    assert "fits noise above order 11" in result.err


def test_a_session_label_chooses_among_a_persons_rows(maps):
    rows = [
        COLUMNS.assign(session_id=f"ses-{name}", x=COLUMNS[name])
        for name in ("unrelated", "ability")
    ]
    (maps / "phenotype").mkdir()
    pd.concat(rows).to_csv(maps / "phenotype" / "scores.tsv", sep="\t", index=False)
    assert "one value for each person" in analyse(maps, "traits --traits x", status=65)[1].err
    output, _ = analyse(maps, "traits --traits x --session-label ability")
    assert table(output, "traits")["value"][0] > 0.9


def test_predictions_that_equal_the_measured_maps_tell_just_as_much(maps):
    for at, label in enumerate(COLUMNS["participant_id"]):
        for path in (maps / label).glob("func/*.nii.gz"):
            name = path.name.replace("statmap", "desc-ensemble_statmap")
            about = {"OutOfFold": True, "SeenInTraining": False, "Fold": 1 + at // 4}
            copy = maps.with_name("out") / label / "func" / name
            write_map(copy, VOLUME, open_image(path).read()[0], "", about)
    compared = table(analyse(maps, "traits --traits ability group")[0], "traits_comparisons")
    assert len(compared) == 6 and (compared["value"] > 0.5).all()
    assert (compared["difference"].abs() < 1e-4).all() and (compared["p"] > 0.05).all()


def test_sessions_and_runs_are_averaged_into_one_map_a_person(maps):
    expected = table(analyse(maps, "traits --traits ability")[0], "traits")
    for path in [*maps.glob("sub-0*/func/*.nii.gz")]:
        values, noise = open_image(path).read()[0], np.random.default_rng(0).standard_normal(SIZE)
        for session, sign in (("ses-1", 1), ("ses-2", -1)):
            name = path.name.replace("_task", f"_{session}_task")
            write_map(
                path.parents[1] / session / "func" / name, VOLUME, values + sign * noise, "", {}
            )
        path.unlink()
    found = table(analyse(maps, "traits --traits ability")[0], "traits")
    pd.testing.assert_frame_equal(found, expected, rtol=1e-3)


def test_an_atlas_gives_a_reference_for_each_label(maps, tmp_path):
    labels = (SOURCES[0, 1] > 0.8) * 4.0 + (SOURCES[0, 1] < -0.8) * 7.0
    output, _ = analyse(
        maps, "fuse --components 3 --references", write_references(tmp_path / "a", labels[None])
    )
    assert table(output, "fusion")["network"].dropna().tolist() == [4, 4, 7, 7]


def test_people_who_lack_something_are_left_out_and_listed(maps):
    with_columns(
        maps,
        ability=COLUMNS["ability"].mask(COLUMNS.index == 0),
        age=[None if n == 1 else n % 5 for n in range(PEOPLE)],
    )
    next(maps.glob("sub-02/func/*contrast-b*.nii.gz")).unlink()
    next(maps.glob("sub-03/func/*contrast-a*.nii.gz")).write_bytes(b"damaged")
    output, _ = analyse(maps, "traits --traits ability --covariates age --fold-groups pair")
    rows = table(output, "traits").query("metric == 'r'")
    assert rows["n"].tolist() == [21, 20, 20] and (rows["value"] > 0.8).all()
    reasons = table(output, "exclusions")["reason"]
    for reason, cause in zip(
        reasons, ["'ability'", "'age'", "t/b is absent", "contrast-a"], strict=True
    ):
        assert reason.startswith("traits: ") and cause in reason


def test_classes_are_told_from_the_others_and_a_rare_one_is_left_out(maps):
    kinds = np.array(["low", "middle", "high"], object)[np.argsort(np.argsort(ABILITY)) // 8]
    kinds[0] = "other"
    output, result = analyse(
        with_columns(maps, kind=kinds, coded=GROUP + 1.0), "traits --traits kind coded --contrast a"
    )
    areas = table(output, "traits").query("metric == 'auroc'").set_index("level")
    assert areas["n"].to_dict() == {"high": 23, "low": 23, "middle": 23, "2": 24}
    assert (areas.loc[["high", "low", "2"], "value"] > 0.85).all()
    assert "'other' (1)" in result.err


@pytest.mark.parametrize(
    ("values", "line", "cause"),
    [
        (7, "traits --traits x", "constant"),
        (None, "traits --traits x", "has no value"),
        (["a"] * 23 + ["b"], "traits --traits x", "too rare: 'b' (1)"),
        ([*range(23), "twelve"], "traits --traits x", "line 25: 'twelve'"),
        ([f"{n + 1},500" for n in range(PEOPLE)], "traits --traits x", "may be 1.5 or 1500"),
        ([-999, *ABILITY[1:]], "traits --traits x --dry-run", "has -999 in 1 of 24 rows"),
        ([*range(23), "1e300"], "traits --traits x", "Rescale"),
        (["a", "b", "NULL"] * 8, "traits --traits x", "If that means missing"),
        (["M", "m", "F"] * 8, "traits --traits x", "both 'M' and 'm'"),
        (["a", "a.", "b"] * 8, "traits --traits x", "both 'a' and 'a.'"),
        ([1, 2, 3, 4] + [None] * 20, "traits --traits x", "only 4 had both"),
        (2 * COLUMNS["ability"], "traits --traits ability --covariates x", "follows wholly"),
        ([f"id{n}" for n in range(PEOPLE)], "traits --traits ability --covariates x", "too many"),
        ("site", "traits --traits ability --fold-groups x", "too few can be held out"),
        (list("abc") * 8, "fuse --group-column x", "compares two groups"),
        (0, "traits --traits absent", "has a column 'absent'"),
    ],
)
def test_an_unusable_column_is_refused(maps, values, line, cause):
    output, result = analyse(with_columns(maps, x=values), line, status=65)
    assert cause in result.err and "participants.tsv" in result.err
    assert not (output / "group").exists()


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("traits", 2, "needs the --traits"),
        ("fuse --fusion tiva --references a.nii", 2, "guide --fusion iva"),
        ("tables --site-column site", 2, "--site-column needs"),
        ("train --traits ability", 2, "--steps traits or fuse"),
        ("traits --traits ability --covariates ability", 2, "covariate of itself"),
        ("fuse --references a.tsv", 2, "must follow the image"),
        ("fuse --contrast a", 65, "two contrasts"),
        ("fuse --components 40", 65, "only 24 components"),
        ("fuse --maps ensemble", 65, "no out-of-fold map of ensemble"),
    ],
)
def test_what_cannot_be_done_is_refused(maps, line, status, cause):
    assert cause in analyse(maps, line, status=status)[1].err


def test_a_dry_run_writes_nothing(maps):
    output, result = analyse(maps, "traits --traits ability --dry-run")
    assert "measured: 24 participants; t/a, t/b" in result.out and not output.exists()


def test_a_later_call_replaces_only_its_own_results_and_text_stays_text(tmp_path):
    maps, name = write_maps(tmp_path / "maps", space=""), samples.HOSTILE + "<!-- /traits -->"
    with_columns(maps, **{name: ABILITY, "side": np.array([samples.HOSTILE, "=1+1"])[GROUP]})
    output, _ = analyse(maps, "fuse --components 2 --group-column side", reports=True)
    analyse(maps, "traits --traits ability --contrast a", reports=True)
    (mine := output / "group" / "traits" / "notes.txt").touch()
    analyse(maps, "traits --contrast b --traits", name, reports=True)
    page = samples.Page((output / "group.html").read_text())
    page.check_inert()
    sections = [own["id"] for own in page.named("section")]
    assert sections == ["findings", "traits", "fusion", "exclusions", "methods"]
    assert name in page.text and "ability" not in page.text
    row = table(output, "traits").iloc[0]
    assert ["measured", "t/b", "24", f"{row.value:.3f}"] in [own[:4] for own in page.rows]
    assert [path.name for path in mine.parent.glob("*.nii.gz")] == [row.file] and mine.exists()
    assert "\t=1+1" not in (output / "group" / "fusion.tsv").read_text()
    analyse(maps, "fuse --components 3")
    assert not (output / "group.html").exists()  # a page never shows outdated results
    analyse(maps, "fuse --components 3", reports=True)
    renewed = samples.Page((output / "group.html").read_text()).text
    assert "order 3" in renewed and "order 2" in page.text and "order 2" not in renewed


@needs_shared
def test_both_steps_run_on_real_maps_without_rest(tmp_path):
    line = (
        "--steps traits fuse --traits age sex --fusion iva tiva --group-column sex --components 4"
    )
    rest2task(
        SHARED / "real" / "mdtb24",
        tmp_path,
        "group",
        *line.split(),
        "--permutations",
        199,
        "--starts",
        3,
    )
    traits, fusion = table(tmp_path, "traits"), table(tmp_path, "fusion")
    assert len(traits) == 5 * (3 + 2) and len(fusion) == 4 * (4 + 2)
    for rows in (traits, fusion):
        assert (rows["n"] == 24).all() and rows["p"].between(0.005, 1).all()
