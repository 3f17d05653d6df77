"""The model of a run without a stats model: what its trial types are, and their contrasts."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import combinations

from rest2task_app.bids.events import TRIAL_TYPE, Events
from rest2task_app.bids.labels import LONGEST_LABEL, contrast_label
from rest2task_app.bids.terms import RESPONSE, Contrast, Terms, Weights, against_baseline
from rest2task_app.bids.variables import Variables
from rest2task_app.errors import InputError

MOST_PAIRED = 4  # conditions of a task that get all their differences, which are then six
UNNAMED = "n/a"
# Trial types are known by their words, in any case, without digits and without FILLERS.
BASELINE = {
    "fix",
    "fixation",
    "fixate",
    "crosshair",
    "rest",
    "resting",
    "baseline",
    "iti",
    "isi",
    "ibi",
    *("fixcross", "fixdot", "fixpoint", "fixationcross", "fixationdot", "fixationpoint"),
    *("fixblock", "fixationblock", "restblock", "restperiod"),
    *("intertrial", "interstimulus", "interblock", "intertrialinterval", "interstimulusinterval"),
}
BESIDE_BASELINE = {"dot", "point", "spot", "interval"}  # alone, these name conditions
NULL = {"null", "none", "nan", "na", "undefined"}
JUNK = {"junk", "garbage", "trash", "nuisance", "dummy", "discard", "discarded", "excluded"}
FRAMES = {"scan", "scans", "volume", "volumes", "frame", "frames"}  # as in dummy_scans
PAUSE = {
    "cross",
    "blank",
    "off",
    "pause",
    "break",
    "silence",
    "silent",
    "wait",
    "jitter",
    "nothing",
}
FILLERS = {
    *("block", "blocks", "trial", "trials", "event", "events", "period", "condition", "screen"),
    *("start", "end", "initial", "final", "first", "last", "pre", "post", "long", "short"),
}
CONTROLS = {
    *("control", "ctrl", "neutral", "scrambled", "scramble", "sham", "standard", "congruent"),
    *("nonword", "nonwords", "pseudoword", "pseudowords", *PAUSE),
}


def mapped_types(events: Events) -> list[str]:
    """List the trial types that get maps: all but the baseline and those of no interest."""
    named = sorted(set(events.kinds) - {""})
    return [kind for kind in named if not (_is_baseline(kind) or _is_nuisance(kind))]


def pauses(events: Events) -> list[str]:
    """List the trial types that are the baseline if modelling them would leave the run none."""
    kinds = sorted({kind or UNNAMED for kind in events.kinds})
    return [kind for kind in kinds if _consists_of(kind, NULL | PAUSE) or kind == UNNAMED]


def default_terms(
    variables: Variables, task_types: Collection[str], unmodelled: Collection[str] = ()
) -> Terms:
    """Model each trial type but the baseline, and contrast those of interest.

    `task_types` are the `mapped_types` of all the task's runs. `unmodelled` join the baseline.
    """
    events = variables.events
    if TRIAL_TYPE not in events.columns:
        raise InputError(
            f"{events.path} has no column '{TRIAL_TYPE}'; its first line has: "
            f"{', '.join(list(events.columns)[:12])}. Give that name to the column of "
            "conditions, or choose another column with --stats-model."
        )
    variables[TRIAL_TYPE] = variables.of_rows([kind or UNNAMED for kind in events.kinds])
    kinds = [name.removeprefix(f"{TRIAL_TYPE}.") for name in variables.factor(TRIAL_TYPE)]
    baseline = [kind for kind in kinds if _is_baseline(kind) or kind in unmodelled]
    mapped = [kind for kind in mapped_types(events) if kind not in baseline]
    if not task_types:  # a task of fixation alone is about fixation
        baseline, mapped = [], baseline
    conditions = {}
    for name in [_regressor(kind) for kind in kinds if kind not in baseline]:
        variables[name] = variables.with_response(name, RESPONSE)
        if condition := variables.condition(name):
            conditions[name] = condition
    contrasts: dict[str, Contrast] = dict(against_baseline(map(_regressor, mapped)))
    if len(set(task_types) - set(unmodelled)) <= MOST_PAIRED:
        contrasts |= _free(_differences(mapped), task_types)
    roles = {
        "taken as the baseline": baseline,
        "modelled, and given no map": [kind for kind in kinds if kind not in (*baseline, *mapped)],
    }
    notes = [f"trial types {role}: {', '.join(names)}" for role, names in roles.items() if names]
    return Terms(conditions, None, contrasts, notes)


def against_others(events: Events) -> dict[str, Weights]:
    """Contrast each trial type with the mean of the others, which needs no baseline."""
    kinds = mapped_types(events)
    contrasts = {
        _difference_name(kind, "others"): {
            _regressor(other): 1.0 if other == kind else -1 / (len(kinds) - 1) for other in kinds
        }
        for kind in kinds
    }
    return _free(contrasts, kinds) if len(kinds) > 1 else {}


def _differences(kinds: Sequence[str]) -> dict[str, Weights]:
    """Each pair once, in alphabetical order, but with a control condition second."""

    def place(kind: str) -> tuple[bool, str]:
        label = contrast_label(kind).lower()
        return bool(_words(kind) & CONTROLS) or label.startswith(("0back", "zeroback")), label

    return {
        _difference_name(first, second): {_regressor(first): 1.0, _regressor(second): -1.0}
        for first, second in combinations(sorted(kinds, key=place), 2)
    }


def _difference_name(first: str, second: str) -> str:
    longest = (LONGEST_LABEL - len("Minus")) // 2
    first, second = contrast_label(first, longest), contrast_label(second, longest)
    return f"{first}Minus{second[:1].upper()}{second[1:]}"


def _free(contrasts: dict[str, Weights], kinds: Iterable[str]) -> dict[str, Weights]:
    """A trial type keeps its name, should a difference have the same."""
    taken = {contrast_label(kind).lower() for kind in kinds}
    return {name: weights for name, weights in contrasts.items() if name.lower() not in taken}


def _regressor(kind: str) -> str:
    return f"{TRIAL_TYPE}.{kind}"


def _is_baseline(kind: str) -> bool:
    named_so = _words(kind) & BASELINE and _consists_of(
        kind, BASELINE | BESIDE_BASELINE | PAUSE | NULL
    )
    return bool(named_so) or kind == "+"


def _is_nuisance(kind: str) -> bool:
    named_so = _words(kind) & JUNK and _consists_of(kind, JUNK | NULL | FRAMES)
    return bool(named_so) or _consists_of(kind, NULL) or kind.lower() == UNNAMED


def _consists_of(kind: str, vocabulary: set[str]) -> bool:
    return bool(_words(kind)) and _words(kind) <= vocabulary


def _words(kind: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", kind)
    joined = re.sub(r"inter[\W_](?=trial|stimulus|block)", "inter", spaced.lower())
    return set(re.findall(r"[^\W\d_]+", joined)) - FILLERS
