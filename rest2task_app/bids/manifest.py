"""The runs, task maps and lesion masks that a manifest lists for each person."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rest2task_app.bids.datasets import Manifest
from rest2task_app.bids.labels import label_in
from rest2task_app.bids.listed import ListedFile
from rest2task_app.bids.manifest_paths import checked_path, path_in, rows_of
from rest2task_app.bids.manifest_rows import Row
from rest2task_app.bids.names import BidsFile, as_label, parse
from rest2task_app.bids.spaces import NATIVE, Space
from rest2task_app.bids.statmaps import STATS
from rest2task_app.bids.table_layout import plain_name
from rest2task_app.errors import InputError, UsageError

YES, NO = ("yes", "y", "true", "1"), ("no", "n", "false", "0")
DENOISED, NO_CONFOUNDS = ("alreadydenoised", "denoised"), "none"  # in place of a confounds file
TEMPLATES = (
    "MNI152NLin6Asym",
    "MNI152NLin2009cAsym",
    "fsLR",
    "fsaverage",
    "fsaverage5",
    "fsaverage6",
)
EXAMPLES = "MNI152NLin6Asym for FSL's template, MNI152NLin2009cAsym for fMRIPrep's, or fsLR"
VAGUE = ("mni", "mni152", "mninonlinear", "standard")
OWN_SPACE = {str(name).casefold() for name in (*NATIVE, "subject", "epi", "orig", "acpc")}
# FSL's and SPM's words in a map's name; the first that is found counts. SPM puts s before the
# name of a smoothed map, and w before that of a warped one.
STATS_BY_NAME = {
    "z": r"z|zf?stat|zmap|zscore",
    "variance": r"varcope",
    "F": r"fstat|[sw]*spmF",
    "t": r"tstat|[sw]*spmT",
    "effect": r"cope|[sw]*con_\d{4}|^[sw]*con(?=_)",
    "beta": r"pe\d+|[sw]*beta",
}


def listed_runs(manifest: Manifest, subject: str) -> list[ListedFile]:
    """List a person's runs, each file once. Several runs of a task without labels are numbered."""
    rows = rows_of(manifest, subject)
    runs = _once([_run(manifest, row) for row in rows if "bold" in row.cells])
    alike = defaultdict(list)
    for run in runs:
        alike[run.get("session"), run.get("task"), str(Space.of(run))].append(run)
    return _with_own_confounds([run for group in alike.values() for run in _numbered(group)])


def listed_maps(manifest: Manifest, subject: str) -> list[ListedFile]:
    """List a person's task maps. Several files of one contrast in a session are repeats."""
    rows = rows_of(manifest, subject)
    return _once([_map(manifest, row, *named) for row in rows for named in row.maps])


def listed_lesions(manifest: Manifest, subject: str) -> list[ListedFile]:
    """List a person's lesion masks, once for each session that names one."""
    rows = [row for row in rows_of(manifest, subject) if "lesion_mask" in row.cells]
    masks = (_lesion(manifest, row) for row in rows)
    return list({(mask.path, mask.get("session")): mask for mask in masks}.values())


def no_listed_maps(path: Path) -> InputError:
    """Explain that a manifest has no task map of the chosen people."""
    return InputError(
        f"{path} lists no task map of these people and sessions. Give them in a column 'statmap', "
        "with TASK/NAME in a column 'contrast', or name their folder with -d statmaps=DIR."
    )


def _run(manifest: Manifest, row: Row) -> ListedFile:
    cells = row.cells
    task = label_in(cells.get("task", ""), "task")
    run = _listed(manifest, row, cells["bold"], suffix="bold", task=as_label(task) or "rest")
    run = replace(_labelled(run, row), tr=row.tr)
    try:
        checked_path(manifest, row, cells["bold"])
        if _is_denoised(row):
            run = _with(run, desc="denoised")
        if plain_name(cells.get("confounds", NO_CONFOUNDS)) not in (*DENOISED, NO_CONFOUNDS):
            run = replace(run, confounds=checked_path(manifest, row, cells["confounds"]))
        if "mask" in cells:
            run = replace(run, mask=checked_path(manifest, row, cells["mask"], personal=False))
        if not (run := _in_space(manifest, row, run)).get("space"):
            raise InputError(f"the run has no space. Give one in a column 'space': {EXAMPLES}.")
    except InputError as error:
        return replace(run, fault=str(error))
    return run


def _map(manifest: Manifest, row: Row, cell: str, contrast: str) -> ListedFile:
    """In a row that has a run, the columns `task` and `run` are the run's."""
    file, own = _listed(manifest, row, cell, suffix="statmap"), "bold" not in row.cells
    named, (task, _, name) = parse(file.path), contrast.rpartition("/")
    task = task or (label_in(row.cells.get("task", ""), "task") if own else "")
    stat = row.cells.get("stat", "").casefold() or _stat_of(named)
    file = _with(
        file, task=as_label(task) or named.get("task"), stat=stat if stat in STATS else "z"
    )
    file = _with(_labelled(file, row) if own else file, contrast=name or named.get("contrast"))
    try:
        checked_path(manifest, row, cell)
        if stat not in STATS and "stat" not in row.cells:
            raise InputError(
                f"by its name, {file.path} holds the statistic '{stat}'. List a map of "
                f"{', '.join(STATS)}, or if it is one, say which in a column 'stat'."
            )
        if stat not in STATS:
            raise InputError(f"the stat '{stat}' is not one of {', '.join(STATS)}. Correct it.")
        if name and not as_label(name):
            raise InputError(f"the contrast '{name}' has no letter or digit. Rename it.")
        return _in_space(manifest, row, file)
    except InputError as error:
        return replace(file, fault=str(error))


def _lesion(manifest: Manifest, row: Row) -> ListedFile:
    """A mask is in its row's space, unless its name has another."""
    mask = _listed(manifest, row, row.cells["lesion_mask"])
    try:
        checked_path(manifest, row, row.cells["lesion_mask"])
        return mask if parse(mask.path).get("space") else _in_space(manifest, row, mask)
    except InputError as error:
        return replace(mask, fault=str(error))


def _listed(manifest: Manifest, row: Row, cell: str, **entities: str) -> ListedFile:
    """Start a file's description. It gets its space last, so a faulty one is never passed over."""
    path = path_in(manifest, cell)
    file = ListedFile(path, entities, manifest.path, row.line)
    extension = parse(path).get("extension")
    return _with(file, subject=row.subject, session=row.session, extension=extension)


def _with(file: ListedFile, **entities: str | int | None) -> ListedFile:
    stated = {name: value for name, value in entities.items() if value is not None}
    return replace(file, entities={**file.entities, **stated})


def _labelled(file: ListedFile, row: Row) -> ListedFile:
    """A run's number is its `run`, and any other label, such as REST1_LR, its `acq`."""
    label = as_label(label_in(row.cells.get("run", ""), "run"))
    return (
        _with(file, run=int(label)) if label.isdigit() else _with(file, acquisition=label or None)
    )


def _is_denoised(row: Row) -> bool:
    confounds, answer = (row.cells.get(name, "") for name in ("confounds", "denoised"))
    in_words, said = plain_name(confounds) in DENOISED, label_in(answer, "denoised").casefold()
    if answer and said not in (*YES, *NO):
        raise InputError(f"'{answer}' in column 'denoised' is neither yes nor no. Correct it.")
    if in_words and said in NO:
        raise InputError(
            f"'confounds' is '{confounds}', but 'denoised' is '{answer}'. Correct one."
        )
    if not (confounds or said in YES):
        raise InputError(
            "the run has no confounds. Give their file in a column 'confounds', or write "
            f"'already denoised' there, or '{NO_CONFOUNDS}' for --denoise none."
        )
    return in_words or said in YES


def _stat_of(file: BidsFile) -> str:
    by_tool = (
        stat
        for stat, words in STATS_BY_NAME.items()
        if re.search(rf"(?<![A-Za-z])({words})(?![a-z])", file.path.name)
    )
    return file.get("stat") or next(by_tool, "z")


def _in_space(manifest: Manifest, row: Row, file: ListedFile) -> ListedFile:
    """Give a file the space of its row, or else that of its name, or else that of `--space`."""
    space = named = Space.of(parse(file.path))
    if stated := row.cells.get("space") or (None if named.template else manifest.space):
        try:
            space = named.described_by(stated)
        except UsageError as error:
            raise InputError(f"'{stated}' is no space. Write it as {EXAMPLES}.") from error
    if not space.template:
        return file
    plain = space.template.casefold()
    template = next((name for name in TEMPLATES if name.casefold() == plain), space.template)
    if plain in OWN_SPACE:
        raise InputError(
            f"{file.path} is in native space ({template}), where people cannot be compared. "
            f"Transform it to a template first: {EXAMPLES}."
        )
    if plain in VAGUE:
        raise InputError(f"the space '{template}' does not tell which template it is: {EXAMPLES}.")
    if named.template not in (None, template):
        raise InputError(f"the space is {template}, but {file.path} names another. Correct it.")
    return _with(file, **replace(space, template=template).entities)


def _once(files: Sequence[ListedFile]) -> list[ListedFile]:
    """Count a file that is listed twice once, unless its rows differ in more than their `run`."""
    rows = defaultdict(list)
    for file in files:
        # A map may serve several sessions, and a CIFTI file be listed for each of its maps.
        session = file.get("session") if file.get("suffix") == "statmap" else None
        contrast = file.get("contrast") if "scalar" in str(file.get("extension")) else None
        rows[os.path.realpath(file.path), session, contrast].append(file)
    kept = []
    for same in rows.values():
        first = min(same, key=lambda file: file.order)
        if all(_meaning(file) == _meaning(first) for file in same):
            kept.append(first)
        else:
            kept += _refused(same, f"give {first.path} different values. Keep one of them.")
    return kept


def _meaning(file: ListedFile) -> tuple[object, ...]:
    entities = {n: value for n, value in file.entities.items() if n not in ("run", "acquisition")}
    return entities, file.fault, file.tr, file.mask, file.confounds


def _numbered(runs: Sequence[ListedFile]) -> Iterator[ListedFile]:
    """Tell apart the runs of one task, session and space."""
    taken = {run.entities.get("run") for run in runs}
    free = (number for number in itertools.count(1) if number not in taken)
    for _, group in itertools.groupby(sorted(runs, key=lambda r: r.order), lambda r: r.order):
        first, *others = same = list(group)
        if others:
            yield from _refused(same, "give one run different files. Label them apart in 'run'.")
        elif len(runs) > 1 and not (first.get("run") or first.get("acquisition")):
            yield _with(first, run=next(free))
        else:
            yield first


def _with_own_confounds(runs: Sequence[ListedFile]) -> list[ListedFile]:
    """Only one run's copies in several spaces may share a confounds file."""
    checked = []
    for run in runs:
        same = [
            r for r in runs if r.confounds == run.confounds and r.acquisition != run.acquisition
        ]
        reason = f"give {run.confounds} for different runs. Give each its own."
        checked.append(_refused([run, *same], reason)[0] if run.confounds and same else run)
    return checked


def _refused(files: Sequence[ListedFile], reason: str) -> list[ListedFile]:
    lines = " and ".join(map(str, sorted({file.line for file in files})))
    return [replace(file, fault=file.fault or f"lines {lines} {reason}") for file in files]
