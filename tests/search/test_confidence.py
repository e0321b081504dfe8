from itertools import combinations, permutations, product

import numpy as np
import pandas as pd
import pytest
from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge
from numpy.testing import assert_allclose

from blcm_plugin.data.dataset import EncodedDataset
from blcm_plugin.graphs.cpdag import compute_cpdag
from blcm_plugin.model.model import build_latent_forms
from blcm_plugin.search.confidence import compute_confidence
from blcm_plugin.search.neighbors import Rival
from blcm_plugin.search.settings import Settings
from blcm_plugin.search.structural_em import StructuralEM
from truths import fit_estimator, label_gamma, simulate_survey, simulate_traits


def compute_covariance(coefficients):
    """Of a linear model with unit noise, in which coefficients[a, b] is the effect of a on b."""
    paths = np.linalg.inv(np.eye(len(coefficients)) - coefficients)
    return paths.T @ paths


class ExactScores:
    """For latents that are observed without error."""

    max_candidates = 10

    def __init__(self, coefficients, row_count, is_gamma_given=True):
        self.covariance, self.row_count, size = compute_covariance(np.array(coefficients)), row_count, len(coefficients)
        dataset = EncodedDataset(np.zeros((1, 1), np.uint8), np.full(1, row_count), np.full(1, 2), np.zeros(1, bool))
        settings = Settings(range(size, size + 1), np.ones((1, size)) if is_gamma_given else None)
        self.em = StructuralEM(dataset, settings, size)
        self.edge_penalty = self.em.constraints.penalties.parameter + self.em.constraints.penalties.edge[-1]

    def compute_gain(self, latent, parents):
        family = [latent, *parents]
        precision = np.linalg.inv(self.covariance[np.ix_(family, family)])[0, 0]
        return self.row_count / 2 * np.log(precision * self.covariance[latent, latent])

    def score_parent_sets(self, latent, masks):
        families = [[a for a in range(len(self.covariance)) if mask >> a & 1] for mask in masks]
        return np.array([self.compute_gain(latent, parents) - self.edge_penalty * len(parents) for parents in families])

    def build_rival(self, dag, gain):
        return Rival(build_latent_forms(np.zeros(len(dag), int), np.array(dag)), gain, compute_cpdag(dag))

    def compute_confidence(self, dag, rivals=()):
        return compute_confidence(self.em, np.array(dag), compute_cpdag(dag), list(rivals), self)


def average_documented_model(scores, inflation):
    """P(a → b) by enumeration of the orders and of each one's edges, under the prior in docs/method.md."""
    size, arrows, total = len(scores.covariance), 0, 0
    variances, log_densities = np.meshgrid([1 / 16, 1 / 4, 1], range(-2, 4))
    g, probability = variances * scores.row_count / inflation, 1 / (1 + size * np.exp(-log_densities))
    for order, flags in product(permutations(range(size)), product([0, 1], repeat=size * (size - 1) // 2)):
        adjacency, count = np.zeros((size, size)), sum(flags)
        adjacency[*zip(*combinations(order, 2), strict=True)] = flags
        gain = sum(scores.compute_gain(k, np.flatnonzero(adjacency[:, k])) for k in range(size)) / inflation
        priors = np.exp(-(log_densities**2) / 2) * probability**count * (1 - probability) ** (len(flags) - count)
        weight = (priors * np.exp(gain * g / (1 + g)) / (1 + g) ** (count / 2)).sum()
        arrows, total = arrows + weight * adjacency, total + weight
    return arrows / total


@pytest.mark.parametrize(("is_gamma_given", "inflation"), [(True, 1), (False, 1.25)])
def test_confidence_matches_enumeration_of_the_documented_model(is_gamma_given, inflation):
    coefficients = [[0, 0, 0.3, 0.05], [0, 0, -0.15, 0], [0, 0, 0, 0.4], [0, 0, 0, 0]]
    scores = ExactScores(coefficients, 400, is_gamma_given)
    edges, arrows = scores.compute_confidence((0, 0, 0b011, 0b100))
    expected = average_documented_model(scores, inflation)
    assert_allclose(arrows, expected, atol=1e-6)
    assert_allclose(edges, expected + expected.T, atol=1e-6)


def test_refitted_gain_overrides_local_scores():
    scores = ExactScores([[0, 0.2], [0, 0]], 500)
    assert scores.compute_confidence((0, 1))[0][0, 1] > 0.99
    rival = scores.build_rival((0, 0), scores.edge_penalty - 2)
    expected = ExactScores([[0, np.sqrt(np.expm1(4 / 500))], [0, 0]], 500)  # the edge gains 2 in log-likelihood
    assert_allclose(scores.compute_confidence((0, 1), [rival])[0], expected.compute_confidence((0, 1))[0], atol=0.02)


def test_many_weak_omitted_edges_lower_confidence():
    coefficients = np.zeros((8, 8))
    coefficients[0, 1] = 0.15
    scores, dag = ExactScores(coefficients, 1000), (0, 1, 0, 0, 0, 0, 0, 0)
    denser = [(*dag[:b], 1 << a, *dag[b + 1 :]) for a, b in combinations(range(8), 2) if b > 1]

    def compute_edge_confidence(statistic):
        rivals = [scores.build_rival(rival, statistic / 2 - scores.edge_penalty) for rival in denser]
        return scores.compute_confidence(dag, rivals)[0][0, 1]

    assert compute_edge_confidence(1) > 0.99
    assert compute_edge_confidence(4) < 0.6


def test_sampled_confidence_orients_only_the_collider():
    coefficients = np.diag(np.full(13, 0.6), 1)
    coefficients[[6, 11, 12], [7, 12, 13]], coefficients[[11, 12], 13] = 0, 0.6  # two chains, and 12 joins the second
    is_edge = coefficients != 0
    edges, arrows = ExactScores(coefficients, 5000).compute_confidence(tuple((1 << np.arange(14)) @ is_edge))
    assert edges[is_edge].min() > 0.99
    assert edges[~is_edge & ~is_edge.T].max() < 0.1
    assert np.argwhere(arrows > 0.1).tolist() == [[11, 13], [12, 13]]


def test_clear_binary_collider_has_confident_arrowheads():
    data, _ = simulate_survey("collider", 6000)
    assert fit_estimator(data, gamma=label_gamma(data)).arrow_confidence_[:2, 2].min() > 0.9


def simulate_trait_survey(coefficients, row_count, seed):
    gamma = np.repeat(np.eye(len(coefficients), dtype=int), 4, axis=0)
    covariance = compute_covariance(np.array(coefficients))
    return *simulate_traits(1.3 * gamma, covariance, row_count, np.random.default_rng(seed)), gamma


def test_clear_continuous_collider_has_confident_arrowheads():
    data, _, gamma = simulate_trait_survey([[0, 0, 0.6], [0, 0, 0.6], [0, 0, 0]], 5000, 1)
    assert fit_estimator(data, gamma=gamma, latent_types="continuous").arrow_confidence_[:2, 2].min() > 0.9


def test_nearly_cancelling_paths_give_no_confident_arrowhead():
    data, _, gamma = simulate_trait_survey([[0, 0.4, -0.16], [0, 0, 0.4], [0, 0, 0]], 600, 1)
    estimator = fit_estimator(data, gamma=gamma, latent_types="continuous")
    assert estimator.lambda_[2, 1] > estimator.lambda_[1, 2]  # the true arrow is 1 → 2
    assert estimator.arrow_confidence_[2, 1] < 0.9


def test_covariate_orients_an_edge_confidently():
    data, traits, gamma = simulate_trait_survey([[0, 0.8, 0], [0, 0, 0.7], [0, 0, 0]], 3000, 0)
    data = pd.concat([data.iloc[:, 4:], pd.Series(traits[:, 0], name="age")], axis=1)
    estimator = fit_estimator(data, gamma=gamma[4:, 1:], latent_types="continuous", covariates=["age"])
    assert estimator.arrow_confidence_[0, 1] > 0.95


def test_forbidden_edge_has_zero_confidence():
    data, _ = simulate_survey("chain")
    knowledge = BackgroundKnowledge().add_forbidden_by_pattern("[AB]", "[AB]")
    estimator = fit_estimator(data, gamma=label_gamma(data), background_knowledge=knowledge)
    assert estimator.lambda_confidence_[0, 1] == 0
    assert estimator.lambda_confidence_[1, 2] > 0.99
