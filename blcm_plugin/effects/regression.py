"""Linear and logistic regressions on completed data, as differentiable quantities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .._utils.arrays import Floats
from .completion import CompletedData
from .quantities import Quantity
from .terms import Term, build_design
from .variables import Variable

RIDGE = 0.01  # in rows; keeps the coefficients finite under separation
MAX_ITERATIONS = 40
MAX_STEP = 3.0  # in logits
NEWTON_TOLERANCE = 1e-4
FINITE_DIFFERENCE_STEP = 1e-3
MAX_UNDETERMINED_FRACTION = 0.3  # of a gradient's length, in directions that only the ridge determines


@dataclass(frozen=True, eq=False)
class Regression:
    data: CompletedData
    terms: Sequence[Term]
    is_logistic: bool
    coefficients: Quantity

    def predict_means(self, settings: Mapping[Variable, Quantity] | None = None) -> Quantity:
        """The mean at each point, with the variables in `settings` set to those values."""
        values = {variable: setting.value for variable, setting in (settings or {}).items()}
        estimated = {variable: setting for variable, setting in (settings or {}).items() if setting.inputs}
        linear = build_design(self.terms, self.data.states, values).compute_linear_predictor(self.coefficients.value)
        means, slopes = _apply_link(linear, self.is_logistic)

        def pull_back(adjoint: Floats) -> list[Floats]:
            adjoints = [build_design(self.terms, self.data.states, values).sum_points(adjoint * slopes).sum(axis=1)]
            for variable, setting in estimated.items():
                shifted = values | {variable: setting.value + FINITE_DIFFERENCE_STEP}
                change = (
                    build_design(self.terms, self.data.states, shifted).compute_linear_predictor(
                        self.coefficients.value
                    )
                    - linear
                )
                adjoints.append(adjoint * slopes * change / FINITE_DIFFERENCE_STEP)
            return adjoints

        return Quantity(means, (self.coefficients, *estimated.values()), pull_back)


def _apply_link(linear: Floats, is_logistic: bool) -> tuple[Floats, Floats | float]:
    """The means, and their derivatives in the linear predictor."""
    if not is_logistic:
        return linear, 1.0
    means = expit(linear)
    return means, means * (1 - means)


def fit_regression(
    data: CompletedData, terms: Sequence[Term], target: Quantity, is_logistic: bool, is_external: bool = False
) -> Regression:
    """Regress `target`, where it is not NaN, on `terms`.

    A target `is_external` if the posterior is not conditioned on it. It is then matched to each row's posterior
    mean of the regression function: maximum likelihood for a binary target, and otherwise least squares, which
    is consistent whatever the distribution of the errors.
    """
    design, probabilities = build_design(terms, data.states), data.probabilities
    is_observed, values = ~np.isnan(target.value), np.nan_to_num(target.value)
    weights, coefficients = data.weights.value * is_observed, np.zeros(design.feature_count)
    row_weights, ridge = weights.sum(axis=1), RIDGE * np.eye(design.feature_count)
    ridge[0, 0] *= 1 if is_logistic else 1e-9
    instruments = np.empty((0, 0))
    for _ in range(MAX_ITERATIONS if is_logistic else 1):
        means, slopes = _apply_link(design.compute_linear_predictor(coefficients), is_logistic)
        if is_external:
            jacobian, row_means = design.sum_points(probabilities * slopes), (probabilities * means).sum(axis=1)
            instruments = jacobian / (row_means * (1 - row_means) + 1e-12 if is_logistic else 1)
            gradient = instruments @ (row_weights * (values[:, 0] - row_means))
            hessian = instruments * row_weights @ jacobian.T + ridge
        else:
            gradient = design.sum_points(weights * (values - means)).sum(axis=1)
            hessian = design.compute_gram(weights * slopes) + ridge
        gradient -= ridge @ coefficients
        step = np.linalg.solve(hessian, gradient)
        coefficients = coefficients + step / (max(1, np.abs(step).max() / MAX_STEP) if is_logistic else 1)
        if step @ gradient < NEWTON_TOLERANCE:
            break
    del design  # the backward pass rebuilds it, so that many regressions can be held at once

    def pull_back(adjoint: Floats) -> tuple[Floats, Floats]:
        design, multipliers = build_design(terms, data.states), np.linalg.solve(hessian, adjoint)
        if np.linalg.norm(ridge @ multipliers) > MAX_UNDETERMINED_FRACTION * np.linalg.norm(adjoint):
            multipliers = multipliers * np.nan
        leverages = (
            (multipliers @ instruments)[:, None] if is_external else design.compute_linear_predictor(multipliers)
        )
        residuals = values - _apply_link(design.compute_linear_predictor(coefficients), is_logistic)[0]
        return leverages * residuals * is_observed, leverages * weights

    return Regression(data, terms, is_logistic, Quantity(coefficients, (data.weights, target), pull_back))
