"""Who was left out of each step, and who was kept in spite of a check."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from rest2task_app.reports.wording import counted, listed, were

Exclusions = Sequence[Sequence[str]]  # each a participant's label and a reason
MOST_REASONS = 3  # that are given in the findings


def exclusion_findings(
    of_training: Exclusions, kept: Collection[str], of_steps: Mapping[str, Exclusions]
) -> list[str]:
    """Name who was left out, and why if the reasons are few.

    `kept` are the participants of the training, and `of_steps` has each later step by its name
    in a sentence.
    """
    wholly = [row for row in of_training if row[0] not in kept]
    partly = [row for row in of_training if row[0] in kept]
    steps = defaultdict(list)  # those that lack the same participants for the same reasons
    for step, rows in of_steps.items():
        steps[tuple(map(tuple, rows))].append(step)
    paragraphs = [
        _left_out(wholly, "{who} {were} left out."),
        _left_out(partly, "{who} had a session left out."),
        *(
            _left_out(rows, f"{{who}} {{were}} left out of some or all of {listed(names)}.")
            for rows, names in steps.items()
        ),
    ]
    return list(filter(None, paragraphs)) or ["Nobody was left out."]


def _left_out(rows: Exclusions, wording: str) -> str:
    labels: dict[str, dict[str, None]] = defaultdict(dict)  # by reason, in their order
    for label, reason in rows:
        labels[_gist(reason)][label] = None
    everybody = dict.fromkeys(label for label, _ in rows)
    if not everybody:
        return ""
    opening = wording.format(who=counted(len(everybody), "participant"), were=were(len(everybody)))
    if len(labels) > MOST_REASONS:
        label, reason = rows[0]
        return f"{opening[:-1]}: {listed(everybody)}. For example, {label}: {_gist(reason)}."
    return " ".join([opening, *(f"{listed(who)}: {reason}." for reason, who in labels.items())])


def _gist(reason: str) -> str:
    """Keep a reason's first sentence, without its advice, and of each path only the last part."""
    first = re.split(r"\.\s+(?=[A-Z])", reason, maxsplit=1)[0].removesuffix(".")
    return re.sub(r"(?<!\S)/\S*/", "", first)


def caution_findings(sample: pd.DataFrame) -> list[str]:
    """Count the sessions that were used although they did not pass every check."""
    if "cautions" not in sample or not (count := sample["cautions"].count()):
        return []
    used, passed = counted(len(sample), "session"), len(sample) - count
    opening = f"Of the {used} used, {f'{passed:,}' if passed else 'none'} passed every check."
    return [f"{opening} {failed_checks(sample['cautions'])}"]


def failed_checks(cautions: pd.Series) -> str:
    """Name the checks in a column of `cautions`, the commonest first."""
    counts = cautions.dropna().str.split(", ").explode().value_counts()
    checks = listed(f"{name} ({counted(count, 'session')})" for name, count in counts.items())
    return f"The {'concern is' if len(counts) == 1 else 'concerns are'} {checks}."
