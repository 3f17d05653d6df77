import datetime
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from rest2task_app.models.sidedness import Sides
from rest2task_app.reports.content import ParticipantContent
from rest2task_app.reports.participant import participant_report
from rest2task_app.reports.participant_charts import laterality_curve
from rest2task_app.signal.frame import Frame
from rest2task_app.signal.maps import Atlas, Contrast
from rest2task_app.signal.outline import PlacedLesion, Shape
from rest2task_app.signal.warp import Correspondence
from rest2task_app.stats.sides import IndexEstimate
from rest2task_app.stats.verdict import Check, Verdict
from rest2task_app.study.head import Head
from rest2task_app.study.plan import PlacedMap, Plan, SourceMap
from tests.reports import samples
from tests.reports.samples import (
    HOSTILE,
    LATERALITY,
    LEFT_FRONT,
    RIGHT_BACK,
    Page,
    blob,
    with_prediction,
    with_session,
)
from tests.support import rest2task


@pytest.fixture(scope="module")
def content():
    grid = samples.volume()
    return samples.person(grid, blob(grid, LEFT_FRONT) + blob(grid, RIGHT_BACK, 3))


def page_of(content):
    return Page(participant_report(content))


def test_the_command_writes_a_report_with_the_verdict_first_and_the_model_card(
    newcomers, model, tmp_path
):
    options = "--model", model, "--participant-label", "a"
    result = rest2task(newcomers / "fmriprep", tmp_path, "participant", *options, reports=True)
    page = Page((tmp_path / "sub-a.html").read_text())
    headline = next(line for line in result.out.splitlines() if line.startswith("sub-a: "))
    assert page.text.index(headline.removeprefix("sub-a: ").partition(":")[0]) < page.text.index(
        "emotion/faces z map"
    )
    assert "trained on simulated data" in page.text[: page.text.index("Viewer")]
    assert page.text.count("research use") == 2  # on the screen, and at the head of printed pages
    assert "15 simulated people" in page.text
    assert page.text.count("Resting networks behind the difference") == 3
    page.check_self_contained()


def test_peaks_have_their_place_region_interval_and_difference(content):
    atlas = Atlas(np.where(content.grid.side < 0, 4, 9), {4: "Broca"})
    rows = page_of(replace(content, atlas=atlas)).rows
    assert [row for row in rows if row[0] in ("Left", "Right", "Midline")] == [
        ["Left", "-40, 24, 8 mm", "Broca", "Broca 100%", "6.00", "3.53 to 8.47", "2.00", "+4.00"],
        [
            "Right",
            "32, -40, 8 mm",
            "label 9",
            "label 9 100%",
            "3.00",
            "0.53 to 5.47",
            "1.00",
            "+2.00",
        ],
    ]


def test_a_tailored_map_claims_no_uncertainty_training_or_simulation(content):
    page = page_of(with_prediction(content, sd=None))
    assert "No model was trained" in page.text
    assert not page.pictures("Uncertainty (SD)")
    assert not any(word in page.text for word in ("simulated", "90% interval", "Laterality"))


def test_each_visit_has_a_verdict_above_all_maps(content):
    poor = Verdict((Check("coverage", "poor", "half"), Check("head motion", None, "not available")))
    second = replace(content.sessions[0], label="sub-01 ses-2", verdict=poor)
    page = page_of(
        replace(content, sessions=[*content.sessions, second], refusals=["ses-3 is short"])
    )
    top = page.text[: page.text.index("z map")]
    assert "sub-01: Read these maps with caution. All checks ! Caution usable rest only 4.0" in top
    assert "sub-01 ses-2: Do not rely on these maps. All checks ✕ Poor coverage half" in top
    assert "ses-3 is short" in top
    assert ["Not checked", "head motion", "not available"] in page.rows


def test_laterality_has_its_side_interval_chances_and_agreement(content):
    page = page_of(with_prediction(content, laterality=LATERALITY))
    assert ["language", "-0.62", "-0.91 to -0.23", "1%", "3%", "96%"] in page.rows
    for part in (
        "Laterality of language/story: right",
        "17 were measured on the left",
        "r = 0.71",
        "88% of people",
    ):
        assert part in page.text


def test_laterality_without_a_calibration_says_what_is_not_known(content):
    unknown = replace(LATERALITY, agreement=np.nan, same_side=np.nan, training=None)
    page = page_of(with_prediction(content, laterality=unknown))
    assert ["frontal", "-0.70", "not known"] in [row[:3] for row in page.rows]
    assert "cross-validation, estimated" not in page.text
    assert "nan" not in page.text.split()


@pytest.mark.parametrize(
    ("name", "changes", "told"),
    [
        ("hand", {}, ["right", "96% likely"]),
        ("hand", {"side": "undetermined"}, ["not given"]),
        ("hand", {"group_curve": np.zeros(10)}, ["not given"]),
        ("hand", {"region": "language"}, ["right", "96% likely (taken for a language map)"]),
        ("verbs", {"side": "undetermined", "estimate": IndexEstimate(0)}, ["undetermined", "Why."]),
    ],
)
def test_a_side_is_told_only_where_it_means_something(content, name, changes, told):
    laterality = replace(LATERALITY, **{"region": "cerebrum"} | changes)
    page = page_of(
        with_prediction(content, contrast=Contrast("t", name, "z"), laterality=laterality)
    )
    assert [f"t/{name}", "tailored", "! Caution", *told] in page.rows
    assert ("Laterality of" in page.text) == (told != ["not given"])
    assert ["frontal", "-0.70"] in [row[:2] for row in page.rows]  # a user's region, in any case


def test_measured_maps_are_named_by_what_tells_them_apart():
    side = LATERALITY.to_json()
    measured = {f"task-naming_run-{run}_space-Toy_contrast-a": side for run in (1, 2)}
    rows = page_of(ParticipantContent("01", "How.", measured=measured)).rows
    assert ["naming/a, run-2", "measured", "Not checked", "right", "96% likely"] in rows


def measured_near_a_lesion(content, task, values, sd=None):
    """The summary's row for a measured map, and its distances."""
    grid, contrast = content.grid, Contrast(task, "a", "z")
    frame = Frame.of_volumes(Correspondence.within(grid), [grid])
    inside = np.linalg.norm(frame.points - (-40, -16, 8), axis=1) < 9
    lesion = PlacedLesion("tumor", frame, inside, inside, Shape.of(inside, frame.grid))
    head = Head(content.space, frame, [lesion])
    source = SourceMap(
        contrast, "measured", grid, values, sd, Sides(grid).of_measured(values, contrast)
    )
    placed = PlacedMap.of(source, head, 3.0)
    plans = {"sub-01": Plan(head, [placed], [], Path("bold.nii"), [])}
    page = page_of(ParticipantContent("01", "How.", space=content.space, measured_plans=plans))
    return page.rows[1][3:], placed.distances[0]


@pytest.mark.parametrize(
    ("task", "height", "told"),
    [("naming", 12, "left"), ("naming", 0, "undetermined"), ("motor", 0, "not given")],
)
def test_a_task_that_shows_only_noise_is_not_called_bilateral(content, task, height, told):
    noise = np.random.default_rng(1).standard_normal(content.grid.size)
    row, _ = measured_near_a_lesion(content, task, noise + blob(content.grid, LEFT_FRONT, height))
    assert row[0] == told and ("the task may have failed" in row[1]) == (told == "undetermined")


def test_the_summary_makes_no_distance_look_safer_than_it_is(content):
    grid = content.grid
    values, sd = blob(grid, LEFT_FRONT), np.full(grid.size, 0.5)
    row, distances = measured_near_a_lesion(content, "naming", values, sd)
    low, high = map(int, re.search(r"could be (\d+) to (\d+)", row[-1]).groups())
    assert low <= distances.low[-1] < low + 1 and high - 1 < distances.high[-1] <= high
    assert "not mapped" not in row[-1]

    values[grid.points[:, 1] <= -16] = np.nan
    row, distances = measured_near_a_lesion(content, "naming", values, sd)
    assert f"{distances.unmapped:.0%} of its surroundings are not mapped" in row[-1]


def test_a_report_of_one_session_names_it(content):
    assert page_of(with_session(content, label="sub-01 ses-after")).text.count("ses-after") == 3


def test_the_date_can_be_taken_out_of_a_page():
    """The glm step does so, lest a report be set aside only because it is of an earlier day."""
    days = datetime.date(2031, 2, 3), datetime.date(2031, 2, 4)
    first, second = (
        participant_report(ParticipantContent("01", "How.", date=day)).replace(str(day), "")
        for day in days
    )
    assert first == second


def test_the_chart_of_laterality_has_left_above_right_and_breaks_where_it_has_no_index():
    chart = laterality_curve(replace(LATERALITY, curve=np.r_[-1, -1, np.nan, np.ones(7)]))
    own, group = chart.curves
    heights = [y for _, y in chart.points(own)]
    assert (
        heights[:2] == [chart.y.at(-1)] * 2 and heights[-1] < chart.points(group)[0][1] < heights[0]
    )
    assert chart.path(own).count("M") == 2 and chart.path(group).count("M") == 1


def test_networks_are_listed_by_share_at_their_peak_whatever_their_sign(content):
    grid = content.grid
    networks = np.stack([blob(grid, (0, 0, 0)), blob(grid, LEFT_FRONT), -blob(grid, RIGHT_BACK)])
    shares = np.array([-0.3, 0.2, 0.6])
    text = page_of(with_prediction(replace(content, networks=networks), contributions=shares)).text
    assert "language/story: network 3 (60%), network 2 (20%)." in text
    assert "Network 3 peak at 32, -40, 8 mm" in text and "Network 2 peak at -40, 24, 8 mm" in text
    assert "Network 1" not in text


def test_runs_that_were_left_out_or_have_no_motion_are_shown_as_such(content):
    runs = [samples.run_quality(name="bad", left_out="it shook"), samples.run_quality()]
    page = page_of(with_session(content, runs=runs))
    assert ["bad Left out: it shook", "2", "39 of 40", "0.0"] in page.rows
    assert ["rest_bold.nii.gz", "2", "39 of 40", "1.3"] in page.rows
    assert "Displacement" in page.text
    still = samples.run_quality(displacement=np.full(40, np.nan))
    assert "Displacement" not in page_of(with_session(content, runs=[still])).text


def test_designs_alone_make_the_report_of_the_glm_step():
    page = page_of(ParticipantContent("01", "How.", designs=[samples.design()]))
    assert [
        "faceVsHouse",
        "+1 \N{MULTIPLICATION SIGN} face -1 \N{MULTIPLICATION SIGN} house",
    ] in page.rows
    assert ">drift<" in page.chart("Design matrix")
    assert "predict" not in page.text and not page.named("script")


def test_hostile_text_stays_text(content):
    hostile = replace(
        with_session(
            with_prediction(
                content,
                contrast=Contrast("task", HOSTILE, HOSTILE),
                laterality=replace(LATERALITY, reason=f"reason {HOSTILE}"),
            ),
            label=f"sub-{HOSTILE}",
            runs=[samples.run_quality(name=f"run {HOSTILE}")],
            verdict=Verdict((Check("model", "poor", f"finding {HOSTILE}"),)),
        ),
        subject=HOSTILE,
        atlas=Atlas(np.ones(content.grid.size, int), {1: f"region {HOSTILE}"}),
        designs=[
            samples.design(f"design {HOSTILE}", "$\\x{$ <b>\x0b"),
            samples.design("other", HOSTILE),
        ],
        refusals=[f"refusal {HOSTILE}"],
        methods_text=f"methods {HOSTILE}",
    )
    page = page_of(hostile)
    page.check_inert()
    for start in (
        "sub-",
        "task/",
        "reason ",
        "run ",
        "finding ",
        "region ",
        "design ",
        "refusal ",
        "methods ",
    ):
        assert start + HOSTILE in page.text
    assert "$\\x{$ <b>" in ElementTree.fromstring(page.chart("Design matrix")).itertext()
