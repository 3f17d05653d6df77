"""Contents of group reports, with planted results."""

from dataclasses import replace
from itertools import product
from unittest import mock

import numpy as np
import pandas as pd

from rest2task_app.derivatives.columns import COMPARISON_COLUMNS, FUSION_COLUMNS, TRAIT_COLUMNS
from rest2task_app.reports.cohort import CohortContent
from rest2task_app.reports.content import AnalysisContent, ExampleMaps, GroupContent
from rest2task_app.signal.maps import Contrast
from rest2task_app.stats import inference
from rest2task_app.stats.scores import DICE
from rest2task_app.stats.summary import Summary
from rest2task_app.study.quality import FIRST_COLUMNS
from tests.reports import samples

GRID = samples.volume()
PARTS = [("language", "story"), ("motor", "hand")]


def labels(count):
    return [f"sub-{at:04d}" for at in range(count)]


def study(individual, people=40, slope=0.0, gain=None, spread=0.05, grid=GRID):
    """An evaluation in which the ensemble has some individual r in each contrast, by its name.

    `slope` is how much more of it the participant who moved most has than the one who moved least.
    `gain` is that in r over the group mean; by default a tenth of individual r.
    """
    rng, moved = np.random.default_rng(0), np.linspace(0.1, 0.3, people)
    wobble = np.resize([1, -1, -1, 1], people)  # has a mean of 0, and no relation to motion
    who = pd.DataFrame({"participant_id": labels(people), "mean_fd": moved, "fold": 1})
    who = who.assign(group=who["participant_id"], others=[np.array([0.5, 0.6])] * people)
    who = who.assign(**{name: 0.5 + at / 50 for at, name in enumerate(DICE)})
    contrasts, rows = [Contrast(*name.split("/", 1), "z") for name in individual], []
    for contrast, level in zip(contrasts, individual.values(), strict=True):
        part = who.assign(task=contrast.task, contrast=contrast.name)
        r = rng.uniform(0.5, 0.8) + 0.03 * rng.standard_normal(people)
        own = level + slope * (moved - 0.2) / 0.2 + spread * wobble
        better = r + (level / 10 if gain is None else gain) + 0.01 * wobble
        rows += [
            part.assign(method="ensemble", r=better, individual_r=own),
            part.assign(method="groupmean", r=r, individual_r=0.0),
            part.assign(method="retest", r=r + 0.05, individual_r=0.7 - 0.05 * wobble),
        ]
    with mock.patch.object(inference, "RESAMPLES", 20):
        summary = Summary.of(pd.concat(rows), 0)
    measured = rng.standard_normal(grid.size)
    predicted = {"ensemble": measured / 2, "groupmean": measured / 3}
    return GroupContent(
        grid=grid,
        space=samples.space_of(grid),
        contrasts=contrasts,
        methods=["ensemble", "groupmean"],
        simulated=False,
        scheme="Everybody was held out once.",
        sample=who[["participant_id", "mean_fd"]].assign(session_id=None, minutes=6.0, coverage=1),
        summary=summary,
        matrices={(m, contrasts[0]): rng.random((8, 8)) for m in (*predicted, "retest")},
        examples=[ExampleMaps("sub-0000", contrasts[0], measured, predicted)],
    )


def with_thousands(content, count=3000):
    """Repeat a study's participants where the page lists or draws them, and leave out as many."""
    everybody, sample = labels(2 * count), content.sample
    picks, rng = np.arange(count) % len(sample), np.random.default_rng(0)
    sample = sample.iloc[picks].assign(participant_id=everybody[:count], verdict="caution")
    people = pd.concat(
        rows.iloc[picks].assign(participant_id=everybody[:count])
        for _, rows in content.summary.people.groupby("method")
    )
    people[["r", "individual_r", "mean_fd"]] *= rng.normal(1, 0.05, (len(people), 3))
    return replace(
        content,
        sample=sample.assign(cautions="head motion"),
        summary=replace(content.summary, people=people),
        exclusions=[(label, f"{label}.nii is cut short. Copy it.") for label in everybody[count:]],
    )


def analysis(name, tables, grid):
    values = np.random.default_rng(0).standard_normal(grid.size)
    space = samples.space_of(grid)
    return AnalysisContent(name, grid, space, False, tables, lambda _: values, (), "")


def traits(found, compared=(), names=("ability", "age"), parts=PARTS, grid=GRID):
    """`found` has the r of each (trait, maps, contrast) that beats chance after correction."""
    sets = [*product(["measured", "ensemble"], parts), ("motion", (None, None))]
    rows = [
        {"trait": trait, "maps": maps, "task": task, "contrast": contrast, "metric": "r", "n": 40}
        | {"value": found.get((trait, maps, contrast), 0.3), "p": 0.001, "splits": 20}
        | {"p_corrected": 0.01 if (trait, maps, contrast) in found else 0.06}
        | {"test_share": 0.2, "file": task and "weights.nii"}
        for trait, (maps, (task, contrast)) in product(names, sets)
    ]
    tables = {
        "traits": pd.DataFrame(rows, columns=[*TRAIT_COLUMNS]).astype({"level": object}),
        "traits_comparisons": pd.DataFrame(compared, columns=[*COMPARISON_COLUMNS]).astype(
            {"level": object}
        ),
    }
    return analysis("traits", tables, grid)


def fusion(found, isi=0.01, parts=PARTS, grid=GRID, people=40, **columns):
    """`found` has the d of each (component, contrast) that differs. The first has a reference."""
    key = {"fusion": "iva", "maps": "measured", "reference": "atlas"}
    key |= {name: value for name, value in columns.items() if name in key}
    places = [
        key | {"task": task, "contrast": contrast, "component": component}
        for component, (task, contrast) in product((1, 2), parts)
    ]
    rows = []
    for place in places:
        d = found.get((place["component"], place["contrast"]))
        test = {"d": d or 0.5, "t": 3 * (d or 0.5), "p": 0.01, "p_corrected": 0.02 if d else 0.06}
        guide = {"network": "language", "similarity": 0.8} if place["component"] == 1 else {}
        shared = {"order": 2, "n": people, "group": "patient", "versus": "control", "file": "c.nii"}
        rows.append(place | test | guide | shared | columns)
    who = pd.DataFrame({"participant_id": labels(people)})
    who["group"] = np.resize(["patient", "control"], people)
    profiles = pd.DataFrame(places).merge(who, how="cross")
    profiles["value"] = np.random.default_rng(0).standard_normal(len(profiles))
    tables = {
        "fusion": pd.DataFrame(rows, columns=[*FUSION_COLUMNS]),
        "fusion_orders": pd.DataFrame([key | {"order": 2, "cross_joint_isi": isi, "chosen": 1}]),
        "fusion_profiles": profiles,
    }
    return analysis("fusion", tables, grid)


def cohort(count=40):
    """Every tenth participant moved too much, and every fourth has language on the right."""
    rng, is_poor = np.random.default_rng(0), np.arange(count) % 10 == 0
    columns = {
        "participant_id": labels(count),
        "verdict": np.where(is_poor, "poor", "good"),
        "usable_minutes": rng.normal(8, 0.5, count),
        "motion": np.where(is_poor, 0.9, rng.uniform(0.1, 0.2, count)),
        "cautions": np.where(is_poor, "head motion", None),
        "stands_out": np.where(is_poor, "motion", None),
    }
    quality = pd.DataFrame(columns).reindex(columns=FIRST_COLUMNS)
    quality = quality.assign(
        check_head_motion=quality["verdict"],
        laterality_side_rest_language=np.where(np.arange(count) % 4, "left", "right"),
        laterality_index_rest_language=0.4,
    )
    return CohortContent(quality, False, [("sub-0000", "the verdict is poor. Scan again.")], "")
