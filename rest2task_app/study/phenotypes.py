"""The columns that the analyses read, checked before any long work starts."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.grouping import Grouping
from rest2task_app.bids.participants import Column, read_measure
from rest2task_app.errors import InputError
from rest2task_app.settings import AnalysisSettings
from rest2task_app.stats.permutations import can_reach, design_of, without
from rest2task_app.study.inputs import Exclusion, Inputs

FEWEST_IN_CLASS = 3
LARGEST = 1e30
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Variable:
    """A number for each subject who has one. A class is 1 for its members and 0 for the others."""

    name: str
    path: Path
    values: dict[str, float]
    level: str | None = None  # the class
    versus: str | None = None

    def __str__(self) -> str:
        return f"{self.name} = {self.level}" if self.level else self.name

    def of(self, subjects: Sequence[str]) -> Array:
        return np.array([self.values[subject] for subject in subjects])


@dataclass(frozen=True)
class Phenotypes:
    """The columns of one call's analyses."""

    traits: list[Variable]
    group: Variable | None
    covariates: list[Variable]  # one for each class of a column that has classes
    families: Column | None  # of --fold-groups
    unplaced: list[Exclusion]  # subjects who lack a covariate or their fold group
    sites: Column | None = None  # where they are among the covariates

    @classmethod
    def read(cls, inputs: Inputs, settings: AnalysisSettings, grouping: Grouping) -> "Phenotypes":
        """Sites are a covariate, unless they are held out whole or are what is analysed."""
        subjects, families, sites = set(inputs.labels()), grouping.families, grouping.sites

        def measure(name: str) -> Column:
            return read_measure(inputs.datasets, name, subjects, inputs.filters.sessions)

        traits = [measure(name) for name in settings.traits]
        group = measure(settings.group_column) if settings.group_column else None
        analysed = {column.name for column in (*traits, group) if column}
        if grouping.holds_out_sites or (sites and sites.name in analysed):
            sites = None
        named = (*map(measure, settings.covariates), sites)
        covariates = {column.name: column for column in named if column}.values()
        return cls(
            [variable for column in traits for variable in _variables(column)],
            _group(group) if group else None,
            [variable for column in covariates for variable in _regressors(column)],
            families,
            [e for c in (*covariates, families) if c for e in lacking(c, subjects)],
            sites,
        )

    def described(self, settings: AnalysisSettings) -> AnalysisSettings:
        """Return the settings with the columns that are used, whether named or recognised."""
        covariates = tuple(dict.fromkeys(covariate.name for covariate in self.covariates))
        families = self.families.name if self.families else None
        return replace(settings, covariates=covariates, fold_groups=families)

    def strata(self, subjects: Sequence[str]) -> Array:
        """Label each subject with their site, within which they are permuted."""
        return np.array([self.sites.values[s] if self.sites else "" for s in subjects])

    def placed(self, subjects: Sequence[str], *variables: Variable | None) -> tuple[str, ...]:
        """Keep the subjects who have all that an analysis of some variables needs."""
        needed = [c.values for c in (*self.covariates, self.families, *variables) if c]
        return tuple(subject for subject in subjects if all(subject in values for values in needed))

    def groups(self, subjects: Sequence[str]) -> Array:
        """Label each subject with those who are held out and permuted together."""
        return np.array([self.families.values[p] for p in subjects] if self.families else subjects)

    def design(self, subjects: Sequence[str]) -> Array:
        """Return the covariates, as subjects x regressors."""
        return np.reshape([c.of(subjects) for c in self.covariates], (-1, len(subjects))).T

    def obstacle(self, subjects: Sequence[str], variable: Variable) -> str | None:
        """Say why a variable cannot be analysed in these subjects, if it cannot."""
        values, design, start = (
            variable.of(subjects),
            self.design(subjects),
            f"{variable.path}: '{variable}'",
        )
        without_sites = (
            " The site is one, unless --site-column none is given." if self.sites else ""
        )
        if variable.level and (count := min(values.sum(), (1 - values).sum())) < FEWEST_IN_CLASS:
            return (
                f"{start} has a class of only {count:.0f} among the {len(subjects)} people with maps, "
                f"and {FEWEST_IN_CLASS} are needed. Merge classes, or add people."
            )
        if np.ptp(values) == 0:
            return f"{start} is the same in all {len(subjects)} people with maps. Choose another column."
        if self.families and not can_reach(0.05, values, self.groups(subjects)):
            return (
                f"{start} is the same within each '{self.families.name}', and too few of those are "
                "alike in size to be exchanged, so it cannot be tested. Choose other --fold-groups."
            )
        if 2 * (rank := np.linalg.matrix_rank(design_of(design))) > len(subjects):
            return (
                f"{self.covariates[0].path}: the covariates make {rank - 1} regressors, too many for "
                f"{len(subjects)} people. Drop some, or merge their classes.{without_sites}"
            )
        if without(values, design).std() < 1e-6 * values.std():
            return f"{start} follows wholly from the covariates. Drop the one that gives it away.{without_sites}"
        return None


def lacking(column: Column | Variable, subjects: Collection[str]) -> Iterator[Exclusion]:
    """List the subjects who have no value in a column."""
    reason = f"{column.path} has no usable '{column.name}' for this label."
    return (Exclusion(label, None, reason) for label in subjects if label not in column.values)


def _variables(column: Column) -> list[Variable]:
    """Two values are two classes. More are a number, or else each a class against the others."""
    counts, start = Counter(column.values.values()), f"{column.path}: column '{column.name}'"
    if len(counts) < 2:
        finding = (
            f"is '{next(iter(counts))}' for everybody"
            if counts
            else "has no value for these people"
        )
        raise InputError(f"{start} {finding}, so it is constant. Choose a column that varies.")
    if column.numeric and len(counts) > 2:
        return [_number(column)]
    levels = sorted(counts, key=lambda level: float(level) if column.numeric else level)
    rare = [level for level in levels if counts[level] < FEWEST_IN_CLASS]
    listed = ", ".join(f"'{level}' ({counts[level]})" for level in rare[:8])
    levels = [level for level in levels if level not in rare]
    if len(levels) < 2:
        raise InputError(
            f"{start} has classes that are too rare: {listed}. Two classes of {FEWEST_IN_CLASS} "
            "people or more are needed. Merge classes, or write a measurement as a plain number."
        )
    if rare:
        log.warning("%s: people of these rare classes are left out: %s.", start, listed)
    known = {subject: value for subject, value in column.values.items() if value in levels}
    pairs = [(levels[1], levels[0])] if len(levels) == 2 else [(level, None) for level in levels]
    return [_indicator(column, known, level, versus) for level, versus in pairs]


def _group(column: Column) -> Variable:
    first, *others = _variables(column)
    if others or not first.level:
        raise InputError(
            f"{column.path}: column '{column.name}' has {len(set(column.values.values()))} different "
            "values, and --group-column compares two groups. Write n/a for the people of the others."
        )
    return first


def _regressors(column: Column) -> list[Variable]:
    levels = sorted(set(column.values.values()))
    if len(levels) < 2:
        log.warning("%s: the covariate '%s' is constant.", column.path, column.name)
    if column.numeric:
        return [_number(column)]
    return [_indicator(column, column.values, level, None) for level in levels]


def _number(column: Column) -> Variable:
    values = {subject: float(value) for subject, value in column.values.items()}
    for subject, value in values.items():
        if abs(value) > LARGEST:
            raise InputError(
                f"{column.path}: sub-{subject} has {column.name} {value:g}, beyond {LARGEST:g}. "
                "Rescale the column, or write n/a."
            )
    return Variable(column.name, column.path, values)


def _indicator(column: Column, known: dict[str, str], level: str, versus: str | None) -> Variable:
    values = {subject: float(value == level) for subject, value in known.items()}
    return Variable(column.name, column.path, values, level, versus)
