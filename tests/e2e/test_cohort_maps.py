"""Which predicted maps the group level reads, and its tables, on maps that are written by hand."""

import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.maskers import NiftiMasker

from rest2task_app import api
from rest2task_app.bids.statmaps import write_map
from rest2task_app.signal.grid import cifti_grid
from rest2task_app.signal.images import open_image
from rest2task_app.simulate.study import describe
from rest2task_app.stats.verdict import Check, Verdict, judge
from tests.e2e.test_analyses import DENSE, PARCELS, SIZE, VOLUME
from tests.reports import samples
from tests.support import rest2task, set_aside, table

PEOPLE = 16
LABELS = [f"sub-{at:02d}" for at in range(PEOPLE)]
RNG = np.random.default_rng(0)
ABILITY = RNG.standard_normal(PEOPLE)
MAPS = 3 + ABILITY[:, None, None] * RNG.standard_normal((2, SIZE))
MAPS = (MAPS + 0.3 * RNG.standard_normal(MAPS.shape)).astype(np.float32)
REGIONS = np.arange(SIZE) // 50  # 0 is no region
TRAITS = "traits --traits ability --permutations 19"


def write(out, at, *checks, session=None, desc="ensemble", stat="z", grid=VOLUME, **given):
    """Write a person's two maps. `checks` hold for both, and those in `of_b` for the second."""
    maps, of_b = given.pop("maps", MAPS[at]), given.pop("of_b", [])
    motion = judge("motion", given.pop("motion", 0.1 + 0.002 * at))
    whose = "_".join(filter(None, (LABELS[at], session)))
    for name, values, own, index in zip("ab", maps, ([], of_b), (0.5, -0.25), strict=True):
        verdict = Verdict((judge("minutes", 8), motion, judge("coverage", 1), *checks, *own))
        about = {"Model": {"Id": "aaa"}, "OutOfFold": False, "SeenInTraining": False}
        about |= {"Verdict": verdict.to_json(), "Laterality": {"Side": "left", "Index": index}}
        file = f"{whose}_task-t_space-Toy_contrast-{name}_stat-{stat}_desc-{desc}_statmap"
        path = out / whose.replace("_", "/") / "func" / f"{file}{grid.extension}"
        write_map(path, grid, values, name, about | given)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("cohort")
    describe(root / "rest")
    for at, label in enumerate(LABELS):
        (root / "rest" / label).mkdir()
        write(root / "out", at)
    columns = pd.DataFrame({"participant_id": LABELS, "ability": ABILITY.round(3)})
    columns.to_csv(root / "rest" / "participants.tsv", sep="\t", index=False)
    VOLUME.image(REGIONS).to_filename(root / "atlas.nii.gz")
    names = f"index\tname\n1\t=1+1\n2\t{samples.HOSTILE}\n3\ttwin\n4\ttwin\n"
    (root / "atlas.tsv").write_text(names)
    return root


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy") / "out"


def group(out, line, *more, **checks):
    return rest2task(out.with_name("rest"), out, "group", "--steps", *line.split(), *more, **checks)


def people(out, maps="ensemble"):
    rows = table(out, "traits").query("maps == @maps and metric == 'r'")
    return rows.set_index("contrast")["n"].to_dict()


def reasons(out):
    return table(out, "exclusions").groupby("participant_id")["reason"].agg(" ".join).to_dict()


def test_seen_people_poor_verdicts_and_cross_validated_people_are_left_out_and_listed(out):
    write(out, 0, SeenInTraining=True)
    write(out, 1, motion=0.9)
    write(out, 2, of_b=[Check("laterality", "poor", "the sides disagree")])
    write(out, 3, Model={"Id": None}, OutOfFold=True, Fold=1)
    write(out, 4, motion=0.3)
    shutil.rmtree(out / LABELS[5])
    write(out, 5, session="ses-1", SeenInTraining=True)
    write(out, 5, session="ses-2")
    next(out.glob("sub-06/func/*.json")).write_text('{"Verdict": 1}')
    group(out, f"{TRAITS} --session-label 2", status=65)
    group(out, TRAITS)
    assert people(out) == {"a": 11, "b": 10, "all": 10}
    assert (table(out, "traits").query("metric == 'r'")["value"] > 0.9).all()
    causes = {
        "sub-00": "trained on this person",
        "sub-01": "poor on the ensemble maps of t/a, t/b (head motion: mean displacement 0.90",
        "sub-02": "poor on the ensemble maps of t/b (laterality",
        "sub-03": "come from the cross-validation",
        "sub-05": "ses-2: model aaa was trained on this person",
        "sub-06": "not as rest2task wrote it",
    }
    assert reasons(out).keys() == causes.keys()
    assert all(cause in reasons(out)[label] for label, cause in causes.items())
    assert "11 participants were predicted from rest by model aaa" in (
        (out / "logs" / "CITATION.md").read_text()
    )


@pytest.mark.parametrize(
    ("desc", "first", "second"),
    [
        ("ensemble", {}, {"Model": {"Id": "bbb"}}),
        ("tailored", {"Model": {"GroupMaps": ["x.nii"]}}, {"Model": {"GroupMaps": ["y.nii"]}}),
        ("seeded", {"Model": {"Functions": {"a": 1}}}, {"Denoising": {"strategy": "gsr"}}),
    ],
)
def test_maps_of_two_models_are_never_mixed(out, desc, first, second):
    for at, label in enumerate(LABELS):
        shutil.rmtree(out / label)
        write(out, at, desc=desc, **(first | second if at < 4 else first))
    refusal = group(out, TRAITS, status=65).err
    assert "12 people, such as sub-04" in refusal and "4 people, such as sub-00" in refusal
    assert not (out / "group").exists()
    group(out, TRAITS, "--participant-label", *LABELS[4:], "--maps", desc)
    assert people(out, desc)["all"] == 12


def test_a_few_predicted_patients_leave_an_evaluations_maps_as_they_are(out):
    for at in range(12):
        write(out, at, Model={"Id": None}, OutOfFold=True, Fold=1 + at % 2, Verdict=None)
    write(out, 12, Model={"Id": "bbb"})
    write(out, 13, desc="seeded", Model={"Functions": {"a": 1}})
    group(out, TRAITS)
    assert people(out)["all"] == 12 and {*table(out, "traits")["maps"]} == {"ensemble"}
    assert [*reasons(out)] == LABELS[12:]


def test_a_contrast_that_the_model_cannot_predict_is_dropped_and_nobody_is_blamed(out):
    for at in range(PEOPLE):
        write(out, at, of_b=[Check("model", "poor", "it knew nothing")])
    assert "maps of t/b are left out" in group(out, TRAITS).err
    assert people(out) == {"a": PEOPLE} and not reasons(out)


def test_the_tables_hold_each_sessions_quality_and_each_maps_regional_means(out):
    gappy = np.where(np.arange(SIZE) // 25 == 2, np.nan, MAPS[0])  # half of the first region
    write(out, 0, maps=gappy)
    write(out, 1, motion=0.9)
    write(out, 2, motion=0.24)
    shutil.rmtree(out / LABELS[3])
    shutil.rmtree(out / LABELS[4])
    for session, shift in (("ses-1", 0), ("ses-2", 1)):
        write(out, 4, session=session, maps=MAPS[4] + shift)
    write(out, 5, of_b=[Check("laterality", "caution", samples.HOSTILE)])
    result = group(out, "tables --atlas", out.with_name("atlas.nii.gz"), reports=True)
    assert "is good for 14, caution for 1, poor for 1 and missing for 1." in result.out

    quality = table(out, "quality")
    assert quality["participant_id"].tolist() == sorted([*LABELS, "sub-04"])
    quality = quality.set_index("participant_id")
    assert quality.loc["sub-04", "session_id"].tolist() == ["ses-1", "ses-2"]
    assert quality.loc["sub-03"].isna().all()
    wanted = ["verdict", "usable_minutes", "motion", "cautions", "check_head_motion"]
    assert quality.loc["sub-01", wanted].tolist() == ["poor", 8, 0.9, "head motion", "poor"]
    assert quality.loc["sub-05", ["verdict", "check_laterality"]].tolist() == ["caution"] * 2
    assert quality["stands_out"].dropna().to_dict() == {"sub-01": "motion", "sub-02": "motion"}
    assert quality.filter(like="laterality_index").loc["sub-00"].tolist() == [0.5, -0.25]

    regions = table(out, "regions")
    assert [*regions][:6] == ["participant_id", "maps", "task", "contrast", "region", "value"]
    assert regions["region"][:4].tolist() == ["'=1+1", samples.HOSTILE, "twin (3)", "twin (4)"]
    maps = np.array([gappy, MAPS[2], MAPS[4], MAPS[4] + 1, *MAPS[5:]])
    means = np.stack([np.nanmean(maps[..., region == REGIONS], -1) for region in range(1, 5)], -1)
    in_order = regions.sort_values(["participant_id", "session_id", "contrast"], kind="stable")
    np.testing.assert_allclose(in_order["value"], means.ravel(), rtol=1e-5)
    assert regions["coverage"][:2].tolist() == [0.5, 1]
    assert [*reasons(out)] == ["sub-01", "sub-03"]
    for name in ("quality", "regions"):
        assert [*json.loads((out / "group" / f"{name}.json").read_text())] == [*table(out, name)]

    page = samples.Page((out / "group.html").read_text())
    page.check_inert()
    assert [row[:4] for row in page.rows if row[0] in ("sub-01", "sub-02") and row[2:]] == [
        ["sub-01", "poor", "head motion", "motion"],
        ["sub-02", "good", "", "motion"],
    ]
    assert ["Head motion", "15", "0", "1"] in page.rows


@pytest.mark.parametrize("grid", [VOLUME, cifti_grid(DENSE), cifti_grid(PARCELS)], ids=str)
def test_without_an_atlas_the_regions_are_the_maps_own_parcels_or_are_computed(out, grid):
    for at, label in enumerate(LABELS):
        shutil.rmtree(out / label)
        write(out, at, grid=grid)
    group(out, "tables --contrast b")
    first = table(out, "regions").query("participant_id == 'sub-00'")
    if grid.kind == "parcels":
        assert first["region"].tolist() == PARCELS.name.tolist()
        expected = MAPS[0, 1]
    else:
        labels = open_image(out / "group" / f"desc-regions_dseg{grid.extension}").read()[0]
        assert first["region"].tolist() == np.unique(labels).tolist() == [1, 2, 3]
        expected = [MAPS[0, 1, labels == region].mean() for region in first["region"]]
    np.testing.assert_allclose(first["value"], expected, rtol=1e-5, atol=1e-5)


def test_a_probability_of_0_counts_in_a_region(out):
    for at, label in enumerate(LABELS):
        shutil.rmtree(out / label)
        maps, model = (MAPS[at] - 3).clip(0, 1), {"GroupMaps": ["x.nii"]}
        write(out, at, desc="tailored", stat="prob", maps=maps, Model=model)
    group(out, f"tables {TRAITS} --atlas", out.with_name("atlas.nii.gz"))
    expected = (MAPS[0, 0, REGIONS == 1] - 3).clip(0, 1).mean()
    assert table(out, "regions")["value"][0] == pytest.approx(expected, rel=1e-4)
    assert people(out, "tailored")["all"] == PEOPLE


def test_quality_is_written_where_no_map_is_usable_and_the_old_regions_are_set_aside(out):
    group(out, "tables")
    for at in range(PEOPLE):
        write(out, at, motion=0.6)
    refusal = group(out, "tables", status=65, reports=True).err
    assert "16 people are left out" in refusal and "head motion" in refusal
    assert {*table(out, "quality")["verdict"]} == {"poor"}
    assert set_aside(out, "group/regions.tsv") and not [*(out / "group").glob("*regions*")]


def test_a_dry_run_and_a_wrong_atlas_write_nothing(out):
    write(out, 1, motion=0.9)
    said = group(out, "tables --dry-run").out
    assert "ensemble: 15 participant" in said and "from model aaa" in said and "sub-01: the" in said
    VOLUME.image(REGIONS / 3).to_filename(atlas := out.with_name("fractions.nii.gz"))
    for more in ([], ["--dry-run"]):
        assert "fractions" in group(out, "tables --atlas", atlas, *more, status=65).err
    assert not (out / "group").exists()


def test_python_gets_the_maps_as_nilearn_masks_them(out):
    write(out, 0, maps=np.where(np.arange(SIZE) < 10, np.nan, MAPS[0]))
    write(out, 1, of_b=[Check("laterality", "poor", "")])
    before, rest = sorted(out.rglob("*")), out.with_name("rest")
    maps = api.load_maps(rest, out, nprocs=1)
    assert sorted(out.rglob("*")) == before
    assert (maps.name, maps.contrasts) == ("ensemble", ["t/a", "t/b"])
    assert maps.participants == [LABELS[0], *LABELS[2:]] and {*maps.fits} == {"aaa"}
    assert {*maps.excluded["participant_id"]} == {"sub-01"}
    assert maps.data.shape == (PEOPLE - 1, 2, SIZE - 10)
    files = sorted(out.glob("sub-0[23]/func/*contrast-b*.nii.gz"))
    masker = NiftiMasker(maps.mask, standardize=None).fit()
    np.testing.assert_array_equal(maps.data[1:3, 1], masker.transform(nib.concat_images(files)))
    np.testing.assert_array_equal(masker.transform(maps.image(maps.data[:, 0])), maps.data[:, 0])

    wider = api.load_maps(rest, out, contrast="a", least_share=0.5, nprocs=1).data
    assert wider.shape == (PEOPLE, 1, SIZE) and np.isnan(wider).sum() == 10
    write(out, 2, desc="conntask")
    for options, message in (({}, "conntask, ensemble"), ({"atlas": "a.nii"}, "takes only")):
        with pytest.raises(api.UsageError, match=message):
            api.load_maps(rest, out, nprocs=1, **options)


def test_a_mistyped_option_leaves_the_tables(out):
    group(out, "tables")
    group(out, "tables --maps measured", status=65)
    assert len(table(out, "regions"))


def test_a_patient_in_another_space_does_not_displace_the_measured_maps(out):
    for label in LABELS[1:]:
        for path in list((out / label / "func").glob("*.nii.gz")):
            name = path.name.replace("_desc-ensemble", "").replace("Toy", "Other")
            shutil.move(path, out.with_name("rest") / label / name)
    group(out, "tables")
    assert table(out, "regions")["participant_id"].nunique() == PEOPLE - 1
