"""The sentences at the top of the group report say what was planted, and no more."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rest2task_app.reports.findings.cohort import language_findings, quality_findings
from rest2task_app.reports.findings.evaluation import (
    Outcome,
    contrast_findings,
    motion_findings,
    rank_contrasts,
    rival_findings,
)
from rest2task_app.reports.findings.fusion import fusion_findings
from rest2task_app.reports.findings.sample import caution_findings, exclusion_findings
from rest2task_app.reports.findings.traits import trait_findings
from tests.reports.group_samples import cohort, fusion, study, traits


def of_contrasts(content):
    return " ".join(contrast_findings(rank_contrasts(content.summary, "ensemble")))


def test_the_weakest_contrast_is_named_and_so_is_one_with_nothing_individual():
    assert of_contrasts(study({"t/a": 0.3, "t/b": 0.01, "t/c": 0.5})) == (
        "The weakest contrast is t/b (individual r = 0.01), and the strongest is t/c (0.50). "
        "The model beats the group mean in t/c and t/a. Nothing individual was predicted in t/b."
    )


def test_close_contrasts_are_not_told_apart_and_individual_is_not_better():
    said = of_contrasts(study({"t/a": 0.3, "t/b": 0.31}, gain=-0.02))
    assert "that order is uncertain" in said and "beats" not in said
    assert "In both contrasts, the predictions are individual, but not shown to fit better" in said


def test_a_study_with_nothing_individual_has_no_strongest_contrast_and_nothing_to_explain():
    content = study({"t/a": 0.0, "t/b": 0.015, "t/c": -0.01}, gain=0.05)
    assert of_contrasts(content) == "Nothing individual was predicted in any of the 3 contrasts."
    assert "nothing for motion to explain" in motion_findings(content.summary, "ensemble")[0]


@pytest.mark.parametrize(
    ("fit_p", "individual_p", "outcome"),
    [
        (0.01, 0.01, Outcome.BETTER),
        (0.06, 0.01, Outcome.INDIVIDUAL),
        (0.01, 0.06, Outcome.UNCERTAIN),
    ],
)
def test_a_contrast_must_survive_correction(fit_p, individual_p, outcome):
    tests = (pd.Series({"low": 0.1, "p_corrected": p}) for p in (fit_p, individual_p))
    assert Outcome.of(*tests) is outcome


@pytest.mark.parametrize(
    ("level", "relation"),
    [(0.3, "0.40 lower than"), (0.9, "0.20 higher than"), (0.7, "not clearly different from")],
)
def test_a_rival_is_better_or_worse_only_by_its_test(level, relation):
    summary = study({"t/a": level}).summary
    assert f"is {relation} that of a repeat" in rival_findings(summary, "ensemble", ["retest"])[0]
    opposite = {"0.40 lower than": "0.40 higher", "0.20 higher than": "0.20 lower"}
    assert opposite.get(relation, relation) in rival_findings(summary, "retest", ["ensemble"])[0]


@pytest.mark.parametrize(
    ("planted", "answer"),
    [
        ({"slope": 0.4}, "Motion may explain part of the accuracy"),
        ({"slope": -0.4}, "Motion is unlikely to explain the accuracy, which is lower"),
        ({}, "Motion is unlikely to explain the accuracy. Individual r is 0.30 in the half"),
        ({"people": 12}, "With only 12 participants, motion cannot be ruled out"),
        ({"people": 3, "spread": 0.001}, "Too few participants"),
    ],
)
def test_whether_motion_explains_accuracy(planted, answer):
    summary = study({"t/a": 0.3}, **planted).summary
    assert motion_findings(summary, "ensemble")[0].startswith(answer)


def test_unknown_motion_is_not_ruled_out_and_motion_in_the_task_is_told():
    summary = study({"t/a": 0.3}).summary
    motion = summary.motion.assign(task_rho=-0.6, task_p=0.002)
    summary = replace(summary, people=summary.people.assign(mean_fd=np.nan), motion=motion)
    (said,) = motion_findings(summary, "ensemble")
    assert "is not known, so it cannot be ruled out" in said
    assert "is lower in those who moved more during the task" in said and "p = 0.002" in said


def test_who_was_left_out_of_what_and_why():
    training = [
        ("sub-1", "/data/sub-1/rest.nii is cut short. Copy it."),
        ("sub-2", "ses-b: too short."),
    ]
    lacking = [("sub-3", "no age."), ("sub-4", "no age.")]
    assert exclusion_findings(training, {"sub-2"}, {"traits": lacking, "fusion": lacking}) == [
        "1 participant was left out. sub-1: rest.nii is cut short.",
        "1 participant had a session left out. sub-2: ses-b: too short.",
        "2 participants were left out of some or all of traits and fusion. sub-3 and sub-4: no age.",
    ]
    assert exclusion_findings((), (), {"traits": ()}) == ["Nobody was left out."]


@pytest.mark.parametrize(
    ("peaks", "direction"),
    [
        ((9, 9), "more activation where the weights are largest predicts a higher value."),
        ((-9, -9), "less activation where the weights are largest predicts a higher value."),
        ((9, -9), "the largest weights have both signs, so there is no one direction."),
    ],
)
def test_a_trait_is_told_with_its_source_and_direction(peaks, direction):
    """Sources with an r of 0.3 pass before correction, and not after."""
    found = {("ability", "measured", "hand"): 0.5, ("ability", "measured", "story"): 0.8}
    weights = np.array([*peaks, np.nan, *np.linspace(-1, 1, 98)])
    assert trait_findings(traits(found).tables, lambda _: weights) == [
        "'ability' was predicted better than chance from the measured maps (at best r = 0.80, with "
        "language/story), but not from the ensemble maps or head motion. "
        f"In language/story, {direction}",
        "'age' was not predicted better than chance.",
    ]


def test_motion_as_a_predictor_is_a_warning_and_only_tested_differences_are_told():
    pair = {"trait": "age", "maps": "ensemble"}
    compared = [
        pair | {"versus": "measured", "difference": -0.3, "p_corrected": 0.01},
        pair | {"versus": "motion", "difference": 0.3, "p_corrected": 0.06},
    ]
    content = traits({("age", "measured", "hand"): 0.7, ("age", "motion", None): 0.5}, compared)
    said = trait_findings(content.tables, content.read_map)[0]
    assert "and head motion (r = 0.50)" in said and "may reflect motion" in said
    assert said.endswith(
        "It was predicted better from the measured maps than from the ensemble maps."
    )


def test_a_component_is_told_with_the_group_that_has_more_of_it():
    (said,) = fusion_findings(fusion({(1, "story"): -1.2, (1, "hand"): 0.9}, isi=0.3).tables)
    assert said == (
        "IVA of the measured maps guided by 'atlas': The 'patient' group has less of component 1 "
        "(language) than the 'control' group, in language/story (Cohen's d = 1.20). The 'patient' "
        "group has more of component 1 (language) than the 'control' group, in motor/hand "
        "(Cohen's d = 0.90)."
    )
    assert "may not replicate" in fusion_findings(fusion({(2, "hand"): 1}, isi=0.3).tables)[0]
    assert fusion_findings(fusion({}).tables)[0].startswith("No component differs significantly")


@pytest.mark.parametrize(("component", "paragraphs"), [(1, 1), (2, 2)])
def test_kinds_of_map_share_a_finding_only_if_the_component_is_guided(component, paragraphs):
    fits = [fusion({(component, "hand"): 1}, maps=maps).tables for maps in ("measured", "ensemble")]
    tables = {name: pd.concat([fit[name] for fit in fits], ignore_index=True) for name in fits[0]}
    said = fusion_findings(tables)
    assert len(said) == paragraphs and ("measured and ensemble maps" in said[0]) == (component == 1)


@pytest.mark.parametrize(
    ("p", "claim"), [(0.01, "rises with 'iq'"), (0.4, "says nothing about this score")]
)
def test_a_difference_concerns_a_score_only_if_the_component_follows_it(p, claim):
    tables = fusion({(1, "hand"): 1}, fusion="tiva", reference="iq", similarity_p=p).tables
    (said,) = fusion_findings(tables)
    assert claim in said and "Cohen" not in said


def test_without_groups_no_difference_is_spoken_of():
    tables = fusion({}, group=None, p=np.nan, p_corrected=np.nan).tables
    assert fusion_findings(tables) == [
        "IVA of the measured maps guided by 'atlas' gave 2 components. The guided maps resemble "
        "their references by r = 0.80.",
        "No groups were compared.",
    ]


def test_sessions_that_were_kept_are_counted_by_check():
    sample = pd.DataFrame({"cautions": ["coverage, head motion", "head motion", None]})
    assert caution_findings(sample) == [
        "Of the 3 sessions used, 1 passed every check. The concerns are head motion (2 sessions) "
        "and coverage (1 session)."
    ]
    assert caution_findings(sample[2:]) == []


def test_language_is_known_by_the_names_that_the_participant_report_knows():
    sides = {"laterality_side_audio_story": ["left"], "laterality_side_motor_hand": ["right"]}
    assert language_findings(pd.DataFrame(sides)) == [
        "Of 1 session, the side of audio/story is left in 1."
    ]


def test_a_cohort_is_told_by_verdict_and_side():
    quality = cohort(20).quality
    assert quality_findings(quality) + language_findings(quality) == [
        "Of 20 participants, the verdict on the scan is good for 18 and poor for 2. The concern is "
        "head motion (2 sessions).",
        "The verdict is poor for sub-0000 and sub-0010.",
        "Of 20 sessions, the side of rest/language is left in 15 and right in 5.",
    ]
