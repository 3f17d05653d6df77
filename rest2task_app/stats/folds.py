"""Cross-validation folds that keep related people together."""

from collections import Counter
from collections.abc import Mapping

import numpy as np


def assign_folds(
    groups: Mapping[str, str], count: int, seed: int, share: float | None = None
) -> dict[str, int]:
    """Give each person a fold from 1 up, from each person's group. Fold sizes stay close.

    With `share`, a fold holds about that share of the people, and those left over get fold 0.
    """
    room = np.array([share] * count + [1 - count * share] if share else [1] * count)
    sizes = Counter(groups.values())
    names = sorted(sizes)
    shuffled = [names[at] for at in np.random.default_rng(seed).permutation(len(names))]
    filled, fold_of = np.zeros(len(room), int), {}
    for group in sorted(shuffled, key=lambda name: -sizes[name]):
        fold_of[group] = int((filled / room).argmin())
        filled[fold_of[group]] += sizes[group]
    return {subject: (fold_of[group] + 1) % (count + 1) for subject, group in groups.items()}
