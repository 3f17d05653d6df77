"""A study that scanned only rest, predicted and analysed by one group command."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from rest2task_app.simulate.study import save, write_study
from rest2task_app.simulate.traits import write_traits
from tests.support import maps_of, rest2task, set_aside, table

pytestmark = pytest.mark.slow
LABELS = [f"n{number:02d}" for number in range(24)]
TRAITS = "--traits", "ability", "unrelated", "--permutations", 199


@pytest.fixture(scope="module")
def cohort(population, model, tmp_path_factory):
    """Beside the strangers are one with a poor mask, one without a run, and one of the model's people."""
    root = tmp_path_factory.mktemp("rest_only")
    people = write_study(root, population, [*LABELS, "01", "cropped"], frames=220, repeats=0)
    write_traits(root, population, people)
    (root / "fmriprep" / "sub-empty").mkdir()
    (mask,) = root.glob("fmriprep/sub-cropped/func/*_mask.nii.gz")
    save(mask, population.grid, (np.arange(population.grid.size) % 10 < 7).astype(np.uint8))

    options = "--model", model, "--steps", "tables", "traits", "fuse", *TRAITS, "--components", 3
    rest2task(root / "fmriprep", root / "out", "group", *options, "--starts", 2, reports=True)
    return root


def tables(rest, out, model, *options, **checks):
    return rest2task(rest, out, "group", "--model", model, "--steps", "tables", *options, **checks)


def test_a_trait_is_found_in_the_strangers_alone(cohort):
    out = cohort / "out"
    r = table(out, "traits").query("maps == 'ensemble' and metric == 'r'")
    assert {*r["n"]} == {*table(out, "fusion")["n"]} == {len(LABELS)}
    best = r.groupby("trait")["p_corrected"].min()
    assert best["ability"] < 0.05 < best["unrelated"]
    reasons = table(out, "exclusions").groupby("participant_id")["reason"].first()
    assert reasons.index.tolist() == ["sub-01", "sub-cropped", "sub-empty"]
    assert "trained on this person" in reasons["sub-01"] and "poor" in reasons["sub-cropped"]
    quality = table(out, "quality").set_index("participant_id")
    assert len(quality) == len(LABELS) + 3 and quality.loc["sub-cropped", "verdict"] == "poor"
    assert quality.query("seen_in_training == 1").index.tolist() == ["sub-01"]
    assert [path.name for path in out.glob("*.html")] == ["group.html"]


def test_only_the_missing_are_predicted_and_as_the_participant_level_would(
    cohort, population, model, tmp_path
):
    rest, out, chosen = tmp_path / "fmriprep", tmp_path / "out", LABELS[:3]
    write_study(tmp_path, population, chosen, frames=220, repeats=0)
    lesion = population.grid.image(np.arange(population.grid.size) < 9)
    lesion.to_filename(mask := tmp_path / "lesion.nii.gz")
    masked = "--participant-label", chosen[0], "--lesion-mask", mask
    rest2task(rest, out, "participant", "--model", model, *masked)
    rest2task(rest, out, "participant", "--model", model, "--participant-label", chosen[1])
    first = maps_of(out, chosen[0])
    for name, values in maps_of(out, chosen[1]).items():
        np.testing.assert_array_equal(values, maps_of(cohort / "out", chosen[1])[name])

    os.utime(next(rest.glob(f"sub-{chosen[1]}/func/*_bold.nii.gz")), (0, 0))
    planned = tables(rest, out, model, "--dry-run").out
    assert re.findall(r"sub-(n\d+)", planned) == chosen[1:] and not (out / "group").exists()
    assert re.findall(r"sub-(n\d+):", tables(rest, out, model).out) == chosen[1:]
    np.testing.assert_array_equal([*maps_of(out, chosen[0]).values()], [*first.values()])
    assert "ensemble: 3 participant" in tables(rest, out, model, "--dry-run").out
    assert "--maps leaves out" in tables(rest, out, model, "--maps", "seeded", status=2).err

    # The group level does not know the mask, and so must not predict its patient again.
    os.utime(next(rest.glob(f"sub-{chosen[0]}/func/*_bold.nii.gz")), (0, 0))
    tables(rest, out, model)
    assert "--lesion-mask" in table(out, "exclusions")["reason"].item()
    np.testing.assert_array_equal([*maps_of(out, chosen[0]).values()], [*first.values()])
    assert "nope" in tables(rest, out, model, "--contrast", "nope", status=2).err

    # New maps of one person put the tables out of date.
    rest2task(
        rest, out, "participant", "--model", model, "--participant-label", chosen[1], *masked[2:]
    )
    assert set_aside(out, "group/regions.tsv") and not (out / "group" / "quality.tsv").exists()


def test_in_the_trainings_folder_its_out_of_fold_maps_stay_and_are_not_mixed_in(
    study, population, trained, tmp_path
):
    out, rest = shutil.copytree(trained, tmp_path / "out"), tmp_path / "fmriprep"
    write_study(tmp_path, population, LABELS[:2], frames=220, repeats=0)
    shutil.copytree(study / "fmriprep" / "sub-01", rest / "sub-01")
    tables(rest, out, out / "models" / "ensemble")
    np.testing.assert_array_equal(*([*maps_of(folder, "01").values()] for folder in (out, trained)))
    assert {*table(out, "regions")["participant_id"]} == {f"sub-{n}" for n in LABELS[:2]}
    assert "the cross-validation" in table(out, "exclusions")["reason"].item()
    row = table(out, "quality").iloc[0]
    evaluated = table(trained, "people").query("participant_id == 'sub-01'").iloc[0]
    assert (row["verdict"], row["model"]) == (evaluated["verdict"], "the cross-validation")
    assert row["motion"] == pytest.approx(evaluated["mean_fd"], rel=1e-4)


def test_seeded_and_tailored_maps_are_tabulated_too(cohort, population, tmp_path):
    rest, out, chosen = cohort / "fmriprep", tmp_path / "out", ("--participant-label", *LABELS[:2])
    language = population.networks_at(population.grid.geometry.points)[0]
    population.grid.image(language - 0.01).to_filename(group_map := tmp_path / "story.nii.gz")
    rest2task(rest, out, "participant", "--group-map", group_map, *chosen)
    rest2task(rest, out, "participant", "--function", "language", *chosen)
    population.grid.image(1 + (language > 0.5)).to_filename(atlas := tmp_path / "atlas.nii.gz")
    rest2task(rest, out, "group", "--steps", "tables", "--atlas", atlas, *chosen)
    means = table(out, "regions").pivot_table("value", ["maps", "participant_id"], "region")
    assert means.index.unique("maps").tolist() == ["seeded", "tailored"]
    assert len(means) == 4 and (means[2] > means[1]).all()


def test_the_manuals_second_level_model_finds_the_network_behind_the_trait(
    cohort, population, tmp_path, monkeypatch
):
    for name in ("fmriprep", "out"):
        (tmp_path / name).symlink_to(cohort / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    page, names = (Path(__file__).parents[2] / "docs/guide/cohorts.md").read_text(), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    z = names["z_map"].get_fdata().ravel(order="F")[population.grid.index]
    language = population.networks_at(population.grid.geometry.points)[0]
    assert z[language > 0.3].mean() > 1 > 3 * abs(z[language < 0.01].mean())
    assert len(names["maps"].participants) == len(LABELS)
    assert np.corrcoef(names["predicted"], names["ability"])[0, 1] > 0.5
