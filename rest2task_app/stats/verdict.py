"""Whether one person's prediction is fit to read."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

Level: TypeAlias = Literal["good", "caution", "poor"]
LEVELS: tuple[Level, ...] = ("good", "caution", "poor")
LEAST_INDIVIDUAL = 0.02  # what the interval of `individual_r` must exceed to be worth a claim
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
    otherwise: str | None = None  # in place of `wording`, for a value that is not good
    unknown: str = "not available"


RULES = {
    "minutes": Rule(
        "usable rest", "{:.1f} minutes", 5.0, 3.0, "only {:.1f} minutes; a good scan has 5 or more"
    ),
    "motion": Rule(
        "head motion",
        "mean displacement {:.2f} mm",
        0.25,
        0.5,
        "mean displacement {:.2f} mm; a good scan has up to 0.25 mm",
    ),
    "coverage": Rule(
        "coverage", "signal in {:.1%} of the brain", 0.98, 0.8, "signal in only {:.1%} of the brain"
    ),
    "networks": Rule(
        "resting networks",
        "the same networks show in both halves of the scan (r = {:.2f} above noise)",
        0.03,
        0.005,
        "the two halves of the scan share little but noise (r = {:z.3f} above it)",
    ),
    "seeds": Rule("seeds", "{:.0%} of the seeds have signal and lie clear of any gap", 0.8, 0.2),
    "stability": Rule(
        "network",
        "it looks alike in both halves of the scan (r = {:.2f}, away from its seeds)",
        0.2,
        0.1,
        "it differs between the two halves of the scan (r = {:z.2f}, away from its seeds)",
    ),
    "distance": Rule(
        "distance from training data",
        "the connectivity is like that of the people whom the model was trained on",
        3.0,
        6.0,
        "the connectivity is unlike that of the people whom the model was trained on, by {:.1f} standard deviations",
        "there was no training group that the scan could be compared with",
    ),
}


@dataclass(frozen=True)
class Check:
    name: str
    level: Level | None  # None where it could not be made
    finding: str
    value: float | None = None
    only_of: tuple[str, ...] = ()  # in a summary: the contrasts, where it holds for only some

    @property
    def title(self) -> str:
        return f"{self.name} ({', '.join(self.only_of)})" if self.only_of else self.name


@dataclass(frozen=True)
class Verdict:
    """The checks of one map, or the summary of a session's."""

    checks: tuple[Check, ...]

    @classmethod
    def summary(cls, verdicts: Mapping[str, "Verdict"]) -> "Verdict":
        """Join the verdicts on some contrasts. A check on which they differ has a line for each result."""
        holders: dict[str, dict[Check, list[str]]] = defaultdict(lambda: defaultdict(list))
        for contrast, verdict in verdicts.items():
            for check in verdict.checks:
                holders[check.name][check].append(contrast)
        lines = (line for results in holders.values() for line in results.items())
        everywhere = len(verdicts)
        return cls(
            tuple(replace(c, only_of=() if len(of) == everywhere else (*of,)) for c, of in lines)
        )

    @property
    def level(self) -> Level:
        return max((check.level or "good" for check in self.checks), key=LEVELS.index)

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if check.level in LEVELS[1:]]

    @property
    def advice(self) -> str:
        """The headline without its reasons."""
        if self.failed:
            partly = all(check.only_of for check in self.checks if check.level == self.level)
            return HEADLINES[self.level].replace("these", "some of these" if partly else "these")
        complete = all(check.level for check in self.checks)
        return HEADLINES["good"] + ("" if complete else " that could be made")

    @property
    def headline(self) -> str:
        failed = ", ".join(check.title for check in self.failed)
        return f"{self.advice}: see {failed}." if failed else f"{self.advice}."

    def to_json(self) -> dict[str, object]:
        checks = {
            c.title: {"Level": c.level, "Value": c.value, "Finding": c.finding} for c in self.checks
        }
        return {"Level": self.level, "Summary": self.headline, "Checks": checks}


def judge(kind: str, value: float) -> Check:
    """Hold a value against one of `RULES`."""
    rule = RULES[kind]
    if np.isnan(value):
        return Check(rule.name, None, rule.unknown)
    sign = np.sign(rule.good - rule.fair)
    level = LEVELS[sum(sign * value < sign * bound for bound in (rule.good, rule.fair))]
    wording = rule.wording if level == "good" else rule.otherwise or rule.wording
    return Check(rule.name, level, wording.format(value), round(float(value), 4))
