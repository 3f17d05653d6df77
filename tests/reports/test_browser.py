"""The viewer of the participant report, in a real browser."""

import re
from dataclasses import replace

import numpy as np
import pytest
from nibabel.affines import from_matvec
from playwright.sync_api import expect

from rest2task_app.bids.anatomy import Anatomy
from rest2task_app.reports.participant import participant_report
from rest2task_app.signal.frame import Frame
from rest2task_app.signal.grid import VolumeGrid
from rest2task_app.signal.maps import Atlas, Contrast
from rest2task_app.signal.outline import PlacedLesion, Shape
from rest2task_app.signal.warp import Correspondence
from rest2task_app.study.head import T1W, Head
from rest2task_app.study.plan import PlacedMap, Plan
from tests.reports import samples
from tests.reports.browsing import CHROMIUM, opened, readout
from tests.reports.samples import HOSTILE, LEFT_FRONT, RIGHT_BACK, blob, person

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH to open the report in")


def pixels(canvas):
    rows = canvas.evaluate("""(canvas) => {
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        return copy.getImageData(0, 0, canvas.width, canvas.height).data.join();
    }""")
    return np.reshape(np.array(rows.split(","), int), (int(canvas.get_attribute("height")), -1, 4))[
        ..., :3
    ]


def click(canvas, across, down):
    size = canvas.bounding_box()
    canvas.click(position={"x": across * size["width"], "y": down * size["height"]})


def test_the_volume_viewer_follows_clicks_keys_peaks_and_controls(browser, tmp_path):
    grid = samples.volume()
    points = grid.geometry.points
    values = blob(grid, LEFT_FRONT) + blob(grid, RIGHT_BACK, 3)
    values[np.linalg.norm(points - (36, 32, 8), axis=1) < 18] = np.nan
    atlas = Atlas((grid.side > 0) * 1, {1: HOSTILE})
    with opened(
        browser, participant_report(replace(person(grid, values), atlas=atlas)), tmp_path
    ) as page:
        axial = page.locator(".views canvas").nth(2)
        place, *numbers = readout(page)
        assert place == "Left (-40, 24, 8 mm)" and numbers == ["6.00", "2.00", "4.00", "1.50"]
        drawn = pixels(axial)
        assert np.nonzero(samples.red(drawn[: len(drawn) // 2]))[1].max() < drawn.shape[1] / 2
        assert np.nonzero(samples.striped(drawn))[1].min() > drawn.shape[1] / 2
        assert page.locator(".views .axis").nth(2).locator("b").all_inner_texts() == ["L", "R"]

        click(axial, 0.3, 0.3)
        for _ in range(4):
            before = readout(page)
            page.keyboard.press("ArrowLeft")
            place, value, *_ = readout(page)
            mm = np.array(re.findall(r"-?\d+", place), float)
            assert place != before[0] and mm[0] < 0 < mm[1]
            nearest = np.linalg.norm(points - mm, axis=1).argmin()
            assert float(value) == pytest.approx(values[nearest], abs=0.006) and float(value) > 0.5

        click(axial, 0.77, 0.26)
        assert readout(page)[1:] == ["no value", "0.00", "no value", "no value"]
        click(axial, 0.02, 0.02)
        assert readout(page)[0].startswith("Outside the map")

        page.locator(".peaks").get_by_role("button", name="32, -40, 8 mm").click()
        expect(axial).to_be_focused()
        expect(axial).to_be_in_viewport()
        place, value, *_ = readout(page)
        assert place.startswith(f"Right, {HOSTILE}") and value == "3.00"

        page.keyboard.press("ArrowUp")
        assert "(32, -38, 8 mm)" in readout(page)[0]

        before, slider = pixels(axial), page.get_by_role("slider", name="Threshold", exact=True)
        slider.fill("2.5")
        assert (pixels(axial) != before).any() and samples.red(pixels(axial)).any()
        slider.fill("0")
        assert (pixels(axial) == before).all()
        page.get_by_label("Show").select_option("sd")
        assert (
            len(np.unique(pixels(axial)[len(before) // 2 :].reshape(-1, 3), axis=0)) == 2
        )  # one SD, and outside


def test_one_viewer_shows_each_contrast_of_each_session_up_to_its_peak(browser, tmp_path):
    grid = samples.volume()
    spike = blob(grid, LEFT_FRONT) + blob(grid, RIGHT_BACK, 22, mm=2)
    first = person(grid, blob(grid, LEFT_FRONT))
    second = samples.with_prediction(first, contrast=Contrast("motor", HOSTILE, "z"), values=spike)
    sessions = [*first.sessions, replace(second.sessions[0], label="ses-2")]
    with opened(browser, participant_report(replace(first, sessions=sessions)), tmp_path) as page:
        assert page.locator(".viewer").count() == 1 and readout(page)[1] == "6.00"
        name = f"motor/{HOSTILE} · ses-2"
        page.get_by_role("combobox", name="Contrast").select_option(label=name)
        expect(page.locator(".readout .value").first).to_have_text("22.0")
        axial = page.get_by_role("img", name=f"Prediction of {name}: Axial slice at z = 8 mm")
        expect(axial).to_have_accessible_description(re.compile("arrow keys"))

        assert float(page.inner_text(".high").removeprefix("≥")) < 10
        slider = page.get_by_role("slider", name="Threshold", exact=True)
        slider.press("End")
        assert slider.get_attribute("aria-valuetext") == "hides values smaller than 22.0"
        columns = np.nonzero(samples.red(drawn := pixels(axial)))[1]
        assert columns.min() > drawn.shape[1] / 2  # the peak is left, and nothing else

        for element in page.locator("#viewer :is(canvas, select, input, button)").all():
            expect(element).to_have_accessible_name(re.compile(r"\w\w"))


def test_the_cortex_viewer_names_the_parcel_under_the_pointer(browser, tmp_path):
    content = person(samples.parcels(), np.array([10.0, 20, 30, -40, 50]), np.full(5, 1.0))
    with opened(browser, participant_report(content), tmp_path) as page:
        left, right = (page.locator(".views canvas").nth(at) for at in (0, 1))
        assert readout(page)[0].startswith("Left, deep")
        click(left, 0.25, 0.5)
        assert readout(page) == ["Left, LF", "10.0", "1.0", "9.0", "1.5"]
        click(right, 0.25, 0.5)
        assert readout(page) == ["Right, RB", "-40.0", "1.0", "-41.0", "1.5"]
        page.get_by_role("group", name="Peaks").get_by_role("button", name="LB").click()
        expect(page.locator("canvas:focus")).to_have_accessible_name(re.compile("story: Left, "))
        cursor = page.locator("canvas:focus + .cursor")
        before = cursor.get_attribute("style")
        page.keyboard.press("ArrowDown")
        assert readout(page)[0] == "Left, LB" and cursor.get_attribute("style") != before


def test_the_viewer_draws_the_persons_own_image_and_outlines_the_lesion(browser, tmp_path):
    """The head lies 20 mm above the template. Its image is dark behind y = -20."""
    grid, lifted = samples.volume(), from_matvec(2 * np.eye(3), (-70, -70, -50))
    image = VolumeGrid(np.arange(71**3), (71,) * 3, lifted)
    own = Correspondence.within(image)
    frame = Frame.of_volumes(replace(own, nodes=own.nodes - (0, 0, 20)), [grid])
    shape = Shape.of(np.linalg.norm(image.points - (-20, -8, 28), axis=1) < 12, image)
    masked = np.linalg.norm(grid.points - (-20, -8, 8), axis=1) < 12
    dropout = np.linalg.norm(grid.points - (36, 32, 8), axis=1) < 18
    values = np.where(masked | dropout, np.nan, blob(grid, LEFT_FRONT))
    gap = masked[frame.origins(grid)]
    lesion = PlacedLesion("tumor", frame, gap, gap, shape)
    t1w = image.image(np.where(image.points[:, 1] < -20, 100, 900))
    head = Head(T1W, frame, [lesion], Anatomy(None, tmp_path / "T1w.nii"), t1w)
    content = person(grid, values)
    placed = PlacedMap.of(content.sessions[0].predictions[0].as_source("x", grid), head, None)
    plan = Plan(head, [placed], [], tmp_path / "bold.nii", [])
    with opened(
        browser,
        participant_report(samples.with_session(content, plan=plan, masked=masked)),
        tmp_path,
    ) as page:
        at_peak = np.array(re.findall(r"-?\d+", readout(page)[0]), float)
        assert at_peak == pytest.approx((-40, 24, 28), abs=2)
        drawn = pixels(page.locator(".views canvas").nth(2))
        rows, columns = np.nonzero((drawn == (255, 0, 220)).all(-1))
        assert np.ptp(rows) == np.ptp(columns) == pytest.approx(11, abs=1)
        middle = drawn.shape[1] // 2
        assert columns.mean() == pytest.approx(middle - 10, abs=1)
        assert np.nonzero(samples.striped(drawn))[1].min() > middle
        assert drawn[-12, middle].max() < 100 and drawn[12, middle].min() > 200
