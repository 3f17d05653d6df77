"""Give training people a patient's checks, and set their task maps against each other's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.models.quality import confound_checks, scan_checks
from rest2task_app.models.typicality import distances_within
from rest2task_app.signal.grid import Grid
from rest2task_app.signal.mirror import counterparts
from rest2task_app.stats.outliers import faulty_maps
from rest2task_app.stats.verdict import RULES, Check, Verdict, judge
from rest2task_app.study.folds import Cohort
from rest2task_app.study.inputs import Exclusion
from rest2task_app.study.sessions import Session
from rest2task_app.study.store import SessionFeatures

FEWEST_PEERS = 8  # to tell how far from each other people usually are
MOST = 2 / 3  # of the sessions
SOME, CLEAR_NETWORKS = 1 / 4, 0.2  # a share of the sessions, and the r of scans that leave no doubt
COMPARED_LOCATIONS = 1000  # and their mirror images


def screened(cohort: Cohort, grid: Grid) -> Cohort:
    """Leave out the sessions with a poor scan or faulty maps, and give the others their verdict."""
    sessions, study = cohort.sessions, cohort.study
    verdicts = list(map(_verdict, sessions, _distances(cohort)))
    columns, mirror = _mirrored_sample(grid)
    maps = [features.measured()[..., columns] for features in sessions]
    faults = faulty_maps(maps, mirror, study.contrasts)

    outcomes: list[Session | Exclusion] = []
    kept, failures = [], unusual_failures([v.checks for v in verdicts])
    for features, verdict, failed, fault in zip(sessions, verdicts, failures, faults, strict=True):
        session = features.session
        if failed:
            reason = f"{session.runs[0].files.bold.path} fails the check of {failed.name}"
            outcomes.append(session.excluded(f"{reason}: {failed.finding}."))
        elif fault:
            advice = f"Check how the files in {session.map_paths[0].parent} were made."
            outcomes.append(session.excluded(f"{fault}. {advice}"))
        else:
            kept.append(replace(features, verdict=verdict))
            outcomes.append(session)
    return replace(cohort, study=study.sifted(outcomes), sessions=kept)


def unusual_failures(checks: Sequence[Sequence[Check]]) -> list[Check | None]:
    """Find, for each session, a check that it fails and most sessions pass.

    What most of a study shares, such as short scans, is its protocol. The evaluation then shows
    what can be learned from it. But where some scans hold clear networks, the protocol is not to
    blame for those that hold none.
    """
    made, networks = [check for theirs in checks for check in theirs], RULES["networks"].name
    passed = Counter(check.name for check in made if check.level == "good")
    usual = {name for name, count in passed.items() if count >= MOST * len(checks)}
    clear = sum(c.name == networks and (c.value or 0) >= CLEAR_NETWORKS for c in made)
    if clear >= SOME * len(checks):
        usual.add(networks)

    def is_unusual(check: Check) -> bool:
        return check.level == "poor" and check.name in usual

    return [next(filter(is_unusual, theirs), None) for theirs in checks]


def _verdict(features: SessionFeatures, distance: float) -> Verdict:
    session = features.session
    checks = scan_checks(session.minutes, session.mean_fd, features.measures, distance)
    coverage = judge("coverage", features.coverage)
    if session.lesions and coverage.level == "poor":  # the rest of a brain still has much to teach
        coverage = replace(coverage, level="caution")
    return Verdict((*checks, *confound_checks(session.missing_confounds), coverage))


def _distances(cohort: Cohort) -> Array:
    """Sites differ, so each session is set against those of its own site, if they are enough."""
    sites = np.array([cohort.study.grouping.site(s.subject) for s in cohort.sessions])
    distances = np.full(len(sites), np.nan)
    for site in np.unique(sites):
        if len(peers := np.flatnonzero(sites == site)) >= FEWEST_PEERS:
            theirs = [cohort.sessions[at] for at in peers]
            minutes = np.array([features.session.minutes for features in theirs])
            distances[peers] = distances_within([features.profile for features in theirs], minutes)
    return distances


def _mirrored_sample(grid: Grid) -> tuple[Array, Array]:
    """Choose some locations with their mirror images, and give the place of each one's among them."""
    other = counterparts(grid)
    other = np.where(other >= 0, other, np.arange(grid.size))
    chosen = np.random.default_rng(0).permutation(grid.size)[:COMPARED_LOCATIONS]
    places = np.arange(2 * len(chosen))
    return np.concatenate([chosen, other[chosen]]), np.roll(places, len(chosen))
