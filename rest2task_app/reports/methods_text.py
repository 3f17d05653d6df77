"""A methods paragraph with its references, to be copied into a paper."""

import re
from collections.abc import Sequence
from statistics import median

from rest2task_app import __version__
from rest2task_app.models.card import Card
from rest2task_app.reports.wording import counted
from rest2task_app.settings import SEEDED, STRATEGIES, TAILORED, Denoising, FirstLevel

OPENING = f"The analysis used rest2task {__version__}."
HEADING = "## References"
REFERENCES = {
    "Abraham et al. 2014": "Abraham A, et al. (2014). Machine learning for neuroimaging with scikit-learn. "
    "Frontiers in Neuroinformatics 8, 14.",
    "Anderson et al. 2012": "Anderson M, Adali T, Li X (2012). Joint blind source separation with multivariate "
    "Gaussian model: algorithms and performance analysis. IEEE Transactions on Signal Processing 60, "
    "1672-1683.",
    "Benjamini and Hochberg 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a "
    "practical and powerful approach to multiple testing. Journal of the Royal Statistical Society B 57, "
    "289-300.",
    "Buckner et al. 2011": "Buckner RL, Krienen FM, Castellanos A, Diaz JC, Yeo BTT (2011). The organization "
    "of the human cerebellum estimated by intrinsic functional connectivity. Journal of Neurophysiology "
    "106, 2322-2345.",
    "Cole et al. 2016": "Cole MW, Ito T, Bassett DS, Schultz DH (2016). Activity flow over resting-state "
    "networks shapes cognitive task activations. Nature Neuroscience 19, 1718-1726.",
    "Hatamizadeh et al. 2022": "Hatamizadeh A, Nath V, Tang Y, Yang D, Roth HR, Xu D (2022). Swin UNETR: Swin "
    "transformers for semantic segmentation of brain tumors in MRI images. arXiv:2201.01266.",
    "Holm 1979": "Holm S (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal "
    "of Statistics 6, 65-70.",
    "Kwon et al. 2025": "Kwon J, et al. (2025). Predicting task-related brain activity from resting-state "
    "brain dynamics with fMRI Transformer. Imaging Neuroscience 3, imag_a_00440.",
    "Lipkin et al. 2022": "Lipkin B, et al. (2022). Probabilistic atlas for the language network based on "
    "precision fMRI data from >800 individuals. Scientific Data 9, 529.",
    "Ngo et al. 2022": "Ngo GH, et al. (2022). Predicting individual task contrasts from resting-state "
    "functional connectivity using a surface-based convolutional network. NeuroImage 248, 118849.",
    "Nickerson et al. 2017": "Nickerson LD, Smith SM, Ongur D, Beckmann CF (2017). Using dual regression to "
    "investigate network shape and amplitude in functional connectivity analyses. Frontiers in "
    "Neuroscience 11, 115.",
    "the TADM-CGAN paper": "TADM-CGAN: a resting-state to task activation map prediction framework using "
    "temporal attention-driven diffusion models and conditional generative adversarial networks.",
    "Power et al. 2011": "Power JD, et al. (2011). Functional network organization of the human brain. "
    "Neuron 72, 665-678.",
    "Power et al. 2012": "Power JD, Barnes KA, Snyder AZ, Schlaggar BL, Petersen SE (2012). Spurious but "
    "systematic correlations in functional connectivity MRI networks arise from subject motion. "
    "NeuroImage 59, 2142-2154.",
    "Smith et al. 2014": "Smith SM, Hyvarinen A, Varoquaux G, Miller KL, Beckmann CF (2014). Group-PCA for "
    "very large fMRI datasets. NeuroImage 101, 738-749.",
    "Steiger 1980": "Steiger JH (1980). Tests for comparing elements of a correlation matrix. Psychological "
    "Bulletin 87, 245-251.",
    "Tavor et al. 2016": "Tavor I, Parker Jones O, Mars RB, Smith SM, Behrens TE, Jbabdi S (2016). Task-free "
    "MRI predicts individual differences in brain activity during task performance. Science 352, 216-220.",
    "Wilcoxon 1945": "Wilcoxon F (1945). Individual comparisons by ranking methods. Biometrics Bulletin 1, 80-83.",
    "Zheng et al. 2022": "Zheng YQ, Farahibozorg SR, Gong W, Rafipoor H, Jbabdi S, Smith S (2022). Accurate "
    "predictions of individual differences in task-evoked brain activity from resting-state fMRI using "
    "a sparse ensemble learner. NeuroImage 259, 119418.",
}
TADM = (
    "TADM (the TADM-CGAN paper) encoded each location's resting series, by default with temporal "
    "self-attention and the U-Net of a denoising diffusion model, and mapped the code to activation by one "
    "regression for each location, by default shrunk towards the group mean as far as inner cross-validation required."
)
METHODS = {
    "ensemble": "The ensemble method predicted each participant's difference from the group mean (Zheng et "
    "al. 2022) by ridge regression on predictor maps, which it built from the group map and the participant's "
    "rest. For voxels and grayordinates, it projected the group map onto the participant's resting modes, and "
    "adjusted it for the local shift, gain and amplitude of their resting networks (Smith et al. 2014). For "
    "parcels, it used activity flow (Cole et al. 2016). A further predictor came from a regression on the "
    "participant's connectivity in each region. Inner cross-validation set the penalties and the shrinkage.",
    "conntask": "ConnTask (Tavor et al. 2016) fitted one linear model for each parcel to connectivity maps "
    "from dual regression (Nickerson et al. 2017) on a group ICA (Smith et al. 2014).",
    "swifun": "SwiFUN (Kwon et al. 2025), a Swin transformer with a convolutional decoder (Hatamizadeh et "
    "al. 2022), was trained to predict the maps from volumes of rest, with the options recorded in its "
    "model card.",
    "brainvolcnn": "BrainVolCNN (Kwon et al. 2025), a residual U-Net, was trained to predict the maps "
    "from volumes of rest, with the options recorded in its model card.",
    "tadm": TADM,
    "tadmcgan": f"{TADM} In TADM-CGAN, a conditional generative adversarial network refined these maps.",
    "groupmean": "The mean map of the training participants served as the baseline (Ngo et al. 2022).",
    TAILORED: "A group map was tailored to each participant, without training. For voxels and grayordinates, "
    "it was moved towards its projection onto the participant's resting modes, and scaled by their local "
    "amplitude. For parcels, it was moved towards the prediction of activity flow (Cole et al. 2016).",
    SEEDED: "Resting networks were grown from symmetric seeds, by default those of Lipkin et al. 2022 for "
    "language, Buckner et al. 2011 for movement and Power et al. 2011 for vision. After prewhitening and "
    "removal of the global signal, each network's seeds were extended once, by the locations that "
    "correlated best with it and better than with any other network. Uncertainty came from a block "
    "bootstrap of the rest.",
}
LOSSES = {
    "contrastive": "The contrastive loss was that of Kwon et al. 2025, with the larger weight on "
    "reconstruction, without which it has no minimum.",
    "hinged": "The hinged loss was that of Ngo et al. 2022, with fixed margins.",
}
SCORES = (
    "Predictions were scored by their correlation with the measured map, by the same "
    "correlation after the mean of the fold was subtracted from both maps (individual r), and by the "
    "measures of Kwon et al. 2025. Confidence intervals came from the bootstrap, or for individual r from "
    "Student's t. Methods were compared by paired t tests and signed-rank tests (Wilcoxon 1945), with "
    "Holm's correction (Holm 1979)."
)


def sample_text(participants: int, minutes: Sequence[float], left_out: int) -> str:
    """Give the size of a sample, from the usable minutes of each of its sessions."""
    sessions = f" in {len(minutes):,} sessions" if len(minutes) != participants else ""
    others = f"; {left_out:,} more could not be used" if left_out else ""
    return (
        f"The sample was {counted(participants, 'participant')}{sessions}, with a "
        f"median of {median(minutes):.1f} usable minutes of rest{others}."
    )


def training_text(card: Card) -> str:
    """Say on how many people a model was trained, and which views one of an earlier format lacks."""
    text = f"The model was trained on {card.sample.people:,} participants."
    if card.method == "ensemble" and card.format_version == 1:
        return (
            f"{text} It is an older model (format 1), which uses neither the projection nor "
            "the regression in each region."
        )
    return text


def analysis_sample_text(counts: Sequence[int]) -> str:
    """Give the size of an analysis' sample, from that of each row of its table."""
    fewest, most = min(counts), max(counts)
    if fewest == most:
        return f"This analysis had {most:,} participants."
    return (
        f"This analysis had {fewest:,} to {most:,} participants, depending on which data they had."
    )


def options_text(method: str, changes: Sequence[str]) -> str:
    """Say in which options a method differs from its defaults, if in any."""
    return f"In place of its defaults, {method} had {', '.join(changes)}." if changes else ""


def variant_text(label: str, method: str, changes: Sequence[str]) -> str:
    """Say how a configuration of `--compare` differs from the main one."""
    return f"On the same folds, {label} was {method} with {', '.join(changes)}."


def motion_text(at_rest: bool, in_task: bool) -> str:
    """Say how accuracy was set against motion, from the runs in which that is known."""
    runs = [name for name, known in (("the rest", at_rest), ("the task runs", in_task)) if known]
    if not runs:
        return ""
    both = ", and the two correlations were compared by Williams' test (Steiger 1980)"
    return (
        "Scores were rank-correlated with the mean framewise displacement (Power et al. 2012) of "
        f"{' and of '.join(runs)}{both if len(runs) > 1 else ''}."
    )


def denoising_text(denoising: Denoising | None) -> str:
    """None stands for input that came denoised."""
    if denoising is None:
        return (
            "The input had been denoised upstream, and only its mean and linear trend were removed."
        )
    censored = f" and frames with a framewise displacement (Power et al. 2012) above {denoising.fd_threshold:g} mm"
    if denoising.filters_breathing:
        censored += ", once any breathing was filtered out of the motion parameters,"
    cosines = f", with cosines below {denoising.high_pass:.4g} Hz" if denoising.high_pass else ""
    return (
        f"Non-steady frames{censored if denoising.fd_threshold else ''} were dropped. A single "
        f"regression then removed the linear trend{cosines}, and {STRATEGIES[denoising.strategy]}."
    )


def first_level_text(settings: FirstLevel) -> str:
    """Describe the first-level model in a sentence."""
    fwhm, cutoff, moved = settings.smoothing_fwhm, settings.drift_cutoff, settings.task_fd_threshold
    parts = [
        f"{fwhm:g} mm smoothing" if fwhm else "no smoothing",
        "the SPM response and its derivative",
        "motion and tissue regressors",
        f"a cosine drift below {cutoff:.4g} Hz (lower for long blocks)" if cutoff else "no drift",
    ]
    censored = (
        f"frames with a displacement of {moved:g} mm or more were" if moved else "no motion was"
    )
    return (
        f"Task maps came from a general linear model in nilearn (Abraham et al. 2014), with "
        f"{', '.join(parts)} and AR(1) noise; {censored} censored (Kwon et al. 2025)."
    )


def methods_text(sentences: Sequence[str]) -> str:
    """Write Markdown: the sentences as one paragraph, then the references that they cite."""
    return joined([" ".join(filter(None, [OPENING, *sentences]))])


def joined(texts: Sequence[str]) -> str:
    """Join methods texts into one, with a single list of what any of them lists or cites."""
    blocks = [block.strip() for text in texts for block in text.split("\n\n")]
    lists = [block for block in blocks if block.startswith("- ")]
    prose = "\n\n".join(block for block in blocks if block not in (*lists, HEADING, ""))
    listed = [line for block in lists for line in block.splitlines()]
    cited = [f"- {entry}" for key, entry in REFERENCES.items() if key in prose]
    # By first author and year, as a text of an earlier release may spell the rest otherwise.
    entries = {
        (line.split()[1], *re.findall(r"\(\d{4}\)", line)): line for line in (*listed, *cited)
    }
    return "\n\n".join([prose, HEADING, "\n".join(entries[key] for key in sorted(entries))]) + "\n"
