"""Regional weights against scikit-learn, and the design against the maps that it must not hold."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from rest2task_app.models.ensemble import regional
from rest2task_app.models.ensemble.regional import (
    Regions,
    faded,
    fit_regions,
    profile_features,
    regional_terms,
)
from rest2task_app.models.examples import Example, TrainingSet
from rest2task_app.models.sums import here, sums_by_part
from rest2task_app.runtime.workspace import Workspace
from rest2task_app.signal.cells import Cells
from rest2task_app.signal.geometry import VoxelGeometry
from rest2task_app.signal.matrices import maps_of, rest_of

PEOPLE, SIZE, MODES = 15, 400, 3
LABELS = np.arange(SIZE) // 200
REGIONS = Regions.from_arrays(
    {"shares": np.ones(SIZE), "places": np.stack([LABELS, np.arange(SIZE)])}
)
PLANTED = np.array([[1.0, 0, -2], [-1, 3, 0]])  # of each region


@pytest.fixture(scope="module")
def people():
    """Profiles and maps (people x locations), each with a part that all people share."""
    rng = np.random.default_rng(0)
    profiles = rng.standard_normal((PEOPLE, SIZE, MODES)) + rng.standard_normal((SIZE, MODES))
    profiles = profiles.astype(np.float32)
    maps = (profiles * PLANTED[LABELS]).sum(2) + rng.standard_normal((PEOPLE, SIZE))
    return profiles, maps + 5 * rng.standard_normal(SIZE)


def fitted(profiles, maps):
    differences = (maps - np.nanmean(maps, 0))[:, None]
    examples = [
        (Example(str(at), profile_features(profiles[at], REGIONS).copy, own.copy), at % 5)
        for at, own in enumerate(differences)
    ]

    def terms(regions, example, fold):
        return regional_terms(regions, example, example.runs())

    return fit_regions(REGIONS, sums_by_part(here(REGIONS), terms, examples, 5))


def test_each_region_has_its_own_ridge_regression(people):
    profiles, maps = (values - values.mean(0) for values in people)
    weights = fitted(*people).weights[:, 0]
    for region in (0, 1):
        design = profiles[:, region == LABELS].reshape(-1, MODES)
        ridge = Ridge(regional.RIDGE * profiles.var() * len(design), fit_intercept=False)
        expected = ridge.fit(design, maps[:, region == LABELS].ravel()).coef_
        np.testing.assert_allclose(weights[region], expected, atol=1e-4)
    np.testing.assert_allclose(weights * (1 + regional.RIDGE), PLANTED, atol=0.1)


def test_a_folds_own_maps_do_not_enter_its_inner_weights(people):
    profiles, maps = people
    changed = maps.copy()
    changed[2::5] = 10 * profiles[2::5, :, 0]
    before, after = fitted(profiles, maps).inner, fitted(profiles, changed).inner
    np.testing.assert_allclose(after[2], before[2], atol=1e-4)
    assert np.abs(after[0] - before[0]).max() > 1


def test_parcels_fade_into_each_other_at_their_border():
    voxels = np.argwhere(np.ones((30, 2, 2)))
    labels = 1 + (voxels[:, 0] >= 15)
    cells = Cells(VoxelGeometry(voxels, np.diag([2, 2, 2, 1.0])))
    regions = Regions.from_arrays(faded(labels, cells))
    first = regions.spreading.toarray()[::4, 0]
    assert (first[:10] == 1).all() and (first[20:] == 0).all() and (np.diff(first) <= 0).all()
    assert first[14] + first[15] == pytest.approx(1) and 0.5 < first[14] < 0.6
    np.testing.assert_allclose(regions.smooth(np.full((1, 120), 7.0)), 7, rtol=1e-5)


@pytest.mark.parametrize("cohort", ["parcels"], indirect=True)
def test_a_persons_own_map_does_not_enter_their_views(cohort):
    method = cohort.model("ensemble").fit(cohort.X[:6], cohort.y[:6]).bundle_.method
    features = [method.features(rest_of(run, method.grid, 1.5)[0]) for run in cohort.X[:6]]

    def views(y):
        maps = [maps_of(runs, method.grid) for runs in y]
        examples = [Example(str(at), features[at].copy, maps[at].copy) for at in range(6)]
        training = TrainingSet.of(examples, Workspace(), here(method))
        design = method.design(
            training, np.ones((len(training.mean), 1)), np.ones_like(training.mean)
        )
        return [design.views(method.views, *pair, slice(None)) for pair in training.examples]

    changed = cohort.y[:6].copy()
    changed[0] = cohort.y[20] * 5
    before, after = views(cohort.y[:6]), views(changed)
    np.testing.assert_allclose(after[0][:, :-1], before[0][:, :-1], atol=1e-4)
    assert np.abs(after[1] - before[1]).max() > 0.1


def test_no_own_map_enters_the_inner_weights_where_most_people_lack_a_contrast(people):
    profiles, maps = people[0], people[1].copy()
    maps[8:] = np.nan
    changed = maps.copy()
    changed[2] += 10 * profiles[9, :, 0]
    np.testing.assert_allclose(*(fitted(profiles, m).inner[2] for m in (maps, changed)), atol=1e-4)


def test_two_people_give_no_inner_weights(people):
    fit = fitted(people[0][:2], people[1][:2])
    assert fit.weights.any() and not fit.inner[:2].any()
