"""Who must stay together, and the folds that follow from it."""

from dataclasses import dataclass, replace

from rest2task_app.arrays import Array
from rest2task_app.bids.datasets import Datasets
from rest2task_app.bids.participants import read_column
from rest2task_app.stats.folds import assign_folds
from rest2task_app.study.store import SessionFeatures
from rest2task_app.study.survey import Study


@dataclass(frozen=True)
class Cohort:
    """A study whose sessions have their features in the store."""

    study: Study
    sessions: list[SessionFeatures]
    regions: Array  # a label for each location, between which connectivity was profiled

    @property
    def tested(self) -> list[SessionFeatures]:
        """The sessions that are held out. With --splits, those of fold 0 never are."""
        return [features for features in self.sessions if features.fold]

    def in_folds(self, count: int, seed: int, share: float | None = None) -> "Cohort":
        """Give each session a fold, as `assign_folds` does.

        The same run under two labels would leak across folds, so its owners share a group.
        """
        groups, owners = self.study.groups, dict[int, str]()
        for features in self.sessions:
            for fingerprint in features.fingerprints.tolist():
                first = groups[owners.setdefault(fingerprint, features.subject)]
                second = groups[features.subject]
                if first != second:
                    groups = {s: first if group == second else group for s, group in groups.items()}
        present = {features.subject: groups[features.subject] for features in self.sessions}
        folds = assign_folds(present, count, seed, share)
        placed = [replace(s, group=groups[s.subject], fold=folds[s.subject]) for s in self.sessions]
        return replace(self, sessions=placed)


def grouped(study: Study, datasets: Datasets, column: str | None) -> Study:
    """Give each subject their group from a column, or else a group of their own.

    A subject without a value might be anyone's relative, and is left out.
    """
    if column is None:
        return replace(study, groups={subject: subject for subject in study.subjects})
    families = read_column(datasets, column, study.subjects)
    reason = (
        f"{families.path} has no '{column}' for this label, so no fold is safe. "
        "Add the value; labels are text, and leading zeros count."
    )
    known = (s if s.subject in families.values else s.excluded(reason) for s in study.sessions)
    return replace(study.sifted(known), groups=families.values)
