"""Whether one person's prediction is fit to read."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

Level: TypeAlias = Literal["good", "caution", "poor"]
LEVELS: tuple[Level, ...] = ("good", "caution", "poor")
# What the interval of `individual_r` must exceed. Folds share training people, which the interval
# ignores, so that it excludes 0 too often where there is nothing to find.
LEAST_INDIVIDUAL = 0.02
HEADLINES = {
    "good": "The scan passes every check",
    "caution": "Read these maps with caution",
    "poor": "Do not rely on these maps",
}


@dataclass(frozen=True)
class Rule:
    name: str
    wording: str  # formats the value
    good: float  # the bound of a good value
    fair: float  # the bound beyond which a value is poor


HALVES = "r = {:.2f} between the individual parts predicted from each half"
NETWORKS = "r = {:.2f} between the connectivity of the two halves"
DISTANCE = "{:.1f} SD less typical than the training people"
RULES = {
    "minutes": Rule("usable rest", "{:.1f} minutes", 5.0, 3.0),
    "motion": Rule("head motion", "mean displacement {:.2f} mm", 0.25, 0.5),
    "coverage": Rule("coverage", "signal in {:.1%} of the brain", 0.98, 0.8),
    "networks": Rule("resting networks", NETWORKS, 0.05, 0.03),
    "halves": Rule("agreement of halves", HALVES, 0.3, 0.1),
    "distance": Rule("distance from training data", DISTANCE, 3.0, 6.0),
}


@dataclass(frozen=True)
class Check:
    name: str
    level: Level | None  # None where it could not be made
    finding: str
    value: float | None = None


@dataclass(frozen=True)
class Verdict:
    checks: tuple[Check, ...]

    @property
    def level(self) -> Level:
        return max((check.level or "good" for check in self.checks), key=LEVELS.index)

    @property
    def headline(self) -> str:
        failed = ", ".join(check.name for check in self.checks if check.level in LEVELS[1:])
        if failed:
            return f"{HEADLINES[self.level]}: see {failed}."
        complete = all(check.level for check in self.checks)
        return HEADLINES["good"] + ("." if complete else " that could be made.")

    def to_json(self) -> dict[str, object]:
        checks = {
            c.name: {"Level": c.level, "Value": c.value, "Finding": c.finding} for c in self.checks
        }
        return {"Level": self.level, "Summary": self.headline, "Checks": checks}


def judge(kind: str, value: float) -> Check:
    """Hold a value against one of `RULES`."""
    rule = RULES[kind]
    if np.isnan(value):
        return Check(rule.name, None, "not available")
    sign = np.sign(rule.good - rule.fair)
    level = LEVELS[sum(sign * value < sign * bound for bound in (rule.good, rule.fair))]
    return Check(rule.name, level, rule.wording.format(value), round(float(value), 4))
