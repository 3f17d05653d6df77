"""The `tables` step: the quality of each session, and each map's mean in each region."""

from pathlib import Path

from rest2task_app.bids.atlases import load_atlas
from rest2task_app.derivatives.cohort import recording_tables, write_quality, write_regions
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.derivatives.predicted_maps import training_sessions
from rest2task_app.derivatives.tables import exclusion_rows
from rest2task_app.reports.analysis_text import maps_text, regions_text
from rest2task_app.reports.findings.cohort import quality_findings
from rest2task_app.runtime.digest import digest
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import AnalysisSettings, FeatureSettings
from rest2task_app.study.inputs import Inputs
from rest2task_app.study.map_matrix import lattice_of
from rest2task_app.study.map_sets import MapSurvey
from rest2task_app.study.origins import Predictions
from rest2task_app.study.quality import quality_table
from rest2task_app.study.regions import Regions, region_rows


def check_atlas(survey: MapSurvey, atlas: Path | None) -> None:
    """For a dry run: refuse an atlas that does not fit the maps."""
    if atlas:
        load_atlas(atlas, survey.space, lattice_of(survey.sets))


def write_tables(
    inputs: Inputs,
    outputs: Outputs,
    pool: Pool,
    predictions: Predictions,
    survey: MapSurvey | None,
    analysis: AnalysisSettings,
    parcels: FeatureSettings,
) -> None:
    """Write `quality.tsv`, and `regions.tsv` if there is a survey of usable maps."""
    training, preferred = training_sessions(outputs), [*analysis.maps, *predictions.chosen]
    sessions = inputs.filters.sessions
    quality = quality_table(inputs.labels(), sessions, predictions, training, preferred)
    regions = Regions.of(pool, survey, parcels.atlas, parcels.seed) if survey else None
    excluded = list(survey.excluded if survey else predictions.unusable)
    text = (
        f"{maps_text(survey)} {regions_text(regions, parcels.atlas)}" if survey and regions else ""
    )

    read = survey.paths if survey else []
    made_of = regions and (regions.grid.index, regions.members, regions.names)
    key = digest(read, quality.to_csv(), made_of, text, exclusion_rows(excluded))
    uses = outputs.record.owners([*read, *(m.map_file.path for m in predictions.maps)])
    uses += ["training"] if training else []
    with recording_tables(outputs, key, uses, regions, excluded, text.strip()):
        write_quality(outputs, quality)
        if survey and regions:
            write_regions(outputs, regions, region_rows(pool, survey, regions, excluded))
    print(*quality_findings(quality), sep="\n")
