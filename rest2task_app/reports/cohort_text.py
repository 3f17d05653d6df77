"""What is said of a cohort's tables."""

from pathlib import Path

import pandas as pd

from rest2task_app.reports.analysis_text import plain_name
from rest2task_app.reports.wording import counted, listed
from rest2task_app.stats.verdict import LEVELS
from rest2task_app.study.regions import Regions


def cohort_conclusion(quality: pd.DataFrame) -> str:
    """Sum up the table of quality in two sentences."""
    counts, unknown = quality["verdict"].value_counts(), quality["verdict"].isna().sum()
    verdicts = [f"{level} for {counts[level]:,}" for level in LEVELS if level in counts]
    verdicts += [f"missing for {unknown:,}"] if unknown else []
    participants = counted(quality["participant_id"].nunique(), "participant")
    sample = f"Of {counted(len(quality), 'session')} from {participants}"
    if quality["participant_id"].is_unique:
        sample = f"Of {participants}"
    sentences = [f"{sample}, the verdict on the scan is {listed(verdicts)}."]
    if outliers := quality["stands_out"].count():
        verb = "is" if outliers == 1 else "are"
        sentences.append(
            f"{counted(outliers, 'session')} {verb} far worse than the others in some measure of quality."
        )
    return " ".join(sentences)


def regions_text(regions: Regions, atlas: Path | None) -> str:
    """Say over what the maps were averaged."""
    source = "their own parcels"
    if atlas:
        source = f"the regions of {plain_name(atlas.name)}"
    elif regions.computed:
        source = "parcels that k-means found from the position and the map values of each location"
    return f"The maps were averaged within {source} ({len(regions.names)} in all)."
