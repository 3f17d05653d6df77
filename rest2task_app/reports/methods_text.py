"""A methods paragraph with its references, to be copied into a paper."""

from collections.abc import Sequence

from rest2task_app import __version__
from rest2task_app.settings import SEEDED, STRATEGIES, TAILORED, Denoising, FirstLevel

OPENING = f"The analysis used rest2task {__version__}."
REFERENCES = {
    "Buckner et al. 2011": "Buckner RL, Krienen FM, Castellanos A, Diaz JC, Yeo BTT (2011). The organization "
    "of the human cerebellum estimated by intrinsic functional connectivity. Journal of Neurophysiology "
    "106, 2322-2345.",
    "Cole et al. 2016": "Cole MW, Ito T, Bassett DS, Schultz DH (2016). Activity flow over resting-state "
    "networks shapes cognitive task activations. Nature Neuroscience 19, 1718-1726.",
    "Kwon et al. 2025": "Kwon J, et al. (2025). Predicting task-related brain activity from resting-state "
    "brain dynamics with fMRI Transformer. Imaging Neuroscience 3.",
    "Lipkin et al. 2022": "Lipkin B, et al. (2022). Probabilistic atlas for the language network based on "
    "precision fMRI data from >800 individuals. Scientific Data 9, 529.",
    "Power et al. 2011": "Power JD, et al. (2011). Functional network organization of the human brain. "
    "Neuron 72, 665-678.",
    "Power et al. 2012": "Power JD, Barnes KA, Snyder AZ, Schlaggar BL, Petersen SE (2012). Spurious but "
    "systematic correlations in functional connectivity MRI networks arise from subject motion. "
    "NeuroImage 59, 2142-2154.",
    "Smith et al. 2014": "Smith SM, Hyvarinen A, Varoquaux G, Miller KL, Beckmann CF (2014). Group-PCA for "
    "very large fMRI datasets. NeuroImage 101, 738-749.",
    "Tavor et al. 2016": "Tavor I, Parker Jones O, Mars RB, Smith SM, Behrens TE, Jbabdi S (2016). Task-free "
    "MRI predicts individual differences in brain activity during task performance. Science 352, 216-220.",
    "Zheng et al. 2022": "Zheng YQ, Farahibozorg SR, Gong W, Rafipoor H, Jbabdi S, Smith S (2022). Accurate "
    "predictions of individual differences in task-evoked brain activity from resting-state fMRI using "
    "a sparse ensemble learner. NeuroImage 259, 119418.",
}
TADM = (
    "TADM encoded each location's resting series, by default with temporal self-attention and the "
    "U-Net of a denoising diffusion model, and mapped the code to activation by one regression for "
    "each location, shrunk towards the group mean as far as inner cross-validation required."
)
METHODS = {
    "ensemble": "The ensemble method predicted each person's difference from the group mean (Zheng et al. "
    "2022) by ridge regression on the group map as passed through that person's rest: the local shift, "
    "gain and amplitude of group networks (Smith et al. 2014) for voxels and grayordinates, and activity "
    "flow (Cole et al. 2016) for parcels. Inner cross-validation set the penalties and the shrinkage.",
    "conntask": "ConnTask (Tavor et al. 2016) fitted one linear model for each parcel to connectivity maps "
    "from dual regression on a group ICA (Smith et al. 2014).",
    "swifun": "SwiFUN (Kwon et al. 2025), a Swin transformer with a convolutional decoder, was trained "
    "to predict the maps from volumes of rest, with the options recorded in its model card.",
    "brainvolcnn": "BrainVolCNN (Kwon et al. 2025), a residual U-Net, was trained to predict the maps "
    "from volumes of rest, with the options recorded in its model card.",
    "tadm": TADM,
    "tadmcgan": f"{TADM} In TADM-CGAN, a conditional generative adversarial network refined these maps.",
    "groupmean": "The training people's mean map served as the baseline.",
    TAILORED: "A group map was tailored to each person, without training, by moving it towards its "
    "projection on the person's resting modes, a form of activity flow (Cole et al. 2016).",
    SEEDED: "Resting networks were grown from symmetric seeds, by default those of Lipkin et al. 2022 for "
    "language, Buckner et al. 2011 for movement and Power et al. 2011 for vision. After prewhitening and "
    "removal of the global signal, the locations that correlated best with a network, and better than "
    "with any other, joined its seeds once. Uncertainty came from a block bootstrap of the rest.",
}
SCORES = (
    "Predictions were scored by their correlation with the measured map, by that correlation once "
    "both had lost the mean of their fold (individual r), and by the measures of Kwon et al. 2025, "
    "with bootstrap intervals."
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
        f"Non-steady frames{censored if denoising.fd_threshold else ''} were dropped. One projection "
        f"then removed the linear trend{cosines}, and {STRATEGIES[denoising.strategy]}."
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
        f"Task maps came from a general linear model in nilearn, with {', '.join(parts)} and AR(1) "
        f"noise; {censored} censored (Kwon et al. 2025)."
    )


def methods_text(sentences: Sequence[str]) -> str:
    """Write Markdown: the sentences as one paragraph, then the references that they cite."""
    paragraph = " ".join([OPENING, *sentences])
    cited = [f"- {entry}" for key, entry in REFERENCES.items() if key in paragraph]
    return "\n\n".join([paragraph, "## References", "\n".join(cited)]) + "\n"
