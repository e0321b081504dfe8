"""Summaries of each row's posterior."""

import numpy as np

from .._utils.arrays import Floats, Ints, Numbers, encode_states
from .._utils.compilation import kernel
from ..data.dataset import EncodedDataset
from ..model.forms import CONTINUOUS
from ..model.model import Model
from .density import build_target, compute_log_joint
from .dispatch import QUERY_PRECISION, Method, Precision, RowPosterior, estimate_log_likelihoods, reduce_rows


def list_output_columns(latent_levels: Ints) -> tuple[Ints, Ints]:
    """The latent and the level behind each column of `compute_means`; the level is 0 if it is continuous."""
    pairs = [
        (k, level)
        for k, level_count in enumerate(latent_levels.tolist())
        for level in (range(level_count) if level_count > 2 else [level_count // 2])
    ]
    latents, levels = np.array(pairs, np.int64).reshape(-1, 2).T
    return latents, levels


def compute_moments(
    model: Model, dataset: EncodedDataset, precision: Precision = QUERY_PRECISION
) -> tuple[Floats, Floats]:
    """Each row's posterior means and variances of the columns of `list_output_columns`.

    A mean is P(level 1) for a binary latent, and the probability of each level for a categorical one.
    """
    latents, levels = list_output_columns(model.latent_levels)
    is_continuous = model.latent_levels[latents] == CONTINUOUS

    def reduce(posterior: RowPosterior, _: slice) -> Floats:
        if posterior.marginals is not None:
            means = squares = posterior.marginals[:, latents, levels]
        else:
            values = posterior.states[..., latents].astype(float)
            values = values if is_continuous.all() else np.where(is_continuous, values, values == levels)
            means = posterior.compute_mean(values)
            squares = posterior.compute_mean(values**2) if is_continuous.any() else means
        means = np.where(is_continuous, means, np.minimum(means, 1))
        return np.stack([means, np.maximum(squares - means**2, 0)], axis=1)

    means, variances = reduce_rows(model, dataset, reduce, precision).transpose(1, 0, 2)
    return np.ascontiguousarray(means), variances


def compute_means(model: Model, dataset: EncodedDataset) -> Floats:
    return compute_moments(model, dataset)[0]


def compute_reliabilities(model: Model, dataset: EncodedDataset, precision: Precision = QUERY_PRECISION) -> Floats:
    """(K,): the fraction of each latent's variance that its posterior mean has."""
    (means, variances), weights = compute_moments(model, dataset, precision), dataset.weights
    latents = list_output_columns(model.latent_levels)[0]
    explained = weights @ (means - np.average(means, axis=0, weights=weights)) ** 2
    return np.bincount(latents, explained, model.n_latents) / (
        np.bincount(latents, explained + weights @ variances, model.n_latents) + 1e-300
    )


def compute_log_likelihoods(model: Model, dataset: EncodedDataset) -> Floats:
    return estimate_log_likelihoods(model, dataset)[0]


def compute_modes(model: Model, dataset: EncodedDataset) -> Numbers:
    """(N, K): the most probable joint state of the discrete latents, and the means of the continuous ones."""
    is_discrete = model.latent_levels != CONTINUOUS

    def reduce(posterior: RowPosterior, rows: slice) -> Floats:
        states = np.broadcast_to(posterior.states, (*posterior.probabilities.shape, model.n_latents))
        if posterior.marginals is not None:  # Gibbs draws are equally weighted, and may all differ
            scores: Floats = np.zeros(states.shape[:2])
            points = posterior.states.reshape(-1, model.n_latents)
            compute_log_joint(build_target(model, dataset, 0), np.arange(len(model.forms)), rows.start, points, scores)
        elif model.is_discrete and len(posterior.states) == 1:
            scores = posterior.probabilities
        else:
            cells = encode_states(states[..., is_discrete], model.latent_levels[is_discrete])
            scores = _sum_by_cell(cells, posterior.probabilities)
        modes = states[np.arange(len(states)), scores.argmax(axis=1)]
        return modes if model.is_discrete else np.where(is_discrete, modes, posterior.compute_mean(posterior.states))

    return reduce_rows(model, dataset, reduce).astype(np.int64 if model.is_discrete else float)


def _sum_by_cell(cells: Ints, probabilities: Floats) -> Floats:
    """For each draw, the total probability of its row's draws in the same cell."""
    order = np.argsort(cells, axis=1)
    is_first = np.diff(np.take_along_axis(cells, order, axis=1), axis=1, prepend=-1) != 0
    groups = np.cumsum(is_first.ravel()).reshape(cells.shape) - 1
    totals = np.empty_like(probabilities)
    sums = np.bincount(groups.ravel(), np.take_along_axis(probabilities, order, axis=1).ravel())
    np.put_along_axis(totals, order, sums[groups], axis=1)
    return totals


def compute_joint(model: Model, dataset: EncodedDataset) -> Floats:
    """(N, states): the exact joint posterior of discrete latents, in the order of `enumerate_states`."""
    method: Method = "enumeration" if model.has_observed_parents else "packed"
    return reduce_rows(model, dataset, lambda posterior, _: posterior.probabilities, method=method)


def draw_posterior(model: Model, dataset: EncodedDataset, rng: np.random.Generator, draw_count: int = 1) -> Floats:
    """(N, draw_count, K) float32: equally weighted draws from each row's posterior."""
    uniforms = rng.random((dataset.n_rows, draw_count))

    def reduce(posterior: RowPosterior, rows: slice) -> Floats:
        chosen = _invert_distributions(posterior.probabilities, uniforms[rows])
        return posterior.states[np.arange(len(chosen))[:, None] % len(posterior.states), chosen]

    count = max(4 << (draw_count - 1).bit_length(), 4 if model.is_discrete else 8)
    return reduce_rows(model, dataset, reduce, Precision(0, 0, count, count, np.float32), int(rng.integers(1 << 30)))


@kernel
def _invert_distributions(probabilities: Floats, uniforms: Floats) -> Ints:
    """For each row, the columns at which its cumulative probability passes each of its `uniforms`."""
    indices = np.empty(uniforms.shape, np.int64)
    for row in range(len(uniforms)):
        for draw in range(uniforms.shape[1]):
            index, remainder = 0, uniforms[row, draw] - probabilities[row, 0]
            while remainder > 0 and index + 1 < probabilities.shape[1]:
                index += 1
                remainder -= probabilities[row, index]
            indices[row, draw] = index
    return indices
