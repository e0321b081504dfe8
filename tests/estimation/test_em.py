import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from blcm_plugin.estimation.em import run_em, run_two_level_em
from blcm_plugin.inference.dispatch import QUERY_PRECISION, Precision, compute_posterior
from blcm_plugin.inference.queries import compute_log_likelihoods
from blcm_plugin.model.sampling import draw_states
from truths import generate_problem


def build_e_step(dataset, precision=QUERY_PRECISION):
    return lambda model, previous: compute_posterior(model, dataset, precision, previous)


@settings(max_examples=15)
@given(st.integers(0, 1000), st.sampled_from([3, (2, 3)]), st.booleans())
def test_em_never_lowers_likelihood(seed, latent_levels, observed):
    model, dataset = generate_problem(seed, latent_levels, 8, 400, observed=observed)
    path = [run_em(model, build_e_step(dataset), cycles, -np.inf).posterior.log_likelihood for cycles in range(4)]
    assert (np.diff(path) > -1e-3).all()
    assert path[-1] > path[0]


def test_two_level_em_reaches_the_maximum_of_all_rows_in_few_passes():
    model, dataset = generate_problem(0, 2, 25, 30_000, missing=0, scale=1.5)
    passes = []

    def expect(model, previous):
        passes.append(model)
        return compute_posterior(model, dataset, QUERY_PRECISION, previous)

    expect_sample = build_e_step(dataset.select_rows(slice(5000)))
    start = run_em(model, expect_sample, 20, 0.01)
    maximum = run_em(start.model, build_e_step(dataset), 50, 1e-4).posterior.log_likelihood
    result = run_two_level_em(start.model, expect, expect_sample, 10, 0.05, None)
    assert result.converged
    assert compute_posterior(start.model, dataset, QUERY_PRECISION).log_likelihood < maximum - 50
    assert result.posterior.log_likelihood > maximum - 0.5
    assert len(passes) < 10  # plain EM takes four for each cycle


def test_stochastic_em_reports_convergence_only_near_optimum():
    model, dataset = generate_problem(0, 9, 40, 3000, missing=0, scale=2.5)
    start = model._replace(coefficients=0.15 * model.coefficients)
    early, late = (run_em(start, build_e_step(dataset, Precision(0, 0, 4, 4)), cycles, 0.1) for cycles in (1, 40))
    assert np.isnan(early.posterior.log_likelihood)
    assert not early.converged
    assert late.converged
    true, fitted = (compute_log_likelihoods(m, dataset) @ dataset.weights for m in (model, late.model))
    assert fitted > true


@pytest.mark.parametrize("latent_levels", [(0,), (0, 0), (2, 0, 0)])
def test_continuous_latents_are_standardized(latent_levels):
    model, dataset = generate_problem(1, latent_levels, 16, 1500, scale=1.5)
    fitted = run_em(model, build_e_step(dataset, Precision(0, 0, 16, 16)), 10, 0.1).model
    states = draw_states(fitted, 100_000, np.random.default_rng(0))[:, np.array(latent_levels) == 0]
    assert_allclose(states.mean(axis=0), 0, atol=0.02)
    assert_allclose(states.std(axis=0), 1, atol=0.02)
