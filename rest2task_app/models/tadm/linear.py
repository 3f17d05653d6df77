"""The linear regressors that the paper sets against support vectors, for many locations at once."""

import torch
from torch import Tensor

from rest2task_app.models.tadm.options import RegressionOptions

LEAST_PENALTY = 1e-8  # picks the shortest of the least-squares solutions
LASSO_ITERATIONS = 500


def solve(features: Tensor, targets: Tensor, options: RegressionOptions) -> tuple[Tensor, Tensor]:
    """Fit slopes and intercepts, from locations x people x features and locations x contrasts x people."""
    known = targets.isfinite()[..., None]
    count = known.sum(2, keepdim=True).clamp(min=1)
    x = features.double()[:, None] * known
    centre = x.sum(2, keepdim=True) / count
    x = (x - centre) * known
    gram, moment = x.mT @ x, x.mT @ targets.nan_to_num().double()[..., None]
    if options.regressor == "lasso":
        slopes = _lasso(gram / count, moment / count, options.lasso_penalty)
    else:
        penalty = options.ridge_penalty if options.regressor == "ridge" else LEAST_PENALTY
        gram.diagonal(0, 2, 3).add_(penalty)
        slopes = torch.linalg.solve(gram, moment)
    intercept = targets.nanmean(2).nan_to_num() - (centre @ slopes)[..., 0, 0]
    return slopes[..., 0].float(), intercept.float()


def _lasso(gram: Tensor, moment: Tensor, penalty: float) -> Tensor:
    """FISTA. The Frobenius norm bounds the largest eigenvalue, and so gives a safe step."""
    rate = 1 / torch.linalg.matrix_norm(gram, keepdim=True).clamp(min=1e-12)
    slopes = ahead = torch.zeros_like(moment)
    for step in range(LASSO_ITERATIONS):
        moved, before = ahead + rate * (moment - gram @ ahead), slopes
        slopes = moved - moved.clamp(-rate * penalty, rate * penalty)
        ahead = slopes + step / (step + 3) * (slopes - before)
    return slopes
