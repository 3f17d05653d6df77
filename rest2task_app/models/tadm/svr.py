"""Many RBF support vector regressions at once: scikit-learn's `SVR`, solved by ADMM.

The dual problem is to minimise b'Kb / 2 - y'b + epsilon |b|, where sum(b) = 0 and |b| <= C. Each
iteration is one product with a matrix that all of a location's contrasts share, and a clip.
"""

import torch
from torch import Tensor

from rest2task_app.models.tadm.options import RegressionOptions

PENALTY = 0.5  # ADMM's, for C = 1 and targets of SD 1
RELAXATION = 1.7
TOLERANCE = 1e-5  # of a coefficient, for each person: among many, one matters less
LOOSEST = 2.5e-3
CHECK_EVERY = 10
MOST_ITERATIONS = 3000


def kernel(first: Tensor, second: Tensor, gamma: Tensor) -> Tensor:
    """Compute the kernel as locations x m x n, from locations x m x features and locations x n x features."""
    squares = first.square().sum(2, keepdim=True) + second.square().sum(2)[:, None]
    distances = squares.baddbmm_(first, second.mT, alpha=-2).clamp_(min=0)
    return distances.mul_(-gamma[:, None, None]).clamp_(min=-30).exp_()  # no slow subnormals


def solve(gram: Tensor, targets: Tensor, options: RegressionOptions) -> tuple[Tensor, Tensor]:
    """Fit dual coefficients and intercepts.

    Targets are locations x contrasts x people, NaN if unknown.
    """
    bound = options.c * targets.isfinite()
    dual = _dual(gram, targets.nan_to_num(), bound, options.epsilon, PENALTY / options.c)
    return dual, _intercept(targets - dual @ gram, options.epsilon)


def _dual(gram: Tensor, targets: Tensor, bound: Tensor, epsilon: float, penalty: float) -> Tensor:
    inverse = _constrained_inverse(gram, penalty)
    start, step = RELAXATION * targets @ inverse, inverse.mul_(RELAXATION * penalty)
    result, active = torch.zeros_like(targets), torch.arange(len(gram), device=gram.device)
    # The state is the coefficients plus the scaled multipliers.
    state, dual, threshold = torch.zeros_like(targets), torch.zeros_like(targets), epsilon / penalty
    tolerance = min(TOLERANCE * gram.shape[1], LOOSEST) * min(1 / penalty, 1)
    for _ in range(MOST_ITERATIONS // CHECK_EVERY):
        lowest = -bound
        for _ in range(CHECK_EVERY):
            change = torch.baddbmm(start, state.lerp(dual, 2), step).sub_(dual, alpha=RELAXATION)
            before, dual = dual, torch.nn.functional.softshrink(state.add_(change), threshold)
            dual.clamp_(lowest, bound)
        # The coefficients before their clipping, whose predictions settle much sooner.
        result[active] = before.add(change, alpha=1 / RELAXATION)
        going = change.abs().amax((1, 2)) > tolerance
        if not going.any():
            break
        if going.float().mean() < 0.7:
            active, start, step, state, dual, bound = (
                part[going] for part in (active, start, step, state, dual, bound)
            )
    return result


def _constrained_inverse(gram: Tensor, penalty: float) -> Tensor:
    """Solves (K + penalty I) b = q among the b that sum to 0."""
    identity = torch.eye(gram.shape[1], device=gram.device)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram + penalty * identity)).mT
    sums = inverse.sum(2, keepdim=True)
    return inverse.baddbmm_(sums, sums.mT / sums.sum(1, keepdim=True), alpha=-1)


def _intercept(residuals: Tensor, epsilon: float) -> Tensor:
    """The loss is least at the median of its kinks. Between two, libsvm too takes the middle."""
    kinks = torch.cat([residuals - epsilon, residuals + epsilon], 2)
    return ((kinks.nanmedian(2).values - (-kinks).nanmedian(2).values) / 2).nan_to_num()
