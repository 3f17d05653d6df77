"""The tables of an evaluation, from one row for each session, method and contrast."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.settings import BASELINE, RETEST
from rest2task_app.stats import inference
from rest2task_app.stats.labels import is_variant
from rest2task_app.stats.scores import DICE, THRESHOLDED
from rest2task_app.stats.verdict import LEAST_INDIVIDUAL

ALL = "all"  # stands for the task and contrast of a mean over the contrasts
KEY = ["method", "task", "contrast"]
MEANS = [
    *("r", "individual_r", "identification", "diagonality", "diagonal_percentile"),
    *("mse", "dice_auc", "roc_auc", "coverage_90", *DICE),
    *(name for name in THRESHOLDED if name not in DICE),
]
TESTED = ("r", "individual_r")
# These are tested too, as a family of their own, so that they take no power from the two above.
SPECIFICITY = ("identification", "diagonality", "diagonal_percentile")
MOTION = ["mean_fd", "task_fd"]  # of the rest, and of the task runs

Each: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Summary:
    """Input rows have `KEY`, participant_id, fold, group, `MOTION`, `MEANS`, and `others` (an array)."""

    people: pd.DataFrame
    metrics: pd.DataFrame  # for each method and contrast
    overall: pd.DataFrame  # for each method, over the contrasts
    comparisons: pd.DataFrame
    motion: pd.DataFrame
    sites: pd.DataFrame | None = None  # for each site and method, where the rows have a site

    @classmethod
    def of(cls, rows: pd.DataFrame, seed: int, each: Each = map) -> "Summary":
        """`each` maps a function over a list, and may use workers for it."""
        rows = _complete(rows)
        dependence = Dependence.of(rows)
        by_contrast = _by_subject(rows)
        by_subject = _over_contrasts(by_contrast)
        both = pd.concat([by_subject, by_contrast])
        return cls(
            rows.drop(columns=["others", "group"]),
            _intervals(by_contrast, seed, dependence, each),
            _overall(by_subject, seed, dependence),
            _comparisons(both, dependence),
            _motion(both),
            _by_site(rows, seed) if "site" in rows else None,
        )

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that it has, by name."""
        return {name: table for name, table in vars(self).items() if table is not None}

    def gain(self, method: str, metric: str) -> pd.Series:
        """The paired test of a method against the group mean, over all contrasts."""
        table = self.comparisons.set_index(
            ["method", "versus", "task", "contrast", "metric"]
        ).sort_index()
        return pd.Series(table.loc[(method, BASELINE, ALL, ALL, metric)])

    def conclusion(self, method: str, strangers: bool = True) -> str:
        """One plain sentence on whether a method knows more than the group mean.

        `strangers` says that the people are known to be new to the model.
        """
        if method == BASELINE:
            return "The group mean is the baseline: it predicts the same map for everybody."
        r, individual = self.gain(method, "r"), self.gain(method, "individual_r")
        method_r, mean = self.overall.set_index("method").loc[[method, BASELINE], "r"]
        figures = f"r = {method_r:.3f} against {mean:.3f}"
        if np.isnan(individual.low):
            return f"Each fold has too few people to tell whether {method} beats the group mean ({figures})."
        if individual.low <= LEAST_INDIVIDUAL:
            finding = "does not beat the group mean: it shows no knowledge of the individual"
        elif r.low <= 0:
            finding = "does not beat the group mean, although it finds something individual"
        else:
            finding = "beats the group mean" + " on people it never saw" * strangers
        return (
            f"The {method} model {finding} ({figures}, individual r = {individual.difference:.2f})."
        )


def overall_scores(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return each method's scores over all contrasts, without those that only make sense for one."""
    rows = _complete(rows)
    by_subject = _over_contrasts(_by_subject(rows))
    return _overall(by_subject, seed, Dependence.of(rows))


@dataclass(frozen=True)
class Dependence:
    """How far people's values of a score that compares them within a fold are from being independent."""

    free: float  # the share that is left once each fold and site has lost its mean
    allowance: float  # for fits that learned from each other's test people

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Dependence":
        scored = rows.dropna(subset="individual_r")
        cells = len(scored.filter(["fold", "site"]).drop_duplicates())
        free = 1 - cells / max(scored["participant_id"].nunique(), 1)
        return cls(free, inference.TRAINING_ALLOWANCE if rows["fold"].nunique() > 1 else 1)

    def test(self, values: Array, units: Array) -> dict[str, float]:
        return inference.paired_test(values, units, self.free, self.allowance)

    def signed_ranks(self, values: Array, units: Array) -> float:
        return inference.signed_rank_test(values, units, self.free, self.allowance)

    def interval(self, people: pd.DataFrame) -> Array:
        """Return the 95% bounds around the mean over people, from the spread between their groups."""
        test = self.test(people["individual_r"].to_numpy(float), _units(people))
        reach = test["high"] - test["difference"]
        return np.asarray(np.clip(people["individual_r"].mean() + np.array([-reach, reach]), -1, 1))


def _by_site(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    scores = "^(method|n|(r|individual_r|identification)(_low|_high)?)$"
    tables = {
        site: overall_scores(part, seed).filter(regex=scores) for site, part in rows.groupby("site")
    }
    return pd.concat(tables, names=["site"]).reset_index("site")


def _complete(rows: pd.DataFrame) -> pd.DataFrame:
    """With a column for every score, even one that no fold could give."""
    others = dict.fromkeys(name for name in (*rows, *MOTION) if name not in MEANS)
    return rows.reindex(columns=[*others, *MEANS])


def _by_subject(rows: pd.DataFrame) -> pd.DataFrame:
    """A subject counts once, however many sessions or contrasts they have."""
    grouped = rows.groupby([*KEY, "participant_id", "group"], sort=False)
    table = grouped[[*MEANS, *MOTION]].mean()
    if "others" in rows:
        others, parts = rows["others"].to_numpy(), grouped.indices
        table["others"] = [np.concatenate(others[parts[key]]) for key in table.index]
    return table.reset_index()


def _over_contrasts(by_contrast: pd.DataFrame) -> pd.DataFrame:
    return _by_subject(by_contrast.drop(columns="others").assign(task=ALL, contrast=ALL))


def _overall(by_subject: pd.DataFrame, seed: int, dependence: Dependence) -> pd.DataFrame:
    return _intervals(by_subject, seed, dependence).filter(regex="^(?!task|contrast|mse)")


def _units(part: pd.DataFrame) -> Array:
    return inference.resampling_units(part["participant_id"].to_numpy(), part["group"].to_numpy())


def _parts(
    rows: pd.DataFrame, by: Sequence[str]
) -> Iterator[tuple[dict[str, object], pd.DataFrame]]:
    for key, part in rows.groupby(list(by), sort=False):
        yield dict(zip(by, key, strict=True)), part


def _intervals(
    rows: pd.DataFrame, seed: int, dependence: Dependence, each: Each = map
) -> pd.DataFrame:
    return pd.DataFrame(list(each(partial(_line, seed, dependence), list(_parts(rows, KEY)))))


def _line(
    seed: int, dependence: Dependence, keyed: tuple[dict[str, object], pd.DataFrame]
) -> dict[str, object]:
    """Give the scores of one method and contrast, and then their bounds."""
    key, part = keyed
    bounded = partial(inference.with_interval, units=_units(part), seed=seed)
    means = bounded(inference.weighted_means(part[MEANS].to_numpy(float)))
    scores = dict(zip(MEANS, means.T, strict=True))
    scores["individual_r"][1:] = dependence.interval(part)
    if "others" in part:
        statistics = inference.diagonal_statistics(part["r"].to_numpy(), part["others"].tolist())
        scores["diagonal_median"], scores["ks_d"] = bounded(statistics).T
    order = [*MEANS[:3], "diagonal_median", *MEANS[3:5], "ks_d", *MEANS[5:]]
    names = [name for name in order if name in scores]
    line = key | {name: scores[name][0] for name in names} | {"n": len(part)}
    for name in names:
        line[f"{name}_low"], line[f"{name}_high"] = scores[name][1:]
    return line


def _comparisons(rows: pd.DataFrame, dependence: Dependence) -> pd.DataFrame:
    order = sorted(
        rows["method"].unique(), key=lambda method: (method == BASELINE, method == RETEST)
    )
    pairs = [pair for pair in itertools.combinations(order, 2) if not all(map(is_variant, pair))]
    lines, independent = [], Dependence(free=1, allowance=1)
    for contrast, part in _parts(rows, KEY[1:]):
        for method, versus in pairs:
            of_method, other = (part[part["method"] == name] for name in (method, versus))
            paired = of_method.merge(other, on=["participant_id", "group"], suffixes=("", "_other"))
            for metric in (*TESTED, *SPECIFICITY) if len(paired) else ():
                differences = (paired[metric] - paired[f"{metric}_other"]).to_numpy()
                allowing, units = independent if metric == "r" else dependence, _units(paired)
                test = allowing.test(differences, units)
                test["wilcoxon_p"] = allowing.signed_ranks(differences, units)
                pair = {"method": method, "versus": versus}
                lines.append(pair | contrast | {"metric": metric, "n": len(paired)} | test)
    of_test = ["difference", "low", "high", "t", "dz", "p", "p_corrected", "wilcoxon_p"]
    columns = ["method", "versus", "task", "contrast", "metric", "n", *of_test]
    table = pd.DataFrame(lines, columns=columns)
    # Variants are apart too, so that comparing one changes nothing in the main methods' rows.
    has_variant = table[["method", "versus"]].map(is_variant).any(axis=1)
    families = table.groupby([table["metric"].isin(TESTED), has_variant])
    for name in ("p", "wilcoxon_p"):
        corrected = families[name].transform(lambda p: inference.holm(p.to_numpy(float)))
        table[f"{name}_corrected"] = corrected
    return table


def _motion(rows: pd.DataFrame) -> pd.DataFrame:
    lines = []
    for (key, part), metric in itertools.product(_parts(rows, KEY), TESTED):
        scores, in_rest, in_task = part[[metric, *MOTION]].to_numpy(float).T
        line = key | {"metric": metric} | inference.against_motion(scores, in_rest)
        line |= {f"task_{k}": v for k, v in inference.against_motion(scores, in_task).items()}
        line["task_versus_rest_p"] = inference.correlations_differ(scores, in_rest, in_task)
        lines.append(line)
    return pd.DataFrame(lines)
