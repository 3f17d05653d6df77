"""What the group level is to fit and compare: new models, or a given one, tested or adapted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rest2task_app.derivatives.tables import exclusion_table, write_exclusions
from rest2task_app.errors import InputError
from rest2task_app.models.bundle import Bundle
from rest2task_app.models.options import Options
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import BASELINE, TEST_SHARE, Settings
from rest2task_app.signal.grid import Grid
from rest2task_app.study.dataset import Job
from rest2task_app.study.folds import check_enough, in_folds
from rest2task_app.study.store import GridHandle, MethodHandle, store
from rest2task_app.study.survey import Study
from rest2task_app.workflows import curves
from rest2task_app.workflows.cohort import SessionFeatures, bytes_needed, gather
from rest2task_app.workflows.earlier import is_saved
from rest2task_app.workflows.features import learn_bases
from rest2task_app.workflows.storage import check_storage
from rest2task_app.workflows.train import FitHandle

FEWEST_SUBJECTS = 3


@dataclass(frozen=True)
class Plan:
    """What is to be fitted, compared and saved."""

    study: Study
    members: list[SessionFeatures]
    regions_key: str
    scheme: str
    held_out: dict[str, dict[int, FitHandle]]  # by label, then by fold; the main method is first
    saved: list[FitHandle]
    written: Sequence[str]  # the labels whose held-out maps are outputs
    shown: FitHandle  # whose group mean the report shows

    @property
    def tested(self) -> list[SessionFeatures]:
        """With --splits, the members of fold 0 are never held out."""
        return [member for member in self.members if member.fold]


def check_size(job: Job, study: Study, groups: dict[str, str]) -> None:
    """Refuse a study that has become too small, and leave the list of who was lost."""
    steps, model = job.settings.steps, job.settings.model
    try:
        if model:
            check_enough(job, study, groups, *((2, 2) if "adapt" in steps else (1, 1)))
        else:
            parts = job.settings.splits + 1 if job.settings.splits else job.settings.folds
            check_enough(job, study, groups, FEWEST_SUBJECTS, parts if "evaluate" in steps else 1)
    except InputError:
        if study.excluded and not (job.outputs.group / "folds.tsv").exists():
            job.outputs.describe()
            write_exclusions(job, exclusion_table(study.excluded))
        raise


def _gathered(
    job: Job, pool: Pool, study: Study, methods: Sequence[MethodHandle], regions_key: str
) -> tuple[Study, list[SessionFeatures]]:
    job.cache.reserve(bytes_needed(study, methods))
    return gather(pool, study, methods, regions_key)


def _by_fold(
    method: MethodHandle, members: Sequence[SessionFeatures], start: str | None = None
) -> dict[int, FitHandle]:
    folds = sorted({member.fold for member in members})
    if len(folds) < 2:
        raise InputError(
            "All people have the same resting run, so none can be held out. Check the input files."
        )
    return {
        fold: FitHandle.on(method, [m for m in members if m.fold != fold], start)
        for fold in folds
        if fold
    }


def plan_training(
    job: Job,
    pool: Pool,
    study: Study,
    groups: dict[str, str],
    lattice: Grid,
    chosen: Mapping[str, Options],
) -> Plan:
    settings = job.settings
    names = list(chosen)
    bases = learn_bases(job, pool, study, lattice, chosen)
    methods = list(bases.methods.values())
    shorter = curves.shortened(study, methods[0]) if settings.curves else []
    study, members = _gathered(job, pool, study, [*methods, *shorter], bases.regions_key)
    check_size(job, study, groups)
    count, share = (settings.splits, TEST_SHARE) if settings.splits else (settings.folds, None)
    members = in_folds(members, groups, count, settings.seed, share)
    # An evaluation alone completes the card of a model that was trained before.
    whole = (FitHandle.on(method, members) for method in methods)
    saved = [fitting for fitting in whole if "train" in settings.steps or is_saved(job, fitting)]
    if "evaluate" not in settings.steps:
        return Plan(
            study,
            members,
            bases.regions_key,
            "The models were not evaluated.",
            {},
            saved,
            (),
            saved[0],
        )
    held_out = {method.name: _by_fold(method, members) for method in methods}
    return Plan(
        study,
        members,
        bases.regions_key,
        _scheme(settings),
        held_out,
        saved,
        names,
        saved[0] if len(saved) == len(names) else held_out[names[0]][1],
    )


def _scheme(settings: Settings) -> str:
    together = (
        f", with people of one {settings.fold_groups} in one fold" if settings.fold_groups else ""
    )
    if settings.splits:
        return (
            f"Each of {settings.splits} random splits held out another {TEST_SHARE:.0%} of the "
            f"people{together}."
        )
    return f"Each person was held out once in {settings.folds}-fold cross-validation{together}."


def plan_given(job: Job, pool: Pool, study: Study, groups: dict[str, str], bundle: Bundle) -> Plan:
    """Test a bundle on people that it has not seen, or adapt it to them."""
    cache, name, adapting = job.cache, bundle.card.method, "adapt" in job.settings.steps
    options = bundle.method.options
    check_storage(job, study, bundle.grid, {BASELINE: Options(), name: options})
    grid = GridHandle.of(cache, bundle.grid)
    method = MethodHandle(grid, name, store(cache, bundle.basis), options)
    baseline = MethodHandle(grid, BASELINE, store(cache, {}))
    afresh = (
        learn_bases(job, pool, study, bundle.grid, {name: options}, masked=True).methods[name]
        if adapting
        else None
    )
    regions_key = store(cache, {"regions": bundle.typical["regions"]})
    study, members = _gathered(
        job, pool, study, [method, baseline, *filter(None, [afresh])], regions_key
    )

    seen = {member.visit.subject for member in members if bundle.saw(member.fingerprints)}
    reason = f"{job.settings.model} was trained on this person's rest. Test it on other people."
    study = study.sifted(
        visit.excluded(reason) if visit.subject in seen else visit for visit in study.visits
    )
    check_size(job, study, groups)
    members = [member for member in members if member.visit.subject not in seen]
    given = FitHandle(method, store(cache, bundle.fit.to_arrays()), bundle.card.sample.people)
    if afresh is None:
        mean_only = replace(
            bundle.fit, sd=bundle.fit.sd * float("nan"), offset=0 * bundle.fit.offset, weights={}
        )
        mean = FitHandle(baseline, store(cache, mean_only.to_arrays()), given.people)
        scheme = f"Model {bundle.card.id}, trained on other people, was tested on this dataset without training."
        return Plan(
            study,
            in_folds(members, groups, 1, 0),
            regions_key,
            scheme,
            {BASELINE: {1: mean}} if name == BASELINE else {name: {1: given}, BASELINE: {1: mean}},
            [],
            [name],
            given,
        )

    folds = min(job.settings.folds, max(len({groups[m.visit.subject] for m in members}) // 2, 2))
    members = in_folds(members, groups, folds, job.settings.seed)
    adapted = _by_fold(method, members, given.key)
    held_out = {
        name: adapted,
        "unadapted": dict.fromkeys(adapted, given),
        "afresh": _by_fold(afresh, members),
    }
    held_out.setdefault(BASELINE, _by_fold(baseline, members))
    scheme = (
        f"Model {bundle.card.id} was adapted to this dataset, and set beside its unadapted self and a "
        f"model trained afresh, with each person held out once in {folds} folds."
    )
    final = FitHandle.on(method, members, given.key)
    return Plan(study, members, regions_key, scheme, held_out, [final], [name], final)
