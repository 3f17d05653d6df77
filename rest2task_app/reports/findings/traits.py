"""Which traits were predicted, from what, and whether one source did better than another."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.reports.findings import ALPHA
from rest2task_app.reports.wording import counted, listed, quoted, were
from rest2task_app.stats.summary import ALL

METRICS = {"r": "r", "auroc": "AUROC"}  # the one that is tested, for a number and for a class
LARGEST = 0.02  # the share of a map's weights whose sign gives a direction
ONE_SIGN = 0.8  # the share of those that must agree
MOTION = "motion"
SOURCES = {"connectivity": "resting connectivity", MOTION: "head motion"}


def trait_findings(
    tables: Mapping[str, pd.DataFrame], read_map: Callable[[str], Array]
) -> list[str]:
    """Give a paragraph to each trait that was predicted, and then one to all the others.

    `read_map` gives the weights that the column `file` names.
    """
    scores, comparisons = (
        tables[t].fillna({"level": ""}) for t in ("traits", "traits_comparisons")
    )
    tested = scores[scores["metric"].isin(METRICS)]
    paragraphs, unpredicted = [], []
    for (trait, level), rows in tested.groupby(["trait", "level"], sort=False):
        name = trait_name(trait, level)
        if (rows["p_corrected"] < ALPHA).any():
            of_trait = (comparisons["trait"] == trait) & (comparisons["level"] == level)
            sentences = _predicted(name, rows) + _direction(rows, read_map)
            sentences += _differences(comparisons[of_trait])
            paragraphs.append(" ".join(sentences))
        else:
            unpredicted.append(name)
    if unpredicted:
        verb = were(len(unpredicted))
        paragraphs.append(f"{listed(quoted(unpredicted))} {verb} not predicted better than chance.")
    return paragraphs


def trait_name(trait: str, level: str) -> str:
    """Name a column, with the class that is told from the others if it has classes."""
    return f"{trait} = {level}" if level else trait


def source_name(maps: str) -> str:
    """Spell a value of the column `maps` for a sentence."""
    return SOURCES.get(maps, f"the {maps} maps")


def _predicted(name: str, rows: pd.DataFrame) -> list[str]:
    """Name the sources that beat chance after correction, with the best score of each."""
    significant = rows[rows["p_corrected"] < ALPHA]
    successes = [
        f"{source_name(maps)} ({_best_score(part, (rows['maps'] == maps).sum())})"
        for maps, part in significant.groupby("maps", sort=False)
    ]
    failures = [source_name(m) for m in rows["maps"].unique() if m not in {*significant["maps"]}]
    but = f", but not from {listed(failures, 'or')}" if failures else ""
    sentences = [f"'{name}' was predicted better than chance from {listed(successes)}{but}."]
    if MOTION in {*significant["maps"]} and len(successes) > 1:
        sentences.append("As head motion alone predicts it, the other results may reflect motion.")
    return sentences


def _best_score(rows: pd.DataFrame, tried: int) -> str:
    best = rows.loc[rows["value"].idxmax()]
    score = f"{METRICS[best['metric']]} = {best['value']:.2f}"
    if pd.isna(best["task"]):
        return score
    together = (best["task"], best["contrast"]) == (ALL, ALL)
    contrast = "all contrasts together" if together else f"{best['task']}/{best['contrast']}"
    return f"{'at best ' if tried > 1 else ''}{score}, with {contrast}"


def _direction(rows: pd.DataFrame, read_map: Callable[[str], Array]) -> list[str]:
    """Tell the sign of the largest weights in the best single contrast. It is no test of locations."""
    mapped = rows[rows["p_corrected"] < ALPHA].dropna(subset="file")
    if mapped.empty:
        return []
    best = mapped.loc[mapped["value"].idxmax()]
    weights = np.nan_to_num(read_map(best["file"]))
    sizes = np.abs(weights)
    positive = np.mean(weights[sizes >= np.quantile(sizes[sizes > 0], 1 - LARGEST)] > 0)
    where = f"{best['task']}/{best['contrast']}"
    if max(positive, 1 - positive) < ONE_SIGN:
        return [f"In {where}, the largest weights have both signs, so there is no one direction."]
    outcome = "this class" if best["level"] else "a higher value"
    amount = "more" if positive > 0.5 else "less"
    return [f"In {where}, {amount} activation where the weights are largest predicts {outcome}."]


def _differences(comparisons: pd.DataFrame) -> list[str]:
    """Say which source did better, wherever two differ after correction."""
    sentences = []
    for (maps, versus), rows in comparisons.groupby(["maps", "versus"], sort=False):
        differences = rows.loc[rows["p_corrected"] < ALPHA, "difference"]
        for better, worse, count in (
            (maps, versus, (differences > 0).sum()),
            (versus, maps, (differences < 0).sum()),
        ):
            share = f" in {count} of {counted(len(rows), 'comparison')}" if len(rows) > 1 else ""
            if count:
                sentences.append(
                    f"It was predicted better from {source_name(better)} than from "
                    f"{source_name(worse)}{share}."
                )
    return sentences
