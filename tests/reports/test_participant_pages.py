"""What a reader of the participant report sees first, on a screen and on paper."""

import datetime
from dataclasses import replace

import numpy as np
import pypdfium2
import pytest

from rest2task_app import __version__
from rest2task_app.reports.participant import participant_report
from rest2task_app.signal.frame import Frame
from rest2task_app.signal.maps import Contrast
from rest2task_app.signal.outline import PlacedLesion, Shape
from rest2task_app.signal.warp import Correspondence
from rest2task_app.stats.sides import IndexEstimate
from rest2task_app.stats.verdict import Check, Verdict
from rest2task_app.study.head import Head
from rest2task_app.study.plan import PlacedMap, Plan, compare
from tests.reports import samples
from tests.reports.browsing import SCREEN, needs_chromium, opened
from tests.reports.samples import LATERALITY, LEFT_FRONT, RIGHT_BACK, STORY, blob

pytestmark = needs_chromium
FACES, HAND = Contrast("emotion", "faces", "z"), Contrast("motor", "hand", "z")
LESION = -40, -16, 8
GOOD, POOR = (Verdict((Check("model", level, f"it is {level}"),)) for level in ("good", "poor"))


@pytest.fixture(scope="module")
def patient(browser, tmp_path_factory):
    """Faces far from a tumour, a poor hand map that touches it, and language, which was measured too."""
    grid = samples.volume()
    content = samples.person(grid, blob(grid, LEFT_FRONT), date=datetime.date(2031, 2, 3))
    story = replace(content.sessions[0].predictions[0], laterality=LATERALITY, verdict=GOOD)
    uncalled = replace(LATERALITY, region="cerebrum", side="undetermined", parts={})
    predictions = [
        replace(story, contrast=FACES, values=blob(grid, RIGHT_BACK), laterality=uncalled),
        replace(story, contrast=HAND, values=blob(grid, LESION), laterality=uncalled, verdict=POOR),
        story,
    ]
    frame = Frame.of_volumes(Correspondence.within(grid), [grid])
    inside = np.linalg.norm(frame.points - LESION, axis=1) < 9
    lesion = PlacedLesion("tumor", frame, inside, inside, Shape.of(inside, frame.grid))
    head = Head(content.space, frame, [lesion])
    sources = [each.as_source("tailored", grid) for each in predictions]
    unsure = replace(LATERALITY, side="undetermined", estimate=IndexEstimate(0, -1, 1, 0.5, 0.3))
    sources.append(replace(sources[-1], desc="measured", verdict=None, laterality=unsure))
    maps = [PlacedMap.of(source, head, 3.0) for source in sources]
    folder = tmp_path_factory.mktemp("patient")
    plan = Plan(head, maps, compare(maps), folder / "bold.nii", [])
    verdict = Verdict.summary({each.name: each.verdict for each in predictions})
    content = samples.with_session(content, predictions=predictions, plan=plan, verdict=verdict)
    with opened(browser, participant_report(content), folder) as page:
        yield page, [placed.distances[0].nearest for placed in maps]


def test_the_first_screen_has_each_maps_side_certainty_and_distance(patient):
    page, (faces, _, story, _) = patient
    rows = [row.split("\t") for row in page.locator(".summary tbody tr").all_inner_texts()]
    assert [[cell.partition("(")[0].strip() for cell in row] for row in rows] == [
        ["language/story", "tailored", "✓ Good", "Right", "96% likely", f"{story:.1f} mm"],
        [
            *("language/story", "measured", "Not checked", "Undetermined"),
            *("50% left, 20% bilateral, 30% right", f"{story:.1f} mm"),
        ],
        ["motor/hand", "tailored", "✕ Poor", "not given", "touches it"],
        ["emotion/faces", "tailored", "✓ Good", "not given", f"{faces:.1f} mm"],
    ]
    assert " mm (could be " in rows[0][-1]
    assert 10 < story < 25 and faces > 40
    summary = page.locator("#summary")
    for text in ("2031-02-03", f"rest2task {__version__}", "research use", "Do not rely on some"):
        assert text in summary.inner_text()
    box = summary.bounding_box()
    assert box["y"] + box["height"] < SCREEN["height"]


def test_every_link_leads_somewhere_and_the_viewer_starts_on_language(patient):
    page, _ = patient
    targets = page.locator("a").evaluate_all("links => links.map((link) => link.hash)")
    assert targets and all(page.locator(target).count() == 1 for target in set(targets))
    assert page.inner_text("#viewer h2") == "Viewer language/story"


def test_every_heading_of_a_map_names_it_and_only_language_has_a_side(patient):
    page, _ = patient
    for number, contrast in enumerate((FACES, HAND, STORY), 1):
        parts = f"#map-1-{number} :is(h2, h3), #placed-1-{number} h3"
        headings = page.locator(parts).all_inner_texts()
        assert len(headings) >= 3 and all(str(contrast) in heading for heading in headings)
        text = page.inner_text(f"#map-1-{number}")
        assert ("Laterality" in text) == (contrast == STORY) and "undetermined" not in text


def test_a_poor_verdict_stands_above_each_picture_of_its_map_and_of_no_other(patient):
    page, _ = patient
    choice = page.get_by_label("Contrast")
    choice.select_option(label=str(HAND))
    for part in ("#map-1-2", "#placed-1-2", "#viewer"):
        warning = page.locator(part).get_by_text("Do not rely on this map").bounding_box()
        assert warning["y"] < page.locator(f"{part} .panel").first.bounding_box()["y"]
    choice.select_option(label=str(STORY))
    page.locator("#viewer .warning").wait_for(state="detached")
    assert page.get_by_text("Do not rely on this map").count() == 2


@pytest.mark.parametrize("landscape", [False, True])
def test_every_printed_page_has_the_warnings_and_no_picture_covers_text(patient, landscape):
    pdf = pypdfium2.PdfDocument(patient[0].pdf(format="A4", landscape=landscape))
    with_pictures = ""
    for sheet in pdf:
        text = sheet.get_textpage()
        words = " ".join(text.get_text_range().split())
        assert "Do not rely on some of these maps" in words and "for research use" in words
        assert "sub-01" in words and "2031-02-03" in words and "Viewer" not in words
        images = sheet.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE], max_depth=1)
        for left, bottom, right, top in (image.get_bounds() for image in images):
            assert 0 < left < right < sheet.get_width() and 0 < bottom < top < sheet.get_height()
            assert not text.get_text_bounded(left + 1, bottom + 1, right - 1, top - 1).strip()
            with_pictures += words
    assert all(f"{contrast} z map, tailored" in with_pictures for contrast in (FACES, HAND, STORY))
