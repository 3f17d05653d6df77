"""A dataset that is not in BIDS, through `--manifest`."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2

from rest2task_app import api
from rest2task_app.bids.datasets import Manifest
from rest2task_app.bids.manifest import listed_maps, listed_runs
from rest2task_app.bids.names import parse
from rest2task_app.bids.spaces import Space
from rest2task_app.bids.statmaps import maps_in, repeats
from rest2task_app.signal.motion import MOTION
from rest2task_app.simulate.study import TR
from tests.e2e.inputs.folders import (
    RestRun,
    edit_header,
    hemisphere,
    load,
    predict,
    save,
    save_cifti,
    save_gifti,
)
from tests.e2e.inputs.test_cifti import DENSE, sample, save_series
from tests.support import maps_of, rest2task, table

SPACE = "MNI152NLin2009cAsym"
MANUAL = Path(__file__).parents[3] / "docs/reference/manifest.md"


def out_of_bids(study, root, label):
    """Copy a person's files under names that everybody shares. Return the run's row, then the maps'."""
    run = RestRun(study / "fmriprep", label)
    (root / label).mkdir(parents=True)

    def copied(source, name):
        shutil.copy(source, root / label / name)
        return f"{label}/{name}"

    whose = {"participant_id": label, "space": SPACE}
    files = {
        "bold": copied(run.bold, "func.nii.gz"),
        "mask": copied(run.mask, "mask.nii.gz"),
        "confounds": copied(run.confounds, "nuisance.tsv"),
    }
    rows = [whose | files | {"tr": str(TR)}]
    for number, path in enumerate(sorted(study.glob(f"statmaps/sub-{label}/func/*")), 8):
        contrast = "{task}/{contrast}".format(**parse(path).entities)
        rows.append(
            whose | {"statmap": copied(path, f"zstat{number}.nii.gz"), "contrast": contrast}
        )
    return rows


def write(root, rows):
    pd.DataFrame(rows).to_csv(root / "manifest.tsv", sep="\t", index=False)
    return "--manifest", root / "manifest.tsv"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def rows(newcomers, root):
    """The runs of sub-a, in line 2, and of sub-b."""
    return [out_of_bids(newcomers, root, label)[0] for label in "ab"]


def dry_run(root, model, rows, *options):
    call = (root, root.parent / "out", "participant", "--model", model, "--dry-run")
    return rest2task(*call, *write(root, rows), *options).out


@pytest.mark.slow
def test_a_study_gives_the_maps_of_its_bids_form(study, trained, newcomers, clean, root, tmp_path):
    labels = table(trained, "folds").participant_id.str.removeprefix("sub-")
    rows = [row | {"age": 20 + int(s)} for s in labels for row in out_of_bids(study, root, s)]
    manifest, output = write(root, rows[::-1])[1], tmp_path / "out"
    model = api.train(root, output, manifest=manifest, folds=3, no_reports=True, nprocs=1)
    assert len(maps_of(trained)) == 45
    np.testing.assert_equal(maps_of(output), maps_of(trained))
    pd.testing.assert_frame_equal(table(output, "metrics"), table(trained, "metrics"))

    traits = ("--steps", "traits", "--traits", "age", "--dry-run", "--manifest", manifest)
    assert re.search(r"measured: 15 .*\n  age: 15", rest2task(root, output, "group", *traits).out)

    write(root, out_of_bids(newcomers, root, "a"))
    predictions = model.predict(root, output, manifest=manifest, no_reports=True, nprocs=1)
    np.testing.assert_equal([prediction.image.get_fdata() for prediction in predictions], clean)
    assert "bids:data:a/func.nii.gz" in predictions[0].sidecar["Sources"]


FORMS = {
    "semicolons": "Study 7\n\nSubject;BOLD;Confounds;Repetition Time;Space\r\n"
    "sub-a;a\\func.nii.gz;a\\nuisance.tsv;1,5;mni152nlin2009casym\r\n",
    "run as the file": f"participant,run,confounds,TR,space\na,a/func.nii.gz,a/nuisance.tsv,1500 ms,{SPACE}",
    "a repeated row": "participant_id,bold,confounds,tr,space\n"
    + f"a,a/func.nii.gz,a/nuisance.tsv,1.5,{SPACE}\n"
    + f"a,./a/../a/func.nii.gz,a/nuisance.tsv,1.5,{SPACE}\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_the_table(form, rows, root, model, tmp_path):
    expected = dry_run(root, model, rows[:1])
    (elsewhere := tmp_path / "list.csv").write_text(FORMS[form], "utf-16")
    call = (root, tmp_path / "out", "participant", "--model", model, "--dry-run")
    assert rest2task(*call, "--manifest", elsewhere).out == expected


def tilt(root):
    turn = nib.affines.from_matvec(nib.eulerangles.euler2mat(x=0.2))
    save(path := root / "a/func.nii.gz", load(path), turn @ nib.load(path).affine)


def header_tr(root):
    edit_header(root / "a/func.nii.gz", pixdim=[1, 10, 10, 10, 2, 0, 0, 0])


def link_to_b(root):
    (root / "a/func.nii.gz").unlink()
    (root / "a/func.nii.gz").symlink_to(root / "b/func.nii.gz")


FAULTS = [
    ({"bold": "a/lost.nii.gz"}, r"there is no file \S+a/lost.nii.gz"),
    ({"confounds": "a/lost.par"}, r"there is no file \S+a/lost.par"),
    ({"lesion_mask": "a/lost.nii.gz"}, "there is no file"),
    ({"confounds": None}, "the run has no confounds"),
    ({"confounds": "already denoised", "denoised": "no"}, "but 'denoised' is 'no'"),
    ({"bold": "b/func.nii.gz"}, "also given for sub-b, in line 3"),
    (link_to_b, "also given for sub-b, in line 3"),
    ({"bold": "a/mask.nii.gz"}, "has one frame"),
    ({"tr": None}, "has no TR"),
    ({"tr": "1500"}, "not milliseconds"),
    (header_tr, "the TR is 1.5 s, but the header of .* has 2"),
    ({"space": "native"}, "is in native space"),
    (tilt, "tilted by 11.5 degrees"),
    ({"space": "MNI"}, "does not tell which template"),
    ({"space": None}, "has no space"),
    ({"space": "MNI152NLin6Asym"}, f"is in MNI152NLin6Asym .*, but {SPACE}"),
    ({"task": "movie"}, "no selected run of rest"),
]


@pytest.mark.parametrize(("fault", "cause"), FAULTS)
def test_a_faulty_row_refuses_its_person_by_line_and_cause(fault, cause, rows, root, model):
    if callable(fault):
        fault(root)
    else:
        rows[0] |= fault
    listing = dry_run(root, model, [*rows, rows[1] | third_person(root)])
    assert re.search(rf"sub-a: \S+manifest.tsv, line 2: .*{cause}", listing), listing
    assert f"Usable: {1 if 'sub-b' in cause else 2} participant" in listing


def third_person(root):
    shutil.copytree(root / "b", root / "c")
    return {"participant_id": "c", "bold": "c/func.nii.gz", "confounds": "c/nuisance.tsv"}


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"tr": "2"}, "different values"),
        ({"session_id": "2"}, "different values"),
        ({"bold": "c/func.nii.gz", "confounds": "c/nuisance.tsv"}, "one run different files"),
        ({"bold": "c/func.nii.gz", "run": "2"}, "for different runs"),
    ],
)
def test_rows_that_contradict_each_other(second, cause, rows, root, model):
    third_person(root)
    rows[0]["run"] = "1"
    assert re.search(f"lines 2 and 4 .*{cause}", dry_run(root, model, [*rows, rows[0] | second]))


def test_a_sidecar_outranks_a_wrong_header(rows, root, model):
    header_tr(root)
    (root / "a/func.json").write_text(json.dumps({"RepetitionTime": TR}))
    assert "Usable: 2 participant" in dry_run(root, model, rows)


def test_numeric_labels_are_text(rows, root, model):
    rows[0]["participant_id"], rows[1]["participant_id"] = "007", "100307.0"
    assert re.search(r"sub-007 .*\n.*sub-100307 ", dry_run(root, model, rows))
    (root / "a").rename(root / "sub-007")
    rows[0] = {name: cell.replace("a/", "sub-007/") for name, cell in rows[0].items()}
    rows[0]["participant_id"] = "7"
    assert "Leading zeros count" in dry_run(root, model, rows)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"participant_id": "1.00E+05"},
            "line 2: '1.00E+05' in column 'participant_id' is no label",
        ),
        ({"participant_id": None}, "line 2 has no participant_id"),
        ({"participant_id": "B"}, "only in case or punctuation"),
        ({"tumour": "a/mask.nii.gz"}, "the column 'tumour' lists images"),
        ({}, "lists no task map"),
    ],
)
def test_a_faulty_table_stops_the_call(change, cause, rows, root, tmp_path):
    manifest = write(root, [rows[0] | change, rows[1]])
    assert cause in rest2task(root, tmp_path / "out", "group", *manifest, status=65).err


def test_a_native_study_and_idle_options_are_refused(rows, root, tmp_path):
    manifest = write(root, [row | {"space": "T1w"} for row in rows])
    call = (root, tmp_path / "out", "participant", *manifest, "--steps")
    assert re.search("line 2: .* native space", rest2task(*call, "prepare", status=65).err)
    assert "not events" in rest2task(*call, "glm", status=2).err


def test_faulty_maps_and_the_tables_of_people(study, root, tmp_path):
    rows = [row for label in range(1, 8) for row in out_of_bids(study, root, f"0{label}")]
    rows[1]["statmap"], rows[8]["space"] = "01/lost.nii.gz", "native"
    (root / "participants.csv").write_text(
        "participant_id,family_id\n" + "".join(f"0{n},{n}\n" for n in range(1, 8))
    )
    options = ("--dry-run", "--folds", 2, "--method", "groupmean", *write(root, rows))
    listing = rest2task(root, tmp_path / "out", "group", *options).out
    assert "Using --fold-groups family_id" in listing and "Usable: 5 participant" in listing
    assert re.search(r"sub-01: .*line 3: there is no file.*\nsub-02: .*line 10: .*native", listing)


def test_repeats_and_runs_count_with_or_without_a_label(rows, root):
    third_person(root)
    maps = [{"statmap": f"a/zstat{n}.nii.gz", "contrast": "motor/hand"} for n in (8, 9, 10)]
    second = {"bold": "c/func.nii.gz", "confounds": "c/nuisance.tsv"}
    alone = {"participant_id": "a", "run": "2", "lesion": "none known"}
    listed = [rows[0] | maps[0] | {"run": "1"}, rows[0] | second | maps[1], alone | maps[2]]
    manifest = Manifest(write(root, listed)[1], root)
    assert [run.get("run") for run in listed_runs(manifest, "a")] == ["2", "1"]
    files = [m for file in listed_maps(manifest, "a") for m in maps_in(file)]
    assert len(repeats(files, files[0].contrast, Space.of(files[0].file))) == 3


def test_results_follow_their_rows(rows, root, model, clean, tmp_path):
    """Two sessions whose files have the same names, and two predictors."""
    output = tmp_path / "out"
    rows = [row | {"participant_id": "a", "session": n} for n, row in enumerate(rows, 1)]
    predict(root, output, model, *write(root, rows))
    written = {path: path.stat().st_mtime_ns for path in output.glob("sub-a/*/func/*.nii.gz")}
    predict(root, output, model, *write(root, [*rows, {"participant_id": "z"}]), status=65)
    assert {path: path.stat().st_mtime_ns for path in written} == written

    inside = load(root / "a/mask.nii.gz") > 0
    lesion = inside & (np.indices(inside.shape)[1] < 6)
    save(root / "a/tumour.nii.gz", lesion.astype(np.uint8), nib.load(root / "a/mask.nii.gz").affine)
    rows[0]["lesion_mask"] = "a/tumour.nii.gz"
    maps = predict(root, output, model, *write(root, rows))[1]
    assert len(maps) == 6 and np.isnan(maps[:, lesion & (clean[0] != 0)]).all()

    predict(root, output, model, *write(root, rows[:1]))
    assert len(maps_of(output)) == 3 and not list(output.glob("sub-a/ses-2/*/*"))


def test_the_manuals_hcp_example(study, root, tmp_path):
    for number in range(1, 5):
        source, label = RestRun(study / "fmriprep", f"0{number}"), f"10030{number}"
        results, series = root / label / "MNINonLinear" / "Results", sample(source.bold)
        motion = pd.read_csv(source.confounds, sep="\t")[list(MOTION)].to_numpy()
        for name, frames in (("REST1_LR", slice(1, 110)), ("REST1_RL", slice(110, None))):
            folder = results / f"rfMRI_{name}"
            path = folder / f"{folder.name}_Atlas_MSMAll_hp2000_clean.dtseries.nii"
            save_series(path, series[frames], step=0.72)
            np.savetxt(folder / "Movement_Regressors.txt", np.tile(motion[frames], 2))
        names = [f"{label}_tfMRI_MOTOR_level2_{c}_hp200_s2_MSMAll" for c in ("RH", "RH-AVG")]
        maps = np.vstack([sample(p) for p in sorted(study.glob(f"statmaps/*-0{number}/*/*"))[:2]])
        folder = results / "tfMRI_MOTOR" / "tfMRI_MOTOR_hp200_s2_level2_MSMAll.feat"
        path = folder / f"{label}_tfMRI_MOTOR_level2_hp200_s2_MSMAll.dscalar.nii"
        save_cifti(path, maps, cifti2.ScalarAxis(names), DENSE)
    script = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    subprocess.run(
        [sys.executable, "-c", script.replace("/data/HCP", str(root))], cwd=tmp_path, check=True
    )
    options = ("--manifest", tmp_path / "hcp.tsv", "--folds", 2, "--method", "groupmean")
    listing = rest2task(root, tmp_path / "out", "group", *options, "--dry-run").out
    assert "Contrasts: MOTOR/RH (stat-z), MOTOR/RHAVG (stat-z)" in listing
    assert (
        "Usable: 4 participant" in listing
        and "task-rest_acq-REST1LR task-rest_acq-REST1RL" in listing
    )


def test_a_column_for_each_contrast_and_fsls_motion(study, root, tmp_path):
    rows = []
    for label in ("01", "02", "03", "04"):
        run, *maps = out_of_bids(study, root, label)
        motion = pd.read_csv(root / run["confounds"], sep="\t")[[*MOTION[3:], *MOTION[:3]]]
        np.savetxt(root / label / "mcf.par", motion)
        columns = {f"map:{row['contrast']}": row["statmap"] for row in maps}
        rows.append(run | columns | {"confounds": f"{label}/mcf.par", "denoised": "yes"})
    output = tmp_path / "out"
    rest2task(root, output, "group", "--folds", 2, "--method", "groupmean", *write(root, rows))
    sidecars = sorted(output.glob("sub-01/func/*_stat-z_*.json"))
    assert len(sidecars) == 3 and "task-motor" in sidecars[2].name
    assert json.loads(sidecars[0].read_text())["Denoising"] == "done upstream"
    assert table(output, "people").mean_fd.between(0.03, 0.5).all()


def test_both_hemispheres_of_a_run_may_be_listed(rows, root, tmp_path):
    left = save_gifti(root / "a/rest_hemi-L.func.gii", sample(root / "a/func.nii.gz"))
    run = rows[0] | {"mask": None, "space": "fsLR"}
    manifest = write(root, [run | {"bold": hemisphere(left, side)} for side in "RL"])
    options = ("--steps", "prepare", "--dry-run", *manifest)
    listing = rest2task(root, tmp_path / "out", "participant", *options).out
    assert "fsLR (surface)" in listing and re.search(r"sub-a +5\.\d task-rest\n", listing)
