"""The methods paragraphs of the analyses, to be copied into a paper."""

from rest2task_app.reports.methods_text import REFERENCES
from rest2task_app.settings import Settings
from rest2task_app.stats.iva import WEIGHT
from rest2task_app.stats.traits import SPLITS

GUIDED_IVA = (
    "Kumbasar EE, Yang H, Calhoun VD, Adali T (2026). Fusion of multi-task fMRI data: guided "
    "solutions for IVA and transposed IVA. Sensors 26, 716."
)


def traits_text(settings: Settings) -> str:
    whole = ", as nearly as whole groups allowed" if settings.fold_groups else ""
    paragraph = (
        "Traits were predicted as in Kwon et al. 2025, by ridge or L2 logistic regression on the "
        f"principal components that explained 90% of the variance, over {SPLITS} splits of 80% to "
        f"20%{whole}. Components and penalties were fitted within each split, and out-of-fold maps had "
        f"first lost the mean of their fold.{_covariates(settings, 'within each split')} Scores were "
        f"tested with {settings.permutations:,} permutations{_within(settings)}, and corrected by "
        "the largest statistic over the sets of features and by Bonferroni's rule over the traits."
    )
    return f"## Traits\n\n{paragraph}\n\n- {REFERENCES['Kwon et al. 2025']}"


def fusion_text(settings: Settings) -> str:
    sentences = [
        "The contrasts were fused by independent vector analysis with a Gaussian model (IVA-G; "
        f"Kumbasar et al. 2026). Of {settings.starts} starts, the one with the lowest cross-joint-ISI was kept."
        f"{_covariates(settings, 'from the maps')}"
    ]
    if settings.references:
        sentences.append(f"Spatial references guided it without a threshold (lambda {WEIGHT:g}).")
    if "iva" in settings.fusions and settings.group_column:
        test = f"{settings.permutations:,} permutations{_within(settings)}"
        sentences.append(
            f"Profiles were compared by {test if settings.fold_groups else 't tests'}."
        )
    if "tiva" in settings.fusions:
        sentences.append(
            f"In transposed IVA, each score in turn guided one profile (lambda {WEIGHT:g}), which was "
            f"tested by fitting again to {settings.permutations:,} joint permutations of score and "
            f"group{_within(settings)}."
        )
    if settings.group_column:
        sentences.append("Group tests were corrected for the false discovery rate.")
    return f"## Fusion\n\n{' '.join(sentences)}\n\n- {GUIDED_IVA}"


def _covariates(settings: Settings, where: str) -> str:
    names = _plain(", ".join(settings.covariates))
    return f" The covariates ({names}) were regressed out {where}." if names else ""


def _within(settings: Settings) -> str:
    return (
        f" that kept each {_plain(settings.fold_groups)} together" if settings.fold_groups else ""
    )


def _plain(name: str) -> str:
    """A column's name must not become markup in Markdown."""
    return " ".join(name.replace("<", "\N{FULLWIDTH LESS-THAN SIGN}").split())
