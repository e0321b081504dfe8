"""The EM loop, for every E-step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats, Ints
from ..inference.posterior import Posterior
from ..model.model import Model
from .maximization import maximize

type EStep = Callable[[Model, Posterior | None], Posterior]

MAX_STOCHASTIC_STEP_LENGTH = 2.0  # without a likelihood, an extrapolation cannot be checked
STATIONARY_STEP_LENGTH = 0.85  # successive steps that are pure sampling noise give at most 0.71
MAX_COEFFICIENT_CHANGE = 20.0
SAMPLE_CYCLES = 3
STEPS_PER_CYCLE = 50  # a bound on what extrapolation gains, in plain steps


class EMResult(NamedTuple):
    model: Model
    posterior: Posterior  # under `model`
    converged: bool


def run_em(
    model: Model,
    expect: EStep,
    max_cycles: int,
    tolerance: float,
    previous: Posterior | None = None,
    nodes: Ints | None = None,
    threshold: float = -np.inf,
    offset: Floats | None = None,
) -> EMResult:
    """EM on the coefficients of `nodes`, accelerated by SQUAREM (Varadhan and Roland 2008).

    It has converged when a cycle gains less than `tolerance`. If the E-step gives no likelihood, it has
    converged when successive steps no longer have a common direction. It stops unconverged once it gains too
    slowly for the log-likelihood to reach `threshold`. `offset` is added to the result of each M-step.
    """

    def update(model: Model, posterior: Posterior) -> tuple[Model, Floats]:
        model, information = maximize(model, posterior, nodes)
        return model if offset is None else model._replace(coefficients=model.coefficients + offset), information

    posterior, max_length, converged = expect(model, previous), 4.0, False
    for _ in range(max_cycles):
        first, _ = update(model, posterior)
        first_posterior = expect(first, posterior)
        gain = first_posterior.log_likelihood - posterior.log_likelihood
        converged = 0 <= gain < tolerance / STEPS_PER_CYCLE
        if converged or 0 <= STEPS_PER_CYCLE * gain < threshold - first_posterior.log_likelihood:
            return EMResult(first, first_posterior, converged)
        second, information = update(first, first_posterior)
        step = first.coefficients - model.coefficients
        curvature = second.coefficients - first.coefficients - step
        ratio = float(np.sqrt(information @ step**2 / (information @ curvature**2 + 1e-300)))
        if 0 <= 2 * max(ratio, 1) * gain < tolerance:  # the steps shrink by 1 / ratio, so no more than this is left
            return EMResult(first, first_posterior, True)
        is_stochastic = bool(np.isnan(posterior.log_likelihood))
        length = min(max(ratio, 1), MAX_STOCHASTIC_STEP_LENGTH if is_stochastic else max_length)
        change = np.clip(2 * length * step + length**2 * curvature, -MAX_COEFFICIENT_CHANGE, MAX_COEFFICIENT_CHANGE)
        extrapolated = model._replace(coefficients=model.coefficients + change)
        extrapolated_posterior = expect(extrapolated, first_posterior)
        model, _ = update(extrapolated, extrapolated_posterior)
        previous, posterior = posterior, expect(model, extrapolated_posterior)
        if is_stochastic or posterior.log_likelihood >= first_posterior.log_likelihood:
            max_length *= 3 if length == max_length else 1
        else:
            model, posterior, max_length = second, expect(second, first_posterior), max(2, length / 3)
        gain = posterior.log_likelihood - previous.log_likelihood
        if converged := bool(ratio < STATIONARY_STEP_LENGTH if is_stochastic else gain < tolerance):
            break
    return EMResult(model, posterior, converged)


def run_two_level_em(
    model: Model, expect: EStep, expect_sample: EStep, max_cycles: int, tolerance: float, previous: Posterior | None
) -> EMResult:
    """`run_em` in a few E-steps on all rows. The iterations run on a sample, as in SVRG (Johnson and Zhang 2013).

    Each is corrected by the difference between a step on all rows and one on the sample, so the fixed point is
    that of all rows. It has converged when a step on all rows would gain less than `tolerance`.
    """

    def expect_uncorrected(model: Model, previous: Posterior | None) -> Posterior:
        return expect_sample(model, previous)._replace(log_likelihood=np.nan)  # which is not the objective

    posterior, sampled = expect(model, previous), expect_uncorrected(model, None)
    for _ in range(max_cycles):
        stepped, information = maximize(model, posterior)
        if 0.5 * information @ (stepped.coefficients - model.coefficients) ** 2 < tolerance:
            return EMResult(model, posterior, True)
        offset = stepped.coefficients - maximize(model, sampled)[0].coefficients
        trial, sampled, _ = run_em(stepped, expect_uncorrected, SAMPLE_CYCLES, 0, sampled, offset=offset)
        trial_posterior = expect(trial, posterior)
        if not trial_posterior.log_likelihood > posterior.log_likelihood - posterior.log_likelihood_error:
            return run_em(stepped, expect, max_cycles, tolerance, posterior)  # the sample misleads, as on rare levels
        model, posterior = trial, trial_posterior
    return EMResult(model, posterior, False)
