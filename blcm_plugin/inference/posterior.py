"""What every E-step returns: weighted states, from which the statistics of any node follow."""

from typing import NamedTuple, Self

import numpy as np

from .._utils.arrays import MISSING, Codes, Floats, Ints, Numbers, enumerate_states, list_bits
from .._utils.compilation import as_int, inner_kernel, kernel
from ..data.dataset import EncodedDataset, tabulate_levels
from ..model.design import enumerate_cells, gather_observed
from ..model.forms import CONTINUOUS, PARENTS, count_observed_parents, is_tabular
from ..model.model import Model
from ..model.newton import NodeStatistics

PRIOR_WEIGHT = 0.02  # rows spread over each table: keeps estimates finite and changes no likelihood visibly
BLOCK_SIZE = 256
MIN_DRAW_WEIGHT = 1e-7


class Posterior(NamedTuple):
    """Either `draw_count` weighted draws for each row, or states that all rows share, with their `counts`."""

    states: Floats  # (points, K) float32; draws are grouped by row
    weights: Floats  # (points,), including the rows' own weights
    counts: Floats  # (all item levels, points) expected counts, or empty
    draw_count: int  # 0 if the states are shared
    codes: Codes
    covariates: Floats
    log_likelihood: float = np.nan  # NaN if the E-step gives none
    log_likelihood_error: float = 0.0  # its Monte Carlo standard error
    chain_states: Floats = np.empty((0, 0), np.float32)  # (N, K): where the next E-step starts
    iteration: int = 0

    def is_of(self, dataset: EncodedDataset) -> bool:
        """Whether it was computed on these rows. They are compared by value, since a worker process copies them."""
        return np.array_equal(self.codes, dataset.codes)

    def compute_mean(self, values: Numbers) -> Floats:
        """The posterior mean, over all rows, of the (points, ·) `values`."""
        return self.weights @ values / self.weights.sum()

    def resample(self, draw_count: int, rng: np.random.Generator, rows: slice = slice(None)) -> Self:
        """`draw_count` equally weighted draws for each of `rows`, by systematic resampling."""
        weights = self.weights.reshape(-1, self.draw_count)[rows]
        totals = weights.sum(axis=1, keepdims=True)
        quantiles = totals * (rng.random(totals.shape) + np.arange(draw_count)) / draw_count
        chosen = (weights.cumsum(axis=1)[:, None, :-1] < quantiles[..., None]).sum(axis=2)
        draws = self.states.reshape(len(self.codes.T), self.draw_count, -1)[rows]
        return self._replace(
            states=draws[np.arange(len(draws))[:, None], chosen].reshape(chosen.size, -1),
            weights=(totals / draw_count).repeat(draw_count),
            draw_count=draw_count,
            codes=np.ascontiguousarray(self.codes[:, rows]),
            covariates=np.ascontiguousarray(self.covariates[:, rows]),
        )


def build_from_counts(
    dataset: EncodedDataset, states: Floats, counts: Floats, log_likelihood: float = np.nan
) -> Posterior:
    """The last row of `counts` holds the weights of the `states`."""
    return Posterior(states, counts[-1], counts[:-1], 0, dataset.codes, dataset.covariates, log_likelihood)


def build_from_draws(dataset: EncodedDataset, draws: Numbers, probabilities: Floats | None = None) -> Posterior:
    """From (N, M, K) `draws` with (N, M) `probabilities`, by default equal."""
    row_count, draw_count, n_latents = draws.shape
    weights = dataset.weights[:, None] * (
        np.full(draw_count, 1 / draw_count) if probabilities is None else probabilities
    )
    states = np.ascontiguousarray(draws, np.float32).reshape(row_count * draw_count, n_latents)
    return Posterior(states, weights.ravel(), np.empty((0, 0)), draw_count, dataset.codes, dataset.covariates)


def tabulate_cells(dataset: EncodedDataset, cells: Ints, latent_levels: Ints) -> Posterior:
    """From one joint state of discrete latents for each row, as its index in `enumerate_states`."""
    states = enumerate_states(latent_levels).astype(np.float32)
    counts = tabulate_levels(dataset.codes, dataset.level_offsets, cells, len(states), dataset.weights)
    return build_from_counts(dataset, states, counts)


@inner_kernel
def tabulate_node(posterior: Posterior, model: Model, node: int, parents: int, width: int) -> Floats:
    """(levels, cells, 1 + width): the counts, then the sums of each of the first `width` latents."""
    states, weights, counts, codes = posterior.states, posterior.weights, posterior.counts, posterior.codes
    latent, level_count, latents = node - model.n_items, model.level_counts[node], list_bits(parents)
    strides, cell_count = np.empty(len(latents), np.float32), 1
    for index, k in enumerate(latents):
        strides[index], cell_count = cell_count, cell_count * model.level_counts[model.n_items + k]
    table = np.zeros((level_count, cell_count, 1 + width))
    is_shared, draw_count = latent < 0 and posterior.draw_count == 0, max(posterior.draw_count, 1)
    offset = model.level_offsets[node] if is_shared else 0
    for row in range(len(weights) // draw_count):
        code = as_int(codes[node, row]) if latent < 0 and not is_shared else 0
        for point in range(row * draw_count, (row + (code != MISSING)) * draw_count):
            position = np.float32(0)
            for index in range(len(latents)):
                position += strides[index] * states[point, np.uint64(latents[index])]
            cell, first = np.uint64(position), code if latent < 0 else int(states[point, latent])
            for level in range(np.uint64(first), np.uint64(level_count if is_shared else first + 1)):
                weight = counts[offset + as_int(level), point] if is_shared else weights[point]
                table[level, cell, 0] += weight
                for k in range(width):
                    table[level, cell, 1 + k] += weight * states[point, k]
    return table


@kernel
def build_table_statistics(counts: Floats, parents: int, latent_levels: Ints) -> NodeStatistics:
    """Takes over the (levels, cells) `counts`, and adds the prior weight to them."""
    level_count, cell_count = counts.shape
    totals, values = np.zeros((1, cell_count)), enumerate_cells(parents, latent_levels)
    for level in range(level_count):
        for cell in range(cell_count):
            counts[level, cell] += PRIOR_WEIGHT / counts.size
            totals[0, cell] += counts[level, cell]
    return NodeStatistics(values.reshape(1, len(values), cell_count), totals, np.empty((0, 0)), counts)


@kernel
def get_statistics(posterior: Posterior, model: Model, node: int, form: Ints) -> NodeStatistics:
    """The observations of `node` and of the parents in `form`. Observed parents need draws for each row."""
    latent, latents, level_count = node - model.n_items, list_bits(form[PARENTS]), model.level_counts[node]
    if is_tabular(form):
        table = tabulate_node(posterior, model, node, form[PARENTS], as_int(0))
        counts = table.reshape(level_count, table.shape[1])
        return build_table_statistics(counts, form[PARENTS], model.level_counts[model.n_items :])

    states, codes, draw_count = posterior.states, posterior.codes, max(posterior.draw_count, 1)
    is_shared = latent < 0 and posterior.draw_count == 0
    points, size = np.empty(len(states), np.int64), 0
    for row in range(len(states) // draw_count):
        is_observed = latent >= 0 or is_shared or codes[node, row] != MISSING
        for point in range(row * draw_count, (row + is_observed) * draw_count):
            points[size] = point
            size += is_shared or posterior.weights[point] > MIN_DRAW_WEIGHT
    width = size if is_shared else BLOCK_SIZE
    block_count = max((size + width - 1) // width, 1)
    values = np.zeros((block_count, len(latents) + count_observed_parents(form), width))
    weights, outcomes = np.zeros((block_count, width)), np.zeros((block_count, width))
    row_count = codes.shape[1] * (values.shape[1] > len(latents))
    observed = gather_observed(
        form, codes, posterior.covariates, model.level_offsets, model.scores, as_int(0), row_count
    )
    counts = np.zeros((level_count * is_shared, width))
    for block in range(block_count):
        for column in range(min(width, size - block * width)):
            draw = np.uint32(points[block * width + column])
            draw_row = draw // np.uint32(draw_count)
            for index in range(len(latents)):
                values[block, index, column] = states[draw, np.uint64(latents[index])]
            for index in range(len(observed)):
                values[block, len(latents) + index, column] = observed[index, draw_row]
            if not is_shared:
                weights[block, column] = posterior.weights[draw]
                outcomes[block, column] = codes[node, draw_row] if latent < 0 else states[draw, latent]
            for level in range(len(counts)):
                counts[level, column] = posterior.counts[model.level_offsets[node] + level, draw]
                weights[block, column] += counts[level, column]
    return NodeStatistics(values, weights, outcomes, counts)


def expand_features(states: Numbers, latent_levels: Ints) -> tuple[Numbers, Ints]:
    """(..., features): each latent's value, or a categorical one's indicators of levels 1 and up; and their latents."""
    counts = np.maximum(latent_levels - 1, 1)
    latents = np.repeat(np.arange(len(counts)), counts)
    if len(latents) == len(counts):
        return states, latents
    levels = np.concatenate([np.arange(1, count + 1) for count in counts])
    values = states[..., latents]
    return np.where(latent_levels[latents] == CONTINUOUS, values, values == levels), latents
