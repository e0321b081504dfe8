"""Tests that the rows' contributions to some moments have mean zero, under any survey design."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from .._utils.arrays import Floats
from ..uncertainty.survey import SurveyDesign

ALPHA = 0.05  # for all the tests of one table together
MAX_DESIGN_EFFECT_DF = 1e6


class ScoreTest(NamedTuple):
    statistic: float
    df: int
    p_value: float  # NaN if df is 0


def run_score_test(
    contributions: Floats, design: SurveyDesign, min_variance: float = 1e-9, inflation: float = 1.0
) -> ScoreTest:
    """Directions of the (N, Q) `contributions` with a sum of squares below `min_variance` are not tested.

    Their variance is multiplied by `inflation`.
    Clusters may be fewer than Q, so the statistic of a simple sample is divided by the mean design effect.
    """
    values, vectors = np.linalg.eigh(contributions.T * design.weights @ contributions)
    is_tested = values > max(min_variance, 1e-9 * values.max(initial=0))
    whitened = contributions @ (vectors[:, is_tested] / np.sqrt(values[is_tested]))
    if not (df := int(is_tested.sum())):
        return ScoreTest(np.nan, 0, np.nan)
    totals = design.weights @ whitened
    wald = float(totals @ totals / inflation)
    if design.is_simple:
        return ScoreTest(wald, df, float(chdtrc(df, wald)))
    design_effect = float(design.compute_variances(whitened - totals / design.weights.sum()).mean())
    statistic = wald / (design_effect if design.clusters is None else max(design_effect, 1))
    denominator_df = np.clip(df * design.degrees_of_freedom, 1, MAX_DESIGN_EFFECT_DF)
    return ScoreTest(statistic, df, float(fdtrc(df, denominator_df, statistic / df)))


def adjust_p_values(p_values: Floats) -> Floats:
    """Holm's adjustment. NaN stands for no test.

    >>> adjust_p_values(np.array([0.04, np.nan, 0.01, 0.03])).tolist()
    [0.06, nan, 0.03, 0.06]
    """
    order = np.argsort(p_values)[: (~np.isnan(p_values)).sum()]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def remove_projection(values: Floats, regressors: Floats, weights: Floats) -> Floats:
    """The residuals of the weighted least-squares regression of (N, Q) `values` on (N, R) `regressors`."""
    normalized = regressors / np.sqrt(weights @ regressors**2 + 1e-9)
    weighted = normalized.T * weights
    return values - normalized @ (np.linalg.pinv(weighted @ normalized, 1e-9, hermitian=True) @ (weighted @ values))
