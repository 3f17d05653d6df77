"""The simulated studies that the performance benchmark runs on. Each is made once and kept."""

import compileall
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from isal import igzip
from nilearn.datasets import load_mni152_brain_mask

from benchmarks.performance.shaped import write_study
from rest2task_app.arrays import Array
from rest2task_app.settings import Denoising
from rest2task_app.signal.confounds import Cleaning, plan_cleaning
from rest2task_app.signal.denoise import denoise
from rest2task_app.signal.grid import VolumeGrid
from rest2task_app.signal.images import open_image
from testdata.shared import script

PEOPLE, HCP_PEOPLE, MANY_PEOPLE = 20, 12, 250
CROWD = 5000
RELEASE = "5beebac"
TR = 1.5  # of make_cohort.py


def kept(make: Callable[[Path, Path], None]) -> Callable[[Path], Path]:
    """Turn `make(work, folder)` into a function that returns the folder, made if it is absent."""

    @wraps(make)
    def folder_in(work: Path) -> Path:
        folder = work / "data" / make.__name__
        if not folder.exists():
            print(f"Making {folder}", file=sys.stderr)
            shutil.rmtree(partial := folder.with_suffix(".partial"), ignore_errors=True)
            partial.mkdir(parents=True)
            make(work, partial)
            partial.rename(folder)
        return folder

    return folder_in


@kept
def one_2mm(work: Path, folder: Path) -> None:
    """One int16 run that is 0 outside the brain."""
    script("cohort/make_cohort.py", folder, "--mm", 2, "--subjects", 1)


@kept
def one_2mm_float(work: Path, folder: Path) -> None:
    """The same run as fMRIPrep writes it: float32, with noise outside the brain."""
    shutil.copytree(one_2mm(work) / "fmriprep", folder / "fmriprep")
    image, rng = nib.load(path := bold_of(folder)), np.random.default_rng(0)
    values = np.asarray(image.dataobj).astype(np.float32)
    for frame in values.T:
        frame += np.abs(5 * rng.standard_normal(frame.shape, np.float32))
    image.set_data_dtype(np.float32)
    nib.Nifti1Image(values, image.affine, image.header).to_filename(path)


@kept
def cohort_6mm(work: Path, folder: Path) -> None:
    script("cohort/make_cohort.py", folder, "--subjects", PEOPLE)


@kept
def cohort_8mm(work: Path, folder: Path) -> None:
    script("cohort/make_cohort.py", folder, "--mm", 8, "--subjects", 10 * PEOPLE)


@kept
def cohort_91k(work: Path, folder: Path) -> None:
    script("cohort/to_cifti.py", cohort_6mm(work), folder)


@kept
def denoised_91k(work: Path, folder: Path) -> None:
    """The same people, denoised, since conntask-ni does not denoise. Censored frames are 0."""
    shutil.copytree(cohort_91k(work), folder, dirs_exist_ok=True)
    for path in sorted(folder.rglob("*.dtseries.nii")):
        image, confounds = open_image(path), next(path.parent.glob("*confounds_timeseries.tsv"))
        cleaning = default_cleaning(confounds)
        series = image.read(frames=np.flatnonzero(cleaning.kept))
        denoise(series, cleaning.design[cleaning.kept])
        stored = np.zeros((image.grid.size, image.frames), np.float32)
        stored[:, cleaning.kept] = series.T
        with path.open("r+b") as file:
            file.seek(image.header.get_data_offset())
            stored.tofile(file)
        path.rename(path.with_name(path.name.replace("_bold", "_desc-denoised_bold")))
        confounds.unlink()


@kept
def cohort_2mm(work: Path, folder: Path) -> None:
    """The 6 mm people, interpolated to 2 mm, with new noise in each voxel of their rest."""
    source, rng = cohort_6mm(work), np.random.default_rng(0)
    mask = load_mni152_brain_mask(resolution=2)
    inside = np.flatnonzero(np.asarray(mask.dataobj).ravel(order="F"))
    grid = VolumeGrid(inside, mask.shape, mask.affine)
    for name in ("fmriprep", "statmaps"):
        shutil.copytree(source / name, folder / name)
    for path in sorted(folder.rglob("*.nii.gz")):
        image = open_image(path)
        coarse = image.read()
        values, present = grid.take(coarse, image.grid, coarse[0] != 0)
        if image.frames > 1:
            values += rng.integers(-12, 13, values.shape, np.int8) * present
        _save(path, grid, values, image.header.get_data_dtype())


@kept
def hcp_shaped(work: Path, folder: Path) -> None:
    """12 people with 1,200 frames and 24 contrasts."""
    write_study(folder, HCP_PEOPLE, {"fmriprep": (1, 1200)}, {"statmaps": 24})


@kept
def long_and_wide(work: Path, folder: Path) -> None:
    """5 people with 480 and with 4,800 frames, and with 8 and with 80 contrasts."""
    write_study(folder, 5, {"480": (1, 480), "4800": (4, 1200)}, {"8": 8, "80": 80})


@kept
def many_people(work: Path, folder: Path) -> None:
    """250 people with 24 contrasts, on so few grayordinates that all else shows."""
    write_study(folder, MANY_PEOPLE, {"fmriprep": (1, 300)}, {"statmaps": 24}, every=100)


@kept
def released(work: Path, folder: Path) -> None:
    """The source of release 0.2.0, from this checkout's history."""
    git = ["git", "-C", Path(__file__).parents[2], "archive", "--format=zip", RELEASE]
    subprocess.run([*git, "--output", folder / "source.zip", "rest2task_app"], check=True)
    shutil.unpack_archive(folder / "source.zip", folder)
    compileall.compile_dir(folder, quiet=1)


@kept
def crowd(work: Path, folder: Path) -> None:
    """5,000 folders of links to one person's files."""
    source = cohort_6mm(work).resolve() / "fmriprep"
    shutil.copy(source / "dataset_description.json", folder)
    for number in range(1, CROWD + 1):
        (func := folder / f"sub-{number:04d}" / "func").mkdir(parents=True)
        for path in (source / "sub-001" / "func").iterdir():
            (func / path.name.replace("sub-001", func.parent.name)).symlink_to(path)


@kept
def conntask_ni(work: Path, folder: Path) -> None:
    """The authors' package, without the old library versions that it pins."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*pip, "conntask-ni==0.1.4"], check=True)


def bold_of(study: Path) -> Path:
    return min(study.glob("fmriprep/sub-*/func/*_bold.nii.gz"))


def default_cleaning(confounds: Path) -> Cleaning:
    """The frames that rest2task keeps by default, and the regressors that it removes."""
    table = pd.read_csv(confounds, sep="\t")
    columns = {name: table[name].to_numpy() for name in table}
    return plan_cleaning(columns, len(table), TR, Denoising())


def _save(path: Path, grid: VolumeGrid, values: Array, dtype: np.dtype) -> None:
    """Frame by frame through isal, which takes a fifth of nibabel's time."""
    header, frame = grid.image(values[0]).header, np.zeros(grid.positions, dtype)
    header.set_data_dtype(dtype)
    header.set_data_shape(grid.shape + (len(values),) * (len(values) > 1))
    with igzip.open(path, "wb") as stream:
        header.write_to(stream)
        for row in values:
            frame[grid.index] = row if dtype.kind == "f" else np.rint(row)
            stream.write(frame.tobytes())
