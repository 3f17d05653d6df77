"""The instructions of `pybids-transforms-v1`. pybids carries out their arithmetic.

Here it is said which keys are supported, and which rows take part: pybids would take n/a for a
value. Convolution is ours, since pybids' stops at a run that lacks a condition.
"""

from dataclasses import replace
from itertools import product
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    model_validator,
)
from pydantic.alias_generators import to_pascal

from rest2task_app.bids.queries import matching_rows, parse_query
from rest2task_app.bids.variables import SAMPLING_RATE, Variable, Variables, as_text, transform
from rest2task_app.signal.design import frame_step
from rest2task_app.signal.responses import FIR

# The keys whose lists do not give one value for each input.
LISTS = ("input", "output", "target", "by", "groupby", "other", "weights", "firdelays")


def listed(value: Any) -> Any:
    """Put a single value into a list."""
    return value if isinstance(value, list) else [value]


def lowered(value: Any) -> Any:
    """Put text into lower case."""
    return value.lower() if isinstance(value, str) else value


def plain_key(key: str) -> str:
    """Spell a key so that `GroupBy`, `Groupby` and `group_by` are one."""
    return key.replace("_", "").lower()


Names: TypeAlias = Annotated[list[str], BeforeValidator(listed)]
Attribute: TypeAlias = Annotated[
    Literal["value", "onset", "duration"],
    BeforeValidator(lambda name: "value" if name == "amplitude" else name),
]


class Section(BaseModel):
    """An object of a stats model. As in pybids, keys may be in any case."""

    model_config = ConfigDict(alias_generator=to_pascal, extra="forbid", frozen=True)

    description: str = ""

    @classmethod
    def earlier_keys(cls) -> dict[str, str]:
        """Give today's key for each that a draft of the specification had."""
        return {}

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        known = {str(f.alias): str(f.alias) for f in cls.model_fields.values()} | cls.earlier_keys()
        spelling = {plain_key(key): today for key, today in known.items()}
        return {spelling.get(plain_key(k), k): v for k, v in content.items() if v is not None}


class Instruction(Section):
    name: str
    input: Names
    dense: bool = False
    # Each run is transformed alone, so it is one group by any of these.
    group_by: Annotated[
        list[Literal["run", "session", "subject", "task"]], BeforeValidator(listed)
    ] = Field(default=[])

    def apply(self, variables: Variables) -> None:
        raise NotImplementedError

    def inputs(self, variables: Variables) -> list[str]:
        return _expanded(self.input, variables)

    def rows(self, variables: Variables, name: str) -> Variable:
        """A variable that must still have a value for each event."""
        if variables[name].dense or variables[name].response:
            raise variables.refusal(
                f"{self.name} needs the events of {name}, which is a time course by then. Apply "
                "it to a column of the events, before Convolve."
            )
        return variables[name]


class Factor(Instruction):
    name: Literal["Factor"]
    constraint: Literal["none", "drop_one", "mean_zero"] = "none"
    ref_level: str | FiniteFloat | None = None
    sep: str = "."

    def apply(self, variables: Variables) -> None:
        for name in self.inputs(variables):
            self.rows(variables, name)
            levels = variables.factor(name, self.sep)
            del variables[name]
            reference = self._reference(name + self.sep, levels)
            if reference not in levels:
                continue
            if self.constraint == "mean_zero" and len(levels) > 1:
                share = variables[reference].values / (len(levels) - 1)
                for level in levels:
                    variable = variables[level]
                    variables[level] = replace(variable, values=variable.values - share)
            del variables[reference]

    def _reference(self, prefix: str, levels: list[str]) -> str | None:
        """The level that gets no variable: the given one, or under a constraint the lowest."""
        if self.ref_level is not None:
            return prefix + as_text(self.ref_level)
        if self.constraint == "none" or len(levels) < 2:
            return None
        numbers = pd.to_numeric(pd.Series(levels).str.removeprefix(prefix), errors="coerce")
        return levels[0 if numbers.isna().any() else int(numbers.argmin())]


class Split(Instruction):
    name: Literal["Split"]
    by: Names

    def apply(self, variables: Variables) -> None:
        by = {name: self.rows(variables, name).values for name in _expanded(self.by, variables)}
        labels = {name: values.map(as_text, na_action="ignore") for name, values in by.items()}
        for name in self.inputs(variables):
            self.rows(variables, name)
            variable = variables.numeric(name)
            variables.level_prefixes.add(f"{name}.")
            table = pd.DataFrame(labels)
            for levels, rows in table.groupby(list(table)):
                parts = [f"{key}[{level}]" for key, level in zip(table, levels, strict=True)]
                values = variable.values.where(table.index.isin(rows.index))
                variables[".".join([name, *parts])] = replace(variable, values=values)


class Choose(Instruction):
    name: Literal["Select", "Delete"]

    def apply(self, variables: Variables) -> None:
        named = self.inputs(variables)
        for name in variables.names:
            if (name in named) == (self.name == "Delete"):
                del variables[name]


class Each(Instruction):
    """An instruction that makes one variable of each input, by default in its place."""

    output: Names = Field(default=[])
    output_prefix: str = ""
    output_suffix: str = ""

    def change(self, variables: Variables, name: str) -> Variable:
        (variable,) = variables.aligned([name], self.dense)
        keys = self.model_dump(exclude=set(Each.model_fields))
        values = transform(self.name, {"x": variable.values}, ["x"], **keys)
        return replace(variable, values=values.astype(float))

    def pairs(self, variables: Variables) -> list[tuple[str, str]]:
        """Each input with the name of its result."""
        names = self.inputs(variables)
        if self.output and len(self.output) != len(names):
            raise variables.refusal(
                f"{self.name} has {len(self.output)} outputs for {len(names)} inputs "
                f"({', '.join(names)}). Name each input, and an output for it."
            )
        outputs = [self.output_prefix + new + self.output_suffix for new in self.output or names]
        return list(zip(names, outputs, strict=True))

    def apply(self, variables: Variables) -> None:
        pairs = self.pairs(variables)
        changed = {new: self.change(variables, old) for old, new in pairs}
        for old, _ in pairs if self.name == "Rename" else ():
            del variables[old]
        for new, variable in changed.items():
            variables[new] = variable


class Copy(Each):
    name: Literal["Copy", "Rename", "DropNA"]  # a row without a value takes no part in anything

    def change(self, variables: Variables, name: str) -> Variable:
        return variables[name]


class Convolve(Each):
    name: Literal["Convolve"]
    model: Annotated[Literal["spm", "glover", "fir"], BeforeValidator(lowered)] = "spm"
    derivative: bool = False
    dispersion: bool = False
    fir_delays: list[Annotated[int, Field(ge=0)]] = Field(default=[])  # in frames

    @model_validator(mode="after")
    def _check(self) -> "Convolve":
        if self.model == FIR and not self.fir_delays:
            raise ValueError("the Model fir needs FIRDelays")
        if self.dispersion and not self.derivative:
            raise ValueError("Dispersion needs Derivative")
        return self

    def change(self, variables: Variables, name: str) -> Variable:
        parts = {self.model: True, "derivative": self.derivative, "dispersion": self.dispersion}
        response = " + ".join(part for part, wanted in parts.items() if wanted)
        return variables.with_response(name, response)

    def apply(self, variables: Variables) -> None:
        if self.model != FIR:
            super().apply(variables)
            return
        for (old, new), delay in product(self.pairs(variables), self.fir_delays):
            variable = variables.with_response(old, FIR)
            onsets = variable.onsets + delay * frame_step(variables.times)
            variables[f"{new}_{delay}"] = replace(variable, onsets=onsets)


class Replace(Each):
    name: Literal["Replace"]
    replace: dict[str, str | FiniteFloat]
    attribute: Attribute = "value"

    def change(self, variables: Variables, name: str) -> Variable:
        variable = variables[name] if self.attribute == "value" else self.rows(variables, name)
        cells = _attribute(variable, self.attribute).astype(object)
        changed = cells.map(lambda cell: self.replace.get(as_text(cell), cell), na_action="ignore")
        return _with_attribute(variable, self.attribute, changed.astype(object))


class Assign(Each):
    name: Literal["Assign"]
    target: Names
    input_attr: Attribute = "value"
    target_attr: Attribute = "value"

    def pairs(self, variables: Variables) -> list[tuple[str, str]]:
        """Without an output, the result replaces the target."""
        pairs = super().pairs(variables)
        if len(self.target) not in (1, len(pairs)):
            raise variables.refusal("Assign needs one Target, or one for each Input. Correct it.")
        if self.output:
            return pairs
        return [
            (old, self.output_prefix + self._target(variables, old) + self.output_suffix)
            for old, _ in pairs
        ]

    def change(self, variables: Variables, name: str) -> Variable:
        source = self.rows(variables, name)
        target = self.rows(variables, self._target(variables, name))
        if self.target_attr != "value" and self.input_attr == "value":
            source = variables.numeric(name)
        given, taking = source.values.notna(), target.values.notna()
        values = _attribute(source, self.input_attr).where(given)
        if given.sum() == taking.sum() and not (given & taking).any():  # as responses to stimuli
            values = values[given].set_axis(values.index[taking]).reindex(values.index)
        if self.target_attr == "duration" and (values > 0).any():
            values = values.where(values > 0)  # a response time of 0 is no response
        return _with_attribute(target, self.target_attr, values.where(taking))

    def _target(self, variables: Variables, name: str) -> str:
        target = self.target[self.inputs(variables).index(name) % len(self.target)]
        variables.require(target)
        return target


class Plain(Each):
    name: Literal["Demean", "Not"]


class Scale(Each):
    name: Literal["Scale"]
    demean: bool = True
    rescale: bool = True
    replace_na: Literal["before", "after", "off"] = "off"

    def change(self, variables: Variables, name: str) -> Variable:
        (variable,) = variables.aligned([name], self.dense)
        values = variable.values.fillna(0) if self.replace_na == "before" else variable.values
        keys = {"demean": self.demean, "rescale": self.rescale and values.nunique() > 1}
        values = transform(self.name, {"x": values}, ["x"], replace_na="after", **keys)
        return replace(variable, values=values.fillna(0) if self.replace_na == "after" else values)


class Threshold(Each):
    name: Literal["Threshold"]
    threshold: FiniteFloat = 0
    binarize: bool = False
    above: bool = True
    signed: bool = True


class Lag(Each):
    name: Literal["Lag"]
    shift: FiniteFloat = 1
    order: int = Field(default=3, ge=0, le=5)
    mode: Literal["nearest", "reflect", "constant"] = "nearest"
    constant: FiniteFloat = 0
    difference: bool = False


class Resample(Each):
    name: Literal["ToDense", "Resample"]
    sampling_rate: Annotated[float, Field(gt=0)] | Literal["TR"] = SAMPLING_RATE

    def change(self, variables: Variables, name: str) -> Variable:
        if self.sampling_rate == "TR":
            return variables.sampled(name, variables.times)
        return variables.sampled(name, variables.grid(min(self.sampling_rate, 5 * SAMPLING_RATE)))


class Orthogonalize(Each):
    name: Literal["Orthogonalize"]
    other: Names

    def change(self, variables: Variables, name: str) -> Variable:
        """As in pybids, the variable keeps the part of its mean that the others do not explain."""
        names = [name, *_expanded(self.other, variables)]
        variable, *others = variables.aligned(names, self.dense)
        known = variable.values.notna()
        columns = [np.ones(len(known)), *(other.values.fillna(0) for other in others)]
        matrix = np.column_stack(columns)
        slopes = np.linalg.lstsq(matrix[known], variable.values[known])[0][1:]
        return replace(variable, values=variable.values - matrix[:, 1:] @ slopes)


def _checked_query(query: str) -> str:
    parse_query(query)
    return query


class Filter(Each):
    name: Literal["Filter"]
    query: Annotated[str, AfterValidator(_checked_query)]
    by: Names = Field(default=[])  # the query names them too

    def change(self, variables: Variables, name: str) -> Variable:
        variable = self.rows(variables, name)
        return replace(variable, values=variable.values.where(matching_rows(self.query, variables)))


class Joint(Instruction):
    """An instruction that makes one variable of all its inputs. Only in a product is n/a not 0."""

    name: Literal["Product", "Sum", "And", "Or"]
    output: Annotated[Names, Field(min_length=1, max_length=1)]
    weights: list[FiniteFloat] = Field(default=[])

    def apply(self, variables: Variables) -> None:
        if not (inputs := variables.aligned(self.inputs(variables), self.dense)):
            variables[self.output[0]] = variables.of_rows(0.0)
            return
        if self.weights and (self.name != "Sum" or len(self.weights) != len(inputs)):
            raise variables.refusal(
                f"{self.name} has {len(self.weights)} Weights. Give them to Sum, one for each input."
            )
        columns = pd.DataFrame({f"x{n}": variable.values for n, variable in enumerate(inputs)})
        known = columns.notna().any(axis=1) | (self.name != "Sum")
        columns = columns * (self.weights or 1)
        if self.name != "Product":
            columns = columns.fillna(0)
        values = transform(self.name, dict(columns), list(columns)).where(known).astype(float)
        origins = [variable.origin for variable in inputs if variable.origin]
        origin = max(origins, key=lambda events: len(events.onsets), default=None)
        if origin and origin.response:  # the result has no derivatives
            origin = replace(origin, response=origin.response.split(" + ")[0])
        variables[self.output[0]] = replace(inputs[0], values=values, origin=origin)


def _expanded(patterns: list[str], variables: Variables) -> list[str]:
    return list(dict.fromkeys(name for pattern in patterns for name in variables.require(pattern)))


def _attribute(variable: Variable, attribute: str) -> pd.Series:
    if attribute == "value":
        return variable.values
    return pd.Series(variable.onsets if attribute == "onset" else variable.durations)


def _with_attribute(variable: Variable, attribute: str, values: pd.Series) -> Variable:
    if attribute == "value":
        return replace(variable, values=values)
    times = pd.to_numeric(values, errors="coerce").to_numpy(float)
    if attribute == "onset":
        return replace(variable, onsets=times)
    return replace(variable, durations=times)


def one_by_one(instructions: Any) -> Any:
    """Split each instruction that lists a value for each input, such as `Threshold: [1, 2]`."""
    if not isinstance(instructions, list):
        return instructions
    return [part for instruction in instructions for part in _parts(instruction)]


def _parts(instruction: Any) -> list[Any]:
    if not isinstance(instruction, dict):
        return [instruction]
    # The kind of an instruction is looked up before its keys are respelled.
    content = dict(instruction)
    if "name" in content and "Name" not in content:
        content["Name"] = content.pop("name")
    lists = {key: value for key, value in content.items() if isinstance(value, list)}
    single = {key: values for key, values in lists.items() if plain_key(key) not in LISTS}
    paired = single | {k: v for k, v in lists.items() if plain_key(k) in ("input", "output")}
    if not single or len({len(values) for values in paired.values()}) > 1:
        return [content]
    rows = zip(*paired.values(), strict=True)
    return [content | dict(zip(paired, row, strict=True)) for row in rows] or [content]


AnyInstruction: TypeAlias = Annotated[
    Factor
    | Split
    | Choose
    | Copy
    | Convolve
    | Replace
    | Assign
    | Plain
    | Scale
    | Threshold
    | Lag
    | Resample
    | Orthogonalize
    | Filter
    | Joint,
    Field(discriminator="name"),
]
