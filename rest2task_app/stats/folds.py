"""Cross-validation folds that keep related people together, and give each fold its share of each site."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np


def assign_folds(
    groups: Mapping[str, str],
    count: int,
    seed: int,
    share: float | None = None,
    sites: Mapping[str, str] | None = None,
) -> dict[str, int]:
    """Give each person a fold from 1 up, from each person's group. Fold sizes stay close.

    With `share`, a fold holds about that share of the people, and those left over get fold 0.
    People are scored against others of their fold and site, so a small site is spread over only
    as many folds as it can give two people.
    """
    room = np.array([share] * count + [1 - count * share] if share else [1] * count)
    sizes = Counter(groups.values())
    names = sorted(sizes)
    shuffled = [names[at] for at in np.random.default_rng(seed).permutation(len(names))]
    site_of = {group: sites[subject] if sites else "" for subject, group in sorted(groups.items())}
    by_site = defaultdict(list)
    for group in sorted(shuffled, key=lambda name: -sizes[name]):
        by_site[site_of[group]].append(group)

    filled, fold_of = np.zeros(len(room), int), {}
    for theirs in sorted(by_site.values(), key=len, reverse=True):
        of_site = np.zeros(len(room))
        if len(by_site) > 1 and not share:
            spread = max(sum(sizes[group] for group in theirs) // 2, 1)
            of_site[np.argsort(filled, kind="stable")[spread:]] = np.inf
        for group in theirs:
            fold_of[group] = fold = int(np.lexsort((filled / room, of_site / room))[0])
            filled[fold] += sizes[group]
            of_site[fold] += sizes[group]
    return {subject: (fold_of[group] + 1) % (count + 1) for subject, group in groups.items()}
