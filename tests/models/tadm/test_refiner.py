"""The second stage by itself."""

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from torch.utils.data import default_collate

from rest2task_app.errors import InputError
from rest2task_app.models.tadm import refiner
from rest2task_app.models.tadm.gan import Gan, correlation
from rest2task_app.runtime.workspace import Workspace
from testdata.scoring import individual_r


@pytest.fixture(scope="module")
def people():
    """The first stage gets the sign of one of three patterns wrong, and another one's size."""
    rng = np.random.default_rng(0)
    scores, patterns = rng.standard_normal((80, 2, 3)), rng.standard_normal((2, 3, 50))
    mean = rng.normal(1, 2, (2, 50))
    maps = mean + np.einsum("pck,ckv->pcv", scores, patterns) + rng.normal(0, 0.3, (80, 2, 50))
    first = np.einsum("pck,ckv->pcv", scores * [1, -1, 0.2], patterns)
    return tuple(own.astype(np.float32) for own in (first, maps, mean))


def batch_of(people, options):
    first, maps, mean = people
    space = refiner._space(first, maps, mean, np.arange(60), options)
    constant = space.embed(np.full_like(mean, 50**-0.5))
    samples = [refiner._sample(space, first[i], maps[i], mean, constant) for i in range(70, 80)]
    return space, default_collate(samples)


def test_components_are_scikit_learns_and_zero_beyond_the_rank(people):
    deviations = people[1][:8, 0] - people[1][:8, 0].mean(0)
    found = refiner.principal_components(deviations, 8)
    np.testing.assert_allclose(
        np.abs(found[:7] @ PCA(7).fit(deviations).components_.T), np.eye(7), atol=1e-3
    )
    assert not found[7].any()


@pytest.mark.parametrize(
    "change", [{"components": 5}, {"remainder": False}, {"pca": False}], ids=str
)
def test_the_correlation_in_the_loss_is_that_of_whole_maps(people, small, change):
    (first, maps, mean), (space, batch) = (
        people,
        batch_of(people, small({"refiner": change}).refiner),
    )
    step = torch.randn(batch["first"].shape, generator=torch.Generator().manual_seed(0))
    whole = mean + space.start(first[70]) + space.expand(step[0].numpy() * space.arrays["unit"])
    expected = [np.corrcoef(*pair)[0, 1] for pair in zip(whole, maps[70], strict=True)]
    np.testing.assert_allclose(correlation(step, batch)[0], expected, atol=1e-4)


def test_the_discriminator_learns_only_from_its_own_loss_and_after_pretraining(people, small):
    def gradients(epoch, adversarial):
        options = small(
            {"refiner": {"components": 5, "loss": {"adversarial": adversarial}}}
        ).refiner
        torch.manual_seed(0)
        gan = Gan(2, 5, options)
        for weight in gan.discriminator.parameters():
            torch.nn.init.normal_(weight)
        gan(batch_of(people, options)[1], epoch).backward()
        return [torch.cat([p.grad.flatten() for p in own.parameters()]) for own in gan.children()]

    early, early_without, late, late_without = (gradients(e, a) for e in (2, 3) for a in (1, 0))
    assert torch.equal(early[0], early_without[0])
    assert not early[1].any()
    assert not torch.allclose(late[0], late_without[0])
    assert late[1].any()
    assert torch.equal(late[1], late_without[1])


def test_a_systematic_error_of_the_first_stage_is_corrected(people, small):
    first, maps, mean = people
    training = {"epochs": 40, "learning_rate": 1e-2}
    options = small({"refiner": {"training": training}}).refiner
    validating = np.arange(60) >= 48
    arrays, curve = refiner.learn_refiner(
        first[:60], maps[:60], mean, validating, options, Workspace()
    )
    refined = np.array([own + refiner.Refiner(arrays, options).change(own) for own in first[60:]])
    assert individual_r(first[60:], maps[60:]) < 0.3
    assert individual_r(refined, maps[60:]) > 0.75
    assert curve[-1, 1] < curve[0, 1] / 2


def test_training_stops_when_validation_no_longer_improves(people, small):
    first, maps, mean = people
    training = {"epochs": 60, "learning_rate": 0.02, "patience": 2}
    options = small({"refiner": {"training": training}}).refiner
    unrelated = np.roll(first, 1, axis=0)[:20]
    _, curve = refiner.learn_refiner(
        unrelated, maps[:20], mean, np.arange(20) >= 14, options, Workspace()
    )
    assert len(curve) == 3 + np.argmin(curve[3:, 1]) + 1 + 2 < 60


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pretraining": 10}, "less than training.epochs"),
        (
            {"loss": dict.fromkeys(["adversarial", "reconstruction", "correlation", "cosine"], 0)},
            "At least one",
        ),
    ],
)
def test_settings_under_which_nothing_is_learned_are_refused(small, change, message):
    with pytest.raises(InputError, match=message):
        small({"refiner": change})
