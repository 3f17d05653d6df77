"""Who must stay together, and the folds that follow from it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.grouping import Grouping
from rest2task_app.models.uncertainty import signal_share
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

    @cached_property
    def agreement(self) -> float:
        """The median agreement of the connectivity of a scan's halves."""
        return float(np.median([features.measures.agreement for features in self.sessions]))

    @cached_property
    def minutes(self) -> float:
        """The median length of the usable rest."""
        return float(np.median([features.session.minutes for features in self.sessions]))

    def signal_share(self, features: SessionFeatures) -> float:
        """Return how much of the usual scan's worth a session has, from 0 to 1."""
        own = features.session.minutes, features.measures.agreement
        return signal_share(*own, self.minutes, self.agreement)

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
        grouping = self.study.grouping
        sites = None if grouping.holds_out_sites else {s: grouping.site(s) for s in present}
        folds = assign_folds(present, count, seed, share, sites)
        placed = [replace(s, group=groups[s.subject], fold=folds[s.subject]) for s in self.sessions]
        return replace(self, sessions=placed)


def grouped(study: Study, grouping: Grouping) -> Study:
    """Give each subject their group from a column, or else a group of their own.

    A subject without a value might be anyone's relative, and is left out.
    """
    study, families = replace(study, grouping=grouping), grouping.families
    if families is None:
        return replace(study, groups={subject: subject for subject in study.subjects})
    reason = (
        f"{families.path} has no '{families.name}' for this label, so no fold is safe. "
        "Add the value; labels are text, and leading zeros count."
    )
    known = (s if s.subject in families.values else s.excluded(reason) for s in study.sessions)
    return replace(study.sifted(known), groups=families.values)
