"""Importance sampling from a proposal that is fitted to each row.

Discrete latents are drawn from their marginals under a short Gibbs chain, and continuous ones from their
Laplace approximation given those. The draws are randomly shifted quasi-random points in antithetic pairs,
so the same seed gives a likelihood that is smooth in the coefficients.
"""

from functools import cache
from math import isqrt

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from .._utils.arrays import Floats, Ints
from .._utils.compilation import as_int, inner_kernel, kernel
from .._utils.numerics import compute_exp, compute_log, generate_uniform
from ..model.forms import CONTINUOUS
from .density import CHUNK_SIZE, Target, compute_log_probabilities, load_chunk, store_chunk
from .gibbs import BURN_IN, sweep_latents
from .laplace import solve_upper, step_towards_mode

QUANTILES = ndtri((np.arange(4096) + 0.5) / 4096)
QUANTILES /= QUANTILES.std()
COLD_STEPS = (1.5, 1.0, 1.0, 0.7, 0.5, 0.3)  # limits of successive Newton steps, which stop an oscillation
PROPOSAL_EXPONENT = 0.8  # flattens the marginals, which a short chain underestimates in the tails
PROPOSAL_INFLATION = 0.16  # of the standard deviation, shared among the latents: the posterior has heavier tails
MIN_PROPOSAL = 2e-3
# Consecutive seeds give a Kronecker sequence of shifts, so that the errors of adjacent, similar rows cancel.
PRIMES = [n for n in range(2, 720) if all(n % divisor for divisor in range(2, n))]
SHIFT_STEPS = np.array([isqrt(prime << 128) % (1 << 64) | 1 for prime in PRIMES], np.uint64).view(np.int64)


@cache
def build_points(draw_count: int, n_latents: int) -> Floats:
    """(draw_count / 4, K) Sobol points. Each half of the draws uses them once, with their antithetic images."""
    return qmc.Sobol(max(n_latents, 1), rng=0).random(draw_count // 4)


@inner_kernel
def _draw_continuous(latents: Ints, factor: Floats, uniforms: Floats, values: Floats, log_proposal: Floats) -> None:
    """Add normal noise with the precision U'U to `values`, and its log-density to `log_proposal`."""
    noise, scale = np.empty((len(latents), values.shape[1])), 1 + PROPOSAL_INFLATION / max(len(latents), 2)
    for index, k in enumerate(latents):
        for row in range(values.shape[1]):
            noise[index, row] = QUANTILES[min(np.uint32(uniforms[k, row] * len(QUANTILES)), len(QUANTILES) - 1)]
        for row in range(values.shape[1]):
            log_proposal[row] += (
                compute_log(factor[index, index, row] / (scale * np.sqrt(2 * np.pi))) - 0.5 * noise[index, row] ** 2
            )
    solve_upper(factor, noise)
    for index, k in enumerate(latents):
        for row in range(values.shape[1]):
            values[k, row] += scale * noise[index, row]


@inner_kernel
def _draw_discrete(
    latent_levels: Ints, marginals: Floats, uniforms: Floats, values: Floats, log_proposal: Floats
) -> None:
    work = np.empty((2, values.shape[1]))  # the cumulative probability, and that of the chosen level
    for k, level_count in enumerate(latent_levels):
        for level in range(level_count):
            for row in range(values.shape[1]):
                cumulative = work[0, row] if level else 0.0
                is_reached, probability = uniforms[k, row] >= cumulative, marginals[k, level, row]
                values[k, row] = level if is_reached else values[k, row]
                work[0, row], work[1, row] = (cumulative + probability, probability if is_reached else work[1, row])
        for row in range(values.shape[1] * (level_count != CONTINUOUS)):
            log_proposal[row] += compute_log(work[1, row])


@inner_kernel
def _estimate_marginals(
    target: Target, continuous: Ints, values: Floats, start: int, burn_in: int, sweep_count: int
) -> Floats:
    """(K, levels, chunk) proposal probabilities of the discrete latents. Advances `values`."""
    latent_levels, size = target.model.level_counts[target.model.n_items :], values.shape[1]
    nodes, marginals = np.arange(len(target.model.forms)), np.zeros((len(values), latent_levels.max(), size))
    terms, uniforms, totals = np.empty((len(nodes), size)), np.empty(values.shape), np.zeros(size)
    for sweep in range(-burn_in, sweep_count):
        if len(continuous):
            for k in continuous:
                for row in range(size):
                    uniforms[k, row] = generate_uniform(target.seeds[start + row], -(sweep + BURN_IN + 3) * 64 - k)
            _draw_continuous(
                continuous, step_towards_mode(target, continuous, values, start, 1.5), uniforms, values, totals
            )
        if len(continuous) or sweep == -burn_in:
            compute_log_probabilities(target, nodes, values, start, terms)
        sweep_latents(target, values, start, sweep, terms, marginals)
    # A long chain comes with many draws, which can afford to look for the modes that it missed.
    exponent, floor = (0.6, 5 * MIN_PROPOSAL) if sweep_count > 64 else (PROPOSAL_EXPONENT, MIN_PROPOSAL)
    for k, level_count in enumerate(latent_levels):
        for row in range(size):
            totals[row] = 0
        for level in range(level_count):
            for row in range(size):
                log_marginal = compute_log(marginals[k, level, row] / sweep_count + 1e-30)
                marginals[k, level, row] = compute_exp(exponent * log_marginal) + floor
                totals[row] += marginals[k, level, row]
        for level in range(level_count):
            for row in range(size):
                marginals[k, level, row] /= totals[row]
    return marginals


@kernel
def draw_proposals(
    target: Target, points: Floats, start: int, is_cold: bool, chain_states: Floats, draws: Floats, log_weights: Floats
) -> None:
    """Fill the (rows × M, K) `draws`, and the (rows, M) `log_weights` with minus their log proposal density.

    The (rows, K) `chain_states` are the starting point of the fit of the proposal, and are updated.
    """
    latent_levels, (row_count, draw_count) = (target.model.level_counts[target.model.n_items :], log_weights.shape)
    continuous = np.nonzero(latent_levels == CONTINUOUS)[0]
    has_discrete = len(continuous) < len(latent_levels)
    for first in range(0, row_count, CHUNK_SIZE):
        center, offset = (load_chunk(chain_states, first, min(first + CHUNK_SIZE, row_count), as_int(1)), start + first)
        size = center.shape[1]
        marginals: Floats = np.empty((0, 0, 0))
        factor = marginals
        if has_discrete:
            sweep_count = min(max(draw_count // 8, 4), 16 if len(continuous) else 128)
            marginals = _estimate_marginals(target, continuous, center, offset, BURN_IN * is_cold, sweep_count)
        for index in range(0 if is_cold and not has_discrete else 2, (6 if is_cold else 4) * (len(continuous) > 0)):
            factor = step_towards_mode(target, continuous, center, offset, COLD_STEPS[index])
        store_chunk(center, chain_states, first, as_int(1))
        shifts, uniforms = np.empty(center.shape), np.empty(center.shape)
        for draw in range(draw_count):
            half, point = divmod(draw // 2, len(points))
            for k in range(len(center)):
                for row in range(size * (draw == half * draw_count // 2)):
                    shifts[k, row] = (target.seeds[offset + row] * SHIFT_STEPS[2 * k + half] >> 11) / 2.0**53 + 0.5
                coordinate = points[point, k]
                for row in range(size):
                    uniform = shifts[k, row] + coordinate - (shifts[k, row] + coordinate >= 1)
                    uniforms[k, row] = 1 - uniform if draw % 2 else uniform
            values, log_proposal = center.copy(), np.zeros(size)
            if has_discrete:
                _draw_discrete(latent_levels, marginals, uniforms, values, log_proposal)
                if len(continuous):
                    factor = step_towards_mode(target, continuous, values, offset, 1.5)
            _draw_continuous(continuous, factor, uniforms, values, log_proposal)
            store_chunk(values, draws, first * draw_count + draw, draw_count)
            for row in range(size):
                log_weights[first + row, draw] = -log_proposal[row]


def normalize_weights(log_weights: Floats, is_sampled: bool) -> tuple[Floats, Floats, Floats]:
    """Each row's probabilities of its draws, its log-likelihood, and the variance of that estimate.

    The logarithm of a mean of weights is too low by half its variance. The two halves of the draws are
    independent, so a jackknife over them removes that bias. The probabilities get the same correction.
    """
    maxima = log_weights.max(axis=1)
    weights = np.exp(log_weights - maxima[:, None])
    if not is_sampled:
        totals = weights.sum(axis=1)
        return weights / totals[:, None], maxima + np.log(totals), np.zeros(len(totals))
    first, second = (half @ np.ones(half.shape[1]) for half in np.hsplit(weights, 2))
    totals = first + second
    imbalance = np.minimum(((first - second) / totals) ** 2, 0.99)
    log_likelihoods = maxima + np.log(totals / weights.shape[1]) - 0.5 * np.log1p(-imbalance)
    share = np.clip(2 * first / totals - 0.5, 0, 1)
    scales = np.column_stack([share / (first + 1e-300), (1 - share) / (second + 1e-300)])
    return (weights.reshape(len(weights), 2, -1) * scales[..., None]).reshape(weights.shape), log_likelihoods, imbalance
