"""The tables of an evaluation, from one row for each session, method and contrast."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rest2task_app.arrays import Array
from rest2task_app.settings import BASELINE
from rest2task_app.stats import inference
from rest2task_app.stats.scores import DICE
from rest2task_app.stats.verdict import LEAST_INDIVIDUAL

RETEST = "retest"
ALL = "all"  # stands for the task and contrast of a mean over the contrasts
KEY = ["method", "task", "contrast"]
MEANS = [
    *("r", "individual_r", "identification", "diagonality", "diagonal_percentile"),
    *("mse", "dice_auc", "roc_auc", "coverage_90", *DICE),
]
TESTED = ("r", "individual_r")


@dataclass(frozen=True)
class Summary:
    """Input rows have `KEY`, participant_id, fold, group, mean_fd, `MEANS`, and `others` (an array)."""

    people: pd.DataFrame
    metrics: pd.DataFrame  # for each method and contrast
    overall: pd.DataFrame  # for each method, over the contrasts
    comparisons: pd.DataFrame
    motion: pd.DataFrame

    @classmethod
    def of(cls, rows: pd.DataFrame, seed: int) -> "Summary":
        rows = _complete(rows)
        by_contrast = _by_subject(rows)
        by_subject = _by_subject(by_contrast.assign(task=ALL, contrast=ALL))
        both = pd.concat([by_subject, by_contrast])
        return cls(
            rows.drop(columns=["others", "group"]),
            _intervals(by_contrast, seed),
            overall_scores(rows, seed),
            _comparisons(both, _free_share(rows)),
            _motion(both),
        )

    def gain(self, method: str, metric: str) -> pd.Series:
        """The paired test of a method against the group mean, over all contrasts."""
        table = self.comparisons.set_index(
            ["method", "versus", "task", "contrast", "metric"]
        ).sort_index()
        return pd.Series(table.loc[(method, BASELINE, ALL, ALL, metric)])

    def conclusion(self, method: str) -> str:
        """One plain sentence on whether a method knows more than the group mean."""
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
            finding = "beats the group mean on people it never saw"
        return (
            f"The {method} model {finding} ({figures}, individual r = {individual.difference:.2f})."
        )


def overall_scores(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return each method's scores over all contrasts, without those that only make sense for one."""
    by_subject = _by_subject(_by_subject(_complete(rows)).assign(task=ALL, contrast=ALL))
    return _intervals(by_subject, seed).filter(regex="^(?!task|contrast|mse|ks_d|diagonal_median)")


def _complete(rows: pd.DataFrame) -> pd.DataFrame:
    """With a column for every score, even one that no fold could give."""
    return rows.reindex(columns=[*(name for name in rows if name not in MEANS), *MEANS])


def _by_subject(rows: pd.DataFrame) -> pd.DataFrame:
    """A subject counts once, however many sessions or contrasts they have."""
    grouped = rows.groupby([*KEY, "participant_id", "group"], sort=False)
    table = grouped[[*MEANS, "mean_fd"]].mean()
    table["others"] = [np.concatenate(part.tolist()) for _, part in grouped["others"]]
    return table.reset_index()


def _units(part: pd.DataFrame) -> Array:
    return inference.resampling_units(part["participant_id"].to_numpy(), part["group"].to_numpy())


def _parts(
    rows: pd.DataFrame, by: Sequence[str]
) -> Iterator[tuple[dict[str, object], pd.DataFrame]]:
    for key, part in rows.groupby(list(by), sort=False):
        yield dict(zip(by, key, strict=True)), part


def _intervals(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    lines = []
    for line, part in _parts(rows, KEY):
        statistics = (
            inference.weighted_means(part[MEANS].to_numpy(float)),
            inference.diagonal_statistics(part["r"].to_numpy(), part["others"].tolist()),
        )
        values = np.hstack([inference.with_interval(s, _units(part), seed) for s in statistics])
        scores = dict(zip([*MEANS, "diagonal_median", "ks_d"], values.T, strict=True))
        if part["individual_r"].count() <= 2:  # one fold of two, whose values are the same
            scores["individual_r"][1:] = np.nan
        names = [*MEANS[:3], "diagonal_median", *MEANS[3:5], "ks_d", *MEANS[5:]]
        line |= {name: scores[name][0] for name in names} | {"n": len(part)}
        for name in names:
            line[f"{name}_low"], line[f"{name}_high"] = scores[name][1:]
        lines.append(line)
    return pd.DataFrame(lines)


def _free_share(rows: pd.DataFrame) -> float:
    """Taking off a fold's mean costs one person: in a fold of two, both get the same individual_r."""
    scored = rows.dropna(subset="individual_r")
    return float(1 - scored["fold"].nunique() / max(scored["participant_id"].nunique(), 1))


def _comparisons(rows: pd.DataFrame, free: float) -> pd.DataFrame:
    order = sorted(
        rows["method"].unique(), key=lambda method: (method == BASELINE, method == RETEST)
    )
    lines = []
    for contrast, part in _parts(rows, KEY[1:]):
        for method, versus in itertools.combinations(order, 2):
            of_method, other = (part[part["method"] == name] for name in (method, versus))
            paired = of_method.merge(other, on=["participant_id", "group"], suffixes=("", "_other"))
            for metric in TESTED if len(paired) else ():
                differences = (paired[metric] - paired[f"{metric}_other"]).to_numpy()
                share = free if metric == "individual_r" else 1
                test = inference.paired_test(differences, _units(paired), share)
                pair = {"method": method, "versus": versus}
                lines.append(pair | contrast | {"metric": metric, "n": len(paired)} | test)
    of_test = ["difference", "low", "high", "t", "dz", "p"]
    columns = ["method", "versus", "task", "contrast", "metric", "n", *of_test]
    table = pd.DataFrame(lines, columns=columns)
    return table.assign(p_corrected=inference.holm(table["p"].to_numpy(float)))


def _motion(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        key
        | {"metric": metric}
        | inference.against_motion(part[metric].to_numpy(), part["mean_fd"].to_numpy())
        for key, part in _parts(rows, KEY)
        for metric in TESTED
    )
