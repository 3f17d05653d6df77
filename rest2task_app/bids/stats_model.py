"""The run-level node of a BIDS Stats Model. What cannot be followed is refused when it is read."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    model_validator,
)

from rest2task_app.bids.entities import known_entities
from rest2task_app.bids.filters import Filters
from rest2task_app.bids.names import BidsFile
from rest2task_app.bids.terms import RESPONSE, Contrast, Terms, against_baseline
from rest2task_app.bids.transformations import (
    AnyInstruction,
    Joint,
    Names,
    Section,
    listed,
    lowered,
    one_by_one,
    plain_key,
)
from rest2task_app.bids.variables import Variables, has_wildcard
from rest2task_app.errors import InputError
from rest2task_app.signal.design import CONSTANT

RESPONSES = tuple(
    kind + more
    for kind in ("spm", "glover")
    for more in ("", " + derivative", " + derivative + dispersion")
)
ENDINGS = ("_derivative", "_dispersion")
INTERCEPTS = (1, "1", "intercept")


def _fraction(value: Any) -> Any:
    try:
        return float(Fraction(value)) if isinstance(value, str) else value
    except ZeroDivisionError as error:
        raise ValueError(f"'{value}' divides by zero") from error


def _as_rows(weights: Any) -> Any:
    nested = isinstance(weights, list) and any(isinstance(row, list) for row in weights)
    return weights if nested else [weights]


def _formula_terms(formula: str) -> list[list[str]]:
    """The variables that each term multiplies. A formula is only parsed, as it could hold code."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    unsupported = ValueError("only names joined by +, : and * are supported")
    try:
        terms = Formula(formula)
    except (FormulaicError, SyntaxError) as error:
        raise unsupported from error
    if not isinstance(terms, SimpleFormula):
        raise unsupported
    products = [term.factors for term in terms if str(term) != "1"]
    if any(factor.eval_method.value != "lookup" for factors in products for factor in factors):
        raise unsupported
    return [[factor.expr for factor in factors] for factors in products]


def _checked_formula(formula: str) -> str:
    _formula_terms(formula)
    return formula


Test: TypeAlias = Annotated[Literal["t", "f", "pass"], BeforeValidator(lowered)]
Term: TypeAlias = Annotated[str, BeforeValidator(lambda t: CONSTANT if t in INTERCEPTS else t)]
Weight: TypeAlias = Annotated[FiniteFloat, BeforeValidator(_fraction)]


class OpenSection(Section):
    """An object whose other keys pybids passes over. They are pointed out."""

    model_config = ConfigDict(extra="allow")


class Transformations(Section):
    transformer: Literal["pybids-transforms-v1"] = "pybids-transforms-v1"
    instructions: Annotated[list[AnyInstruction], BeforeValidator(one_by_one)] = Field(default=[])


class Response(Section):
    variables: Names
    model: Annotated[
        Literal[RESPONSES],  # type: ignore[valid-type]
        BeforeValidator(lambda name: "spm" if name == "DoubleGamma" else lowered(name)),
    ]


class Options(OpenSection):
    high_pass_filter_cutoff_hz: float | None = Field(default=None, ge=0, le=0.1)


class Regression(OpenSection):
    type: Annotated[Literal["glm"], BeforeValidator(lowered)] = "glm"
    x: list[Term]
    formula: Annotated[str, AfterValidator(_checked_formula)] | None = None
    hrf: Response | None = Field(default=None, alias="HRF")
    options: Options = Options()
    software: dict[str, Any] = Field(default={})


class Weighted(Section):
    name: str
    condition_list: list[Term]
    weights: Annotated[list[list[Weight]], BeforeValidator(_as_rows)]
    test: Test | None = None

    @classmethod
    def earlier_keys(cls) -> dict[str, str]:
        return {"Type": "Test"}

    @model_validator(mode="after")
    def _check(self) -> Self:
        lengths = {len(self.condition_list), len(set(self.condition_list)), *map(len, self.weights)}
        if len(lengths) > 1:
            raise ValueError(f"'{self.name}' needs each condition once, with one weight")
        if not np.any(self.weights):
            raise ValueError(f"'{self.name}' has no weight but 0")
        if len(self.weights) > 1 and self.test == "t":
            raise ValueError(f"'{self.name}' has several rows of weights, which needs the Test F")
        return self

    @property
    def contrast(self) -> Contrast:
        """A row of an F contrast that follows from those before it is left out."""
        rows: list[list[float]] = []
        for row in self.weights:
            if np.linalg.matrix_rank([*rows, row]) > len(rows):
                rows.append(row)
        named = [dict(zip(self.condition_list, row, strict=True)) for row in rows]
        return named if self.test == "f" or len(self.weights) > 1 else named[0]


class Dummies(Section):
    contrasts: list[Term] | None = None  # None: every variable of the events
    test: Test = "t"

    @classmethod
    def earlier_keys(cls) -> dict[str, str]:
        return {"Type": "Test", "Conditions": "Contrasts", "ConditionList": "Contrasts"}

    def of(self, names: list[str]) -> dict[str, Contrast]:
        contrasts = against_baseline(name for name in names if name != CONSTANT)
        return {name: [row] if self.test == "f" else row for name, row in contrasts.items()}


def _as_transformations(content: Any) -> Any:
    return {"Instructions": content} if isinstance(content, list) else content


def _as_dummies(content: Any) -> Any:
    if isinstance(content, bool):
        return {} if content else None
    return {"Contrasts": content} if isinstance(content, list) else content


class RunNode(Section):
    level: str
    name: str = ""
    group_by: Names = Field(default=[])  # whatever it holds, each run is fitted alone
    transformations: Annotated[Transformations, BeforeValidator(_as_transformations)] = (
        Transformations()
    )
    model: Regression
    contrasts: list[Weighted] = Field(default=[])
    dummy_contrasts: Annotated[Dummies | None, BeforeValidator(_as_dummies)] = None

    @classmethod
    def earlier_keys(cls) -> dict[str, str]:
        return {"AutoContrasts": "DummyContrasts"}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({contrast.name for contrast in self.contrasts}) < len(self.contrasts):
            raise ValueError("two contrasts have one Name")
        dummies = (self.dummy_contrasts and self.dummy_contrasts.contrasts) or []
        known = [CONSTANT, *(x + ending for x in self.model.x for ending in ("", *ENDINGS))]
        for name in [*dummies, *(n for c in self.contrasts for n in c.condition_list)]:
            if not (self.model.formula or any(name == x or fnmatchcase(name, x) for x in known)):
                raise ValueError(f"a contrast uses '{name}', which is not in Model.X")
        return self


class Document(OpenSection):
    name: str = ""
    version: str = Field(default="", alias="BIDSModelVersion")
    input: dict[str, Annotated[list[str | int | None], BeforeValidator(listed)]] = Field(default={})
    nodes: list[dict[str, Any]]
    edges: list[dict[str, Any]] = Field(default=[])

    @classmethod
    def earlier_keys(cls) -> dict[str, str]:
        return {"Steps": "Nodes"}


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
        if (first := _run_node(document)) is None:
            raise InputError(f"{path} has no node of Level Run. Add one that models the events.")
        return cls(path, content, document, _validated(RunNode, first, path, "the Run node"))

    @property
    def unused(self) -> list[str]:
        """The parts that are meant for other tools. Averaging a session's runs is done anyway."""
        first, model = _run_node(self.document), self.node.model
        nodes = [n for n in self.document.nodes if n is not first and not _averages_runs(n)]
        sections = {"": self.document, "Model.": model, "Model.Options.": model.options}
        return [
            *(f"the {_entry(node, 'Level')} node '{_entry(node, 'Name') or ''}'" for node in nodes),
            *(f"the Software settings for {name}" for name in model.software),
            *(where + key for where, part in sections.items() for key in part.model_extra or ()),
        ]

    @property
    def named_contrasts(self) -> dict[str, Contrast]:
        """The contrasts that the file lists, whatever the events."""
        dummies = self.node.dummy_contrasts or Dummies()
        return dummies.of(dummies.contrasts or []) | {
            contrast.name: contrast.contrast for contrast in self.node.contrasts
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
        levels = [term for term in self.node.model.x if "." in term]
        known = [c + ending for c in conditions for ending in ("", *ENDINGS)]
        return [t for t in levels if not any(t == c or fnmatchcase(c, t) for c in known)]

    def terms(self, variables: Variables) -> Terms:
        """Transform a run's variables, and choose its regressors and contrasts."""
        node = self.node
        for instruction in node.transformations.instructions:
            instruction.apply(variables)
        if hrf := node.model.hrf:
            for name in [n for pattern in hrf.variables for n in variables.require(pattern)]:
                origin = variables[name].origin
                if not (origin and origin.response):  # convolved, and transformed since
                    variables[name] = variables.with_response(name, hrf.model)
        of_events, confounds = self._regressors(variables)
        if not variables.convolved:
            for name in of_events:
                variables[name] = variables.with_response(name, RESPONSE)
        if node.model.formula:
            of_events, confounds = _by_formula(node.model.formula, variables, of_events, confounds)
        conditions = {name: c for name in of_events if (c := variables.condition(name))}
        dummies = node.dummy_contrasts or Dummies()
        every = dummies.contrasts is None and (node.dummy_contrasts or not node.contrasts)
        contrasts = dummies.of(list(conditions) if every else []) | self.named_contrasts
        if confounds is None:
            return Terms(conditions, None, contrasts)
        columns = variables.read_confounds([n for n in confounds if n not in variables.held])
        columns |= {name: variables.at_frames(name) for name in confounds if name not in columns}
        return Terms(conditions, columns, contrasts)

    def _regressors(self, variables: Variables) -> tuple[list[str], list[str] | None]:
        """Name the variables in X that come from events, and its confounds: None if it names none."""
        of_events, confounds, names_confounds = [], [], False
        for term in self.node.model.x:
            if term == CONSTANT or _is_derivative(term, variables):
                continue
            names = variables.find(term)
            if not names and not variables.names_level(term):
                names_confounds = True  # `motion_outlier*` matches nothing in a still run
                names = [] if has_wildcard(term) else [term]
            for name in names:
                if name in variables.held and not variables[name].is_confound:
                    of_events.append(name)
                else:
                    confounds.append(name)
        named = list(dict.fromkeys(confounds)) if confounds or names_confounds else None
        return list(dict.fromkeys(of_events)), named


def _is_derivative(term: str, variables: Variables) -> bool:
    """Whether a term names a derivative of a response, which joins the design unasked."""
    base, _, part = term.rpartition("_")
    if f"_{part}" not in ENDINGS or term in variables.names:
        return False
    return any(not variables[name].is_confound for name in variables.find(base))


def _by_formula(
    formula: str, variables: Variables, of_events: list[str], confounds: list[str] | None
) -> tuple[list[str], list[str] | None]:
    """Keep the variables of X that a formula names, and add its products."""
    names = []
    for factors in _formula_terms(formula):
        if absent := [name for name in factors if name not in (*of_events, *(confounds or ()))]:
            raise variables.refusal(f"Formula uses '{absent[0]}', which is not in Model.X. Add it.")
        names.append(":".join(factors))
        if len(factors) > 1:
            keys = {"Name": "Product", "Input": factors, "Output": names[-1]}
            Joint.model_validate(keys).apply(variables)
    of_events = [n for n in names if n in variables.held and not variables[n].is_confound]
    return of_events, None if confounds is None else [n for n in names if n not in of_events]


def _entry(node: Any, key: str) -> Any:
    """Look up a key, in any case, in an object that is not otherwise read."""
    entries = node.items() if isinstance(node, dict) else ()
    return next((value for name, value in entries if plain_key(name) == plain_key(key)), None)


def _run_node(document: Document) -> dict[str, Any] | None:
    return next((node for node in document.nodes if lowered(_entry(node, "Level")) == "run"), None)


def _averages_runs(node: dict[str, Any]) -> bool:
    return (
        lowered(_entry(node, "Level")) in ("session", "subject")
        and _entry(_entry(node, "Model"), "X") in [[term] for term in INTERCEPTS]
        and not (_entry(node, "Transformations") or _entry(node, "Contrasts"))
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
            "union_tag_invalid": f"the transformation '{_entry(first['input'], 'Name')}' is not supported",
            "union_tag_not_found": "this transformation has no Name",
            "literal_error": f"{first['input']!r} is not supported. {first['msg']}",
        }.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise InputError(
            f"{path}, {place}: {finding}. Correct or remove it; docs/reference/first-level.md lists the "
            "supported parts of a BIDS Stats Model."
        ) from error
