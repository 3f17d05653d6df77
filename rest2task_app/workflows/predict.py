"""The `predict` step: each session's maps and verdict, and then the subject's report."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids.anatomy import Anatomy, find_anatomy, find_lesion, lesion_elsewhere
from rest2task_app.bids.atlases import load_atlas
from rest2task_app.bids.measured import find_designs, glm_sidecar
from rest2task_app.bids.runs import SubjectFiles
from rest2task_app.bids.spaces import check_named_space
from rest2task_app.derivatives import methods, models
from rest2task_app.derivatives.extra_maps import Explanation, T1wCopies
from rest2task_app.derivatives.folder import Outputs
from rest2task_app.derivatives.predictions import Destination, rest_digest, sd_of
from rest2task_app.errors import InputError, UsageError
from rest2task_app.models import quality
from rest2task_app.models.predictors import Predictor
from rest2task_app.models.volume.method import VolumeNetwork
from rest2task_app.reports import methods_text as text
from rest2task_app.reports.content import ParticipantContent, Prediction, RunQuality, SessionContent
from rest2task_app.runtime.atomic import write_text
from rest2task_app.runtime.digest import digest
from rest2task_app.runtime.files import check_present
from rest2task_app.runtime.pool import Pool
from rest2task_app.settings import Denoising, PredictSettings
from rest2task_app.signal.maps import Atlas, read_mask
from rest2task_app.signal.rest import Rest
from rest2task_app.stats.laterality import Laterality
from rest2task_app.stats.verdict import Verdict
from rest2task_app.study.inputs import Exclusion, Inputs
from rest2task_app.study.predictors import PredictorHandle
from rest2task_app.study.sessions import Session
from rest2task_app.study.store import FeatureStore
from rest2task_app.study.survey import Study, space_of_model

CARPET_LOCATIONS = 400
log = logging.getLogger(__name__)


def choose_predictor(
    inputs: Inputs,
    outputs: Outputs,
    subjects: Sequence[SubjectFiles],
    model: Path | None,
    denoising: Denoising | None,
    settings: PredictSettings,
) -> PredictorHandle:
    """Open the group maps, `--model` or the folder's own model, and refuse options that do not fit."""
    if settings.lesion_mask and len(subjects) > 1:
        raise UsageError("--lesion-mask belongs to one person. Name them with --participant-label.")
    if settings.group_maps:
        handle = PredictorHandle.of_group_maps(settings.group_maps, inputs, subjects, denoising)
    else:
        folder = model or models.default_model(outputs)
        bundle = models.open_model(folder, inputs.space, denoising)
        handle = PredictorHandle.of_model(folder, bundle, space_of_model(inputs, subjects, bundle))
        if settings.explain and not isinstance(bundle.method, VolumeNetwork):
            raise UsageError(
                f"--explain needs a swifun or brainvolcnn model, and {folder} is {handle.desc}."
            )
    if settings.t1w and handle.space.kind != "volume":
        raise InputError(
            f"--t1w needs volumes, but the maps of {handle.model or inputs.datasets.preprocessed} are "
            f"{handle.space.kind} in {handle.space}. Drop --t1w, or predict in a volume space."
        )
    return handle


def predict(
    outputs: Outputs,
    store: FeatureStore,
    pool: Pool,
    study: Study,
    handle: PredictorHandle,
    settings: PredictSettings,
) -> list[Exclusion]:
    """Predict each subject's maps, and return those who were refused."""
    work: dict[str, tuple[list[Session], list[Exclusion]]] = defaultdict(lambda: ([], []))
    for session in study.sessions:
        work[session.subject][0].append(session)
    for exclusion in study.excluded:
        work[exclusion.subject][1].append(exclusion)
    task, refused = _Step(outputs, store, handle, settings).subject, []
    subjects = list(work.values())
    results = pool.map(task, subjects, "Predicting", study.task_bytes, neural=handle.neural)
    for exclusions, lines in results:
        refused += exclusions
        for line in lines:
            print(line)
    return refused


@dataclass(frozen=True)
class _Companions:
    """The subject's files, beside the runs, that a session's maps depend on."""

    lesion: Path | None
    unused_lesion: Path | None  # a mask that the dataset has only in another space
    anatomy: Anatomy | None

    @property
    def read(self) -> list[Path]:
        anatomy = (self.anatomy.transform, self.anatomy.image) if self.anatomy else ()
        return list(filter(None, (self.lesion, *anatomy)))


@dataclass(frozen=True)
class _Step:
    """All that a worker needs to finish one subject."""

    outputs: Outputs
    store: FeatureStore
    handle: PredictorHandle
    settings: PredictSettings

    def subject(
        self, work: tuple[list[Session], list[Exclusion]]
    ) -> tuple[list[Exclusion], list[str]]:
        """From usable sessions and refused ones, return all refusals, and lines for the user."""
        (sessions, refused), companions = work, {}
        for session in sessions:
            try:
                companions[session] = self._companions(session)
            except InputError as error:
                refused.append(session.excluded(error))
        if not companions:
            return refused, []
        outputs, label = self.outputs, sessions[0].subject
        name, key = f"sub-{label}/{self.handle.desc}", self._key(companions, refused)
        report = [f"Report: {outputs.report(label)}"] if outputs.reports else []
        if (finished := outputs.record.current(name, key)) and outputs.citation.exists():
            log.info("sub-%s is finished already.", label)
            return refused, finished.notes["headlines"] + report

        done, files, predictor, atlas = [], [], None, None
        known = len(sessions) > 1 and any(map(self._was_trained_on, sessions))
        for session, beside in companions.items():
            try:
                predictor = predictor or self.handle.open(session)
                if self.settings.atlas and not atlas:
                    atlas = load_atlas(self.settings.atlas, self.handle.space, predictor.grid)
                content, written = self._session(predictor, session, beside, known)
            except InputError as error:
                refused.append(session.excluded(error))
            else:
                done.append(content)
                files += written
        if not (done and predictor):
            return refused, []
        files += self._report(predictor, atlas, sessions, done, refused)
        headlines = [content.headline for content in done]
        if len(done) == len(companions):
            outputs.record.add(name, key, files, headlines=headlines)
        return refused, headlines + report

    def _companions(self, session: Session) -> _Companions:
        datasets, space, who = (
            self.outputs.datasets,
            self.handle.space,
            (session.subject, session.label),
        )
        lesion = self.settings.lesion_mask or find_lesion(datasets, *who, space)
        unused = None if lesion else lesion_elsewhere(datasets, *who)
        anatomy = find_anatomy(datasets.preprocessed, *who, space) if self.settings.t1w else None
        companions = _Companions(lesion, unused, anatomy)
        for path in filter(None, (*companions.read, self.settings.atlas, self.settings.explain)):
            check_present(path)
        return companions

    def _key(self, companions: dict[Session, _Companions], refused: Sequence[Exclusion]) -> str:
        """Digest all that a subject's maps and report depend on. Who else is in the call does not count."""
        runs = [run for session in companions for run in session.checked]
        designs = find_designs(self.outputs.root, next(iter(companions)).subject)
        return digest(
            (vars(self.settings), repr(replace(self.handle, model=None))),
            (repr(self.outputs.datasets), self.outputs.reports),
            [(c.read, repr((c.unused_lesion, s.elsewhere))) for s, c in companions.items()],
            [(run.digest, run.tr, run.displacement, run.left_out) for run in runs],
            [(design.path.name, glm_sidecar(design)["Digest"]) for design in designs],
            list(map(str, refused)),
        )

    def _was_trained_on(self, session: Session) -> bool:
        try:
            bundle = self.handle.bundle
            return bool(bundle and any(bundle.saw(self.store.fingerprint(r)) for r in session.runs))
        except InputError:
            return False  # the session is refused in its turn

    def _session(
        self, predictor: Predictor, session: Session, beside: _Companions, known: bool
    ) -> tuple[SessionContent, list[Path]]:
        """Predict and judge one session. Return what the report shows, and the files of its maps.

        `known` says that the model was trained on another of the subject's sessions.
        """
        grid, bundle, contrasts = predictor.grid, predictor.bundle, predictor.contrasts
        wanted = _wanted(predictor, session)
        place = Destination(self.outputs, session, self.handle.space, grid, predictor.desc)
        copies = T1wCopies.of(place, beside.anatomy) if beside.anatomy else None
        region = self.settings.explain
        explanation = Explanation.of(region, place) if region else None
        lesion = None
        if beside.lesion:
            check_named_space(beside.lesion, place.space)
            lesion = read_mask(beside.lesion, grid)
        rest, fingerprints = self.store.rest(session, grid, lesion=lesion)
        seen = known or bool(bundle and bundle.saw(fingerprints))

        earlier = next((s for c in contrasts if (s := place.sidecar(c)).get("OutOfFold")), None)
        sd = bundle.fit.sd if bundle else None
        if earlier:
            self._check_same(earlier, session, beside, fingerprints, seen)
            maps = np.stack([np.where(rest.valid, place.read(c), np.nan) for c in contrasts])
            contributions, sd = None, np.stack([place.read(sd_of(c)) for c in contrasts])
        else:
            maps, contributions = predictor.predict(rest, explain=self.outputs.reports)
        verdict, sides = _judge(predictor, session, beside, rest, maps, seen and not earlier)

        files = []
        if not earlier:
            sidecar = place.provenance(float(rest.valid.mean())) | predictor.about
            sidecar["Sources"] += [self.outputs.uri(beside.lesion)] if beside.lesion else []
            sidecar |= {"OutOfFold": False, "SeenInTraining": seen, "Verdict": verdict.to_json()}
            place.write(contrasts, maps, sd, sidecar, [{"Laterality": s.to_json()} for s in sides])
            if explanation and bundle:
                files += explanation.write(bundle, contrasts, rest, sidecar)
        if copies:
            copies.write(contrasts, maps)
            files += copies.place.files(contrasts)

        predictions = []
        for at in (at for at in wanted if np.isfinite(maps[at]).any()):
            spread, shares = (None if rows is None else rows[at] for rows in (sd, contributions))
            usual = predictor.group[at]
            predictions += [Prediction(contrasts[at], maps[at], usual, spread, sides[at], shares)]
        runs = list(map(RunQuality.of, session.checked))
        shown = np.flatnonzero(rest.valid)[:: max(int(rest.valid.sum()) // CARPET_LOCATIONS, 1)]
        content = SessionContent(
            str(session),
            runs,
            rest.series[:, shown],
            rest.valid,
            verdict,
            predictions,
            bool(earlier),
        )
        return content, place.files(contrasts) + files

    def _check_same(
        self,
        earlier: dict[str, Any],
        session: Session,
        beside: _Companions,
        fingerprints: Array,
        seen: bool,
    ) -> None:
        """Refuse to make other maps than the held-out ones that `evaluate` left, and that are kept."""
        model, bundle = self.handle.model, self.handle.bundle
        assert model and bundle
        of_this_folder = self.outputs.models.resolve() in model.resolve().parents
        if earlier["RestDigest"] != rest_digest(fingerprints):
            new = f"those of another scan, {session.runs[0].files.bold.path},"
        elif beside.lesion:
            new = f"maps with the lesion {beside.lesion}"
        elif self.settings.explain:
            new = "the maps that --explain explains"
        elif not (seen or of_this_folder or earlier["Model"]["Id"] == bundle.card.id):
            new = f"the maps of {model}"
        else:
            return
        raise InputError(
            f"{self.outputs.root} holds held-out maps of an evaluation under this label, which {new} "
            f"would replace. Choose another OUTPUT_DIR, with --model {model}."
        )

    def _report(
        self,
        predictor: Predictor,
        atlas: Atlas | None,
        sessions: Sequence[Session],
        done: Sequence[SessionContent],
        refused: Sequence[Exclusion],
    ) -> list[Path]:
        """Write the methods text and the subject's report, and return the report if there is one."""
        outputs, bundle, label = self.outputs, predictor.bundle, sessions[0].subject
        upstream = all(session.denoised_upstream for session in sessions)
        denoising = text.denoising_text(None if upstream else self.handle.denoising)
        designs = find_designs(outputs.root, label)
        paragraph = text.methods_text(
            [denoising, text.METHODS[predictor.desc], *methods.first_level_sentences(designs)]
        )
        if not outputs.group.exists():  # the group level's paragraph says more
            methods.write_citation(outputs, paragraph)
        if not outputs.reports:
            return []
        from rest2task_app.reports.participant import participant_report

        content = ParticipantContent(
            subject=label,
            methods_text=paragraph,
            sessions=done,
            grid=predictor.grid,
            space=self.handle.space,
            card=bundle.card if bundle else None,
            networks=bundle.method.networks if bundle else None,
            atlas=atlas,
            designs=list(map(methods.read_design, designs)),
            refusals=list(map(str, refused)),
        )
        write_text(outputs.report(label), participant_report(content))
        return [outputs.report(label)]


def _wanted(predictor: Predictor, session: Session) -> list[int]:
    """Refuse a session that a predictor cannot take. Return the contrasts that it does not measure."""
    session.check_fits(predictor.grid)
    if predictor.bundle:
        session.check_length(predictor.bundle.method)
    if not (wanted := [at for at, c in enumerate(predictor.contrasts) if not session.measures(c)]):
        raise InputError(
            f"{session.runs[0].files.bold.path} is a run of the very task that would be predicted. "
            "Predict from other runs with --task-id, or measure the map with --steps glm."
        )
    return wanted


def _judge(
    predictor: Predictor, session: Session, beside: _Companions, rest: Rest, maps: Array, seen: bool
) -> tuple[Verdict, list[Laterality]]:
    designs = [run.design() for run in session.runs]
    scan = quality.Scan(session.minutes, session.mean_fd, designs, session.denoised_upstream)
    checks = list(quality.scan_checks(predictor, scan, rest, seen))
    if beside.unused_lesion:
        checks.append(quality.unused_lesion_check(beside.unused_lesion))
    sides = quality.lateralities(predictor, rest, maps, Verdict(tuple(checks)))
    by_contrast = zip(predictor.contrasts, sides, strict=True)
    checks += quality.side_checks({c: side for c, side in by_contrast if not session.measures(c)})
    return Verdict(tuple(checks)), sides
