from itertools import permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from blcm_plugin.search import averaging
from blcm_plugin.search.averaging import compute_arrow_probabilities


def generate_scores(n_latents, candidate_count, seed):
    """Local scores under three priors. The last latent requires its first candidate as a parent."""
    rng = np.random.default_rng(seed)
    bits = np.zeros((n_latents, n_latents), int)
    for k in range(n_latents):
        bits[k, rng.permutation(np.delete(range(n_latents), k))[:candidate_count]] = 1 << np.arange(candidate_count)
    scores = rng.normal(0, 1.5, (n_latents, 1 << candidate_count, 1)) * [0.8, 1, 1.1] + rng.normal(0, 0.2, 3)
    scores[-1, ::2] = -np.inf
    return scores, bits


def average_by_enumeration(scores, bits):
    n_latents, arrows, total = len(bits), 0, 0
    orders = np.array(list(permutations(range(n_latents))))
    for subsets in product(range(scores.shape[1]), repeat=n_latents):
        adjacency = bits.T & subsets != 0
        sources, targets = np.nonzero(adjacency)
        order_count = (orders[:, sources] < orders[:, targets]).all(axis=1).sum()
        weight = order_count * np.exp(scores[range(n_latents), subsets].sum(axis=0)).sum()
        arrows, total = arrows + weight * adjacency, total + weight
    return arrows / total


@pytest.mark.parametrize(("n_latents", "candidate_count"), [(2, 1), (3, 2), (4, 3), (5, 2)])
def test_exact_average_matches_enumeration_of_dags(n_latents, candidate_count):
    scores, bits = generate_scores(n_latents, candidate_count, n_latents)
    expected = average_by_enumeration(scores, bits)
    assert_allclose(compute_arrow_probabilities(scores, bits, np.arange(n_latents)), expected, atol=1e-7)
    assert_allclose(compute_arrow_probabilities(scores + 1e6, bits, np.arange(n_latents)), expected, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_sampled_average_matches_exact_average(seed, monkeypatch):
    scores, bits = generate_scores(9, 4, seed)
    expected = compute_arrow_probabilities(scores, bits, np.arange(9))
    monkeypatch.setattr(averaging, "MAX_EXACT_LATENTS", 0)
    errors = np.abs(compute_arrow_probabilities(scores, bits, np.arange(9)) - expected)[bits.T > 0]
    assert errors.max() < 0.07
    assert 0 < errors.mean() < 0.02
