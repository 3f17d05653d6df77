"""Whole commands, alone or against nilearn and conntask-ni."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from isal import igzip
from safetensors import safe_open

from benchmarks.meter import Usage, measure
from benchmarks.performance import data
from benchmarks.performance.bench import (
    Bench,
    Figures,
    group_arguments,
    preload,
    ratio,
    rest2task,
    shown,
)
from rest2task_app.models.bundle import load_bundle
from rest2task_app.runtime.allocator import keep_freed_memory, release_freed_memory
from rest2task_app.signal.images import open_image

RIVALS = "benchmarks.performance.rivals"
BASIS_ARRAYS = {"index", "mask", "networks", "regions"}


def startup(bench: Bench) -> Figures:
    usage = bench.repeated("--help", lambda: measure("rest2task_app", "--help"))
    yield "--help, seconds", usage.cpu_seconds


def finding(bench: Bench) -> Figures:
    def find(root: Path, label: str, step: tuple[object, ...] = ("--steps", "prepare")) -> Usage:
        options = (*step, "--dry-run", "--participant-label", label)
        return rest2task(root, bench.fresh("finding"), "participant", *options)

    crowd, few = data.crowd(bench.work), data.cohort_6mm(bench.work) / "fmriprep"
    among_many = bench.repeated("one of 5,000", lambda: find(crowd, "2500"))
    among_few = bench.repeated("one of 20", lambda: find(few, "001"))
    yield "among 5,000 over among 20", ratio(among_many, among_few)
    rest2task(*group_arguments(few.parent, output := bench.fresh("model")), "--steps", "train")
    model = ("--model", output / "models" / "ensemble")
    predicting = bench.repeated("with a model", lambda: find(crowd, "2500", model))
    yield "with a model over without", ratio(predicting, among_many)


def reading(bench: Bench) -> Figures:
    yield from _reading(bench, data.one_2mm(bench.work))


def reading_float(bench: Bench) -> Figures:
    yield from _reading(bench, data.one_2mm_float(bench.work))


def decompressing(bench: Bench) -> Figures:
    """Read the brain's voxels of a float32 run into a matrix, in turns with decompressing it."""
    bold = data.bold_of(data.one_2mm_float(bench.work))
    brain = np.flatnonzero(open_image(next(bold.parent.glob("*_mask.nii.gz"))).read()[0])

    def decompress() -> None:
        with igzip.open(bold) as stream:
            while stream.read(2**20):
                pass

    def seconds(work: Callable[[], object]) -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    for memory, prepare in (("fresh", release_freed_memory), ("freed", keep_freed_memory)):
        prepare()  # the first is a process's first run, and the second its later ones
        turns = [
            (seconds(lambda: open_image(bold).read(brain)), seconds(decompress))
            for _ in range(2 * bench.repeats - 1)
        ]
        read, decompressed = np.median(turns, 0)
        yield f"reading into {memory} memory, seconds", read
        yield "decompressing, seconds", decompressed
        yield "reading over decompressing", read / decompressed
    release_freed_memory()


def full_2mm(bench: Bench) -> Figures:
    """Train and cross-validate the default method with two workers."""
    arguments = group_arguments(data.cohort_2mm(bench.work), bench.fresh("full_2mm"))
    usage = shown("rest2task", rest2task(*arguments, cores=2))
    yield "peak memory, GB", usage.peak / 1e9
    yield "CPU seconds a person", usage.cpu_seconds / data.PEOPLE


def predicting(bench: Bench) -> Figures:
    if not (model := bench.output("full_2mm") / "models" / "ensemble").exists():
        list(full_2mm(bench))
    study = data.one_2mm(bench.work)
    ours = bench.repeated(
        "rest2task",
        lambda: rest2task(
            study / "fmriprep", bench.fresh("predicting"), "participant", "--model", model
        ),
    )
    yield "share of nilearn's time", ratio(ours, _nilearn(bench, study))
    yield "peak memory, GB", ours.peak / 1e9


def conntask(bench: Bench) -> Figures:
    study, package = data.denoised_91k(bench.work), data.conntask_ni(bench.work)
    arguments = group_arguments(study, output := bench.fresh("conntask"))

    def run(method: str, given_networks: bool) -> Usage:
        if given_networks:
            _keep_only_the_basis(output)
        else:
            bench.fresh("conntask")
        preload(study)
        return rest2task(*arguments, "--method", method)

    whole = shown("ConnTask with its group ICA", run("conntask", given_networks=False))
    ours = shown("ConnTask", run("conntask", given_networks=True))
    bundle = load_bundle(output / "models" / "conntask")
    tasks = sorted({name.split("_")[1][5:] for name in _predictions(output)})
    folds = pd.read_csv(output / "group" / "folds.tsv", sep="\t").sort_values("participant_id")
    basis, result = (folder := bench.fresh("conntask-ni")) / "basis.npz", folder / "maps.npy"
    np.savez(basis, **bundle.basis, folds=folds["fold"].to_numpy(), tasks=tasks)
    preload(study)
    theirs = shown("conntask-ni", measure(RIVALS, "conntask", package, study, basis, result))
    yield "ConnTask, times faster", ratio(theirs, ours)
    yield "the same, counting our group ICA", ratio(theirs, whole)
    yield from _agreement(np.load(result), output)

    whole = bench.repeated(
        "the ensemble with its group ICA", lambda: run("ensemble", given_networks=False)
    )
    ours = bench.repeated("the ensemble", lambda: run("ensemble", given_networks=True))
    yield "the ensemble, times faster", ratio(theirs, ours)
    yield "the same, counting our group ICA", ratio(theirs, whole)


def _keep_only_the_basis(output: Path) -> None:
    """Leave nothing of a run but its mask, networks and parcels."""
    for path in list(output.glob(".cache/*/*.safetensors")):
        with safe_open(path, "numpy") as file:
            names = set(file.keys())
        if path.parent.name == "spare" or not names & BASIS_ARRAYS:
            path.unlink()
    for folder in (*output.glob("sub-*/"), output / "models", output / "group"):
        shutil.rmtree(folder)


def _reading(bench: Bench, study: Path) -> Figures:
    def prepare() -> Usage:
        output = bench.fresh("reading")
        return rest2task(study / "fmriprep", output, "participant", "--steps", "prepare")

    ours, theirs = bench.repeated("rest2task", prepare), _nilearn(bench, study)
    yield "times faster than nilearn", ratio(theirs, ours)
    yield "share of nilearn's memory", ours.peak / theirs.peak


def _nilearn(bench: Bench, study: Path) -> Usage:
    """With the frames and the regressors that rest2task uses by default."""
    bold, design = data.bold_of(study), bench.fresh("nilearn") / "design.npz"
    cleaning = data.default_cleaning(next(bold.parent.glob("*confounds_timeseries.tsv")))
    np.savez(design, confounds=cleaning.design, kept=np.flatnonzero(cleaning.kept))
    mask = next(bold.parent.glob("*_mask.nii.gz"))
    return bench.repeated("nilearn", lambda: measure(RIVALS, "nilearn", bold, mask, design))


def _predictions(output: Path) -> dict[str, Path]:
    paths = output.glob("sub-*/func/*_stat-z_desc-conntask_statmap.dscalar.nii")
    return {path.name: path for path in sorted(paths)}


def _agreement(theirs: np.ndarray, output: Path) -> Figures:
    """Of people x contrasts x locations, whole and after taking off each side's group mean."""
    ours = np.reshape([open_image(p).read() for p in _predictions(output).values()], theirs.shape)
    for name, centred in (("maps", False), ("differences from the group", True)):
        a, b = ((m - centred * m.mean(0)).reshape(-1, m.shape[-1]) for m in (ours, theirs))
        lowest = min(np.corrcoef(one, other)[0, 1] for one, other in zip(a, b, strict=True))
        yield f"lowest correlation of the two programs' {name}", lowest
