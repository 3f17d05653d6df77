"""Scans that must not pass as good, and what the verdict says of each."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest

from rest2task_app.models.bundle import load_bundle
from rest2task_app.signal.maps import read_map
from rest2task_app.simulate.study import save
from rest2task_app.stats.scores import Z_90
from testdata import faults
from testdata.shared import script
from tests.e2e.patients import file_of, levels, predict, sidecar
from tests.support import maps_of, needs_shared, rest2task, train


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(params=["model", "group map"])
def predictor(request, model, tmp_path):
    bundle = load_bundle(model)
    save(story := tmp_path / "story.nii.gz", bundle.grid, bundle.fit.mean[1])
    return ("--model", model) if request.param == "model" else ("--group-map", story)


def scan(tmp_path, population, fault, **options):
    faults.write_scan(tmp_path / "fmriprep", population, "a", fault, **options)
    return tmp_path / "fmriprep"


@pytest.mark.parametrize("sigma", [0.1, 6, 15, 30])
def test_noise_of_any_smoothness_is_poor(population, predictor, tmp_path, out, sigma):
    folder = scan(tmp_path, population, lambda world, _, rng: world.noise(rng, 240, sigma))
    assert "Do not rely" in predict(folder, out, *predictor).out
    assert levels(out)["resting networks"] == "poor"
    assert sidecar(out)["Laterality"]["Side"] == "undetermined"


@pytest.mark.parametrize("fault", [faults.displaced, faults.turned])
def test_displaced_networks_name_the_registration(population, predictor, tmp_path, out, fault):
    predict(scan(tmp_path, population, fault), out, *predictor)
    assert levels(out)["registration"] == "caution"
    assert sidecar(out)["Laterality"]["Side"] == "undetermined"


def test_a_right_dominant_person_passes_the_checks_of_placement(population, model, tmp_path, out):
    predict(scan(tmp_path, population, faults.clean, mirrored=True), out, "--model", model)
    found = levels(out)
    assert found["registration"] == found["left-right orientation"] == "good"
    assert sidecar(out)["Laterality"]["Side"] == "right"


def test_tissue_without_networks_is_shown_and_gets_no_side(population, predictor, tmp_path, out):
    predict(scan(tmp_path, population, faults.silent_lesion), out, *predictor)
    gap = np.isnan(read_map(file_of(out, "story_stat-z*.nii.gz"), 0, population.grid))
    planted = faults.lesion_of(population)
    assert 2 * (gap & planted).sum() / (gap.sum() + planted.sum()) > 0.6
    assert "on the left" in sidecar(out)["Verdict"]["Checks"]["tissue without networks"]["Finding"]
    assert sidecar(out)["Laterality"]["Side"] == "undetermined"


@pytest.mark.parametrize("copy", ["same bytes", "rescaled floats", "without dummy scans"])
def test_a_run_under_two_names_counts_once(patients, model, tmp_path, out, copy):
    predict(patients, tmp_path / "once", "--model", model)
    for path in list(patients.glob("sub-a/func/*")):
        shutil.copy(path, path.with_name(path.name.replace("rest_", "rest_run-1_")))
        path.rename(path.with_name(path.name.replace("rest_", "rest_run-2_")))
    if copy == "rescaled floats":
        image = nib.load(path := file_of(patients, "run-2*bold.nii.gz"))
        nib.Nifti1Image(image.get_fdata(dtype=np.float32) / 7, image.affine).to_filename(path)
    if copy == "without dummy scans":
        image = nib.load(path := file_of(patients, "run-2*bold.nii.gz"))
        image.slicer[..., 5:].to_filename(path)
        rows = (table := file_of(patients, "run-2*timeseries.tsv")).read_text().splitlines(True)
        table.write_text("".join([rows[0], *rows[6:]]))
    predict(patients, out, "--model", model)
    assert sidecar(out)["UsableMinutes"] == sidecar(tmp_path / "once")["UsableMinutes"]
    assert "same run" in str(sidecar(out)["RunsLeftOut"])
    np.testing.assert_equal(maps_of(out), maps_of(tmp_path / "once"))


def test_the_interval_holds_for_good_scans_and_widens_to_hold_for_bad_ones(
    population, model, tmp_path, out
):
    measured = {
        f"{kind}{n}": faults.write_scan(tmp_path / "fmriprep", population, f"{kind}{n}", fault)
        for kind, fault in (("good", faults.clean), ("bad", faults.short_and_noisy))
        for n in range(6)
    }
    rest2task(tmp_path / "fmriprep", out, "participant", "--model", model)

    def read(label, stat):
        paths = sorted(out.glob(f"sub-{label}/func/*stat-{stat}_*.nii.gz"))
        return np.array([read_map(path, 0, population.grid) for path in paths])

    widths = {}
    for kind in ("good", "bad"):
        labels = [label for label in measured if label.startswith(kind)]
        errors = np.array([abs(measured[n] - read(n, "z")) / read(n, "sd") for n in labels])
        assert 0.88 < np.mean(errors[np.isfinite(errors)] < Z_90) < 0.93
        widths[kind] = np.nanmean([read(label, "sd") for label in labels])
    assert widths["bad"] > 1.1 * widths["good"]


def test_each_contrast_has_its_own_verdict_on_the_model(study, newcomers, tmp_path, out):
    shutil.copytree(study / "statmaps", tmp_path / "statmaps")
    (tmp_path / "fmriprep").symlink_to(study / "fmriprep")
    hands = sorted(tmp_path.glob("statmaps/*/func/*hand*"))
    for path, content in zip(
        hands, [p.read_bytes() for p in (*hands[2:], *hands[:2])], strict=True
    ):
        path.write_bytes(content)
    train(tmp_path, tmp_path / "trained", "--folds", 3)
    model = tmp_path / "trained/models/ensemble"
    result = predict(newcomers / "fmriprep", out, "--model", model, reports=True)
    assert (levels(out, "story")["model"], levels(out, "hand")["model"]) == ("good", "poor")
    assert [sidecar(out, c)["Verdict"]["Level"] for c in ("story", "hand")] == ["good", "poor"]
    assert "some of these maps: see model (motor/hand)" in result.out
    assert "model (motor/hand)" in (out / "sub-a.html").read_text()


@needs_shared
@pytest.mark.slow
def test_real_people_pass_and_their_mirror_images_name_the_orientation(tmp_path):
    script("real/hcp30/write_bids.py", tmp_path)
    (tmp_path / "rest").rename(tmp_path / "fmriprep")
    labels = [f"{n:02d}" for n in range(1, 31)]
    result = train(tmp_path, tmp_path / "trained", "--participant-label", *labels[:22])
    assert "Left out" not in result.err
    options = "--model", tmp_path / "trained/models/ensemble", "--participant-label", *labels[22:]

    def verdicts(output):
        rest2task(tmp_path / "fmriprep", output, "participant", *options)
        return [
            json.loads(path.read_text())["Verdict"] for path in output.glob("sub-*/func/*.json")
        ]

    assert {verdict["Level"] for verdict in verdicts(tmp_path / "as-is")} == {"good"}
    for path in tmp_path.glob("fmriprep/*/func/*.nii"):
        image = nib.load(path, mmap=False)
        swapped = np.roll(image.get_fdata(dtype=np.float32), 180, 1)
        nib.Cifti2Image(swapped, image.header, image.nifti_header).to_filename(path)
    assert all("orientation" in verdict["Summary"] for verdict in verdicts(tmp_path / "swapped"))
