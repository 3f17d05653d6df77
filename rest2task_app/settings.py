"""What the user asked for, as typed values. Nothing heavy is imported here."""

from dataclasses import dataclass, replace
from pathlib import Path

METHOD_NAMES = ("ensemble", "conntask", "swifun", "brainvolcnn", "tadm", "tadmcgan", "groupmean")
PRESETS = ("paper", "quick")
BASELINE = "groupmean"
RETEST = "retest"
TAILORED = "tailored"
SEEDED = "seeded"
FUNCTION_NAMES = ("language", "hand", "foot", "tongue", "vision")
PREDICTOR_NAMES = (*METHOD_NAMES, TAILORED, SEEDED)  # the desc- of predicted maps
MEASURED = "measured"
ANALYSES = ("traits", "fuse")
READING_MAPS = (*ANALYSES, "tables")
FUSIONS = ("iva", "tiva")
STEPS = {
    "participant": ("prepare", "glm", "predict"),
    "group": ("train", "evaluate", "adapt", *READING_MAPS),
}
TEST_SHARE = 0.15  # of the people, in each of --splits
LONGEST_TR = 30.0  # seconds
MOTION_FILTERS = ("notch", "none")
DERIVATIVE_NAMES = ("fmriprep", "statmaps", "raw")

STRATEGIES = {
    "default": "six motion parameters, their derivatives, and the white matter and CSF signals",
    "gsr": "six motion parameters, their derivatives, and the white matter, CSF and global signals",
    "motion": "six motion parameters and their derivatives",
    "24P": "six motion parameters, their derivatives, and the squares of both",
    "36P": "six motion parameters and the white matter, CSF and global signals, "
    "with their derivatives and the squares of both",
    "acompcor": "six motion parameters, their derivatives, and five anatomical CompCor components",
    "none": "no confound",
}


@dataclass(frozen=True)
class Denoising:
    """How rest is cleaned. A bundle stores this, and prediction repeats it."""

    strategy: str = "default"
    fd_threshold: float = 0.5  # mm; 0 censors nothing
    high_pass: float = 1 / 128  # Hz; 0 removes only the mean and the linear trend
    dummy_scans: int = 0  # dropped in addition to the frames that fMRIPrep flags
    motion_filter: str = "notch"  # or none; or fallback, which filters only to save a session
    combined_compcor: bool = True  # False: the table's first components, of whichever mask

    @property
    def filters_breathing(self) -> bool:
        return self.motion_filter == "notch"

    def allows(self, stored: "Denoising") -> bool:
        """Whether these options agree with a model's, apart from what no option can ask for."""
        asked = replace(self, combined_compcor=stored.combined_compcor)
        if stored.motion_filter == "fallback":
            asked = replace(asked, motion_filter="fallback")
        return asked == stored


@dataclass(frozen=True)
class FirstLevel:
    """How task runs are modelled."""

    stats_model: Path | None = None
    smoothing_fwhm: float = 5.0  # mm
    task_fd_threshold: float = 0.9  # mm; 0 censors nothing
    drift_cutoff: float = 1 / 128  # Hz


@dataclass(frozen=True)
class Resources:
    """What a run may use. None of it changes a result."""

    nprocs: int | None = None
    mem_mb: int | None = None
    device: str = "auto"
    scheduler: str | None = None
    cache_gb: float = 50.0


@dataclass(frozen=True)
class ReferenceFiles:
    """One set of spatial references."""

    image: Path
    table: Path | None = None  # groups the image's maps into networks


@dataclass(frozen=True)
class InputSettings:
    """Which folders are read, and which of their files."""

    bids_dir: Path
    derivatives: tuple[tuple[str, Path], ...] = ()  # each name of `-d` with its folder
    participants: tuple[str, ...] = ()
    sessions: tuple[str, ...] = ()
    filter_file: Path | None = None
    tasks: tuple[str, ...] = ()
    space: str | None = None
    pair_sessions: tuple[tuple[str, str], ...] = ()  # each session of rest with one of task maps
    manifest: Path | None = None


@dataclass(frozen=True)
class PredictSettings:
    """The `predict` step."""

    group_maps: tuple[Path, ...] = ()
    functions: tuple[str | Path, ...] = ()  # built in, or the user's files
    laterality_regions: Path | None = None
    lesion_mask: Path | None = None
    threshold: float | None = None  # None: one for each map, from its values
    t1w: bool = False
    dicom: Path | None = None
    explain: Path | None = None
    atlas: Path | None = None


@dataclass(frozen=True)
class FeatureSettings:
    """How rest becomes features, for any step of the group level."""

    atlas: Path | None = None
    seed: int = 0


@dataclass(frozen=True)
class TrainSettings:
    """What the `train` and `evaluate` steps fit."""

    methods: tuple[str, ...] = ("ensemble",)
    preset: str = "paper"
    config: Path | None = None
    compare: tuple[Path, ...] = ()  # further configurations, each laid over `config`
    contrasts: tuple[str, ...] = ()


@dataclass(frozen=True)
class EvaluateSettings:
    """How subjects are held out."""

    folds: int = 5
    splits: int | None = None  # in place of the folds
    fold_groups: str | None = None  # None: the usual columns, if there are any
    site_column: str | None = None
    curves: bool = False
    seed: int = 0


@dataclass(frozen=True)
class AnalysisSettings:
    """What the `traits`, `fuse` and `tables` steps read, and how the first two test it."""

    maps: tuple[str, ...] = ()  # none: all that there are
    contrasts: tuple[str, ...] = ()
    traits: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    group_column: str | None = None
    fold_groups: str | None = None
    permutations: int = 10_000
    seed: int = 0


@dataclass(frozen=True)
class FuseSettings:
    """The `fuse` step."""

    fusions: tuple[str, ...] = ("iva",)
    components: tuple[int, ...] = ()  # the orders to choose from; none: the default sweep
    starts: int = 20
    references: tuple[ReferenceFiles, ...] = ()


@dataclass(frozen=True)
class Settings:
    """One call of the app. Only `workflows/run.py` sees it whole; a step gets its own part."""

    level: str
    steps: tuple[str, ...]
    output_dir: Path
    inputs: InputSettings
    denoising: Denoising | None  # None: the model's, or else the defaults
    first_level: FirstLevel
    predict: PredictSettings
    features: FeatureSettings
    train: TrainSettings
    evaluate: EvaluateSettings
    analysis: AnalysisSettings
    fuse: FuseSettings
    resources: Resources
    model: Path | None = None
    work_dir: Path | None = None
    dry_run: bool = False
    no_reports: bool = False

    @property
    def cache_dir(self) -> Path:
        return self.work_dir / "rest2task_cache" if self.work_dir else self.output_dir / ".cache"
