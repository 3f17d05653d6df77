"""The conditional GAN on embeddings (people x contrasts x components), and its four-part loss."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from rest2task_app.models.neural.task import Batch, Learner
from rest2task_app.models.tadm.options import RefinerOptions

BETAS = (0.5, 0.999)
TINY = 1e-12


class Perceptrons(nn.ModuleList):
    """One for each contrast. They start at an output of 0."""

    def __init__(self, contrasts: int, inputs: int, hidden: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        for _ in range(contrasts):
            layers = nn.Sequential()
            for narrow, wide in pairwise((inputs, *hidden)):
                layers += nn.Sequential(
                    nn.Linear(narrow, wide), nn.LayerNorm(wide), nn.LeakyReLU(0.2)
                )
            last = nn.Linear(hidden[-1], outputs, bias=False)
            nn.init.zeros_(last.weight)
            self.append(layers.append(last))

    def forward(self, values: Tensor) -> Tensor:
        return torch.stack([layer(values[:, at]) for at, layer in enumerate(self)], 1)


def generator(contrasts: int, components: int, options: RefinerOptions) -> Perceptrons:
    """Build the generator: from the first stage's embedding, scaled to unit size, to what is added to the embedding."""
    return Perceptrons(contrasts, components, options.hidden, components)


def correlation(step: Tensor, batch: Batch) -> Tensor:
    """Pearson's r between the measured map and the starting map plus `step` along the components.
    It needs only inner products of the maps, which `refiner.py` computes once."""
    product = batch["start_measured"] + (step * batch["along_measured"]).sum(2)
    energy = batch["start_start"] + (step * (2 * batch["along_start"] + step)).sum(2)
    energy = energy - (step * batch["along_constant"]).sum(2) ** 2
    return product * (energy * batch["measured_measured"]).clamp(min=TINY).rsqrt()


class Gan(Learner):
    """Both networks take their step at once, each from its own loss."""

    def __init__(self, contrasts: int, components: int, options: RefinerOptions) -> None:
        super().__init__()
        self.options, self.generator = options, generator(contrasts, components, options)
        self.discriminator = Perceptrons(contrasts, 2 * components, options.hidden, 1)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": list(module.parameters()), "betas": BETAS} for module in self.children()]

    def forward(self, batch: Batch, epoch: int) -> Tensor:
        weights, adversarial = self.options.loss, float(epoch >= self.options.pretraining)
        given = batch["given"] + self.options.noise * torch.randn_like(batch["given"])
        step = self.generator(given) * batch["used"]
        real, fake = batch["measured"], batch["first"] + step
        fixed = {
            name: parameter.detach() for name, parameter in self.discriminator.named_parameters()
        }
        fooled = functional_call(self.discriminator, fixed, torch.cat([given, fake], 2))[..., 0]
        # An embedding near 0, as from a first stage that found nothing, has no direction.
        cosine = functional.cosine_similarity(fake, real, 2, eps=0.1)
        loss = (
            weights.reconstruction * (fake - real).square().mean(2)
            + weights.correlation * (1 - correlation(step, batch))
            + adversarial * weights.adversarial * functional.softplus(-fooled)
            + adversarial * weights.cosine * (1 - cosine)
        )
        judged = self._misjudged(given, real, -1) + self._misjudged(given, fake.detach(), 1)
        # The discriminator's loss gives its gradient and is left out of the value that is reported.
        return _mean(loss + adversarial * (judged - judged.detach()), batch["known"]).mean()

    def _misjudged(self, given: Tensor, embedding: Tensor, sign: int) -> Tensor:
        return functional.softplus(
            sign * self.discriminator(torch.cat([given, embedding], 2))[..., 0]
        )

    def validate(self, batch: Batch) -> Tensor:
        step = self.generator(batch["given"]) * batch["used"]
        return _mean(1 - correlation(step, batch), batch["known"])


def _mean(values: Tensor, known: Tensor) -> Tensor:
    """Over the contrasts that each person has."""
    return (values * known).sum(1) / known.sum(1).clamp(min=1)
