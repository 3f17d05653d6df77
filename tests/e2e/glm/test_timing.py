"""The times of events and frames, against responses that were planted in closed form."""

import json

import numpy as np
import pytest

from tests.e2e.glm.lab import FRAMES, PERCENT, TR
from tests.e2e.glm.tasks import response

RUN = "sub-01_task-objects"
TIMES, ONSETS = TR * np.arange(FRAMES), np.arange(7, 160, 17)
SLICES = (np.arange(20) / 10).tolist()
UNSMOOTHED = ("--smoothing", 0)


@pytest.mark.parametrize("duration", [0, 0.001, np.nan])
def test_an_impulse_counts_as_an_event_of_one_second(lab, duration):
    both, count = np.concatenate([ONSETS, ONSETS + 8]), len(ONSETS)
    lab.add(RUN), lab.plant(RUN, PERCENT * response(TIMES, both, 1))
    kinds, durations = np.repeat(["a", "b"], count), np.repeat([duration, 1], count)
    lab.write_events(RUN, onset=both, duration=durations, trial_type=kinds), lab.glm(*UNSMOOTHED)
    assert lab.halves(RUN, "a")[0] == pytest.approx(PERCENT, rel=0.05)
    assert abs(lab.halves(RUN, "aMinusB")[0]) < 0.05 * PERCENT


def test_an_event_much_shorter_than_a_frame_has_its_own_size(lab):
    lab.add(RUN, {"flash": ONSETS}, duration=0.05)
    lab.plant(RUN, 100 * response(TIMES, ONSETS, 0.05)), lab.glm(*UNSMOOTHED)
    assert lab.halves(RUN, "flash")[0] == pytest.approx(100, rel=0.03)


def test_long_blocks_are_not_filtered_out(lab):
    onsets, times = np.array([100, 300, 500]), TR * np.arange(310)
    lab.add(RUN, {"slow": onsets}, duration=100)
    lab.plant(RUN, 0.2 * response(times, onsets, 100) + times / 600, noise=0.5)
    assert "cutoff is lowered" in lab.glm(*UNSMOOTHED).err
    best = 0.2 / 0.5 * np.sqrt(len(times) / 4)  # without any other regressor
    assert lab.halves(RUN, "slow", "z")[0] > 0.6 * best


@pytest.mark.parametrize("also", [{"RepetitionTime": None}, {}], ids=["alone", "with a TR"])
def test_volume_timing_gives_the_frame_times(lab, also):
    times, onsets = np.cumsum(np.tile([1.5, 1.5, 6.0], 30)) - 1.5, np.arange(7, 250, 23)
    lab.add(RUN, {"tap": onsets}, duration=2)
    lab.plant(RUN, PERCENT * response(times + 0.7, onsets, 2))
    lab.set_sidecar(RUN, VolumeTiming=times.tolist(), StartTime=0.7, **also), lab.glm(*UNSMOOTHED)
    assert lab.halves(RUN, "tap") == pytest.approx([PERCENT, 0], abs=0.05)
    assert lab.design_sidecar(RUN)["FrameTimes"] == pytest.approx(times + 0.7)


@pytest.mark.parametrize(
    ("times", "cause"),
    [(TIMES[:-1], "89 times"), (TIMES[::-1], "rising"), (1000 * TIMES, "not milliseconds")],
)
def test_faulty_volume_timing_is_refused(lab, times, cause):
    lab.add(RUN), lab.set_sidecar(RUN, VolumeTiming=times.tolist())
    assert cause in lab.glm(status=65).err


SUMMARY = f"sub-01/figures/{RUN}_desc-summary_bold.html"
TOML, CITATION = "sub-01/log/20210101-120000_a/fmriprep.toml", "logs/CITATION.md"
REPORTED = "<li>Slice timing correction: {}</li>".format
# The version, the raw sidecar, other files, and when the frames were sampled.
HISTORIES = {
    "old": ("20.2.3", {"SliceTiming": SLICES}, {}, 0.95),
    "unknown": ("0+unknown", {"SliceTiming": SLICES[::-1]}, {}, 0.95),
    "no slice times": ("20.2.1", {}, {}, 0),
    "only the report": ("1.5.8", {}, {"sub-01.html": REPORTED("Applied")}, 1),
    "new": ("20.2.4", {"SliceTiming": SLICES}, {}, 0),
    "stated": ("20.2.1", {"SliceTiming": SLICES, "SliceTimingCorrected": False}, {}, 0),
    "report": ("20.2.1", {"SliceTiming": SLICES}, {SUMMARY: REPORTED("Not applied")}, 0),
    "ignored": ("20.2.1", {"SliceTiming": SLICES}, {TOML: 'ignore = [ "slicetiming",]'}, 0),
    "boilerplate": ("1.4.1", {"SliceTiming": SLICES}, {CITATION: "The BOLD was resampled."}, 0),
}


@pytest.mark.parametrize("kind", HISTORIES)
def test_the_start_time_of_an_old_fmriprep_is_inferred(lab, kind):
    version, sidecar, files, start = HISTORIES[kind]
    lab.add(RUN, {"tap": ONSETS}, start, duration=1, noise=0.02), lab.set_sidecar(RUN)
    key = "GeneratedBy" if version.startswith("20") else "PipelineDescription"
    made_by = {"Name": "fMRIPrep", "Version": version}
    about = {"Name": "fMRIPrep", key: [made_by] if key == "GeneratedBy" else made_by}
    for name, text in (files | {"dataset_description.json": json.dumps(about)}).items():
        (lab.fmriprep / name).parent.mkdir(parents=True, exist_ok=True)
        (lab.fmriprep / name).write_text(text)
    (lab.raw / "task-objects_bold.json").write_text(json.dumps(sidecar))
    lab.glm(*UNSMOOTHED)
    assert lab.halves(RUN, "tap")[0] == pytest.approx(PERCENT, rel=0.02)
    recorded = lab.design_sidecar(RUN)
    assert recorded["StartTime"] == start
    assert ("inferred" in " ".join(recorded["Notes"])) == bool(start)
