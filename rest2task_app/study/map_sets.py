"""Which measured and out-of-fold maps the analyses can read. No rest is needed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rest2task_app.bids import statmaps
from rest2task_app.bids.held_out import HeldOut
from rest2task_app.bids.manifest import no_listed_maps
from rest2task_app.bids.measured import check_alike
from rest2task_app.bids.names import BidsFile, flat
from rest2task_app.bids.spaces import NATIVE, Space, choose_space
from rest2task_app.bids.statmaps import MapFile
from rest2task_app.errors import InputError
from rest2task_app.settings import BASELINE, MEASURED, AnalysisSettings
from rest2task_app.signal.maps import Contrast
from rest2task_app.study.inputs import Exclusion, Inputs

BySubject = dict[str, list[MapFile]]


@dataclass(frozen=True, eq=False)
class SubjectMaps:
    """One subject's maps of one set. Runs and sessions are averaged."""

    subject: str
    files: tuple[tuple[MapFile, ...], ...]  # for each contrast of the set
    fit: str = ""  # equal for subjects whom one fit predicted


@dataclass(frozen=True)
class MapSet:
    """The measured maps of a study, or the out-of-fold maps of one method."""

    name: str  # measured, or a method
    folder: Path
    contrasts: list[Contrast]
    subjects: list[SubjectMaps]


@dataclass(frozen=True)
class MapSurvey:
    """The sets of maps that an analysis reads, and who has none."""

    space: Space
    sets: list[MapSet]
    excluded: list[Exclusion]


def survey_maps(
    inputs: Inputs, output_dir: Path, held_out: Sequence[HeldOut], settings: AnalysisSettings
) -> MapSurvey:
    """Find each subject's maps of the sets in `--maps`, from names and headers.

    Without that option the group mean is passed over: it holds nothing of the subject.
    """
    wanted, labels, datasets = settings.maps, inputs.labels(), inputs.datasets
    folders = defaultdict[str, Path](lambda: output_dir)
    folders[MEASURED] = datasets.maps_source
    files = _measured_files(inputs, output_dir, labels) if MEASURED in wanted or not wanted else {}
    held_out = [m for m in held_out if (m.method in wanted if wanted else m.method != BASELINE)]
    first = wanted[0] if wanted else MEASURED
    if not (files or held_out):
        raise _absent(first, folders[first])
    space = _space(inputs, [m.map_file.file for m in held_out] or flat(files))
    held_out = [m for m in held_out if Space.of(m.map_file.file) == space]

    measured, excluded = _measured_maps(files, space)
    available: dict[str, BySubject] = {MEASURED: measured} if measured else {}
    fits = defaultdict(set)
    for m in sorted(held_out, key=lambda m: m.method):
        available.setdefault(m.method, defaultdict(list))[m.subject].append(m.map_file)
        fits[m.method, m.subject].add(m.fit)
    names = wanted or list(available) or [MEASURED]
    if absent := next((name for name in names if name not in available), None):
        unreadable = absent == MEASURED and excluded
        raise InputError(str(excluded[0])) if unreadable else _absent(absent, folders[absent])

    offered = {
        name: [[m.contrast for m in maps] for maps in by_subject.values()]
        for name, by_subject in available.items()
    }
    everybody = (contrasts for of_set in offered.values() for contrasts in of_set)
    keys = {contrast.key for contrast in statmaps.choose_contrasts(everybody, settings.contrasts)}
    sets = []
    for name in names:
        contrasts = [c for c in statmaps.choose_contrasts(offered[name], ()) if c.key in keys]
        subjects = []
        for subject, maps in available[name].items():
            try:
                chosen = tuple(_all_repeats(maps, contrast, space) for contrast in contrasts)
            except InputError as error:
                excluded.append(Exclusion(subject, None, str(error)))
            else:
                subjects.append(SubjectMaps(subject, chosen, "".join(sorted(fits[name, subject]))))
        sets.append(MapSet(name, folders[name], contrasts, subjects))
    listed = {e.subject for e in excluded} | {m.subject for s in sets for m in s.subjects}
    reason = f"no map of these kinds was found in {space}: {', '.join(names)}."
    excluded += [Exclusion(label, None, reason) for label in labels if label not in listed]
    return MapSurvey(space, sets, excluded)


def _measured_files(
    inputs: Inputs, output_dir: Path, labels: Sequence[str]
) -> dict[str, list[BidsFile]]:
    """Look in the folder that training reads, or else among the maps of the `glm` step."""
    given = inputs.datasets.statmaps
    for root in [given] if given else [inputs.datasets.runs_source, output_dir]:
        files = {label: inputs.maps_of(label, root) for label in labels}
        if any(files.values()):
            return files
    if given:
        raise _absent(MEASURED, given)
    return {}


def _measured_maps(
    files: dict[str, list[BidsFile]], space: Space
) -> tuple[BySubject, list[Exclusion]]:
    files = {s: space.maps_among(theirs) for s, theirs in files.items()}
    check_alike(flat(files))
    maps, excluded = {}, []
    for subject in filter(files.get, files):
        try:
            maps[subject] = statmaps.with_tasks(
                [m for file in files[subject] for m in statmaps.maps_in(file)]
            )
        except InputError as error:
            excluded.append(Exclusion(subject, None, str(error)))
    return maps, excluded


def _space(inputs: Inputs, files: Sequence[BidsFile]) -> Space:
    """Maps that name no space count only where no map names a standard one."""
    spaces = [Space.of(file) for file in files]
    standard = [space for space in spaces if space.template not in NATIVE]
    option, where = inputs.space if standard else None, f"The dataset of {files[0].path}"
    return choose_space(spaces, option, where, standard or spaces, "task map", native=[None])


def _all_repeats(maps: Sequence[MapFile], contrast: Contrast, space: Space) -> tuple[MapFile, ...]:
    sessions = sorted({map_file.file.get("session") for map_file in maps}, key=str)
    by_session = (
        statmaps.repeats(statmaps.of_session(maps, session), contrast, space)
        for session in sessions
    )
    return tuple(dict.fromkeys(map_file for runs in by_session for map_file in runs))


def _absent(name: str, folder: Path) -> InputError:
    if name == MEASURED and folder.is_file():
        return no_listed_maps(folder)
    if name == MEASURED:
        return InputError(
            f"{folder} has no usable *_statmap file of these people. Name the folder of task maps "
            "with -d statmaps=DIR, or compute them first with participant --steps glm."
        )
    return InputError(
        f"{folder} has no out-of-fold map of {name} for these people, and maps from a "
        f"model that saw the person are never used. Add --steps evaluate --method {name}."
    )
