"""The loop's time for each volume, its motion estimates, and the replay of real runs.

    python -m benchmarks adaptive-loop WORK_DIR [--blocks 10]

The phantom is computed anew at each moved position, so its motion involves no interpolation. A
step's time runs from the poll that finds a file to its end, and includes any choice of a task.
"""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from threadpoolctl import threadpool_limits

from rest2task_app.adaptive.config import read_experiment
from rest2task_app.adaptive.live.motion import Realigner, head_centre, to_matrix
from rest2task_app.adaptive.live.preparation import Paths
from rest2task_app.adaptive.live.run import Request, opened
from rest2task_app.adaptive.live.volumes import Volume
from rest2task_app.adaptive.simulation.people import head_motion
from rest2task_app.adaptive.simulation.phantom import Phantom, simulated_nifti
from testdata import haxby, siemens

EXAMPLE = Path(__file__).parents[2] / "data" / "adaptive" / "tasks.toml"
FORMATS = {
    "nii": lambda values, affine, number: simulated_nifti(values, affine),
    "mosaic": siemens.mosaic,
    "enhanced": siemens.enhanced,
}


def restless(frames, rng):
    """A wander, an offset from the reference, and a lasting jolt every 50 volumes or so."""
    jolts = rng.normal(0, 0.6, (frames, 6)) * (rng.random((frames, 1)) < 0.02)
    return head_motion(frames, rng) + (jolts.cumsum(0) + 1) / [1, 1, 1, 60, 60, 60]


def errors(found, true, centre):
    """The mean distance between the two motions' images of points 50 mm from the centre."""
    points = centre + 50 * np.vstack([np.eye(3), -np.eye(3)])
    gaps = (to_matrix(a, centre) - to_matrix(b, centre) for a, b in zip(found, true, strict=True))
    mm = [np.linalg.norm(apply_affine(gap, points), axis=1).mean() for gap in gaps]
    return f"motion error {np.mean(mm):.3f} mm on average and {np.max(mm):.3f} at most"


def scan(root, kind, blocks):
    phantom, rng, path = Phantom(), np.random.default_rng(0), root / "experiment.toml"
    path.write_text(EXAMPLE.read_text().replace("blocks = 20", f"blocks = {blocks}"))
    timing = (experiment := read_experiment(path)).timing
    phantom.write(experiment, Paths(path, "01"))
    points, motion = phantom.points, restless(timing.volumes(blocks), rng)
    centre, times = head_centre(Volume(phantom.tissue(points), phantom.affine)), []
    (root / "export").mkdir()
    with opened(Request(path, root / "export", root / "out", "01")) as loop:
        loop.step(0)
        for number, moved in enumerate(motion, 1):
            values = phantom.tissue(apply_affine(np.linalg.inv(to_matrix(moved, centre)), points))
            values = np.abs(values + rng.normal(0, 16, values.shape)).astype(np.int16)
            content = FORMATS[kind](values, phantom.affine, number)
            (root / "export" / f"{number:04d}.{kind}").write_bytes(content)
            time.sleep(0.1)  # as between volumes, the loop has been idle
            began = np.array([time.perf_counter(), time.process_time()])
            loop.step(number * timing.tr)
            times.append([time.perf_counter(), time.process_time()] - began)
    found = [loop.history.volumes[n + 1]["motion"] for n in range(len(motion))]
    (clock, cpu), longest = np.percentile(times, [50, 99], axis=0).T, np.max(times, 0)[0]
    choice = max(record["seconds"] for record in loop.history.published.values())
    return (
        f"{kind}, {len(times)} volumes: median and 99th percentile {clock.round(3)} s on the clock, "
        f"{cpu.round(3)} s of CPU; longest {longest:.3f} s; longest choice {choice:.3f} s; "
        f"{errors(found, motion, centre)}"
    )


def real_image(count=40):
    """nibabel's sample of a real EPI scan, moved by splines of the fifth order."""
    image = nib.load(Path(nib.__file__).parent / "tests" / "data" / "example4d.nii.gz")
    reference, rng = (
        Volume(image.get_fdata(dtype="f4")[..., 0], image.affine),
        np.random.default_rng(0),
    )
    realigner, found = Realigner(reference), []
    motion = rng.normal(0, 0.5, (count, 6)) / [1, 1, 1, 60, 60, 60]
    for moved in motion:
        back = np.linalg.inv(to_matrix(moved, realigner.centre) @ image.affine) @ image.affine
        values = ndimage.affine_transform(reference.values, back, order=5, mode="nearest")
        noisy = Volume(rng.normal(values, 10).astype("f4"), image.affine)
        found.append(realigner.estimate(noisy, np.zeros(6))[0])
    return f"real EPI, {count} positions: {errors(found, motion, realigner.centre)}"


def replays(root):
    pairs = [haxby.replay(run, root / str(run)) for run in range(1, 13)]
    ours, offline = np.hstack([(events["contrast"], own) for events, own in pairs])
    return (
        f"Haxby, {len(ours)} blocks: r = {np.corrcoef(ours, offline)[0, 1]:.6f}, largest difference "
        f"{np.abs(ours - offline).max():.4f}% of the signal, SD of the contrasts {offline.std():.3f}%"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("--blocks", type=int, default=10)
    given = parser.parse_args()
    cases = [lambda root, kind=kind: scan(root, kind, given.blocks) for kind in FORMATS]
    for case in (*cases, lambda root: real_image(), *[replays] * haxby.HAXBY.is_dir()):
        with (
            tempfile.TemporaryDirectory(dir=given.work_dir) as root,
            threadpool_limits(1),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            line = case(Path(root))
        print(line, flush=True)
