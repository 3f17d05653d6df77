"""Mixed models of the contrast on the axes of the task space, compared by likelihood ratio."""

import itertools
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.regression.mixed_linear_model import MixedLM

from rest2task_app.adaptive.analysis.group import Group
from rest2task_app.adaptive.search.space import TaskSpace
from rest2task_app.arrays import Array

FEWEST_SUBJECTS = 3
COLUMNS = ["term", "coefficient", "chi2", "p"]


def mixed_models(group: Group) -> pd.DataFrame:
    """Test each term against the model without it.

    A linear term is tested among linear terms alone. The data are the measured blocks, and the
    tested term may vary between people.
    """
    if len(group.subjects) < FEWEST_SUBJECTS:
        return pd.DataFrame(columns=COLUMNS)
    terms = _terms(group.space)
    linear = terms[[axis for axis in group.space.axes if axis in terms]]
    rows = [
        (term, *_test(group.blocks, linear if term in linear else terms, term)) for term in terms
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _terms(space: TaskSpace) -> pd.DataFrame:
    """Tasks x terms. Each axis runs from -1 to 1."""
    axes = pd.DataFrame(2 * space.unit - 1, columns=space.axes)
    axes = axes.loc[:, axes.nunique() > 1]
    squares = {f"{name} squared": axes[name] ** 2 for name in axes if axes[name].nunique() > 2}
    products = {f"{a} by {b}": axes[a] * axes[b] for a, b in itertools.combinations(axes, 2)}
    return pd.concat([axes, pd.DataFrame(squares | products)], axis=1)


def _test(table: pd.DataFrame, terms: pd.DataFrame, term: str) -> tuple[float, ...]:
    values, block_terms = table["contrast"].to_numpy(), terms.iloc[table["task"]]
    design = np.column_stack(
        [np.ones(len(block_terms)), block_terms.drop(columns=term), block_terms[term]]
    )
    scale = values.std()
    if np.linalg.matrix_rank(design) < design.shape[1] or not scale:
        return np.nan, np.nan, np.nan
    random, subjects = design[:, [0, -1]], table["subject"].to_numpy()
    without, _ = _fit(values / scale, design[:, :-1], subjects, random)
    full, coefficient = _fit(values / scale, design, subjects, random)
    chi2 = float(np.maximum(2 * (full - without), 0))
    # With few people the chi-squared tail is too thin. This F is exact for a test of their slopes.
    count = len(np.unique(subjects))
    f = (count - 1) * np.expm1(chi2 / count)
    return coefficient * scale, chi2, float(stats.f.sf(f, 1, count - 1))


def _fit(values: Array, design: Array, subjects: Array, random: Array) -> tuple[float, float]:
    """The log likelihood and the last coefficient. Powell's method can end at a variance of 0."""
    with warnings.catch_warnings(action="ignore"):
        try:
            fit = MixedLM(values, design, subjects, random).fit(reml=False, method="powell")
        except (np.linalg.LinAlgError, ValueError):
            return np.nan, np.nan
        return (fit.llf, fit.fe_params[-1]) if np.isfinite(fit.llf) else (np.nan, np.nan)
