"""Which traits were predicted, from what, and whether one source did better than another."""

from collections.abc import Mapping

import pandas as pd

from rest2task_app.reports.wording import counted, listed, quoted
from rest2task_app.stats.summary import ALL

ALPHA = 0.05
METRICS = {"r": "r", "auroc": "AUROC"}  # the one that is tested, for a number and for a class
MOTION = "motion"
SOURCES = {"connectivity": "resting connectivity", MOTION: "head motion"}


def trait_findings(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """Give a paragraph to each trait that was predicted, and then one to all the others."""
    scores, comparisons = (
        tables[t].fillna({"level": ""}) for t in ("traits", "traits_comparisons")
    )
    tested = scores[scores["metric"].isin(METRICS)]
    paragraphs, unpredicted = [], []
    for (trait, level), rows in tested.groupby(["trait", "level"], sort=False):
        name = trait_name(trait, level)
        if (rows["p_corrected"] < ALPHA).any():
            of_trait = (comparisons["trait"] == trait) & (comparisons["level"] == level)
            sentences = [*_predicted(name, rows), *_differences(comparisons[of_trait])]
            paragraphs.append(" ".join(sentences))
        else:
            unpredicted.append(name)
    if unpredicted:
        verb = "was" if len(unpredicted) == 1 else "were"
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
