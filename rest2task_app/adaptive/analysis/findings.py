"""What a study found, in the sentences that open its report."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from rest2task_app.adaptive.analysis.group import Group
from rest2task_app.adaptive.analysis.projection import (
    BEYOND_EXPECTED,
    FEWEST_SUBJECTS,
    SIMILARITY,
    Projection,
)
from rest2task_app.reports.page import chance, number
from rest2task_app.reports.wording import counted, listed

ALPHA = 0.05
FEWEST_TO_REJECT = 6  # participants, whose sign flips can give a two-sided p below ALPHA


def findings(
    group: Group, projection: Projection | None, tables: Mapping[str, pd.DataFrame]
) -> dict[str, str]:
    """Answer each question about the study, under its heading. `tables` are those written."""
    answers = {"How clear the best task is": _lead(group)}
    if projection:
        answers["Where in the brain"] = _regions(projection, len(group.subjects))
        answers["Across the task space"] = _trends(tables["mixed"], group.space.axes)
    else:
        answers["Tests"] = iter([f"None was run: they need {FEWEST_SUBJECTS} participants."])
    answers["Runs"] = _runs(tables["runs"], group)
    return {heading: " ".join(sentences) for heading, sentences in answers.items()}


def _lead(group: Group) -> Iterator[str]:
    belief, names = group.belief, group.space.names
    best, second = np.argsort(-belief.mean, kind="stable")[:2]
    yield (
        f"The probability that {names[best]} is the best of the {len(names)} tasks is "
        f"{chance(belief.chances[best])}. Second is {names[second]}, with a contrast "
        f"of {number(belief.mean[second], '.2f')}%."
    )
    if (count := len(group.subjects)) > 1:
        agreeing = sum(estimate.argmax() == best for estimate in group.subjects.values())
        yield f"{names[best]} comes first in {agreeing} of the {count} participants."
    if belief.mean[best] <= 0:
        yield "No task is estimated to activate the target network more than the controls."


def _regions(projection: Projection, subjects: int) -> Iterator[str]:
    if subjects < FEWEST_TO_REJECT:
        yield f"No region can reach significance with fewer than {FEWEST_TO_REJECT} participants."
        return
    regions = projection.table()
    significant = regions[regions["p_corrected"] < ALPHA]
    rising, falling = (_places(significant, SIMILARITY, sign) for sign in (1, -1))
    if rising:
        yield f"The response rises with the contrast in {rising}."
    if falling:
        yield f"The response falls as the contrast rises in {falling}."
    if not (rising or falling):
        yield "No network's response follows the contrast significantly."
    if grid := projection.grid:
        voxels = (projection.tests[SIMILARITY].p[-grid.size :] < ALPHA).sum()
        yield f"Of {grid.size:,} voxels, {voxels:,} {'is' if voxels == 1 else 'are'} significant."
    if BEYOND_EXPECTED in projection.tests:
        # The test is of a difference in z, which means a closer fit only where z is positive.
        higher, lower = (_places(significant, BEYOND_EXPECTED, sign) for sign in (1, -1))
        versus = "with the group's estimate than with the experiment's expected values"
        if higher:
            yield f"The correlation is higher {versus} in {higher}."
        if lower:
            yield f"The correlation is lower {versus} in {lower}."
        if not (higher or lower):
            yield "The group's estimate and the experiment's expected values do not differ significantly in fit."


def _places(significant: pd.DataFrame, test: str, sign: int) -> str:
    """Name the networks in which a test has this sign, as a whole or in some cluster."""
    rows = significant[(significant["test"] == test) & (np.sign(significant["z"]) == sign)]
    return listed(
        f"{'' if 'whole' in set(regions) else 'part of '}the network {network}"
        for network, regions in rows.groupby("network", sort=False)["region"]
    )


def _trends(mixed: pd.DataFrame, axes: tuple[str, ...]) -> Iterator[str]:
    if mixed["p"].isna().all():
        yield "The mixed models could not be fitted."
        return
    significant = mixed[mixed["p"] < ALPHA]
    clauses = []
    for term, coefficient in zip(significant["term"], significant["coefficient"], strict=True):
        if term in axes:
            clauses.append(f"{'rises' if coefficient > 0 else 'falls'} along the axis {term}")
        elif (axis := term.removesuffix(" squared")) in axes:
            clauses.append(f"curves {'upwards' if coefficient > 0 else 'downwards'} along {axis}")
        else:
            clauses.append(f"shows an interaction of {term}")
    if clauses:
        yield f"The contrast {listed(clauses, most=len(clauses))} (p < {ALPHA}, not corrected)."
    else:
        yield "The contrast shows no significant trend along any axis."


def _runs(runs: pd.DataFrame, group: Group) -> Iterator[str]:
    included, outlier = runs["included"], runs["motion_outlier"]
    participants = counted(len(group.subjects), "participant")
    yield f"The analysis rests on {len(group.blocks):,} blocks from {participants}."
    for what, chosen in (
        ("Left out for too few measured blocks", ~included & ~outlier),
        ("Left out for head motion", ~included & outlier),
        ("Kept despite unusually large head motion", included & outlier),
    ):
        if chosen.any():
            yield f"{what}: {listed(runs['run'][chosen])}."
    if included.all():
        yield "No run was left out."
