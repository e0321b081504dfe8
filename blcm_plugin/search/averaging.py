"""The posterior probability of each arrow, averaged over the DAGs of all causal orders.

Each latent has a list of candidate parents, and a subset of them is an index whose bit i stands for candidate i.
The score of a DAG is the sum of its latents' local scores, under one of H alternative priors.
"""

import numpy as np

from .._utils.arrays import Floats, Ints, unpack

MAX_EXACT_LATENTS = 10
MIN_SCORE = -1e11  # in place of -inf, whose differences are undefined
MIN_WEIGHT = 1e-9
CHAIN_COUNT = 48
BURN_IN_SWEEPS = 6
SWEEP_COUNT = 18


def compute_arrow_probabilities(scores: Floats, bits: Ints, order: Ints) -> Floats:
    """(K, K): the probability of a → b, from the (K, subsets, H) local `scores`, which include the log priors.

    `bits[k, a]` is the bit of a in the subsets of latent k, or 0 if a is no candidate. All orders are equally likely
    a priori. If they are too many to enumerate, the sampler starts from `order`.
    """
    n_latents, subset_count, prior_count = scores.shape
    totals = np.maximum(scores, MIN_SCORE)  # becomes the log of the sum over the subsets of each subset
    for bit in range(subset_count.bit_length() - 1):
        halves = totals.reshape(-1, 2, prior_count << bit)
        np.logaddexp(halves[:, 0], halves[:, 1], out=halves[:, 1])
    weights = _enumerate_orders(totals, bits) if n_latents <= MAX_EXACT_LATENTS else _sample_orders(totals, bits, order)
    latents, subsets, priors = (indices[:, None] for indices in np.nonzero(weights > MIN_WEIGHT))
    log_absent = totals[latents, subsets & ~bits[latents[:, 0]], priors] - totals[latents, subsets, priors]
    present = -np.expm1(log_absent) * weights[latents, subsets, priors]
    return np.clip(present.T @ (latents == np.arange(n_latents)), 0, 1)


def _enumerate_orders(totals: Floats, bits: Ints) -> Floats:
    """(K, subsets, H): the joint probability of each prior and of the subset of candidates that precedes a latent.

    Forward and backward sums over the sets of latents with which an order can begin.
    """
    n_latents = len(bits)
    sets, latents = np.arange(1 << n_latents), np.arange(n_latents)
    is_member = unpack(sets, n_latents)
    toggled, subsets = sets[:, None] ^ 1 << latents, is_member @ bits.T
    steps = totals[latents, subsets]  # (sets, K, H): the latent follows the other members of the set
    forward, backward = np.full((2, len(sets), totals.shape[2]), -np.inf)
    forward[0] = backward[-1] = 0
    for size in range(1, n_latents + 1):  # a set's neighbors of the next size are still -inf, and add nothing
        layer = np.flatnonzero(np.bitwise_count(sets) == size)
        for sums, indices in ((forward, layer), (backward, sets[-1] ^ layer)):
            sums[indices] = np.logaddexp.reduce(sums[toggled[indices]] + steps[indices], axis=1)
    earlier, latents = np.nonzero(is_member == 0)
    log_weights = forward[earlier] + steps[earlier, latents] + backward[toggled[earlier, latents]]
    weights = np.zeros_like(totals)
    np.add.at(weights, (latents, subsets[earlier, latents]), np.exp(log_weights - np.logaddexp.reduce(forward[-1])))
    return weights


def _sample_orders(totals: Floats, bits: Ints, order: Ints) -> Floats:
    """`_enumerate_orders` by Gibbs sampling, in parallel chains: draw the prior, then each latent's position."""
    rng, n_latents, weights = np.random.default_rng(0), len(bits), np.zeros_like(totals)
    latents, chains = np.arange(n_latents), np.arange(CHAIN_COUNT)[:, None]
    positions = np.argsort(order)
    orders = np.tile(order, (CHAIN_COUNT, 1))
    subsets = np.tile((bits * (positions < positions[:, None])).sum(axis=1), (CHAIN_COUNT, 1))

    def draw_indices(log_weights: Floats) -> Ints:
        return (log_weights - np.log(rng.standard_exponential(log_weights.shape))).argmax(axis=1, keepdims=True)

    for sweep in range(-BURN_IN_SWEEPS, SWEEP_COUNT):
        priors = draw_indices(totals[latents, subsets].sum(axis=1))
        for k in rng.permutation(n_latents):
            # Move k to the front. Index i of the sums then stands for k after i of the others.
            orders[:, 1:] = orders[orders != k].reshape(CHAIN_COUNT, -1)
            orders[:, 0] = k
            toggles, own = bits[orders, k], bits[k, orders].cumsum(axis=1)
            others = subsets[chains, orders] | toggles
            shifts = totals[orders, others ^ toggles, priors] - totals[orders, others, priors]
            position = draw_indices(shifts.cumsum(axis=1) + totals[k, own, priors])
            subsets[chains, orders] = others ^ toggles * (latents <= position)
            subsets[:, [k]] = own[chains, position]
            orders = orders[chains, (latents + (latents < position)) * (latents != position)]
        if sweep >= 0:
            np.add.at(weights, (latents, subsets, priors), 1 / (CHAIN_COUNT * SWEEP_COUNT))
    return weights
