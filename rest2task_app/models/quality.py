"""The checks of one session's scan. Patients and training people get the same."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.signal.inspection import Inspection
from rest2task_app.signal.lesion import Masked
from rest2task_app.signal.placement import Placement
from rest2task_app.stats.verdict import Check, judge

DISPLACED = 1.0  # times better than in place, where the group's maps fit once they are shifted
SWAPPED_T = 1.5
SILENT = "tissue without networks"
ORIENTATION = "left-right orientation"
DIRECTIONS = (("left", "right"), ("back", "front"), ("bottom", "top"))


@dataclass(frozen=True)
class Measures:
    """What the checks read from a scan's series. Each is a number, so that it can be stored."""

    agreement: float  # of the connectivity of its halves
    beyond_noise: float
    silent: float  # the share of the locations
    silent_side: float  # from -1 (left) to 1 (right)
    displacement: float
    shift_x: float
    shift_y: float
    shift_z: float
    mirroring: float

    @classmethod
    def of(cls, scan: Inspection, landmarks: Array | None) -> "Measures":
        """`landmarks` comes from `as_landmarks`, where there are any maps of a group."""
        (ratio, shift), mirroring = (np.nan, np.zeros(3)), np.nan
        if landmarks is not None and scan.evidence.beyond_noise > 0:
            placement = Placement(scan.spots, landmarks)
            (ratio, shift), mirroring = placement.displacement(), placement.mirroring()
        side = scan.spots.grid.side[scan.silent].mean() if scan.silent.any() else 0
        networks = scan.evidence.agreement, scan.evidence.beyond_noise
        return cls(*map(float, (*networks, scan.silent.mean(), side, ratio, *shift, mirroring)))


def scan_checks(
    minutes: float, mean_fd: float, measures: Measures, distance: float
) -> Iterator[Check]:
    """Judge a session's rest. `distance` is from a model's training people, or NaN without one."""
    yield judge("minutes", minutes)
    yield judge("motion", mean_fd)
    yield judge("networks", measures.beyond_noise)
    if measures.silent:
        sides = "on the left" if measures.silent_side < 0 else "on the right"
        where = sides if abs(measures.silent_side) > 0.5 else "in both hemispheres"
        finding = (
            f"{measures.silent:.1%} of the brain, {where}, has signal but takes part in no network, "
            "and was left out; if it is a lesion, give its mask"
        )
        yield Check(SILENT, "caution", finding, round(measures.silent, 4))
    if np.isfinite(measures.displacement):
        yield _registration(measures)
    if np.isfinite(measures.mirroring):
        yield _orientation(measures.mirroring)
    yield judge("distance", distance)


def confound_checks(missing: Sequence[str]) -> Iterator[Check]:
    """Say which signals of the denoising strategy a session's confounds lack."""
    if missing:
        finding = f"the confounds have no values for {', '.join(missing)}; denoising did without"
        yield Check("confounds", "caution", finding)


def lesion_checks(masks: Sequence[Masked]) -> Iterator[Check]:
    """Say what the lesion masks did."""
    findings, doubtful = [], False
    for mask in masks:
        size = f" ({mask.millilitres:.3g} ml)" if np.isfinite(mask.millilitres) else ""
        way = ", placed by fMRIPrep's transforms," if mask.carried else ""
        findings.append(f"{mask.name}{size}{way} covers {mask.inside.mean():.1%} of the brain")
        if mask.within_brain < 0.5 or not mask.inside.any():
            findings.append("most of it lies outside the maps, so check where it was drawn")
            doubtful = True
    if masks:
        total = sum(mask.millilitres for mask in masks)
        value = round(total, 1) if np.isfinite(total) else None
        yield Check("lesion mask", "caution" if doubtful else "good", "; ".join(findings), value)


def _registration(measures: Measures) -> Check:
    value, shift = measures.displacement, (measures.shift_x, measures.shift_y, measures.shift_z)
    if value <= DISPLACED:
        return Check(
            "registration", "good", "the networks lie where the group's do", round(value, 4)
        )
    way = " and ".join(ends[mm > 0] for ends, mm in zip(DIRECTIONS, shift, strict=True) if mm)
    how = f"displaced towards the {way}" if way else "turned"
    finding = f"the networks lie {how}; check the registration in fMRIPrep's report"
    return Check("registration", "caution", finding, round(value, 4))


def _orientation(t: float) -> Check:
    if t <= SWAPPED_T:
        return Check(
            ORIENTATION, "good", "nothing suggests that the sides are swapped", round(t, 4)
        )
    finding = (
        "the networks match the group's better in a mirror, so left and right may be swapped; "
        "check the orientation of the run"
    )
    return Check(ORIENTATION, "caution", finding, round(t, 4))
