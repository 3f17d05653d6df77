"""The methods paragraphs of the analyses and of the tables."""

from pathlib import Path

from rest2task_app.bids.predicted import CROSS_VALIDATION
from rest2task_app.reports.methods_text import REFERENCES
from rest2task_app.reports.wording import counted
from rest2task_app.settings import SEEDED, TAILORED, AnalysisSettings, FuseSettings
from rest2task_app.stats.iva import WEIGHT
from rest2task_app.stats.permutations import ENOUGH
from rest2task_app.stats.traits import SPLITS
from rest2task_app.study.map_sets import MapSurvey
from rest2task_app.study.regions import Regions

GUIDED_IVA = (
    "Kumbasar EE, Yang H, Calhoun VD, Adali T (2026). Fusion of multi-task fMRI data: guided "
    "solutions for IVA and transposed IVA. Sensors 26, 716."
)


def maps_text(survey: MapSurvey) -> str:
    """Say where the maps came from that are neither measured nor out of fold, if there are any."""
    ways = {
        TAILORED: "were tailored to their rest from {}",
        SEEDED: "were resting networks, grown from the seeds of {}",
    }
    sentences = [
        f"The {map_set.name} maps of {counted(len(map_set.subjects), 'participant')} "
        + ways.get(map_set.name, "were predicted from rest by {}, which never saw them").format(
            plain_name(map_set.origin.name)
        )
        + "."
        for map_set in survey.sets
        if map_set.origin and map_set.origin != CROSS_VALIDATION
    ]
    is_judged = any(map_set.origin and not map_set.held_out for map_set in survey.sets)
    left_out = ["Predictions with a poor verdict were left out."] if is_judged else []
    return " ".join([*sentences, *left_out])


def traits_text(settings: AnalysisSettings, survey: MapSurvey) -> str:
    """Describe the `traits` step, in Markdown."""
    whole = ", as nearly as whole groups allowed" if settings.fold_groups else ""
    paragraph = (
        "Traits were predicted as in Kwon et al. 2025, by ridge or L2 logistic regression on the "
        f"principal components that explained 90% of the variance, over {SPLITS} random splits into "
        f"80% for training and 20% for testing{whole}. Components and penalties were fitted within "
        "each split. Out-of-fold maps first had the mean of their fold "
        f"subtracted.{_covariates(settings, 'within each split')} Scores were "
        f"tested with {settings.permutations:,} permutations{_within(settings)}, and corrected for "
        "the sets of features by the maximum statistic, and for the traits by Bonferroni's method."
    )
    paragraph = f"{paragraph} {maps_text(survey)}".strip()
    return f"## Traits\n\n{paragraph}\n\n- {REFERENCES['Kwon et al. 2025']}"


def fusion_text(settings: AnalysisSettings, fuse: FuseSettings, survey: MapSurvey) -> str:
    """Describe the `fuse` step, in Markdown."""
    sentences = [
        "The contrasts were fused by independent vector analysis with a Gaussian model (IVA-G; "
        "Anderson et al. 2012, Kumbasar et al. 2026). "
        f"Of {fuse.starts} random starts, the most reproducible (lowest cross-joint-ISI) was kept."
        f"{_covariates(settings, 'from the maps')}"
    ]
    if fuse.references:
        sentences.append(
            f"Spatial references guided the fit, with no threshold (lambda {WEIGHT:g})."
        )
    is_guided = "tiva" in fuse.fusions and bool(settings.traits)
    if "tiva" in fuse.fusions and not is_guided:
        sentences.append(
            "Transposed IVA, whose sources are profiles over participants, had no guidance."
        )
    if ("iva" in fuse.fusions or not is_guided) and settings.group_column:
        test = f"{settings.permutations:,} permutations{_within(settings)}"
        sentences.append(
            f"The groups' profiles were compared by {test if settings.fold_groups else 't tests'}."
        )
    if is_guided:
        sentences.append(
            f"In transposed IVA, each score in turn guided one profile (lambda {WEIGHT:g}). That "
            f"profile was tested by refitting the model on up to {settings.permutations:,} joint "
            f"permutations of score and group{_within(settings)}, stopping once {ENOUGH} of them had "
            "reached the observed statistic. For comparison, each guided component was matched by "
            "spatial correlation to one from an unguided fit."
        )
    if settings.group_column:
        sentences.append(
            "Group tests were corrected for the false discovery rate (Benjamini and Hochberg 1995)."
        )
    paragraph = " ".join([*sentences, maps_text(survey)]).strip()
    return f"## Fusion\n\n{paragraph}\n\n- {GUIDED_IVA}"


def regions_text(regions: Regions, atlas: Path | None) -> str:
    """Say over what the maps were averaged."""
    source = "their own parcels"
    if atlas:
        source = f"the regions of {plain_name(atlas.name)}"
    elif regions.computed:
        source = "parcels that k-means found from the position and the map values of each location"
    return f"The maps were averaged within {source} ({len(regions.names)} in all)."


def _covariates(settings: AnalysisSettings, where: str) -> str:
    names = plain_name(", ".join(settings.covariates))
    return f" The covariates ({names}) were regressed out {where}." if names else ""


def _within(settings: AnalysisSettings) -> str:
    return (
        f" that kept each {plain_name(settings.fold_groups)} together"
        if settings.fold_groups
        else ""
    )


def plain_name(name: str) -> str:
    """A column's name must not become markup in Markdown."""
    return " ".join(name.replace("<", "\N{FULLWIDTH LESS-THAN SIGN}").split())
