"""How often the interval of individual_r excludes 0, on real rest with other people's maps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rest2task_app.api import RestToTask
from rest2task_app.models.examples import Example
from rest2task_app.signal.matrices import rest_of
from rest2task_app.stats.folds import assign_folds
from rest2task_app.stats.summary import Dependence
from testdata.scoring import mean_r
from testdata.shared import SHARED

STUDIES = 400
FOLDS = 5
TR = 0.72


def null_intervals(_: Path) -> pd.DataFrame:
    """The ensemble in five folds on real/hcp30. A study of 15 has the maps of the other 15.

    The basis, which no task map enters, is learned once from everybody's rest.
    """
    rest = np.load(SHARED / "real/hcp30/rest.npy").astype(np.float32)
    maps = np.load(SHARED / "real/hcp30/task.npz")["maps"].astype(np.float32)
    method = RestToTask(t_r=TR).fit(list(rest), maps).bundle_.method
    features = [method.features(rest_of(run, method.grid, TR)[0]) for run in rest]
    rows = []
    for size in (15, 30):
        for study in range(STUDIES):
            order = np.random.default_rng([size, study]).permutation(len(rest))
            owners = order[size:] if size == 15 else np.roll(order, 1)
            with threadpool_limits(1):
                scores = _scores(method, [features[at] for at in order[:size]], maps[owners], study)
            overall = scores.groupby(["participant_id", "fold"], as_index=False).mean()
            one = scores[scores["contrast"] == study % maps.shape[1]]
            for name, part in (("all contrasts", overall), ("one contrast", one)):
                low, high = Dependence.of(part).interval(part.assign(group=part["participant_id"]))
                rows.append({"people": size, "of": name, "above 0": low > 0, "below 0": high < 0})
    groups = pd.DataFrame(rows).groupby(["people", "of"])
    return groups.mean().assign(studies=groups.size())


def _scores(method, features: Sequence[dict], maps: np.ndarray, seed: int) -> pd.DataFrame:
    labels = [f"{at:02d}" for at in range(len(maps))]
    folds = np.array([*assign_folds({label: label for label in labels}, FOLDS, seed).values()])
    examples = [
        Example(n, f.copy, m[None].copy, n) for n, f, m in zip(labels, features, maps, strict=True)
    ]
    rows = []
    for fold in range(1, FOLDS + 1):
        tested = np.flatnonzero(folds == fold)
        fit = method.fit([examples[at] for at in np.flatnonzero(folds != fold)])
        predicted = np.array([method.predict(fit, features[at]) for at in tested], float)
        deviations = predicted - predicted.mean(0), maps[tested] - maps[tested].mean(0)
        for at, ours, theirs in zip(tested, *deviations, strict=True):
            who = {"participant_id": labels[at], "fold": fold}
            rows += [
                who | {"contrast": k, "individual_r": mean_r(ours[k], theirs[k])}
                for k in range(len(ours))
            ]
    return pd.DataFrame(rows)
