"""When the frames of a task run count as sampled."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rest2task_app.arrays import Array
from rest2task_app.bids import datasets, sidecars
from rest2task_app.bids.names import children, parse
from rest2task_app.bids.runs import Run
from rest2task_app.errors import InputError
from rest2task_app.runtime.files import read_text
from rest2task_app.settings import LONGEST_TR
from rest2task_app.signal.images import Image

LATEST_START = 120.0  # seconds
SHORTEST_TR = 0.02  # seconds
LAST_WITHOUT_START_TIME = (20, 2, 3)  # of fMRIPrep's versions


@dataclass(frozen=True, eq=False)
class FrameTimes:
    """Seconds on the clock of the events."""

    times: Array
    start: float  # by which slice-timing correction moved them
    notes: list[str]  # what was inferred


def frame_times(run: Run, image: Image, root: Path) -> FrameTimes:
    """Read a run's `VolumeTiming` or repetition time, and add its start time.

    `root` is the preprocessed dataset, which tells what fMRIPrep did where the sidecars do not.
    """
    onsets = _volume_onsets(run, image)
    if stated := sidecars.seconds(run.sidecars, "StartTime"):
        start, source = stated
        if abs(start) > LATEST_START:
            raise InputError(
                f"{source} gives a StartTime of {start:g}. Give it in seconds, not milliseconds."
            )
        return FrameTimes(onsets + start, start, [])
    step = float(np.diff(onsets).min(initial=LONGEST_TR))
    if (middle := _unrecorded_start(run, root, step)) is None:
        return FrameTimes(onsets, 0.0, [])
    note = (
        f"fMRIPrep corrected slice timing and wrote no StartTime, so {middle:g} s, the middle of "
        "the slices, is inferred; if it did not, add SliceTimingCorrected: false to the sidecar"
    )
    return FrameTimes(onsets + middle, middle, [note])


def _volume_onsets(run: Run, image: Image) -> Array:
    if not (stated := sidecars.times(run.sidecars, "VolumeTiming")):
        if (tr := run.repetition_time(image)) < SHORTEST_TR:
            raise InputError(
                f"{run.bold.path} has a RepetitionTime of {tr:g}. Give it in seconds in its sidecar."
            )
        return tr * np.arange(image.frames)
    onsets, source = stated
    if len(onsets) != image.frames or (np.diff(onsets) <= 0).any():
        raise InputError(
            f"{source}: VolumeTiming must have one rising time for each of the {image.frames} "
            f"frames of {run.bold.path.name}, and has {len(onsets)} times. Correct it."
        )
    if len(onsets) > 1 and (usual := np.median(np.diff(onsets))) > 2 * LONGEST_TR:
        raise InputError(
            f"{source}: the times of VolumeTiming are {usual:g} apart. Give them in seconds, not "
            "milliseconds."
        )
    return onsets


def _unrecorded_start(run: Run, root: Path, step: float) -> float | None:
    """Older versions corrected any run with `SliceTiming` to its middle slice, unless told not to."""
    stated = sidecars.stated(run.sidecars, "SliceTimingCorrected")
    if not (stated[0] if stated else _is_old_fmriprep(root)):
        return None
    slices = sidecars.times(run.sidecars, "SliceTiming")
    corrected = True if stated else _reported_correction(run, root)
    if corrected is False:
        return None
    if not slices or len(slices[0]) < 2:
        delay, _ = sidecars.seconds(run.sidecars, "DelayTime") or (0.0, None)
        return round((step - delay) / 2, 3) if corrected else None
    times, source = slices
    if times.max() > 1.1 * step:
        raise InputError(
            f"{source}: SliceTiming goes up to {times.max():g}, though frames are {step:g} s apart. "
            "Give it in seconds, not milliseconds."
        )
    return round(float(times.min() + times.max()) / 2, 3)


def _is_old_fmriprep(root: Path) -> bool:
    """Some old builds give their version as `0+unknown`, which counts as old."""
    about = datasets.description(root)
    entries = about.get("GeneratedBy") or about.get("PipelineDescription") or []
    for entry in entries if isinstance(entries, list) else [entries]:
        if isinstance(entry, dict) and "fmriprep" in str(entry.get("Name")).lower():
            numbers = re.findall(r"\d+", str(entry.get("Version")))[:3]
            return tuple(map(int, numbers)) <= LAST_WITHOUT_START_TIME
    return False


def _reported_correction(run: Run, root: Path) -> bool | None:
    """What the run's report, the last call's settings or the boilerplate say, in that order."""
    folder = root / f"sub-{run.bold.get('subject')}"
    summaries = [
        path
        for parent in (folder, run.bold.path.parents[1])
        for path in children(parent / "figures", end="_desc-summary_bold.html")
        if parse(path).acquisition == run.bold.acquisition
    ]
    for path in (*summaries, root / f"{folder.name}.html"):
        answers = set(
            re.findall(r"Slice timing correction: (Applied|Not applied|n/a)", _text(path))
        )
        if answers == {"Applied"} or (answers and "Applied" not in answers):
            return "Applied" in answers
    for call in children(folder / "log")[-1:]:
        if re.search(r"(?m)^ignore\s*=\s*\[[^\]]*slicetiming", _text(call / "fmriprep.toml")):
            return False
    boilerplate = " ".join(_text(root / "logs" / "CITATION.md").split())
    return False if "BOLD" in boilerplate and "slice-time corrected" not in boilerplate else None


def _text(path: Path) -> str:
    """Reports and logs are often left behind, or not fetched."""
    try:
        return read_text(path)
    except InputError:
        return ""
