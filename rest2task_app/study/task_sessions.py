"""Which sessions' task maps go with a session's rest."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rest2task_app.bids.statmaps import MapFile, of_session
from rest2task_app.errors import UsageError
from rest2task_app.study.sessions import Session
from rest2task_app.study.survey import Study

Label = str | None
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SessionPairing:
    """A session's rest goes with its own maps, and with those of sessions that have no rest."""

    chosen: Sequence[tuple[str, str]]  # by --pair-sessions: the rest's session, and the maps'
    resting: Mapping[str, set[Label]]  # each subject's sessions with input runs, usable or not

    @classmethod
    def of(cls, study: Study, chosen: Sequence[tuple[str, str]]) -> "SessionPairing":
        resting = defaultdict(set)
        for session in study.sessions:
            resting[session.subject].add(session.label)
        for exclusion in study.excluded:
            resting[exclusion.subject].add(exclusion.session)
        present = {label for labels in resting.values() for label in labels}
        if chosen and study.sessions and not any(rest in present for rest, _ in chosen):
            sessions = ", ".join(sorted(f"ses-{label}" for label in present if label)) or "none"
            raise UsageError(
                f"--pair-sessions names no session that has rest (those that do: {sessions}). "
                "Put the session of the rest before the = sign."
            )
        return cls(chosen, resting)

    def may_pair(self, session: Session, label: Label) -> bool:
        """Whether the maps of the subject's session `label` could go with a session's rest."""
        if self.chosen:
            return label in self._partners(session)
        return label == session.label or label not in self.resting[session.subject]

    def select(
        self, session: Session, maps: Sequence[MapFile]
    ) -> tuple[list[MapFile], list[MapFile]]:
        """Split a subject's maps into a session's, and those that it could get in several ways."""
        if self.chosen:
            paired = (m for label in self._partners(session) for m in of_session(maps, label))
            return list(dict.fromkeys(paired)), []
        selected, undecided = of_session(maps, session.label), []
        measured = {map_file.contrast.key for map_file in selected}
        spare = defaultdict(list)
        for map_file in maps:
            label, key = map_file.file.get("session"), map_file.contrast.key
            if label and key not in measured and self.may_pair(session, label):
                spare[key].append(map_file)
        for offered in spare.values():
            sessions = {map_file.file.get("session") for map_file in offered}
            if len(sessions) == len(self.resting[session.subject]) == 1:
                selected += offered
            else:
                undecided += offered
        return selected, undecided

    def _partners(self, session: Session) -> list[Label]:
        return [task for rest, task in self.chosen if rest == session.label] or [session.label]


def explain_undecided(session: Session, maps: Sequence[MapFile], paired: Sequence[MapFile]) -> str:
    """Say which maps were not paired with a session's rest, and how to add them to those that were."""
    labels = sorted({str(map_file.file.get("session")) for map_file in maps})
    contrasts = ", ".join(sorted({str(map_file.contrast) for map_file in maps}))
    partners = {map_file.file.get("session") or session.label for map_file in paired} | {labels[0]}
    choice = " ".join(["--pair-sessions", *sorted(f"{session.label}={p}" for p in partners)])
    return (
        f"the maps of {contrasts} are in ses-{' and ses-'.join(labels)}, such as "
        f"{maps[0].file.path}, and can be paired with this person's rest in more than one way. "
        f"Choose, as by {choice if session.label else '--bids-filter-file'}."
    )


def log_crossings(sessions: Sequence[Session]) -> None:
    """Tell how many sessions have maps from another one."""
    crossing = {
        session: label
        for session in sessions
        for map_file in (m for repeats in session.maps for m in repeats)
        if (label := map_file.file.get("session")) not in (session.label, None)
    }
    if crossing:
        session, label = next(iter(crossing.items()))
        text = "%d sessions' rest is paired with task maps of another session, as %s with ses-%s."
        log.warning(text, len(crossing), session, label)
