"""A report of many contrasts stays small enough to mail, and quick to write."""

import json
import subprocess
import sys
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from rest2task_app.bids.anatomy import Anatomy
from rest2task_app.bids.spaces import Space
from rest2task_app.reports.painting import Scale
from rest2task_app.reports.participant import participant_report
from rest2task_app.reports.viewer import ViewedMaps, viewer_data
from rest2task_app.signal.grid import VolumeGrid, cifti_grid
from rest2task_app.signal.maps import Contrast
from rest2task_app.signal.mesh import STANDARD_VERTICES
from rest2task_app.study.head import Head
from rest2task_app.study.plan import PlacedMap, Plan
from tests.reports import samples
from tests.reports.browsing import SCREEN, needs_chromium, opened, readout


def ball(radius):
    """Voxels of 2 mm, in the box of the MNI152 template."""
    grid = VolumeGrid(np.arange(91 * 109 * 91), (91, 109, 91), MNI)
    return grid.subset(np.linalg.norm(grid.geometry.points - (0, -18, 10), axis=1) < radius)


def grayordinates():
    voxels = ball(40)
    mask = voxels.image(np.ones(voxels.size)).get_fdata() > 0
    deep = nib.cifti2.BrainModelAxis.from_mask(mask, "brain_stem", MNI)
    return cifti_grid(samples.cortex_axis(STANDARD_VERTICES) + deep)


def plan_on_t1w(grid, predictions, folder):
    """On a noisy image of 1.5 mm, the finest at which a report draws a person's own."""
    t1w = np.random.default_rng(0).normal(800, 80, (115, 135, 115)).astype(np.float32)
    affine = nib.affines.from_matvec(1.5 * np.eye(3), (-86, -118, -76))
    nib.Nifti1Image(t1w, affine).to_filename(path := folder / "T1w.nii")
    head = Head.on_t1w(Anatomy(None, path), [grid], [])
    maps = [PlacedMap.of(each.as_source("ensemble", grid), head, None) for each in predictions]
    return Plan(head, maps, [], path, [])


MNI = nib.affines.from_matvec(2 * np.eye(3), (-90, -126, -72))
GRIDS = {"MNI152NLin6Asym": (lambda: ball(77), 235_000), "fsLR": (grayordinates, 91_282)}


@pytest.mark.slow
@needs_chromium
@pytest.mark.parametrize(
    ("template", "on_t1w"), [("MNI152NLin6Asym", False), ("MNI152NLin6Asym", True), ("fsLR", False)]
)
def test_24_contrasts_take_one_viewer_and_under_10_megabytes(browser, tmp_path, template, on_t1w):
    make, least = GRIDS[template]
    grid, rng = make(), np.random.default_rng(0)
    assert grid.size >= least
    maps = grid.geometry.blur(rng.standard_normal((25, grid.size), np.float32), 2)
    maps *= 3 / maps.std()
    content = samples.person(grid, maps[0], space=Space(template, grid.kind))
    predictions = [
        replace(
            content.sessions[0].predictions[0],
            contrast=Contrast("task", f"contrast{at}", "z"),
            values=maps[at],
            group=maps[at + 1],
            sd=1 + rng.random(grid.size),
        )
        for at in range(24)
    ]
    plan = plan_on_t1w(grid, predictions, tmp_path) if on_t1w else None
    html = participant_report(samples.with_session(content, predictions=predictions, plan=plan))
    assert len(html.encode()) < 10e6
    with opened(browser, html, tmp_path) as page:
        assert page.locator(".viewer").count() == 1 and page.locator(".own").count() == 24
        assert page.locator("#summary").bounding_box()["height"] < SCREEN["height"]
        page.get_by_role("button", name="Open task/contrast23 in the viewer").click()
        page.locator("canvas:focus").wait_for()
        assert float(readout(page)[1]) == pytest.approx(maps[23].max(), abs=0.51)


def test_with_less_room_the_viewer_rounds_and_then_keeps_only_the_persons_maps():
    values = np.random.default_rng(0).standard_normal(5000)
    maps = {"prediction": values, "group": values / 2}
    scales = dict.fromkeys(maps, Scale("signed", -3, 3))
    contrasts = [ViewedMaps(maps, scales, dict.fromkeys(maps, "Title"), 2, 0, 0, {})] * 3
    details = []
    for room in (100_000, 42_000, 28_000, 17_000):
        data = viewer_data([], contrasts, room)
        assert len(json.dumps(data)) < room + 50
        layers = data["contrasts"][0]["layers"]
        details.append((len(layers), layers["prediction"]["step"]))
    assert details == [(2, 0.01), (2, 0.05), (1, 0.02), (1, 0.5)]


def test_a_report_without_designs_or_anatomy_loads_no_plotting_library():
    code = """
import sys
from rest2task_app.bids.spaces import Space
from rest2task_app.reports.participant import participant_report
from tests.reports import samples
grid = samples.volume()
space = Space("MNI152NLin6Asym", "volume")
participant_report(samples.person(grid, samples.blob(grid, (0, 0, 0)), space=space))
print(sorted({"matplotlib", "nilearn", "nireports", "scipy.stats"} & set(sys.modules)))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stderr
