"""The interval of individual_r, in studies whose real rest is paired with other people's maps."""

import numpy as np
import pandas as pd
import pytest

from rest2task_app.stats.summary import Dependence
from testdata.shared import SHARED
from tests.support import needs_shared

STUDIES, FOLDS = 400, 5


def held_out_scores(links, maps):
    """Kernel ridge regression of the maps on connectivity, scored within each fold."""
    folds, scores = np.arange(len(maps)) % FOLDS, np.empty(len(maps))
    for tested in folds == np.arange(FOLDS)[:, None]:
        kernel = links[:, ~tested]
        ridge = kernel[~tested] + np.eye((~tested).sum())
        weights = np.linalg.solve(ridge, maps[~tested] - maps[~tested].mean(0))
        ours, theirs = (m - m.mean(0) for m in (kernel[tested] @ weights, maps[tested]))
        scores[tested] = np.corrcoef(ours, theirs).diagonal(len(ours))
    labels = np.arange(len(maps)).astype(str)
    columns = {"participant_id": labels, "group": labels, "fold": folds + 1, "individual_r": scores}
    return pd.DataFrame(columns)


@needs_shared
@pytest.mark.parametrize("people", [15, 30])
def test_it_seldom_excludes_zero_by_chance(people):
    runs = np.load(SHARED / "real/hcp30/rest.npy").astype(np.float32)
    connectivity = np.array([np.corrcoef(run.T).ravel() for run in runs])
    links = np.corrcoef(connectivity - connectivity.mean(0))
    maps, excluded = np.load(SHARED / "real/hcp30/task.npz")["maps"].astype(float), 0
    for study in range(STUDIES):
        order = np.random.default_rng(study).permutation(len(runs))
        rest, owners = order[:people], np.roll(order, 15)[:people]
        scores = held_out_scores(links[np.ix_(rest, rest)], maps[owners, study % maps.shape[1]])
        low, high = Dependence.of(scores).interval(scores)
        excluded += not low < 0 < high
    assert excluded / STUDIES <= 0.07
