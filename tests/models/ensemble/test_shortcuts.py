"""The ensemble's shortcuts against the long way: weighted sums, batches, cells and sampled locations."""

import pickle

import nibabel as nib
import numpy as np
import pytest

from rest2task_app.api import RestToTask
from rest2task_app.models import sample, sums
from rest2task_app.models.ensemble import basis, design
from rest2task_app.models.examples import Example, TrainingSet
from rest2task_app.runtime.workspace import Workspace
from rest2task_app.signal import cells
from rest2task_app.signal.grid import VolumeGrid
from rest2task_app.signal.matrices import maps_of, rest_of
from testdata.scoring import individual_r

SHAPE, FRAMES, NETWORKS = (20, 18, 14), 80, 6
GRID = VolumeGrid(np.arange(np.prod(SHAPE)), SHAPE, np.diag([2, 2, 2, 1.0]))


def person(seed):
    """Blobs that are moved and scaled as a whole: their rest, and a run's map."""
    rng, centres = np.random.default_rng(seed), np.random.default_rng(99).uniform(6, 26, (6, 1, 3))
    distances = ((GRID.geometry.points + rng.normal(0, 2, 3) - centres) ** 2).sum(2)
    networks = np.exp(-distances / 80) * rng.lognormal(0, 0.2, (NETWORKS, 1))
    series = rng.standard_normal((FRAMES, NETWORKS)) @ networks
    series += 0.5 * rng.standard_normal(series.shape)
    maps = np.linspace(-2, 3, NETWORKS) @ networks
    return nib.concat_images(list(map(GRID.image, series))), GRID.image(maps)


def fitted(X, y, fewest_locations):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cells, "FEWEST_LOCATIONS", fewest_locations)
        patch.setattr(basis, "NETWORKS", NETWORKS)
        return RestToTask(t_r=2).fit(X, y)


@pytest.fixture(scope="module")
def people():
    return list(zip(*map(person, range(14)), strict=True))


@pytest.fixture(scope="module")
def on_cells(people):
    return fitted(people[0][:8], people[1][:8], 0)


@pytest.fixture(scope="module")
def trial(people, on_cells):
    method = on_cells.bundle_.method
    features = [method.features(rest_of(run, GRID, 2)[0]) for run in people[0][:8]]
    maps = [maps_of(each, GRID) for each in people[1]]
    maps[3][..., ::7] = np.nan
    return method, [Example(str(at), features[at].copy, maps[at].copy) for at in range(8)]


def test_cells_predict_as_well_as_voxels(people, on_cells):
    X, y = people
    assert on_cells.bundle_.basis["cells"].max() + 1 == GRID.size // 8

    def rows(images):
        return np.array([np.asarray(image.dataobj).ravel() for image in images])

    coarse, fine = (rows(m.predict(X[8:])) for m in (on_cells, fitted(X[:8], y[:8], np.inf)))
    assert individual_r(coarse, fine) > 0.95
    assert individual_r(coarse, rows(y[8:])) > max(individual_r(fine, rows(y[8:])) - 0.02, 0.8)


def test_a_model_with_cells_is_saved_loaded_and_adapted(people, on_cells, tmp_path):
    X, y = people
    on_cells.save(tmp_path / "model")
    loaded = RestToTask.load(tmp_path / "model", t_r=2)
    before, after = (model.predict(X[13:])[0].get_fdata() for model in (on_cells, loaded))
    np.testing.assert_allclose(after, before, atol=1e-5)
    adapted = loaded.adapt(X[8:11], y[8:11]).predict(X[13:])[0].get_fdata()
    assert 0.9 < np.corrcoef(adapted.ravel(), before.ravel())[0, 1] < 1


def test_a_sample_too_large_to_keep_is_reduced_again_to_the_same(people, monkeypatch):
    rests, passes = [rest_of(run, GRID, 2)[0] for run in people[0][:3]], []

    def each(function):
        passes.append(function)
        return map(function, rests)

    def series():
        return [rest.series for rest in sample.RestSample(GRID, each).reduced.rests()]

    kept = series()
    assert len(passes) == 1
    monkeypatch.setattr(sample, "MOST_KEPT_BYTES", 1.5 * 2 * FRAMES * GRID.size)  # for one person
    np.testing.assert_array_equal(series(), kept)
    assert len(passes) == 1 + 2


def test_a_weighted_sum_is_that_of_the_views_written_out(trial, on_cells):
    method, examples = trial
    group = on_cells.bundle_.fit.weights["group"]
    prepared = method.views.prepare(np.vstack([group, group[:, ::-1]]))
    views = method.views.of(prepared, examples[0].features())
    written = views.at(slice(None))
    coefficients = np.random.default_rng(0).standard_normal(written.shape[:2])
    expected = np.einsum("cn,cnv->cv", coefficients, written)
    np.testing.assert_allclose(views.weighted(coefficients), expected, atol=1e-3)
    np.testing.assert_allclose(views.at(slice(None, None, 7)), written[..., ::7], atol=1e-5)


def test_the_normal_equations_are_those_of_views_centred_in_each_half(trial):
    method, examples = trial
    training = TrainingSet.of(examples, Workspace(), sums.here(method))
    own = method.design(training, np.ones((1, 1)), np.full_like(training.mean, 2))
    views = np.array(
        [own.views(method.views, *e, slice(None))[0] for e in training.examples], float
    )
    maps = np.array([own.differences(example) for example in examples])
    views, folds = np.where(np.isfinite(maps), 2 * views, np.nan), np.arange(8) % 5
    for half in (0, 1):
        views[folds % 2 == half, :-1] -= np.nanmean(views[folds % 2 == half, :-1], 0)
    views, maps = np.nan_to_num(views), np.nan_to_num(maps)
    for fold, (gram, moment) in enumerate(zip(*own.normal_equations(training), strict=True)):
        x, y = np.hstack(views[folds == fold]), maps[folds == fold].ravel()
        np.testing.assert_allclose(gram[0], x @ x.T, rtol=1e-4, atol=1e-3)
        np.testing.assert_allclose(moment[0], x @ y, rtol=1e-4, atol=1e-3)


def test_a_fit_is_the_same_in_batches_that_travel_to_workers(trial, monkeypatch):
    method, examples = trial
    whole, sizes = method.fit(examples).to_arrays(), []

    def spread(function, batches):
        sizes.extend(map(len, batches))
        return (pickle.loads(pickle.dumps(function))(method, batch) for batch in batches)

    monkeypatch.setattr(sums, "SMALLEST_BATCH", 1)
    for name, values in method.fit(examples, spread=spread).to_arrays().items():
        np.testing.assert_allclose(values, whole[name], atol=1e-5)
    assert set(sizes) == {1}


def test_a_sample_of_the_locations_gives_nearly_the_same_fit(trial, monkeypatch):
    method, examples = trial
    fits = [method.fit(examples)]
    monkeypatch.setattr(design, "REGRESSED_LOCATIONS", GRID.size // 9)
    fits.append(method.fit(examples))
    whole, sampled = (method.predict(fit, examples[0].features()) - fit.mean for fit in fits)
    assert 0.98 < np.corrcoef(whole, sampled)[0, 1] < 1 - 1e-6


@pytest.mark.parametrize(("contrasts", "most"), [(15, 10_000), (16, 5_000)])
def test_many_contrasts_need_fewer_locations(contrasts, most):
    assert 0.9 * most < len(range(91_282)[design.evenly(contrasts, 91_282)]) <= most
    assert len(range(most)[design.evenly(contrasts, most)]) == most
