"""Each case runs whole commands, one after another, and yields its figures."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import safe_open

from benchmarks.meter import Usage, measure
from benchmarks.performance import data
from rest2task_app.models.bundle import load_bundle
from rest2task_app.signal.images import open_image

RIVALS = "benchmarks.performance.rivals"
BASIS_ARRAYS = {"index", "mask", "networks", "regions"}


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    least: float | None = None  # the target, where there is one
    most: float | None = None

    def __str__(self) -> str:
        text = f"{self.name}: {self.value:.4g}"
        if self.least is not None:
            return f"{text} (at least {self.least:g}: {_verdict(self.value >= self.least)})"
        if self.most is not None:
            return f"{text} (at most {self.most:g}: {_verdict(self.value <= self.most)})"
        return text


@dataclass(frozen=True)
class Bench:
    work: Path
    repeats: int  # of the commands that take seconds
    busy: bool  # whether other work makes the clock useless

    def time(self, usage: Usage) -> float:
        return usage.cpu_seconds if self.busy else usage.seconds

    def fresh(self, name: str) -> Path:
        shutil.rmtree(folder := self.work / "runs" / name, ignore_errors=True)
        folder.mkdir(parents=True)
        return folder

    def repeated(self, label: str, run: Callable[[], Usage]) -> Usage:
        """The run of median time."""
        usages = sorted((run() for _ in range(self.repeats)), key=self.time)
        return _shown(label, usages[len(usages) // 2])


def startup(bench: Bench) -> Iterator[Figure]:
    usage = bench.repeated("--help", lambda: measure("rest2task_app", "--help"))
    yield Figure("--help, seconds", bench.time(usage), most=0.5)


def finding(bench: Bench) -> Iterator[Figure]:
    def find(root: Path, label: str, step: tuple[object, ...] = ("--steps", "prepare")) -> Usage:
        options = (*step, "--dry-run", "--participant-label", label)
        return _rest2task(root, bench.fresh("finding"), "participant", *options)

    crowd, few = data.crowd(bench.work), data.cohort_6mm(bench.work) / "fmriprep"
    among_many = bench.repeated("one of 5,000", lambda: find(crowd, "2500"))
    among_few = bench.repeated("one of 20", lambda: find(few, "001"))
    yield Figure("one person of 5,000, seconds", bench.time(among_many), most=3)
    yield Figure("seconds more than among 20", bench.time(among_many) - bench.time(among_few))
    _group(few.parent, output := bench.fresh("model"), "--steps", "train")
    model = ("--model", output / "models" / "ensemble")
    predicting = bench.repeated("with a model", lambda: find(crowd, "2500", model))
    yield Figure("the same, checked against a model", bench.time(predicting))


def reading(bench: Bench) -> Iterator[Figure]:
    ours, theirs = _reading(bench, data.one_2mm(bench.work))
    yield Figure("times faster than nilearn", bench.time(theirs) / bench.time(ours), least=4)
    yield Figure("share of nilearn's memory", ours.peak / theirs.peak, most=0.4)


def reading_float(bench: Bench) -> Iterator[Figure]:
    ours, theirs = _reading(bench, data.one_2mm_float(bench.work))
    yield Figure("times faster than nilearn", bench.time(theirs) / bench.time(ours), least=3)
    yield Figure("share of nilearn's memory", ours.peak / theirs.peak)


def full_2mm(bench: Bench) -> Iterator[Figure]:
    yield from _full_size(bench, data.cohort_2mm(bench.work))


def full_91k(bench: Bench) -> Iterator[Figure]:
    yield from _full_size(bench, data.denoised_91k(bench.work))


def predicting(bench: Bench) -> Iterator[Figure]:
    model, study = _model_2mm(bench), data.one_2mm(bench.work)
    ours = bench.repeated(
        "rest2task",
        lambda: _rest2task(
            study / "fmriprep", bench.fresh("predicting"), "participant", "--model", model
        ),
    )
    yield Figure(
        "share of nilearn's time", bench.time(ours) / bench.time(_nilearn(bench, study)), most=1
    )
    yield Figure("peak memory, GB", ours.peak / 1e9, most=2)


def conntask(bench: Bench) -> Iterator[Figure]:
    study, package = data.denoised_91k(bench.work), data.conntask_ni(bench.work)
    output = bench.fresh("conntask")
    whole = _shown("ConnTask with its group ICA", _group(study, output, "--method", "conntask"))
    ours = _shown("ConnTask", _given_basis(study, output))
    bundle = load_bundle(output / "models" / "conntask")
    tasks = sorted({name.split("_")[1][5:] for name in _predictions(output)})
    folds = pd.read_csv(output / "group" / "folds.tsv", sep="\t").sort_values("participant_id")
    basis, result = (folder := bench.fresh("conntask-ni")) / "basis.npz", folder / "maps.npy"
    np.savez(basis, **bundle.basis, folds=folds["fold"].to_numpy(), tasks=tasks)
    theirs = _shown("conntask-ni", measure(RIVALS, "conntask", package, study, basis, result))
    yield Figure("ConnTask, times faster", bench.time(theirs) / bench.time(ours), least=5)
    yield Figure("the same, counting our group ICA", bench.time(theirs) / bench.time(whole))
    yield from _agreement(np.load(result), output)

    ensemble = _shown("the ensemble with its group ICA", _group(study, bench.fresh("conntask")))
    yield Figure("the ensemble, times faster", bench.time(theirs) / bench.time(ensemble), least=1)


def growth(bench: Bench) -> Iterator[Figure]:
    study = data.cohort_8mm(bench.work)
    labels = [f"{number:03d}" for number in range(1, data.PEOPLE + 1)]
    few = _shown("20", _group(study, bench.fresh("growth"), "--participant-label", *labels))
    many = _shown("200", _group(study, bench.fresh("growth")))
    yield Figure("time, 200 people over 20", bench.time(many) / bench.time(few), most=12)
    yield Figure("memory, 200 people over 20", many.peak / few.peak, most=1.5)


CASES = (
    *(startup, finding, reading, reading_float, full_2mm, full_91k),
    *(predicting, conntask, growth),
)


def _rest2task(*arguments: object, cores: int = 1) -> Usage:
    options = ("--no-reports", "--device", "cpu", "--nprocs", cores)
    return measure("rest2task_app", *arguments, *options, cores=cores)


def _group(study: Path, output: Path, *options: object, cores: int = 1) -> Usage:
    maps = f"statmaps={study / 'statmaps'}"
    return _rest2task(study / "fmriprep", output, "group", "-d", maps, *options, cores=cores)


def _given_basis(study: Path, output: Path) -> Usage:
    """Run ConnTask again, with nothing left of an earlier run but its mask, networks and parcels."""
    for path in list(output.glob(".cache/*/*.safetensors")):
        with safe_open(path, "numpy") as file:
            names = set(file.keys())
        if path.parent.name == "spare" or not names & BASIS_ARRAYS:
            path.unlink()
    for folder in (*output.glob("sub-*/"), output / "models", output / "group"):
        shutil.rmtree(folder)
    return _group(study, output, "--method", "conntask")


def _full_size(bench: Bench, study: Path) -> Iterator[Figure]:
    """Train and cross-validate the default method with two workers."""
    usage = _shown("rest2task", _group(study, output := bench.fresh(study.name), cores=2))
    yield Figure("peak memory, GB", usage.peak / 1e9, most=6)
    yield Figure("CPU seconds a person", usage.cpu_seconds / data.PEOPLE)
    for name, pattern in (
        ("denoised runs", ".cache/spare/*"),
        ("features, maps and fits", ".cache/needed/*"),
        ("outputs", "sub-*/func/*"),
    ):
        size = sum(path.stat().st_size for path in output.glob(pattern))
        yield Figure(f"{name}, MB a person", size / data.PEOPLE / 1e6)
    shutil.rmtree(output / ".cache" / "spare")


def _model_2mm(bench: Bench) -> Path:
    """The one that `full_2mm` leaves."""
    if not (model := bench.work / "runs" / "cohort_2mm" / "models" / "ensemble").exists():
        list(full_2mm(bench))
    return model


def _reading(bench: Bench, study: Path) -> tuple[Usage, Usage]:
    def prepare() -> Usage:
        output = bench.fresh("reading")
        return _rest2task(study / "fmriprep", output, "participant", "--steps", "prepare")

    return bench.repeated("rest2task", prepare), _nilearn(bench, study)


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


def _agreement(theirs: np.ndarray, output: Path) -> Iterator[Figure]:
    """Of people x contrasts x locations, whole and after taking off each side's group mean."""
    ours = np.reshape([open_image(p).read() for p in _predictions(output).values()], theirs.shape)
    for name, centred in (("maps", False), ("differences from the group", True)):
        a, b = ((m - centred * m.mean(0)).reshape(-1, m.shape[-1]) for m in (ours, theirs))
        lowest = min(np.corrcoef(one, other)[0, 1] for one, other in zip(a, b, strict=True))
        yield Figure(f"lowest correlation of the two programs' {name}", lowest)


def _shown(label: str, usage: Usage) -> Usage:
    print(f"  {label}: {usage}", flush=True)
    return usage


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"
