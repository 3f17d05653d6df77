"""The tables of the group level, and what each of their columns means."""

from collections.abc import Sequence

import pandas as pd

from rest2task_app.bids.tables import read_table, write_table
from rest2task_app.reports.sections import NAMES
from rest2task_app.stats.summary import DICE
from rest2task_app.study.dataset import Exclusion, Job
from rest2task_app.workflows.cohort import SessionFeatures

SCORES = {
    "r": "Correlation of the predicted with the measured map (the first run), averaged over people",
    "individual_r": "The same once predicted and measured maps have each lost their fold's mean; "
    "0 for any prediction that ignores the person",
    "identification": "Share of people whose own prediction fits them best in their fold; ties share the credit",
    "diagonal_median": "Median of r over people",
    "diagonality": "r minus the mean correlation with the predictions for others in the fold",
    "diagonal_percentile": "Share of the predictions for others in the fold that fit worse than the person's own",
    "ks_d": "Kolmogorov-Smirnov distance between own and others' correlations",
    "mse": "Mean squared error, in the maps' units",
    "dice_auc": "Area under Dice as the active fraction goes from 0.05 to 0.5; at most 0.45",
    "roc_auc": "Area under the ROC curve for finding the most active quarter of the measured map",
    "coverage_90": "Share of measured values inside the 90% interval that stat-sd gives",
    **{name: f"Dice overlap of the most active {int(name[-2:])}% of locations" for name in DICE},
}
COLUMNS = {
    "participant_id": "The participant",
    "session_id": "The session, where the dataset has sessions",
    "fold": "The fold in which the person was held out; 0 if no split held them out",
    "reason": "Why the person, or a session of theirs, was left out; after traits: or fusion:, of that analysis",
    "method": "A method; groupmean is the training mean, and retest the person's second run",
    "versus": "The method that is subtracted",
    "task": "The task, or all for the mean over contrasts",
    "contrast": "The contrast, or all for the mean over contrasts",
    "metric": "The score that is compared",
    "n": "Number of people",
    "minutes": "Usable minutes of rest",
    "mean_fd": "Mean framewise displacement of the rest before censoring, mm",
    "coverage": "Share of the model's locations where the rest has signal",
    "difference": "Mean paired difference",
    "low": "Lower bound of the 95% interval of the difference",
    "high": "Upper bound of the 95% interval of the difference",
    "t": "Student's t of the paired differences",
    "dz": "Cohen's dz: the mean difference over its standard deviation",
    "p": "Two-sided p value",
    "p_corrected": "p after Holm's correction for all rows of this table",
    "rho": "Spearman's correlation of the score with mean framewise displacement",
    "low_motion": "Mean score of the people at or below the median displacement",
    "high_motion": "Mean score of the people above the median displacement",
    "median_fd": "The median displacement, mm",
    "varied": "What this curve varies: training people, or minutes of rest",
    "value": "The number of training people, or the minutes of rest",
    **SCORES,
    **{
        f"{name}_{end}": f"{word} bound of the 95% bootstrap interval of {name}"
        for name in SCORES
        for end, word in (("low", "Lower"), ("high", "Upper"))
    },
}


def write_group_table(job: Job, name: str, table: pd.DataFrame) -> None:
    write_table(job.outputs.group / f"{name}.tsv", table, COLUMNS)


def write_exclusions(job: Job, table: pd.DataFrame, analysis: str | None = None) -> None:
    """Replace the rows of the training, or those of an analysis, whose name starts their reason."""
    path, prefixes = job.outputs.group / "exclusions.tsv", tuple(f"{name}: " for name in NAMES)
    earlier = pd.DataFrame(read_table(path).columns) if path.exists() else table[:0]
    if analysis:
        kept = [not reason.startswith(f"{analysis}: ") for reason in earlier["reason"]]
        table = table.assign(reason=[f"{analysis}: {reason}" for reason in table["reason"]])
    else:
        kept = [reason.startswith(prefixes) for reason in earlier["reason"]]
    write_group_table(
        job, "exclusions", pd.concat([earlier.loc[kept], table]).sort_values(list(table))
    )


def exclusion_table(excluded: Sequence[Exclusion]) -> pd.DataFrame:
    rows = [
        (f"sub-{e.subject}", f"ses-{e.session}: {e.reason}" if e.session else e.reason)
        for e in excluded
    ]
    return pd.DataFrame(sorted(rows), columns=["participant_id", "reason"])


def fold_table(members: Sequence[SessionFeatures]) -> pd.DataFrame:
    rows = sorted({(f"sub-{member.visit.subject}", member.fold) for member in members})
    return pd.DataFrame(rows, columns=["participant_id", "fold"])
