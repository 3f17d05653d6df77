"""What an evaluation shows of each contrast, of the other methods, and of head motion.

Nothing is claimed that a test in the tables does not bear out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pandas as pd

from rest2task_app.reports.findings import ALPHA
from rest2task_app.reports.page import number, p_value
from rest2task_app.reports.wording import contrasts_named, listed
from rest2task_app.settings import BASELINE
from rest2task_app.stats.summary import ALL, RETEST, Summary
from rest2task_app.stats.verdict import LEAST_INDIVIDUAL

FEWEST_FOR_MOTION = 20  # participants, below whom finding no relation to motion says little
RIVALS = {
    RETEST: "a repeat of the task",
    "unadapted": "the unadapted model",
    "afresh": "a model trained afresh",
}


class Outcome(Enum):
    """How a method did on one contrast, against the group mean."""

    BETTER = "beats the group mean"
    INDIVIDUAL = "individual only"
    UNCERTAIN = "uncertain"
    NOTHING = "nothing individual"
    UNTESTED = "too few to tell"

    @classmethod
    def of(cls, fit: pd.Series, individual: pd.Series) -> "Outcome":
        """Judge the gains in r and in individual r as the conclusion does, and correct for many tests."""
        if np.isnan(individual["low"]):
            return cls.UNTESTED
        if individual["low"] <= LEAST_INDIVIDUAL:
            return cls.NOTHING
        if individual["p_corrected"] >= ALPHA:
            return cls.UNCERTAIN
        return cls.BETTER if fit["low"] > 0 and fit["p_corrected"] < ALPHA else cls.INDIVIDUAL


@dataclass(frozen=True)
class ContrastResult:
    """One contrast's rows of `metrics.tsv`."""

    key: tuple[str, str]  # task and contrast
    scores: pd.Series  # of the method that the report is about
    baseline: pd.Series
    retest: pd.Series | None
    outcome: Outcome

    @property
    def name(self) -> str:
        return "/".join(self.key)


def rank_contrasts(summary: Summary, method: str) -> list[ContrastResult]:
    """Judge each contrast against the group mean. The highest individual r comes first."""
    scores = {(r["method"], (r["task"], r["contrast"])): r for _, r in summary.metrics.iterrows()}
    table = summary.comparisons
    table = table[(table["method"] == method) & (table["versus"] == BASELINE)]
    results = []
    for key, tests in table.set_index("metric").groupby(["task", "contrast"], sort=False):
        if (method, key) in scores:
            outcome = Outcome.of(tests.loc["r"], tests.loc["individual_r"])
            rows = scores[method, key], scores[BASELINE, key], scores.get((RETEST, key))
            results.append(ContrastResult(key, *rows, outcome))
    return sorted(results, key=lambda result: -np.nan_to_num(result.scores["individual_r"], nan=-2))


def contrast_findings(results: Sequence[ContrastResult]) -> list[str]:
    """Name the weakest of some ranked contrasts, and count those that beat the group mean."""
    if len(results) < 2:
        return []
    names = {outcome: [r.name for r in results if r.outcome is outcome] for outcome in Outcome}
    tested = [result for result in results if result.outcome is not Outcome.UNTESTED]
    if len(names[Outcome.NOTHING]) == len(results):
        which = "either contrast" if len(results) == 2 else f"any of the {len(results)} contrasts"
        return [f"Nothing individual was predicted in {which}."]
    wording = {
        Outcome.BETTER: "The model beats the group mean in {}.",
        Outcome.INDIVIDUAL: "In {}, the predictions are individual, but not shown to fit better "
        "than the group mean.",
        Outcome.UNCERTAIN: "In {}, the result does not survive correction for multiple tests.",
        Outcome.NOTHING: "Nothing individual was predicted in {}.",
        Outcome.UNTESTED: "Too few participants could be compared to judge {}.",
    }
    sentences = [
        sentence.format(contrasts_named(names[outcome], len(results)))
        for outcome, sentence in wording.items()
        if names[outcome]
    ]
    return [*([_extremes(tested[-1], tested[0])] if len(tested) > 1 else []), " ".join(sentences)]


def _extremes(weakest: ContrastResult, strongest: ContrastResult) -> str:
    low, high = (number(result.scores["individual_r"], ".2f") for result in (weakest, strongest))
    sentence = (
        f"The weakest contrast is {weakest.name} (individual r = {low}), and the strongest is "
        f"{strongest.name} ({high})."
    )
    if weakest.scores["individual_r_high"] >= strongest.scores["individual_r_low"]:
        return f"{sentence} Their 95% intervals overlap, so that order is uncertain."
    return sentence


def rival_findings(summary: Summary, method: str, rivals: Sequence[str]) -> list[str]:
    """Set a method's individual r against that of each rival, on the participants who have both."""
    table = summary.comparisons
    table = table[(table["task"] == ALL) & (table["contrast"] == ALL)]
    table = table[(table["metric"] == "individual_r") & table["p_corrected"].notna()]
    clauses, alike = [], []
    for rival in rivals:
        pair = table[table["method"].isin([method, rival]) & table["versus"].isin([method, rival])]
        for test in pair.itertuples():
            gain = test.difference if test.method == method else -test.difference
            name, way = RIVALS.get(rival, rival), "higher" if gain > 0 else "lower"
            if test.p_corrected < ALPHA:
                clauses.append(f"{abs(gain):.2f} {way} than that of {name}")
            else:
                alike.append(name)
    if alike:
        clauses.append(f"not clearly different from that of {listed(alike, 'or')}")
    if not clauses:
        return []
    return [f"The individual r of the {method} model is {listed(clauses, most=len(clauses))}."]


def motion_findings(summary: Summary, method: str) -> list[str]:
    """Say whether head motion can explain what a method predicts of the individual."""
    table = summary.motion
    table = table[(table["task"] == ALL) & (table["contrast"] == ALL) & (table["method"] == method)]
    motion = table.set_index("metric").loc["individual_r"]
    overall = summary.overall.set_index("method").loc[method]
    if overall["individual_r_low"] <= LEAST_INDIVIDUAL:
        return [
            "Nothing individual was predicted overall, so there is nothing for motion to explain."
        ]
    if summary.people["mean_fd"].isna().all():
        at_rest = "Head motion at rest is not known, so it cannot be ruled out as an explanation."
    elif np.isnan(motion["p"]) or np.isnan(overall["individual_r_low"]):
        at_rest = "Too few participants differ in head motion to tell whether it explains accuracy."
    else:
        at_rest = _motion_at_rest(motion, overall)
    if not motion.get("task_p", np.nan) < ALPHA:
        return [at_rest]
    way, test = "higher" if motion["task_rho"] > 0 else "lower", _spearman(motion, "task_")
    return [f"{at_rest} Individual r is {way} in those who moved more during the task ({test})."]


def _motion_at_rest(motion: pd.Series, overall: pd.Series) -> str:
    """An accuracy that came from motion would be missing in the participants who kept still."""
    still, moving = (number(motion[half], ".2f") for half in ("low_motion", "high_motion"))
    evidence = (
        f"Individual r is {still} in the half who moved least at rest, and {moving} in the half who "
        f"moved most ({_spearman(motion, '')})."
    )
    if motion["p"] < ALPHA and motion["rho"] > 0:
        answer = "Motion may explain part of the accuracy, which is higher in those who moved more."
    elif motion["p"] < ALPHA:
        answer = (
            "Motion is unlikely to explain the accuracy, which is lower in those who moved more."
        )
    elif overall["n"] < FEWEST_FOR_MOTION:
        answer = f"With only {overall['n']:.0f} participants, motion cannot be ruled out as an explanation."
    elif motion["low_motion"] >= overall["individual_r_low"]:
        answer = "Motion is unlikely to explain the accuracy."
    else:
        answer = "Accuracy shows no clear relation to motion, but one cannot be ruled out."
    return f"{answer} {evidence}"


def _spearman(motion: pd.Series, prefix: str) -> str:
    p = p_value(motion[f"{prefix}p"])
    rho = f"Spearman's \N{GREEK SMALL LETTER RHO} = {number(motion[f'{prefix}rho'], '.2f')}"
    return f"{rho}, p {p if p.startswith('<') else f'= {p}'}"
