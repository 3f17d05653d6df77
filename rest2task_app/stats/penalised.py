"""Ridge and L2 logistic regression on principal components, for many targets at once."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from rest2task_app.arrays import Array

EXPLAINED = 0.9
PENALTIES = np.logspace(-2, 2, 13)  # times the mean variance of the components
TOLERANCE = 1e-3  # of a step, in log odds
MOST_STEPS = 500


@dataclass(frozen=True)
class Components:
    """Those that explain 90% of the variance of the training people."""

    basis: Array  # people x components, orthonormal
    variances: Array  # sums of squares

    @classmethod
    def of(cls, gram: Array, floor: float = 0) -> "Components":
        """From the products of centred features. A variance up to `floor` is only rounding."""
        variances, basis = (v[..., ::-1] for v in linalg.eigh(gram, driver="evd"))
        variances = variances[variances > floor]
        count = np.count_nonzero(variances.cumsum() - variances <= EXPLAINED * variances.sum())
        return cls(np.ascontiguousarray(basis[:, :count], np.float32), variances[:count])

    def scores(self, products: Array) -> Array:
        """Other people on the scale of `basis`, from their products with the training people."""
        return np.asarray(products @ self.basis / self.variances, np.float32)

    def ridge(self, targets: Array) -> tuple[Array, Array]:
        """Intercepts and components x targets, from people x targets."""
        mean = targets.mean(0)
        projected, penalties = self._projected(targets - mean)
        return mean, projected / (1 + penalties)

    def logistic(self, labels: Array) -> tuple[Array, Array]:
        """The same for labels of 0 and 1, with the penalty that ridge regression chooses.

        The curvature is at most that of even odds, which is diagonal here. So a step takes two
        matrix products for all targets together, and momentum keeps the steps few.
        """
        subjects = len(labels)
        share = labels.mean(0).clip(0.5 / subjects, 1 - 0.5 / subjects)
        projected, penalties = self._projected(labels - labels.mean(0))
        penalties = np.vstack([0 * share, penalties * share * (1 - share)])
        design = np.column_stack([np.full(subjects, subjects**-0.5, np.float32), self.basis])
        start = np.log(share / (1 - share)) * subjects**0.5
        result = np.vstack([start, projected / (share * (1 - share) + penalties[1:])])
        pull = np.vstack([(share - 0.5) * subjects**0.5, projected])
        running, last, ahead = np.arange(len(share)), result.copy(), result.copy()
        for count in range(MOST_STEPS):
            fitted = design.T @ np.tanh(design @ (ahead / 2)) / 2
            step = (pull - fitted - penalties * ahead) / (0.25 + penalties)
            current = ahead + step
            ahead, last = current + count / (count + 3) * (current - last), current
            going = np.einsum("ct,ct->t", step, step) > subjects * TOLERANCE**2 / (count + 1)
            if 4 * going.sum() <= 3 * len(going):
                result[:, running] = current
                running, last, ahead, pull, penalties = (
                    v[..., going] for v in (running, last, ahead, pull, penalties)
                )
            if not len(running):
                break
        result[:, running] = last
        return result[0] * subjects**-0.5, result[1:]

    def _projected(self, centred: Array) -> tuple[Array, Array]:
        """Targets on the basis, and each one's penalties of the highest marginal likelihood."""
        projected = self.basis.T @ centred
        typical = self.variances.sum() / max(len(self.variances), 1)
        penalties = (PENALTIES[:, None] * typical / self.variances).astype(np.float32)
        left = np.einsum("pt,pt->t", centred, centred) - (1 / (1 + penalties)) @ projected**2
        deviance = (len(centred) - 1) * np.log(left.clip(1e-20))
        deviance += np.log1p(1 / penalties).sum(1, keepdims=True)
        return projected, penalties.T[:, deviance.argmin(0)]
