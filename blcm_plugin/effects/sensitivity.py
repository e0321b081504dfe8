"""Bounds on the bias from an unobserved confounder of given strength.

The bias is at most S √(R²_outcome R²_treatment / (1 - R²_treatment)), where S² is the outcome's residual variance
times the mean square of the estimate's weights on the outcomes.
"""

import numpy as np

from .._utils.arrays import Floats
from .ordering import Adjustment
from .quantities import Quantity, compute_adjoints, compute_average
from .query import Estimand
from .regression import RIDGE
from .standardization import Standardization
from .terms import build_design


def compute_bias_scale(analysis: Standardization, estimand: Estimand, adjustment: Adjustment) -> float:
    """S for a total effect, in the effect's units."""
    query, data = analysis.query, analysis.data
    if query.is_zero(adjustment):
        return 0.0
    regression = analysis.regress_outcome(
        estimand.outcome_level, [query.treatment, *analysis.list_confounders(adjustment)]
    )
    gradient = compute_adjoints(analysis.estimate_effect(estimand, adjustment))[regression.coefficients]
    outcome, means = analysis.get_outcome(estimand.outcome_level).value, regression.predict_means().value
    weights, design = data.weights.value * ~np.isnan(outcome), build_design(regression.terms, data.states)
    hessian = design.compute_gram(weights * (means * (1 - means) if regression.is_logistic else 1))
    multipliers = np.linalg.solve(hessian + RIDGE * np.eye(len(hessian)), gradient)

    def compute_variance(values: Floats) -> float:
        deviations = Quantity(values) - compute_average(Quantity(values), Quantity(weights))
        return float(compute_average(deviations**2, Quantity(weights)).value)

    residual_variance = max(compute_variance(np.nan_to_num(outcome)) - compute_variance(means), 0)
    return float(
        np.sqrt(residual_variance * weights.sum() * (weights * design.compute_linear_predictor(multipliers) ** 2).sum())
    )


def compute_max_bias(scale: float, treatment_r2: Floats, outcome_r2: Floats) -> Floats:
    return scale * np.sqrt(outcome_r2 * treatment_r2 / (1 - treatment_r2))


def compute_robustness_value(effect: float, scale: float) -> float:
    """The R², with both the treatment and the outcome, at which `compute_max_bias` equals the effect."""
    ratio = (effect / scale) ** 2 if scale else 0.0
    return float((np.sqrt(ratio**2 + 4 * ratio) - ratio) / 2)
