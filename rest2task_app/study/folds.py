"""Who must stay together, and the folds that follow from it."""

from collections.abc import Sequence
from dataclasses import replace

from rest2task_app.bids.participants import read_column
from rest2task_app.errors import InputError
from rest2task_app.stats.folds import assign_folds
from rest2task_app.study.dataset import Job
from rest2task_app.study.survey import Study
from rest2task_app.workflows.cohort import SessionFeatures


def grouped(job: Job, study: Study) -> tuple[Study, dict[str, str]]:
    """Each person's group. Someone without a value might be anyone's relative, and is left out."""
    subjects, column = {visit.subject for visit in study.visits}, job.settings.fold_groups
    if column is None:
        return study, {subject: subject for subject in subjects}
    found = read_column(job.datasets, column, subjects)
    reason = (
        f"{found.path} has no '{column}' for this label, so no fold is safe. "
        "Add the value; labels are text, and leading zeros count."
    )
    known = (v if v.subject in found.values else v.excluded(reason) for v in study.visits)
    return study.sifted(known), found.values


def check_enough(
    job: Job, study: Study, groups: dict[str, str], people: int, folds: int = 1
) -> None:
    subjects = {visit.subject for visit in study.visits}
    if len(subjects) < people:
        reasons = (
            f" {len(study.excluded)} were left out, such as {study.excluded[0]}"
            if study.excluded
            else ""
        )
        raise InputError(
            f"Only {len(subjects)} people of {job.datasets.preprocessed} have usable rest and task "
            f"maps, and {people} are needed.{reasons}"
        )
    if (count := len({groups[subject] for subject in subjects})) < folds:
        what = (
            f"values of '{job.settings.fold_groups}'"
            if job.settings.fold_groups
            else "usable people"
        )
        asked = f"{folds} folds. Lower --folds"
        if splits := job.settings.splits:
            asked = f"{splits} splits. Lower --splits"
        raise InputError(f"There are {count} {what}, too few for {asked}, or add people.")


def in_folds(
    members: Sequence[SessionFeatures],
    groups: dict[str, str],
    count: int,
    seed: int,
    share: float | None = None,
) -> list[SessionFeatures]:
    """The same run under two labels would leak across folds, so its owners share a group."""
    groups, owners = dict(groups), dict[int, str]()
    for member in members:
        for fingerprint in member.fingerprints.tolist():
            first, own = (
                groups[owners.setdefault(fingerprint, member.visit.subject)],
                groups[member.visit.subject],
            )
            if first != own:
                groups = {
                    subject: first if group == own else group for subject, group in groups.items()
                }
    present = {member.visit.subject: groups[member.visit.subject] for member in members}
    folds = assign_folds(present, count, seed, share)
    return [replace(m, group=groups[m.visit.subject], fold=folds[m.visit.subject]) for m in members]
