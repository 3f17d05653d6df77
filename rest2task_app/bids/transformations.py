"""The instructions of `pybids-transforms-v1` that act on events. pybids carries them out.

Here it is said which keys are supported, and which rows take part: pybids would take n/a for a
value. Convolution is ours, since pybids' stops at a run that lacks a condition.
"""

import re
from typing import Annotated, Any, Literal, TypeAlias

import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat
from pydantic.alias_generators import to_pascal

from rest2task_app.bids.events import Events, as_text
from rest2task_app.errors import InputError

QUERY = r"""^\s*([\w.]+)\s*([=!]=|[<>]=?)\s*('[^']*'|"[^"]*"|-?\d*\.?\d+)\s*$"""


def listed(value: Any) -> Any:
    """Put a single value into a list."""
    return value if isinstance(value, list) else [value]


def lowered(value: Any) -> Any:
    """Put text into lower case."""
    return value.lower() if isinstance(value, str) else value


Names: TypeAlias = Annotated[list[str], BeforeValidator(listed)]


class Section(BaseModel):
    """An object of a stats model. A key that is not declared is refused."""

    model_config = ConfigDict(alias_generator=to_pascal, extra="forbid", frozen=True)

    description: str = ""


class Instruction(Section):
    name: str
    input: Names

    def apply(self, events: Events) -> None:
        raise NotImplementedError

    def inputs(self, events: Events, convolved: bool = False) -> list[str]:
        names = [name for pattern in self.input for name in events.require(pattern)]
        if not convolved and (late := [name for name in names if name in events.responses]):
            raise InputError(
                f"{events.path}: the stats model applies {self.name} to {late[0]} after Convolve, "
                "which is not supported. Put Convolve last."
            )
        return list(dict.fromkeys(names))


class Factor(Instruction):
    name: Literal["Factor"]
    constraint: Literal["none"] = "none"
    sep: Literal["."] = "."

    def apply(self, events: Events) -> None:
        for name in self.inputs(events):
            events.factor(name)
            del events.variables[name]


class Convolve(Instruction):
    name: Literal["Convolve"]
    model: Annotated[Literal["spm", "glover"], BeforeValidator(lowered)] = "spm"
    derivative: bool = False
    dispersion: bool = False

    def apply(self, events: Events) -> None:
        if self.dispersion and not self.derivative:
            raise InputError(
                f"{events.path} cannot be modelled: the stats model's Convolve has Dispersion "
                "without Derivative, which is not supported. Set both, or neither."
            )
        parts = {self.model: True, "derivative": self.derivative, "dispersion": self.dispersion}
        response = " + ".join(part for part, wanted in parts.items() if wanted)
        events.convolve(self.inputs(events), response)


class Choose(Instruction):
    name: Literal["Select", "Delete"]

    def apply(self, events: Events) -> None:
        named, keep = self.inputs(events, convolved=True), self.name == "Select"
        events.variables = {n: v for n, v in events.variables.items() if (n in named) == keep}


class Each(Instruction):
    """An instruction that makes one variable of each input, by default in its place."""

    output: Names = Field(default=[])

    def change(self, events: Events, name: str) -> pd.Series:
        keys = self.model_dump(exclude=set(Each.model_fields))
        return self.run(events, {"x": events.numbers(name)}, **keys).astype(float)

    def run(self, events: Events, columns: dict[str, pd.Series], **keys: Any) -> pd.Series:
        changed = events.transform(self.name, columns, ["x"], **keys)
        return changed.get("x", pd.Series(float("nan"), events.lines))

    def pairs(self, events: Events, convolved: bool = False) -> list[tuple[str, str]]:
        names = self.inputs(events, convolved)
        if self.output and len(self.output) != len(names):
            raise InputError(
                f"{events.path}: the stats model's {self.name} has {len(self.output)} outputs for "
                f"{len(names)} inputs ({', '.join(names)}). Name each input, and an output for it."
            )
        return list(zip(names, self.output or names, strict=True))

    def apply(self, events: Events) -> None:
        events.variables |= {new: self.change(events, old) for old, new in self.pairs(events)}


class Copy(Each):
    name: Literal["Copy", "Rename"]
    output: Names

    def apply(self, events: Events) -> None:
        pairs = self.pairs(events, convolved=True)
        holders: list[dict[str, Any]] = [events.variables, events.responses]
        for held in holders:
            take = held.pop if self.name == "Rename" else held.get
            held.update({new: take(old) for old, new in pairs if old in held})


class Replace(Each):
    name: Literal["Replace"]
    replace: dict[str, str | FiniteFloat]
    attribute: Literal["value"] = "value"

    def change(self, events: Events, name: str) -> pd.Series:
        cells = events.variables[name].astype(object)
        known = {c: self.replace[as_text(c)] for c in cells.dropna() if as_text(c) in self.replace}
        return self.run(events, {"x": cells}, replace=known).astype(object)


class Plain(Each):
    name: Literal["Demean", "Not"]


class Scale(Each):
    name: Literal["Scale"]
    demean: bool = True
    rescale: bool = True
    replace_na: Literal["after"] | None = None  # rows without a value never enter a regressor

    def change(self, events: Events, name: str) -> pd.Series:
        values = events.numbers(name)
        rescale = self.rescale and values.nunique() > 1
        return self.run(
            events, {"x": values}, demean=self.demean, rescale=rescale, replace_na="after"
        )


class Threshold(Each):
    name: Literal["Threshold"]
    threshold: FiniteFloat = 0
    binarize: bool = False
    above: bool = True
    signed: Literal[True] = True


class Filter(Each):
    name: Literal["Filter"]
    query: str = Field(pattern=QUERY)
    by: Names = Field(default=[])  # the query names the variable too

    def change(self, events: Events, name: str) -> pd.Series:
        by, sign, value = re.findall(QUERY, self.query)[0]
        events.require(by)
        if value[0] in "'\"":  # each letter is escaped, so that none is taken for a wildcard
            cells = events.variables[by].dropna().map(str)
            value = "'" + "".join(f"\\U{ord(letter):08x}" for letter in value[1:-1]) + "'"
        else:
            cells, value = events.numbers(by), str(float(value))
        columns = {"x": events.variables[name], "by": cells}
        return self.run(events, columns, query=f"by {sign} {value}", by="by")


class Joint(Instruction):
    """An instruction that makes one variable of all its inputs. Only in a product is n/a not 0."""

    name: Literal["Product", "Sum", "And", "Or"]
    output: Annotated[Names, Field(min_length=1, max_length=1)]

    def apply(self, events: Events) -> None:
        columns = pd.DataFrame(
            {f"x{n}": events.numbers(x) for n, x in enumerate(self.inputs(events))}
        )
        if self.name == "Sum":
            columns = columns.dropna(how="all")
        if self.name != "Product":
            columns = columns.fillna(0)
        joined = events.transform(self.name, dict(columns), list(columns), output="joint")
        events.variables[self.output[0]] = joined.get(
            "joint", pd.Series(float("nan"), events.lines)
        )


AnyInstruction: TypeAlias = Annotated[
    Factor | Convolve | Choose | Copy | Replace | Plain | Scale | Threshold | Filter | Joint,
    Field(discriminator="name"),
]
