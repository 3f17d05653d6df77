"""Which measured and out-of-fold maps the analyses can read. No rest is needed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rest2task_app.bids.datasets import subjects
from rest2task_app.bids.held_out import HeldOut, find_held_out
from rest2task_app.bids.measured import by_task
from rest2task_app.bids.names import BidsFile
from rest2task_app.bids.spaces import NATIVE, Space
from rest2task_app.bids.statmaps import (
    Contrast,
    MapFile,
    choose_contrasts,
    find_map_files,
    maps_in,
    of_session,
    repeats,
    with_tasks,
)
from rest2task_app.bids.tables import read_table
from rest2task_app.errors import InputError
from rest2task_app.settings import BASELINE, MEASURED
from rest2task_app.study.dataset import Exclusion, Job
from rest2task_app.workflows.group_study import check_alike


@dataclass(frozen=True, eq=False)
class SubjectMaps:
    """One person's maps of one kind. Runs and sessions are averaged."""

    subject: str
    maps: tuple[tuple[MapFile, ...], ...]  # for each contrast of the kind
    fit: str = ""  # equal for people whom one fit predicted


@dataclass(frozen=True)
class MapSet:
    name: str  # measured, or a method
    contrasts: list[Contrast]
    holdings: list[SubjectMaps]


@dataclass(frozen=True)
class Survey:
    space: Space
    kinds: list[MapSet]
    predictions: list[HeldOut]  # all that the kinds hold
    excluded: list[Exclusion]


def analysed_subjects(job: Job) -> list[str]:
    roots = filter(None, (job.datasets.preprocessed, job.datasets.statmaps))
    return sorted(set(job.settings.participants) or {s for root in roots for s in subjects(root)})


def survey_maps(job: Job, people: Sequence[str]) -> Survey:
    """Without --maps, the group mean is passed over: it holds nothing of the person."""
    wanted = job.settings.maps
    files = _measured_files(job, people) if MEASURED in wanted or not wanted else {}
    held = [
        own for own in _current(job, people) if own.method in (wanted or {own.method} - {BASELINE})
    ]
    if not (files or held):
        raise _absent(job, wanted[0] if wanted else MEASURED)
    space = _space(
        job, [own.found.file for own in held] or [f for own in files.values() for f in own]
    )
    held = [own for own in held if Space.of(own.found.file) == space]

    measured, excluded = _measured_maps(files, space)
    found: dict[str, dict[str, list[MapFile]]] = defaultdict(lambda: defaultdict(list))
    found |= {MEASURED: measured} if measured else {}
    fits: dict[tuple[str, str], set[str]] = defaultdict(set)
    for own in sorted(held, key=lambda own: own.method):
        subject = str(own.found.file.get("subject"))
        found[own.method][subject].append(own.found)
        fits[own.method, subject].add(own.fit)
    for name in (name for name in wanted or [*found][:1] or [MEASURED] if name not in found):
        raise InputError(str(excluded[0])) if name == MEASURED and excluded else _absent(job, name)

    everything = ([m.contrast for m in own] for kind in found.values() for own in kind.values())
    keys = {contrast.key for contrast in choose_contrasts(everything, job.settings.contrasts)}
    kinds = []
    for name in wanted or list(found):
        offered = choose_contrasts(([m.contrast for m in own] for own in found[name].values()), ())
        kinds.append(kind := MapSet(name, [c for c in offered if c.key in keys], []))
        for subject, maps in found[name].items():
            try:
                chosen = tuple(_all_repeats(maps, contrast, space) for contrast in kind.contrasts)
            except InputError as error:
                excluded.append(Exclusion(subject, None, str(error)))
            else:
                kind.holdings.append(
                    SubjectMaps(subject, chosen, "".join(sorted(fits[name, subject])))
                )
    listed = {e.subject for e in excluded} | {h.subject for kind in kinds for h in kind.holdings}
    reason = f"no map of these kinds was found in {space}: {', '.join(k.name for k in kinds)}."
    excluded += [Exclusion(person, None, reason) for person in people if person not in listed]
    return Survey(space, kinds, held, excluded)


def _measured_files(job: Job, people: Sequence[str]) -> dict[str, list[BidsFile]]:
    """From the folder that training reads, or else from the `glm` step."""
    given = job.datasets.statmaps
    for root in [given] if given else [job.datasets.preprocessed, job.outputs.root]:
        found = {person: find_map_files(root, person, job.filters) for person in people}
        if any(found.values()):
            return {person: files for person, files in found.items() if files}
    if given:
        raise _absent(job, MEASURED)
    return {}


def _measured_maps(
    files: dict[str, list[BidsFile]], space: Space
) -> tuple[dict[str, list[MapFile]], list[Exclusion]]:
    files = {p: [file for file in own if space.admits(Space.of(file))] for p, own in files.items()}
    for alike in by_task(file for own in files.values() for file in own).values():
        check_alike(alike)
    maps, excluded = {}, []
    for person, own in files.items():
        try:
            maps[person] = with_tasks([found for file in own for found in maps_in(file)])
        except InputError as error:
            excluded.append(Exclusion(person, None, str(error)))
    return {person: own for person, own in maps.items() if own}, excluded


def _current(job: Job, people: Sequence[str]) -> Iterator[HeldOut]:
    """Where the latest evaluation has a method, its maps from earlier ones are not mixed in."""
    latest: dict[tuple[str, ...], set[tuple[str, str]]] = defaultdict(set)
    if (path := job.outputs.group / "people.tsv").exists():
        columns = read_table(path).columns
        names = ("participant_id", "session_id", "method", "task", "contrast")
        for person, session, *key in zip(*(columns[name] for name in names), strict=True):
            latest[tuple(key)].add((person, session))
    for person in people:
        for own in find_held_out(job.outputs.root, person):
            session, sessions = own.found.file.get("session"), job.settings.sessions
            visit = f"sub-{person}", f"ses-{session}" if session else "n/a"
            scored = latest.get((own.method, *own.found.contrast.key), {visit})
            if visit in scored and (not sessions or session in sessions):
                yield own


def _space(job: Job, files: Sequence[BidsFile]) -> Space:
    """Maps that name no space count only where no map names a standard one."""
    spaces, option = [Space.of(file) for file in files], job.settings.space
    standard = [space for space in spaces if space.template not in NATIVE]
    chosen = [s for s in standard if not option or s.answers(option)]
    counts = Counter(chosen if standard else (s for s in spaces if s.template is None))
    ranked = counts.most_common(2)
    if not ranked or (len(ranked) > 1 and 2 * ranked[1][1] >= ranked[0][1]):
        found = ", ".join(sorted({f"{space} ({space.kind})" for space in spaces}))
        raise InputError(
            f"The task maps, such as {files[0].path}, are in {found}, and the analyses need one "
            "standard space. Choose it with --space, or compute the maps in one."
        )
    return ranked[0][0]


def _all_repeats(maps: Sequence[MapFile], contrast: Contrast, space: Space) -> tuple[MapFile, ...]:
    sessions = sorted({found.file.get("session") for found in maps}, key=str)
    own = (repeats(of_session(maps, session), contrast, space) for session in sessions)
    return tuple(dict.fromkeys(found for runs in own for found in runs))


def _absent(job: Job, name: str) -> InputError:
    if name == MEASURED:
        return InputError(
            f"{job.datasets.statmaps or job.datasets.preprocessed} has no usable *_statmap file of "
            "these people. Name the folder of task maps with -d statmaps=DIR, or compute them "
            "first with participant --steps glm."
        )
    return InputError(
        f"{job.outputs.root} has no out-of-fold map of {name} for these people, and maps from a "
        f"model that saw the person are never used. Add --steps evaluate --method {name}."
    )
