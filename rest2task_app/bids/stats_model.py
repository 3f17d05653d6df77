"""The run-level node of a BIDS Stats Model. What is not supported is refused when it is read."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, FiniteFloat, ValidationError, model_validator

from rest2task_app.bids.entities import known_entities
from rest2task_app.bids.events import TRIAL_TYPE, Events
from rest2task_app.bids.filters import Filters
from rest2task_app.bids.names import BidsFile
from rest2task_app.bids.transformations import AnyInstruction, Names, Section, listed, lowered
from rest2task_app.errors import InputError
from rest2task_app.signal.design import Condition

RESPONSE = "spm + derivative"
RESPONSES = tuple(
    kind + more
    for kind in ("spm", "glover")
    for more in ("", " + derivative", " + derivative + dispersion")
)
INTERCEPTS = (1, "1", "intercept")


def _fraction(value: Any) -> Any:
    if isinstance(value, list):
        raise ValueError("a matrix of weights is an F contrast, and only t contrasts are computed")
    try:
        return float(Fraction(value)) if isinstance(value, str) else value
    except ZeroDivisionError as error:
        raise ValueError(f"'{value}' divides by zero") from error


Test: TypeAlias = Annotated[Literal["t", "pass"], BeforeValidator(lowered)]


class Transformations(Section):
    transformer: Literal["pybids-transforms-v1"] = "pybids-transforms-v1"
    instructions: list[AnyInstruction] = Field(default=[])


class Response(Section):
    variables: Names
    model: Annotated[Literal[RESPONSES], BeforeValidator(lowered)]  # type: ignore[valid-type]


class Options(Section):
    high_pass_filter_cutoff_hz: float | None = Field(default=None, ge=0, le=0.1)


class Regression(Section):
    type: Annotated[Literal["glm"], BeforeValidator(lowered)] = "glm"
    x: list[str | Literal[1]]
    hrf: Response | None = Field(default=None, alias="HRF")
    options: Options = Options()
    software: dict[str, Any] = Field(default={})


class Weighted(Section):
    name: str
    condition_list: list[str]
    weights: list[Annotated[FiniteFloat, BeforeValidator(_fraction)]]
    test: Test = "t"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.weights) == len(self.condition_list) == len(set(self.condition_list)):
            raise ValueError(f"'{self.name}' needs each condition once, with one weight")
        if not any(self.weights):
            raise ValueError(f"'{self.name}' has no weight but 0")
        return self


class Dummies(Section):
    contrasts: list[str] | None = None  # None: every variable of the events
    test: Test = "t"


class RunNode(Section):
    level: str
    name: str = ""
    group_by: list[str] = Field(default=["run", "subject"])
    transformations: Transformations = Transformations()
    model: Regression
    contrasts: list[Weighted] = Field(default=[])
    dummy_contrasts: Dummies | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not {"run", "subject"} <= set(self.group_by):
            raise ValueError("GroupBy must hold run and subject, as each run is fitted alone")
        if not (self.contrasts or self.dummy_contrasts):
            raise ValueError("it has neither Contrasts nor DummyContrasts")
        if len({contrast.name for contrast in self.contrasts}) < len(self.contrasts):
            raise ValueError("two contrasts have one Name")
        dummies = (self.dummy_contrasts and self.dummy_contrasts.contrasts) or []
        for name in [*dummies, *(n for c in self.contrasts for n in c.condition_list)]:
            if not any(name == term or fnmatchcase(name, str(term)) for term in self.model.x):
                raise ValueError(f"a contrast uses '{name}', which is not in Model.X")
        return self


class Document(Section):
    name: str = ""
    version: str = Field(default="", alias="BIDSModelVersion")
    input: dict[str, Annotated[list[str | int | None], BeforeValidator(listed)]] = Field(default={})
    nodes: list[dict[str, Any]]
    edges: list[dict[str, Any]] = Field(default=[])


@dataclass(frozen=True)
class Terms:
    """What a model asks of one run."""

    conditions: dict[str, Condition]  # those that have events
    confounds: list[str]  # names or wildcards; with none, the default regressors are used
    contrasts: dict[str, dict[str, float]]


@dataclass(frozen=True)
class StatsModel:
    path: Path
    content: dict[str, Any]
    document: Document
    node: RunNode

    @classmethod
    def of(cls, path: Path, content: dict[str, Any]) -> "StatsModel":
        document = _validated(Document, content, path, "")
        if unknown := set(document.input) - known_entities():
            raise InputError(
                f"{path}: Input selects by '{min(unknown)}', which is no entity. "
                "Use pybids' names, such as task, subject, session, acquisition and run."
            )
        first = [node for node in document.nodes if _level(node) == "run"]
        if len(first) != 1:
            raise InputError(
                f"{path} has {len(first)} nodes of Level Run, and one is needed. "
                "Keep one in each file, and run the glm step for each file."
            )
        _check_higher(path, document)
        return cls(path, content, document, _validated(RunNode, first[0], path, "the Run node"))

    @property
    def unused(self) -> list[str]:
        """The parts that are meant for other tools."""
        nodes = [node for node in self.document.nodes if _level(node) == "dataset"]
        return [
            *(f"the Dataset node '{node.get('Name')}'" for node in nodes),
            *(f"the Software settings for {name}" for name in self.node.model.software),
        ]

    @property
    def named_contrasts(self) -> dict[str, dict[str, float]]:
        """The contrasts that the file lists, whatever the events."""
        dummies = self.node.dummy_contrasts
        return _against_baseline((dummies and dummies.contrasts) or []) | {
            contrast.name: dict(zip(contrast.condition_list, contrast.weights, strict=True))
            for contrast in self.node.contrasts
        }

    def selects(self, run: BidsFile) -> bool:
        return Filters((), (), {"bold": self.document.input}).keeps(run, "bold")

    def omits(self, subject: str) -> bool:
        """Whether Input lists people, and not this one."""
        person = BidsFile(self.path, {"subject": subject})
        query = {"subject": self.document.input.get("subject", ["*"])}
        return not Filters((), (), {"bold": query}).keeps(person, "bold")

    def unmatched(self, conditions: list[str]) -> list[str]:
        """The levels in X, such as `trial_type.go`, that none of some conditions has."""
        levels = [term for term in map(str, self.node.model.x) if "." in term]
        known = [c + part for c in conditions for part in ("", "_derivative", "_dispersion")]
        return [t for t in levels if not any(t == c or fnmatchcase(c, t) for c in known)]

    def terms(self, events: Events) -> Terms:
        node = self.node
        for instruction in node.transformations.instructions:
            instruction.apply(events)
        if hrf := node.model.hrf:
            names = [name for pattern in hrf.variables for name in events.require(pattern)]
            events.convolve(names, hrf.model)
        implied = {
            f"{name}_{part}"
            for name, response in events.responses.items()
            for part in response.split(" + ")[1:]
        }
        wanted = [str(term) for term in node.model.x if term not in (*INTERCEPTS, *implied)]
        variables = {term: events.find(term) for term in wanted}
        conditions = _conditions(events, [name for names in variables.values() for name in names])
        levels = tuple(f"{name}." for name in events.factored)
        confounds = [term for term in wanted if not (variables[term] or term.startswith(levels))]
        every = node.dummy_contrasts and node.dummy_contrasts.contrasts is None
        dummies = _against_baseline(list(conditions) if every else [])
        return Terms(conditions, confounds, dummies | self.named_contrasts)


def default_terms(events: Events) -> Terms:
    """Model each trial type against baseline."""
    conditions = _conditions(events, events.trial_types())
    return Terms(conditions, [], _against_baseline(list(conditions)))


def _conditions(events: Events, names: list[str]) -> dict[str, Condition]:
    """A model that convolves nothing gets the default response."""
    otherwise = None if events.responses else RESPONSE
    conditions = {
        name: events.condition(name, events.responses.get(name, otherwise)) for name in names
    }
    return {name: condition for name, condition in conditions.items() if condition}


def _against_baseline(names: list[str]) -> dict[str, dict[str, float]]:
    return {name.removeprefix(f"{TRIAL_TYPE}."): {name: 1.0} for name in names}


def _level(node: dict[str, Any]) -> str:
    return str(node.get("Level")).lower()


def _check_higher(path: Path, document: Document) -> None:
    """Session and Subject nodes may only average the runs, which is done anyway."""
    for node in document.nodes:
        if _level(node) in ("run", "dataset"):
            continue
        model, contrasts = node.get("Model"), listed(node.get("Contrasts", []))
        filtered = any(
            edge.get("Filter") and edge.get("Destination") == node.get("Name")
            for edge in document.edges
        )
        if not (
            _level(node) in ("session", "subject")
            and isinstance(model, dict)
            and model.get("X") in [[term] for term in INTERCEPTS]
            and not (node.get("Transformations") or contrasts or filtered)
        ):
            raise InputError(
                f"{path}: node '{node.get('Name')}' of Level {node.get('Level')} does more than "
                "average runs (X: [1] with DummyContrasts), which is not supported. "
                "Remove it, and define the contrasts in the Run node."
            )


def _validated(kind: type[Any], content: dict[str, Any], path: Path, where: str) -> Any:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        problems = error.errors()
        first = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
        place = ", ".join(filter(None, [where, ".".join(map(str, first["loc"]))]))
        finding = {
            "extra_forbidden": "this key is not supported",
            "literal_error": f"{first['input']!r} is not supported. {first['msg']}",
            "string_pattern_mismatch": "only one comparison is supported, such as rt > 0.2",
        }.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise InputError(
            f"{path}, {place}: {finding}. Correct or remove it; docs/task-maps.md lists the "
            "supported parts of a BIDS Stats Model."
        ) from error
