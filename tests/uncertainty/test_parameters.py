import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri, softmax

from blcm_plugin import BLCMDiscovery, InputError
from blcm_plugin.uncertainty.parameters import estimate_parameters
from truths import GAMMA, fit_estimator, label_gamma, simulate_binary_items, simulate_survey, simulate_traits


def compute_z_scores(table, truth):
    return ((table.estimate - truth) / table.std_error).to_numpy()


def test_binary_model_has_true_parameters_within_standard_errors(chain):
    estimates = estimate_parameters(*chain[::-1])
    errors = estimates.items.loc[[f"q{j}" for j in range(9)], ["guess", "slip"], :]
    assert 0.6 < compute_z_scores(errors, 0.12).std() < 1.5
    assert_allclose(estimates.prevalence.estimate, chain[1].result_.prevalence)
    assert np.abs(compute_z_scores(estimates.edges.xs("log_odds", level="scale"), 1.8)).max() < 3
    assert (estimates.profile_count, estimates.profiles.estimate.sum()) == (8, pytest.approx(1))
    assert estimates.profiles.estimate.filter(like="A=1").sum() == pytest.approx(estimates.prevalence.estimate.A)


def test_loadings_thresholds_and_covariate_edges_match_probit_truth():
    rng, loadings, cuts = np.random.default_rng(0), np.linspace(0.5, 0.85, 6), [-1, 0, 0.8]
    age = rng.normal(40, 10, 3000)
    trait = 0.06 * (age - 40) + rng.normal(0, 0.8, 3000)
    responses = np.outer(trait, loadings) + rng.normal(size=(3000, 6)) * np.sqrt(1 - loadings**2)
    data = pd.DataFrame(np.searchsorted(cuts, responses)).add_prefix("q").assign(age=age)
    estimates = estimate_parameters(fit_estimator(data, covariates="age", n_latents=1, latent_types="continuous"), data)
    assert np.abs(compute_z_scores(estimates.items.xs("loading", level="parameter"), loadings)).max() < 3
    assert_allclose(
        estimates.items.estimate["q0", "threshold"], [ndtri((data.q0 < c).mean()) for c in (1, 2, 3)], atol=0.02
    )
    assert abs(compute_z_scores(estimates.edges.loc[[("age", "H1", "mean")]], 0.06)) < 3
    assert estimates.prevalence.empty


def test_errorless_items_leave_prevalence_with_binomial_standard_error():
    rng = np.random.default_rng(0)
    data = simulate_binary_items(rng.random((1000, 3)) < 0.4, GAMMA[:9], rng, noise=0)
    data = data.mask(rng.random(data.shape) < 0.1 * data * (np.arange(9) > 2), 0)  # slips, but no guesses
    estimates = estimate_parameters(fit_estimator(data, gamma=GAMMA[:9]), data)
    guesses = estimates.items.xs("guess", level="parameter")
    assert_allclose(estimates.prevalence.std_error, np.sqrt(0.24 / 1000), rtol=0.1)
    assert guesses.high.between(0.002, 0.03).all()


def test_impossible_profile_is_exactly_zero_and_its_item_cell_is_undetermined():
    rng = np.random.default_rng(0)
    data = simulate_binary_items(np.cumprod(rng.random((2000, 3)) < 0.7, axis=1), GAMMA, rng)
    estimator = fit_estimator(data, gamma=label_gamma(data), item_model="gdina", prerequisites=[("A", "B"), ("B", "C")])
    estimates = estimate_parameters(estimator, data)
    assert estimates.profiles.loc["A=0, B=1, C=0"].tolist() == [0, 0, 0, 0]
    assert np.flatnonzero(estimator.pi_).tolist() == [0b000, 0b100, 0b110, 0b111]
    assert set(estimates.edges.index.get_level_values("scale")) == {"probability"}
    assert_allclose(estimates.edges.estimate, 0.7, atol=0.04)
    assert estimates.items.loc["q9", "probability", "A=0, B=1", "1"].tolist()[1:] == [np.inf, 0, 1]
    assert estimates.prevalence.std_error.between(0.008, 0.016).all()


def test_edge_among_binary_latents_equals_its_strength():
    data = simulate_survey("collider")[0]
    estimator = fit_estimator(data, gamma=label_gamma(data))
    edges = estimator.lambda_edges_.set_index(["source", "target"])
    estimates = estimate_parameters(estimator, data).edges.xs("probability", level="scale").estimate
    assert edges.index.tolist() == estimates.index.tolist() == [("A", "C"), ("B", "C")]
    assert_allclose(estimates, edges.strength * edges.sign)


@pytest.mark.parametrize("latent_type", ["binary", "continuous"])
def test_correlation_of_well_measured_latents_has_the_standard_error_of_observed_ones(latent_type):
    rng, gamma = np.random.default_rng(0), np.eye(2).repeat(8, axis=0)
    states = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 1000)
    states = 2 * np.sign(states) if latent_type == "binary" else states
    data = pd.DataFrame(np.searchsorted([-1.5, -0.5, 0.5, 1.5], states @ gamma.T + rng.normal(0, 0.7, (1000, 16))))
    data = data.mask(rng.random(data.shape) < 0.03, rng.integers(5, size=data.shape))
    estimator = fit_estimator(data, gamma=gamma, latent_types=latent_type)
    row = estimate_parameters(estimator, data).correlations.loc["H1", "H2"]
    observed = np.corrcoef(states.T)[0, 1]
    expected = np.sqrt((1 - observed**2) ** (1 if latent_type == "binary" else 2) / 1000)
    assert row.estimate == pytest.approx(estimator.latent_correlation_[0, 1])
    assert row.low < observed < row.high
    assert 0.95 * expected < row.std_error < 1.3 * expected


def test_correlation_that_the_graph_implies_has_no_interval():
    data, _ = simulate_survey("chain")
    std_errors = estimate_parameters(fit_estimator(data, gamma=GAMMA), data).correlations.std_error
    assert std_errors.isna().to_dict() == {("H1", "H2"): False, ("H1", "H3"): True, ("H2", "H3"): False}


def test_slopes_and_intercepts_reproduce_an_ordered_item():
    data, _ = simulate_traits(np.ones((5, 1)), np.eye(1), 800, np.random.default_rng(0))
    estimator = fit_estimator(data, n_latents=1, latent_types="continuous")
    rows = estimate_parameters(estimator, data).items.loc["q0"].estimate
    logits = np.append(0, rows["intercept"].to_numpy() + 1.5 * rows["slope"].to_numpy())
    assert_allclose(softmax(logits), estimator.model_.compute_distribution(0, np.array([[1.5]]))[0], atol=1e-6)


def test_categorical_latent_has_row_for_each_level():
    rng = np.random.default_rng(0)
    classes = rng.choice(3, 1500, p=[0.5, 0.3, 0.2])
    data = pd.DataFrame(rng.random((1500, 9)) < np.where(classes[:, None] == np.arange(9) % 3, 0.9, 0.1))
    prevalence = estimate_parameters(fit_estimator(data, gamma=np.ones((9, 1)), latent_types=[3]), data).prevalence
    assert prevalence.index.tolist() == ["H1=0", "H1=1", "H1=2"]
    expected = np.sqrt(prevalence.estimate * (1 - prevalence.estimate) / 1500)
    assert_allclose(prevalence.std_error, expected, rtol=0.1)


def test_clusters_of_fit_apply_by_default(chain):
    data = chain[0].assign(school=chain[0].q0 * 20 + chain[0].index % 20)
    gamma = label_gamma(chain[0])
    estimator = BLCMDiscovery(gamma=gamma, random_state=0).fit(data, clusters="school")
    clustered, simple = estimate_parameters(estimator, data), estimate_parameters(*chain[::-1])
    assert clustered.prevalence.std_error.A > 3 * simple.prevalence.std_error.A
    assert "40 clusters" in clustered.method
    with pytest.raises(InputError, match="Pass clusters"):
        estimate_parameters(estimator, chain[0])


def test_edge_from_labeled_covariate_is_difference_between_its_levels():
    rng = np.random.default_rng(0)
    sites = rng.integers(3, size=3000)
    states = rng.random((3000, 1)) < np.array([0.1, 0.5, 0.9])[sites, None]
    data = simulate_binary_items(states, np.ones((6, 1)), rng).assign(site=np.array(["east", "north", "west"])[sites])
    edges = estimate_parameters(fit_estimator(data, gamma=np.ones((6, 1)), covariates="site"), data).edges
    differences = edges.xs("probability", level="scale").droplevel("target").loc[["site=north", "site=west"]]
    assert_allclose(differences.estimate, [0.4, 0.8], atol=0.05)
    assert_allclose(differences.std_error, np.sqrt([0.34 / 1000, 0.18 / 1000]), rtol=0.15)
