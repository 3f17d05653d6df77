"""Which files the options select."""

import re
from dataclasses import dataclass
from typing import Any

from rest2task_app.bids import entities, sidecars
from rest2task_app.bids.names import BidsFile, is_rest
from rest2task_app.errors import InputError
from rest2task_app.settings import InputSettings

KINDS = ("bold", "task", "statmap")  # input runs, the runs of the glm step, and task maps
OTHER_TOOLS = re.compile(r"t1w|t2w|flair|fmap|sbref|roi|pet|asl|anat_.*|.*_xfm")
QUERY = re.compile(r"<?Query\.(ANY|REQUIRED|NONE|OPTIONAL)(: \d>)?")  # as fMRIPrep writes them
NUMBERED = ("run", "echo", "res")


@dataclass(frozen=True)
class Filters:
    """What `--task-id`, `--session-label` and `--bids-filter-file` select."""

    tasks: tuple[str, ...]
    sessions: tuple[str, ...]
    queries: dict[str, dict[str, Any]]  # by kind of file
    pairs: tuple[tuple[str, str], ...] = ()  # of --pair-sessions

    @classmethod
    def of(cls, settings: InputSettings) -> "Filters":
        queries = sidecars.read_json(settings.filter_file) if settings.filter_file else {}
        queries = {kind: q for kind, q in queries.items() if not OTHER_TOOLS.fullmatch(kind)}
        for kind, query in queries.items():
            if kind not in KINDS:
                raise InputError(
                    f"{settings.filter_file}: '{kind}' is no kind of file. Put the entities "
                    f"under one of {', '.join(KINDS)}."
                )
            if not isinstance(query, dict) or (set(query) - entities.known_entities()):
                raise InputError(
                    f"{settings.filter_file}: '{kind}' is {query!r}. Give an object whose keys are "
                    "pybids entities, such as session, acquisition, direction, run or desc."
                )
        return cls(settings.tasks, settings.sessions, queries, settings.pair_sessions)

    def is_input(self, run: BidsFile) -> bool:
        """Whether predictions are made from this run's task."""
        return run.get("task") in self.tasks if self.tasks else is_rest(run)

    def keeps(self, file: BidsFile, kind: str) -> bool:
        session = file.get("session")
        of_all_sessions = session is None and kind == "statmap"
        paired = [task for rest, task in self.pairs if rest in self.sessions and kind != "bold"]
        if self.sessions and session not in (*self.sessions, *paired) and not of_all_sessions:
            return False
        query = self.queries.get(kind, {})
        return all(_matches(file, name, query[name]) for name in query.keys() - {"datatype"})


def _matches(file: BidsFile, entity: str, wanted: object) -> bool:
    if isinstance(wanted, list):
        return any(_matches(file, entity, choice) for choice in wanted)
    value, text = file.get(entity), {None: "Query.NONE", "*": "Query.ANY"}
    choice = text.get(wanted, str(wanted)) if isinstance(wanted, str | None) else str(wanted)
    if query := QUERY.fullmatch(choice):
        return query[1] == "OPTIONAL" or (query[1] == "NONE") == (value is None)
    if value is None:
        return False
    if entity in NUMBERED or isinstance(wanted, int):
        return value.lstrip("0") == choice.lstrip("0")
    return value.lstrip(".") == choice.lstrip(".")
