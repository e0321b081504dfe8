"""Families of true models: each maps a seed to a Simulation."""

from functools import partial

import numpy as np
from scipy.special import expit

from blcm_plugin.datasets import MIXED, Simulation, generate_gamma, simulate_items, simulate_paper, simulate_random


def simulate_standard(n_latents, n_items, n_rows, seed, **options):
    return simulate_random(n_latents, n_items, n_rows, random_state=seed, **options)


def _add_items(states, edges, rng, gamma=None, kinds=("binary",)):
    n_latents = states.shape[1]
    gamma = generate_gamma(n_latents, 6 * n_latents, rng) if gamma is None else gamma
    dag = np.zeros((n_latents, n_latents), int)
    for edge in edges:
        dag[edge] = 1
    return Simulation(simulate_items(states, gamma, kinds, ["monotone"], 0, rng), states, gamma, dag)


def simulate_dependent_chain(seed):
    rng = np.random.default_rng(seed)
    states = (rng.random((2000, 5)) < [0.5, *[0.3] * 4]).cumsum(axis=1) % 2
    return _add_items(states, [(k, k + 1) for k in range(4)], rng)


def simulate_rare_latents(seed):
    rng = np.random.default_rng(seed)
    states = rng.binomial(1, [0.5, 0.15, 0.05, 0.03], (5000, 4))
    return _add_items(states, [], rng, kinds=MIXED)


def simulate_prerequisites(seed):
    """Each latent can be 1 only if the previous one is, so most states are empty."""
    rng = np.random.default_rng(seed)
    states = (rng.random((3000, 3)) < 0.7).cumprod(axis=1)
    gamma = np.vstack([np.tile(np.eye(3, dtype=int), (2, 1)), generate_gamma(3, 15, rng)])
    return _add_items(states, [(0, 1), (1, 2)], rng, gamma)


def simulate_xor(seed):
    rng = np.random.default_rng(seed)
    a, b, d = rng.binomial(1, [0.35, 0.6, 0.5], (3000, 3)).T
    c = rng.binomial(1, expit(3 * (a ^ b) - 1.5))
    return _add_items(np.c_[a, b, c, d], [(0, 2), (1, 2)], rng)


def simulate_skip_logic(seed):
    """The first item of the middle latent decides whether its other items are asked."""
    rng = np.random.default_rng(seed)
    states = (rng.random((2000, 3)) < [0.5, 0.25, 0.25]).cumsum(axis=1) % 2
    truth = _add_items(states, [(0, 1), (1, 2)], rng, np.repeat(np.eye(3, dtype=int), 4, axis=0))
    data = truth.data.astype(float)
    data.iloc[data.iloc[:, 4] == 0, 5:8] = np.nan
    return Simulation(data, truth.states, truth.gamma, truth.dag)


def _add_noise_columns(truth, n_noise, rng):
    gamma = np.vstack([truth.gamma, np.zeros((n_noise, truth.gamma.shape[1]), int)])
    data = simulate_items(truth.states, gamma, ("binary", "normal", "likert"), ["monotone"], 0, rng)
    return Simulation(data, truth.states, gamma, truth.dag)


def simulate_irrelevant_columns(seed):
    return _add_noise_columns(simulate_standard(3, 18, 2000, seed), 100, np.random.default_rng([seed, 1]))


def simulate_minimal_latent(seed):
    return _add_noise_columns(simulate_standard(1, 3, 1000, seed), 5, np.random.default_rng([seed, 1]))


def simulate_noise(seed):
    empty = Simulation(None, np.zeros((2000, 0), int), np.zeros((0, 0), int), np.zeros((0, 0), int))
    return _add_noise_columns(empty, 30, np.random.default_rng(seed))


FAMILIES = {
    "binary, K=5": partial(simulate_standard, 5, 30, 2000),
    "binary, K=8": partial(simulate_standard, 8, 48, 5000),
    "mixed types": partial(simulate_standard, 5, 24, 2000, kinds=MIXED),
    "30% missing": partial(simulate_standard, 4, 24, 3000, kinds=MIXED, missing=0.3),
    "not monotone": partial(simulate_standard, 4, 24, 3000, forms=["arbitrary"]),
    "spread only": partial(simulate_standard, 3, 15, 3000, kinds=["spread"]),
    "dependent chain": simulate_dependent_chain,
    "AND items": partial(simulate_standard, 4, 24, 3000, forms=["and"]),
    "OR items": partial(simulate_standard, 4, 24, 3000, forms=["or"]),
    "noisy-OR items": partial(simulate_standard, 4, 24, 3000, forms=["noisy_or"]),
    "mixed forms": partial(simulate_standard, 4, 24, 3000, forms=["and", "monotone", "or", "noisy_or", "arbitrary"]),
    "rare latents": simulate_rare_latents,
    "prerequisites": simulate_prerequisites,
    "XOR among latents": simulate_xor,
    "zero-inflated, heavy tails": partial(simulate_standard, 4, 24, 3000, kinds=["zero_inflated", "heavy_tailed"]),
    "200 rows": partial(simulate_standard, 3, 18, 200, kinds=MIXED),
    "skip logic": simulate_skip_logic,
    "the paper's dependent design": partial(simulate_paper, "dependent", 1000),
    "the paper's collider": partial(simulate_paper, "collider", 1000),
    "pure noise": simulate_noise,
    "100 irrelevant columns": simulate_irrelevant_columns,
    "one latent, three items": simulate_minimal_latent,
}
ROW_COUNTS = {
    f"{name}, {n_rows:,} rows": partial(simulate_standard, 4, 24, n_rows, **options)
    for name, options in {"binary": {}, "mixed": {"kinds": MIXED}, "AND": {"forms": ["and"]}}.items()
    for n_rows in (300, 3000, 30_000, 300_000)
}
LARGE = {
    "K=12": partial(simulate_standard, 12, 72, 10_000, kinds=MIXED),
    "K=20": partial(simulate_standard, 20, 120, 20_000, kinds=MIXED),
    "K=30": partial(simulate_standard, 30, 180, 20_000, kinds=MIXED),
    "50 items": partial(simulate_standard, 8, 50, 5000),
    "500 items": partial(simulate_standard, 8, 500, 5000),
    "100,000 rows": partial(simulate_standard, 6, 40, 100_000, kinds=MIXED),
    "1,000,000 rows": partial(simulate_standard, 6, 40, 1_000_000, kinds=MIXED),
}
