"""The options of `rest2task`."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rest2task_app import __version__
from rest2task_app.cli.boutiques import PrintDescriptor
from rest2task_app.option_types import Number, bids_label
from rest2task_app.settings import (
    DERIVATIVE_NAMES,
    FUSIONS,
    MEASURED,
    METHOD_NAMES,
    PRESETS,
    STEPS,
    STRATEGIES,
    TEST_SHARE,
    Denoising,
    FirstLevel,
    Resources,
    Settings,
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rest2task",
        description="Predict a person's task-fMRI activation maps from their resting scan.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "bids_dir",
        type=Path,
        metavar="BIDS_DIR",
        help="fMRIPrep or XCP-D output, or a raw dataset that has it in derivatives/",
    )
    parser.add_argument("output_dir", type=Path, metavar="OUTPUT_DIR", help="where results go")
    parser.add_argument(
        "level", choices=STEPS, help="participant predicts; group trains, evaluates and analyses"
    )
    parser.add_argument("--version", action="version", version=f"rest2task {__version__}")
    parser.add_argument(
        "--bids-exec-spec",
        action=PrintDescriptor,
        help="print a Boutiques descriptor of this command",
    )
    for title, add in (
        ("what to read", _inputs),
        ("what to do", _steps),
        ("predicting a person", _participant),
        ("training and evaluation", _group),
        ("traits and fusion", _analyses),
        ("denoising (a model fixes these)", _denoising),
        ("task maps from task runs", _first_level),
        ("resources", _resources),
    ):
        add(_adder(parser.add_argument_group(title)))
    return parser


Add = Callable[..., None]


def _adder(group: argparse._ArgumentGroup) -> Add:
    def add(*flags: str, **options: Any) -> None:
        if options.get("nargs") == "+":
            options |= {"action": "extend", "default": []}
        group.add_argument(*flags, **options)

    return add


def _inputs(add: Add) -> None:
    add(
        "--participant-label",
        nargs="+",
        type=bids_label("sub"),
        metavar="LABEL",
        help="people to process, with or without sub- (default: all)",
    )
    add(
        "--session-label",
        nargs="+",
        type=bids_label("ses"),
        metavar="LABEL",
        help="sessions to process, with or without ses- (default: all)",
    )
    add(
        "--bids-filter-file",
        type=Path,
        metavar="FILE",
        help="JSON with pybids filters for the input runs (bold) and the task maps (statmap)",
    )
    add(
        "-d",
        "--derivatives",
        nargs="+",
        type=_derivative,
        metavar="NAME=DIR",
        help="other folders: fmriprep, statmaps (task maps) or raw (events, participants.tsv)",
    )
    add(
        "--task-id",
        nargs="+",
        type=bids_label("task"),
        metavar="LABEL",
        help="the runs to predict from (default: tasks that start with rest)",
    )
    add(
        "--space",
        metavar="LABEL",
        help="the space to use where there are several, such as fsLR or MNI152NLin6Asym:res-2",
    )
    add(
        "--atlas",
        type=Path,
        metavar="FILE",
        help="parcels for models and tables (default: computed from the data)",
    )


def _steps(add: Add) -> None:
    add(
        "--steps",
        nargs="+",
        choices=sum(STEPS.values(), ()),
        metavar="STEP",
        help="participant: prepare, glm, predict (default); group: train and evaluate (default), "
        "adapt, traits, fuse",
    )
    add(
        "--model",
        type=Path,
        metavar="DIR",
        help="a trained model to predict with, evaluate or adapt",
    )
    add(
        "--dry-run",
        action="store_true",
        help="print who would be used and who left out, and write nothing",
    )
    add("--no-reports", action="store_true", help="write no HTML")
    add(
        "--random-seed",
        type=Number(int, 0, 2**32 - 1),
        default=Settings.seed,
        metavar="N",
        help="seed of folds, ICA and intervals (default: %(default)s)",
    )
    add("-v", "--verbose", action="count", default=0, help="log each stage")


def _participant(add: Add) -> None:
    add(
        "--group-map",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="tailor these group maps to each person, with no model",
    )
    add(
        "--lesion-mask",
        type=Path,
        metavar="FILE",
        help="locations to leave out, in the space of the run",
    )
    add("--t1w", action="store_true", help="also write the maps in the person's T1w space")
    add(
        "--explain",
        type=Path,
        metavar="FILE",
        help="a mask: map whose rest drove a network's prediction inside it",
    )


def _group(add: Add) -> None:
    add(
        "--method",
        nargs="+",
        choices=METHOD_NAMES,
        metavar="NAME",
        help=f"{', '.join(METHOD_NAMES)} (default: ensemble); groupmean is always scored too",
    )
    add(
        "--preset",
        choices=PRESETS,
        help="size of the neural models: the papers' (default), or one that trains on a laptop",
    )
    add("--config", type=Path, metavar="FILE", help="TOML that overrides the preset")
    add(
        "--contrast",
        nargs="+",
        metavar="NAME",
        help="contrasts to learn, as NAME or TASK/NAME (default: all)",
    )
    add(
        "--folds",
        type=Number(int, 2),
        default=Settings.folds,
        metavar="N",
        help="folds of the cross-validation (default: %(default)s)",
    )
    add(
        "--splits",
        type=Number(int, 1, int(1 / TEST_SHARE)),
        metavar="N",
        help="evaluate on N random 70/15/15 splits, in place of the folds",
    )
    add(
        "--fold-groups",
        metavar="COLUMN",
        help="people who share this column's value, such as a family, stay in one fold",
    )
    add(
        "--curves",
        action="store_true",
        help="also measure accuracy against training size and rest length",
    )


def _analyses(add: Add) -> None:
    add(
        "--traits",
        nargs="+",
        metavar="COLUMN",
        help="columns of participants.tsv or phenotype/ to predict, or to guide tiva",
    )
    add("--covariates", nargs="+", metavar="COLUMN", help="columns to regress out")
    add(
        "--permutations",
        type=Number(int, 1, 1_000_000),
        default=Settings.permutations,
        metavar="N",
        help="of each test (default: %(default)s)",
    )
    add(
        "--maps",
        nargs="+",
        choices=(MEASURED, *METHOD_NAMES),
        metavar="NAME",
        help="measured, or a method for its out-of-fold maps (default: all there are)",
    )
    add(
        "--fusion",
        nargs="+",
        choices=FUSIONS,
        metavar="NAME",
        help="iva (default), or tiva, which each of --traits guides in turn",
    )
    add(
        "--components",
        nargs="+",
        type=Number(int, 2, 200),
        metavar="N",
        help="order of the fusion; of several, the highest that is reproducible (default: a sweep)",
    )
    add(
        "--starts",
        type=Number(int, 2, 1000),
        default=Settings.starts,
        metavar="N",
        help="fits of which the most reproducible is kept (default: %(default)s)",
    )
    add(
        "--references",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="images whose maps guide iva; a .tsv after an image groups its maps into networks",
    )
    add("--group-column", metavar="COLUMN", help="two groups whose fusion profiles are compared")


def _denoising(add: Add) -> None:
    add(
        "--denoise",
        choices=STRATEGIES,
        metavar="NAME",
        help=f"confounds to remove: {', '.join(STRATEGIES)}",
    )
    add(
        "--fd-threshold",
        type=Number(float, 0),
        metavar="MM",
        help=f"censor frames that moved more; 0 for none (default: {Denoising.fd_threshold})",
    )
    add(
        "--high-pass",
        type=Number(float, 0, 0.1),
        metavar="HZ",
        help="remove slower drift (default: 1/128)",
    )
    add(
        "--dummy-scans",
        type=Number(int, 0),
        metavar="N",
        help="drop this many first frames, besides those that fMRIPrep flags",
    )


def _first_level(add: Add) -> None:
    add(
        "--stats-model",
        type=Path,
        metavar="FILE",
        help="a BIDS Stats Model (default: each trial type against baseline)",
    )
    add(
        "--smoothing",
        type=Number(float, 0, 30),
        default=FirstLevel.smoothing_fwhm,
        metavar="MM",
        help="FWHM for task runs; 0 for none (default: %(default)s)",
    )
    add(
        "--task-fd-threshold",
        type=Number(float, 0),
        default=FirstLevel.fd_threshold,
        metavar="MM",
        help="censor task frames that moved this much; 0 for none (default: %(default)s)",
    )


def _resources(add: Add) -> None:
    add(
        "-w",
        "--work-dir",
        type=Path,
        metavar="DIR",
        help="where the cache goes (default: OUTPUT_DIR/.cache)",
    )
    add(
        "--cache-gb",
        type=Number(float, 0),
        default=Resources.cache_gb,
        metavar="GB",
        help="bound on the cache, beyond what current runs need (default: %(default)g)",
    )
    add(
        "--nprocs",
        type=Number(int, 1),
        metavar="N",
        help="cores to use (default: those that the job was given)",
    )
    add(
        "--mem-mb",
        type=Number(int, 1),
        metavar="MB",
        help="start no more workers than fit in this much memory",
    )
    add(
        "--device",
        type=_device,
        default=Resources.device,
        help="cpu, cuda or cuda:N (default: CUDA where present)",
    )
    add(
        "--scheduler",
        metavar="ADDRESS",
        help="run on this Dask cluster, whose workers share the folders",
    )


def _derivative(text: str) -> tuple[str, Path]:
    name, _, folder = text.partition("=")
    if name not in DERIVATIVE_NAMES or not folder:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not NAME=DIR with NAME one of {', '.join(DERIVATIVE_NAMES)}"
        )
    return name, Path(folder).expanduser()


def _device(text: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not cpu, cuda or cuda:N")
    return text
