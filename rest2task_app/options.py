"""From a command line to settings, refusing combinations that make no sense."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from rest2task_app.cli.parser import build_parser
from rest2task_app.errors import UsageError
from rest2task_app.settings import (
    ANALYSES,
    DEFAULT_STEPS,
    STEPS,
    Denoising,
    FirstLevel,
    ReferenceFiles,
    Resources,
    Settings,
)

ONLY_AT = {
    "participant": ("group_map", "lesion_mask", "t1w", "explain"),
    "group": ("method", "preset", "config", "contrast", "splits", "fold_groups", "curves"),
}
ONLY_FOR = {
    ANALYSES: ("traits", "covariates", "maps"),
    ("fuse",): ("fusion", "components", "references", "group_column"),
}


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Options may be spelled with underscores, as in fMRIPrep."""
    return build_parser().parse_args(
        [re.sub(r"^--[^=]+", lambda m: m[0].replace("_", "-"), word) for word in argv]
    )


def to_settings(given: argparse.Namespace) -> Settings:
    with_model = given.level == "group" and given.model
    steps = tuple(given.steps) or (("evaluate",) if with_model else DEFAULT_STEPS[given.level])
    _check(given, steps)
    _check_analyses(given, steps)
    cleaning = {
        "strategy": given.denoise,
        "fd_threshold": given.fd_threshold,
        "high_pass": given.high_pass,
        "dummy_scans": given.dummy_scans,
    }
    cleaning = {name: value for name, value in cleaning.items() if value is not None}
    return Settings(
        bids_dir=given.bids_dir.absolute(),
        output_dir=given.output_dir.absolute(),
        level=given.level,
        steps=steps,
        derivatives={name: folder.absolute() for name, folder in given.derivatives},
        participants=tuple(given.participant_label),
        sessions=tuple(given.session_label),
        filter_file=_absolute(given.bids_filter_file),
        tasks=tuple(given.task_id),
        space=given.space,
        atlas=_absolute(given.atlas),
        model=_absolute(given.model),
        group_maps=tuple(path.absolute() for path in given.group_map),
        lesion_mask=_absolute(given.lesion_mask),
        t1w=given.t1w,
        explain=_absolute(given.explain),
        methods=tuple(dict.fromkeys(given.method)) or Settings.methods,
        preset=given.preset or Settings.preset,
        config=_absolute(given.config),
        contrasts=tuple(given.contrast),
        folds=given.folds,
        splits=given.splits,
        fold_groups=given.fold_groups,
        curves=given.curves,
        traits=tuple(dict.fromkeys(given.traits)),
        covariates=tuple(dict.fromkeys(given.covariates)),
        permutations=given.permutations,
        maps=tuple(dict.fromkeys(given.maps)),
        fusions=tuple(dict.fromkeys(given.fusion)) or Settings.fusions,
        components=tuple(dict.fromkeys(given.components)),
        starts=given.starts,
        references=_references(given.references),
        group_column=given.group_column,
        denoising=Denoising(**cleaning) if cleaning else None,
        first_level=FirstLevel(
            _absolute(given.stats_model), given.smoothing, given.task_fd_threshold
        ),
        resources=Resources(
            given.nprocs, given.mem_mb, given.device, given.scheduler, given.cache_gb
        ),
        work_dir=_absolute(given.work_dir),
        seed=given.random_seed,
        dry_run=given.dry_run,
        reports=not given.no_reports,
    )


def _absolute(path: Path | None) -> Path | None:
    """Workers on a cluster have another working directory."""
    return path and path.absolute()


def _references(paths: Sequence[Path]) -> tuple[ReferenceFiles, ...]:
    sets: list[ReferenceFiles] = []
    for path in map(Path.absolute, paths):
        if path.suffix.lower() not in (".tsv", ".txt", ".csv"):
            sets.append(ReferenceFiles(path))
        elif sets and sets[-1].table is None:
            sets[-1] = ReferenceFiles(sets[-1].image, path)
        else:
            raise UsageError(
                f"--references: the table {path} must follow the image that it groups."
            )
    return tuple(sets)


def _check_analyses(given: argparse.Namespace, steps: tuple[str, ...]) -> None:
    for owners, names in ONLY_FOR.items():
        for name in (name for name in names if getattr(given, name) and not {*owners} & {*steps}):
            raise UsageError(
                f"--{name.replace('_', '-')} needs the group level's --steps {' or '.join(owners)}."
            )
    for name in set(given.covariates) & {*given.traits, given.group_column}:
        raise UsageError(f"'{name}' cannot be a covariate of itself. Drop it from --covariates.")
    for clash, message in (
        ("traits" in steps and not given.traits, "--steps traits needs the --traits to predict."),
        ("tiva" in given.fusion and not given.traits, "--fusion tiva needs --traits to guide it."),
        (
            given.references and {*given.fusion} == {"tiva"},
            "--references guide --fusion iva; tiva is guided by --traits.",
        ),
        (
            given.model and {*steps} <= {*ANALYSES},
            "traits and fuse read out-of-fold maps, not a model. Add evaluate to --steps, or drop --model.",
        ),
    ):
        if clash:
            raise UsageError(message)


def _check(given: argparse.Namespace, steps: tuple[str, ...]) -> None:
    for step in set(steps) - set(STEPS[given.level]):
        raise UsageError(
            f"--steps {step} is no step of the {given.level} level: {', '.join(STEPS[given.level])}."
        )
    for level, names in ONLY_AT.items():
        for name in names:
            if level != given.level and getattr(given, name):
                raise UsageError(f"--{name.replace('_', '-')} belongs to the {level} level.")
    for clash, message in (
        (
            given.model and given.group_map,
            "--model and --group-map are two ways to predict; give one.",
        ),
        (
            given.model and "train" in steps,
            "--model is not trained again; use --steps evaluate or adapt.",
        ),
        (
            given.model and (given.method or given.preset or given.config or given.contrast),
            "--model fixes the method, its options and the contrasts.",
        ),
        (
            given.splits and (given.model or given.curves or "evaluate" not in steps),
            "--splits belongs to the evaluate step, without --model or --curves.",
        ),
        (given.explain and given.group_map, "--explain needs a swifun or brainvolcnn --model."),
        ("adapt" in steps and not given.model, "--steps adapt needs the --model to adapt."),
        (
            given.curves and (given.model or "evaluate" not in steps),
            "--curves needs a cross-validation: the evaluate step, without --model.",
        ),
    ):
        if clash:
            raise UsageError(message)
