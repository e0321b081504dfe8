import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from blcm_plugin._utils.arrays import encode_states, enumerate_binary_states, enumerate_states
from blcm_plugin.inference import queries
from blcm_plugin.inference.dispatch import (
    QUERY_PRECISION,
    Precision,
    choose_method,
    compute_posterior,
    estimate_log_likelihoods,
    reduce_rows,
    reweight_posterior,
)
from blcm_plugin.inference.posterior import PRIOR_WEIGHT, build_from_draws, get_statistics
from blcm_plugin.model.model import build_forms
from truths import compute_node_reference, enumerate_joint, generate_problem

APPROXIMATE = QUERY_PRECISION._replace(max_work=0)
GRID = np.linspace(-7, 7, 47)
discrete_problems = st.builds(
    generate_problem,
    st.integers(0, 10_000),
    st.sampled_from([0, 1, 2, 4, (3, 2), (2, 4, 3)]),
    st.integers(1, 40),
    st.sampled_from([1, 7, 300, 7000]),
    st.sampled_from([0, 0.3]),
)


@settings(max_examples=20)
@given(discrete_problems)
def test_packed_enumeration_matches_numpy(problem):
    model, dataset = problem
    joint = enumerate_joint(model, dataset.codes)
    probabilities = joint / joint.sum(axis=1, keepdims=True)
    one_hot = [
        codes == level for codes, size in zip(dataset.codes, dataset.level_counts, strict=True) for level in range(size)
    ]
    posterior = compute_posterior(model, dataset, QUERY_PRECISION)
    assert_allclose(queries.compute_log_likelihoods(model, dataset), np.log(joint.sum(axis=1)), atol=1e-8)
    assert_allclose(posterior.counts, np.array(one_hot) * dataset.weights @ probabilities, rtol=1e-8, atol=1e-9)
    latents, levels = queries.list_output_columns(model.latent_levels)
    indicators = enumerate_states(model.latent_levels)[:, latents] == levels
    assert_allclose(queries.compute_means(model, dataset), probabilities @ indicators, atol=1e-9)
    modes = encode_states(queries.compute_modes(model, dataset), model.latent_levels)
    assert_allclose(joint[np.arange(dataset.n_rows), modes], joint.max(axis=1))


@pytest.mark.parametrize(("latent_levels", "n_items", "n_rows"), [(6, 30, 5000), ((3, 2, 4), 200, 300)])
def test_single_precision_matches_double_precision(latent_levels, n_items, n_rows):
    model, dataset = generate_problem(0, latent_levels, n_items, n_rows)
    single, double = (
        compute_posterior(model, dataset, QUERY_PRECISION._replace(dtype=dtype)) for dtype in (np.float32, np.float64)
    )
    assert single.log_likelihood == pytest.approx(double.log_likelihood, rel=1e-7)
    assert_allclose(single.counts, double.counts, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_enumeration_with_observed_parents_matches_numpy(seed):
    model, dataset = generate_problem(seed, (2, 3), 10, 250, observed=True)
    joint = enumerate_joint(model, dataset.codes, dataset.covariates)
    assert choose_method(model, dataset, QUERY_PRECISION) == "enumeration"
    assert_allclose(queries.compute_log_likelihoods(model, dataset), np.log(joint.sum(axis=1)), atol=1e-8)
    assert_allclose(queries.compute_joint(model, dataset), joint / joint.sum(axis=1, keepdims=True), atol=1e-8)


def test_wide_table_does_not_underflow():
    model, dataset = generate_problem(0, 2, 6000, 5, missing=0)
    states = enumerate_binary_states(2)
    logs = [np.log(compute_node_reference(model, j, states))[:, dataset.codes[j]] for j in range(6000)]
    priors = [np.log(compute_node_reference(model, 6000 + k, states))[np.arange(4), states[:, k], None] for k in (0, 1)]
    expected = logsumexp(sum(logs) + sum(priors), axis=0)
    assert expected.max() < -5000
    assert_allclose(queries.compute_log_likelihoods(model, dataset), expected)


@pytest.mark.parametrize(
    ("latent_levels", "observed", "method", "tolerance"),
    [((0,), False, "packed", 1e-4), ((0, 0), False, "importance", 0.002), ((2, 0, 3), True, "importance", 0.004)],
)
def test_continuous_likelihood_and_moments_match_quadrature(latent_levels, observed, method, tolerance):
    model, dataset = generate_problem(3, latent_levels, 8, 400, observed=observed, scale=0.8)
    joint = enumerate_joint(model, dataset.codes, dataset.covariates, GRID)
    errors = queries.compute_log_likelihoods(model, dataset) - np.log(joint.sum(axis=1))
    assert choose_method(model, dataset, QUERY_PRECISION) == method
    assert abs(errors.mean()) < tolerance
    assert errors.std() < 20 * tolerance

    k = latent_levels.index(0)
    values = GRID[enumerate_states(size or len(GRID) for size in latent_levels)[:, k]]
    mean, square = (joint @ values**power / joint.sum(axis=1) for power in (1, 2))
    means, variances = queries.compute_moments(model, dataset)
    assert np.abs(means[:, k] - mean).mean() < 0.02
    assert np.abs(np.sqrt(variances[:, k] / (square - mean**2)) - 1).mean() < 0.05


def test_sampled_likelihood_of_discrete_latents_matches_enumeration():
    model, dataset = generate_problem(1, 12, 30, 1500, scale=1.5)
    log_likelihoods, variances = estimate_log_likelihoods(model, dataset, APPROXIMATE)
    errors = log_likelihoods - queries.compute_log_likelihoods(model, dataset)
    assert choose_method(model, dataset, APPROXIMATE) == "gibbs"
    assert abs(errors.mean()) < 0.002
    assert 0.5 < (errors**2).mean() / variances.mean() < 2


def test_gibbs_marginals_match_enumeration():
    model, dataset = generate_problem(1, (2, 3, 2, 4, 2), 20, 200, scale=1.5)
    latents, levels = queries.list_output_columns(model.latent_levels)
    marginals = reduce_rows(model, dataset, lambda posterior, _: posterior.marginals, method="gibbs")
    assert np.abs(marginals[:, latents, levels] - queries.compute_means(model, dataset)).mean() < 0.02


@pytest.mark.parametrize("latent_levels", [16, (0, 0, 2)])
def test_sampled_row_does_not_depend_on_other_rows(latent_levels):
    model, dataset = generate_problem(2, latent_levels, 40, 250)
    rows = np.array([220, 3])
    assert_allclose(
        queries.compute_means(model, dataset.select_rows(rows)), queries.compute_means(model, dataset)[rows]
    )


def test_reweighting_gives_difference_of_log_likelihoods():
    model, dataset = generate_problem(4, 9, 30, 1000)
    changed = model._replace(coefficients=model.coefficients.copy())
    changed.get_coefficients(38)[:] *= 0.1
    base = compute_posterior(model, dataset, Precision(0, 0, 64, 64))._replace(log_likelihood=0.0)
    expected = np.diff([queries.compute_log_likelihoods(m, dataset) @ dataset.weights for m in (model, changed)])[0]
    assert expected < -5
    assert reweight_posterior(base, model, dataset, np.array([38]))(changed).log_likelihood == pytest.approx(
        expected, abs=2
    )


@given(st.integers(0, 1000))
def test_statistics_of_draws_are_cross_tables(seed):
    model, dataset = generate_problem(seed, (3, 2, 2), 3, 50)
    draws = np.random.default_rng(seed).integers(model.latent_levels, size=(50, 2, 3))
    expected = np.zeros((dataset.level_counts[1], 6))
    for row, draw in np.ndindex(50, 2):
        if dataset.codes[1, row] != 255:
            expected[dataset.codes[1, row], draws[row, draw, 0] + 3 * draws[row, draw, 2]] += dataset.weights[row] / 2
    form = build_forms([0b101], dataset.level_counts[1], model.latent_levels)[0]
    counts = get_statistics(build_from_draws(dataset, draws), model, 1, form).counts
    assert_allclose(counts, expected + PRIOR_WEIGHT / expected.size)
