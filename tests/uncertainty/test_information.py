import numpy as np
import pytest
from numpy.testing import assert_allclose

from blcm_plugin.data.dataset import EncodedDataset, compute_level_scores
from blcm_plugin.model.model import build_forms, build_model
from blcm_plugin.model.sampling import draw_codes, draw_states
from blcm_plugin.uncertainty.information import estimate_covariance
from blcm_plugin.uncertainty.parameterization import compute_jacobian
from blcm_plugin.uncertainty.survey import SurveyDesign

SHARP_TABLE = np.log([[0.999, 0.001], [0.001, 0.999]])


def simulate_binary_items(parents, latent_levels, coefficients, row_count=4000):
    rng, latent_levels = np.random.default_rng(0), np.array(latent_levels)
    levels = np.full(len(parents) - len(latent_levels), 2)
    forms = build_forms(parents, np.append(levels, latent_levels), latent_levels)
    scores = np.tile(compute_level_scores(np.array([0.5, 0.5])), (len(levels), 1))
    model = build_model(levels, latent_levels, forms, scores, coefficients)
    codes = draw_codes(model, draw_states(model, row_count, rng), rng)
    return model, EncodedDataset(codes, np.ones(row_count), levels, np.zeros(len(levels), bool))


def get_prevalence(model):
    return model.compute_table(model.n_items)[0, 1:]


@pytest.fixture(scope="module")
def observed_latent():
    return simulate_binary_items([1] * 5 + [0], [2], [SHARP_TABLE] * 5 + [np.log([0.7, 0.3])])


def test_perfectly_measured_prevalence_has_binomial_standard_error(observed_latent):
    std_error = estimate_covariance(*observed_latent).propagate_errors(get_prevalence)
    assert_allclose(std_error, np.sqrt(0.3 * 0.7 / 4000), rtol=0.03)


def test_clusters_of_identical_rows_add_no_information(observed_latent):
    model, dataset = observed_latent
    rows = np.arange(4000).repeat(4)
    clustered = estimate_covariance(model, dataset.select_rows(rows), SurveyDesign(np.ones(16000), rows))
    assert_allclose(clustered.propagate_errors(get_prevalence), np.sqrt(0.3 * 0.7 / 4000), rtol=0.03)


def test_influence_of_prevalence_is_centered_indicator(observed_latent):
    model, dataset = observed_latent
    jacobian = compute_jacobian(model, get_prevalence, np.arange(len(model.coefficients)))
    influence = estimate_covariance(model, dataset).compute_influence(jacobian)
    assert np.abs(4000 * influence[:, 0] - ((dataset.codes.sum(axis=0) > 2) - 0.3)).mean() < 0.01


def test_binary_latent_with_two_items_is_undetermined_but_margin_is_not():
    table = np.log([[0.8, 0.2], [0.2, 0.8]])
    model, dataset = simulate_binary_items([1, 1, 0], [2], [table, table, np.log([0.5, 0.5])])
    covariance = estimate_covariance(model, dataset)
    assert covariance.propagate_errors(get_prevalence) == np.inf
    margin_error = covariance.propagate_errors(lambda other: other.compute_table(2) @ other.compute_table(0)[:, 1])
    assert_allclose(margin_error, 0.5 / np.sqrt(4000), rtol=0.03)


def test_sampled_scores_detect_undetermined_loading():
    """The third latent is independent of the others and has two items, so only their product is determined."""
    coefficients = [[1.5, 0, 0]] * 12 + [[0, 0], [0.6, 0, np.log(0.8)], [0, 0]]
    model, dataset = simulate_binary_items([1] * 5 + [2] * 5 + [4] * 2 + [0, 1, 0], [0, 0, 0], coefficients, 1500)
    std_errors = estimate_covariance(model, dataset).propagate_errors(lambda other: other.coefficients[[0, 30]])
    assert 0.08 < std_errors[0] < 0.2
    assert std_errors[1] == np.inf


def test_continuous_latents_keep_unit_variance():
    coefficients = [[1.5, 0, 0]] * 10 + [[0, 0], [0.6, 0, np.log(0.8)]]
    covariance = estimate_covariance(*simulate_binary_items([1] * 5 + [2] * 5 + [0, 1], [0, 0], coefficients, 1500))

    def get_slope_and_variance(model):
        slope = model.get_coefficients(11)[0]
        return np.array([slope, slope**2 + model.get_standard_deviation(11) ** 2])

    slope_error, variance_error = covariance.propagate_errors(get_slope_and_variance)
    assert 0.02 < slope_error < 0.06
    assert variance_error < 0.2 * slope_error
