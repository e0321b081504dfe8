"""Inference over states that all rows share: every discrete state, and a grid for one continuous latent.

The states are taken one tile of `WIDTH` at a time. The sum of a block's log-probabilities is tabulated for each of
its response patterns, in a table that fits a core's first cache, so a row costs one lookup for each block and tile.
"""

from functools import lru_cache

import numpy as np

from .._utils.arrays import Floats, enumerate_states, list_bits
from .._utils.compilation import inner_kernel, kernel
from .._utils.numerics import compute_log
from .._utils.simd import (
    WIDTH,
    add,
    broadcast,
    exponentiate,
    find_maximum,
    load,
    multiply,
    store,
    sum_lanes,
    take_maximum,
)
from ..data.packing import Packing
from ..model.design import MIN_PROBABILITY, enumerate_cells
from ..model.forms import CONTINUOUS, PARENTS, is_tabular
from ..model.model import Model, evaluate_node

GRID_SIZE = 96
GRID_STEP = 0.115  # the trapezoid rule is accurate to 1e-6 while a posterior's SD exceeds 0.85 steps
MAX_BATCH_ROWS = 2048  # that share one tabulation
MAX_BATCH_POINTS = 1 << 21  # rows times states


@lru_cache(maxsize=32)
def build_grid(latent_levels: tuple[int, ...]) -> Floats:
    """(states, K) float32, in the order of `enumerate_states`."""
    states = enumerate_states(size or GRID_SIZE for size in latent_levels)
    values = (states - (GRID_SIZE - 1) / 2) * GRID_STEP
    return np.where(np.array(latent_levels) == CONTINUOUS, values, states).astype(np.float32)


@kernel
def compute_log_factors(model: Model, states: Floats) -> Floats:
    """(tiles, (all item levels + 1) * WIDTH): the log-probability of each level in each state, then the log-prior."""
    size, latent_levels = len(states), model.level_counts[model.n_items :]
    factors = np.zeros(((size + WIDTH - 1) // WIDTH, (model.level_offsets[-1] + 1) * WIDTH))
    prior, columns = np.zeros(size), np.empty(size)  # the column of `response` for each state
    for node in range(len(model.forms)):
        parents, latent, is_table = model.forms[node, PARENTS], node - model.n_items, is_tabular(model.forms[node])
        latents = list_bits(parents)
        values = enumerate_cells(parents, latent_levels) if is_table else np.empty((len(latents), size))
        for state in range(size):
            columns[state] = 0 if is_table else state
        for index in range(len(latents) - 1, -1, -1):
            k, radix = latents[index], latent_levels[latents[index]]
            for state in range(size * is_table):
                columns[state] = columns[state] * radix + states[state, k]
            for state in range(size * (not is_table)):
                values[index, state] = states[state, k]
        response = evaluate_node(model, node, values)
        if model.level_counts[node] == CONTINUOUS:
            deviation = np.exp(model.coefficients[model.offsets[node + 1] - 1])
            constant = np.log(GRID_STEP / (np.sqrt(2 * np.pi) * deviation))
            for state in range(size):
                prior[state] += constant - 0.5 * ((states[state, latent] - response[0, state]) / deviation) ** 2
            continue
        for level in range(len(response)):
            for column in range(response.shape[1]):
                response[level, column] = compute_log(max(response[level, column], MIN_PROBABILITY))
        for state in range(size * (latent >= 0)):
            prior[state] += response[np.uint32(states[state, latent]), np.uint32(columns[state])]
        for level in range(len(response) * (latent < 0)):
            offset = (model.level_offsets[node] + level) * WIDTH
            for state in range(size):
                factors[state // WIDTH, np.uint64(offset + state % WIDTH)] = response[level, np.uint32(columns[state])]
    for state in range(len(factors) * WIDTH):
        factors[state // WIDTH, state % WIDTH - WIDTH] = prior[state] if state < size else -1e30
    return factors


@inner_kernel
def _allocate_tiles(count: int, like: Floats) -> Floats:
    """Uninitialized, and starting on a cache line, so that no load straddles two."""
    buffer = np.empty((count + 1) * WIDTH, like.dtype)
    return buffer[-(np.int64(buffer.ctypes.data) // buffer.itemsize) % WIDTH :]


@kernel
def enumerate_rows(
    factors: Floats,
    packing: Packing,
    start: int,
    weights: Floats,
    log_likelihoods: Floats,
    output: Floats,
    is_sum: bool,
) -> None:
    """Fill `log_likelihoods` for the rows from `start`, in the precision of the `compute_log_factors`.

    Unless it is empty, `output` gets the expected counts of each item level and then of the states if `is_sum`,
    and otherwise each row's posterior.
    """
    patterns, prefixes, added_levels = packing
    tile_count, level_count, block_count = len(factors), factors.shape[1] // WIDTH - 1, patterns.shape[1]
    batch_size = min(MAX_BATCH_ROWS, max(MAX_BATCH_POINTS // (tile_count * WIDTH), 64), len(weights) + 1)
    table, level_sums = _allocate_tiles(len(prefixes), factors), _allocate_tiles(level_count + 1, factors)
    joint, reduced = _allocate_tiles(tile_count * batch_size, factors), _allocate_tiles(batch_size, factors)
    shifts, scales, zero = (
        np.empty(batch_size, factors.dtype),
        np.empty(batch_size, factors.dtype),
        factors.dtype.type(0),
    )
    for first in range(0, len(weights), batch_size):
        row_count = min(batch_size, len(weights) - first)
        batch = patterns[start + first : start + first + row_count]
        for tile in range(tile_count):  # the log-joint, and its maximum in each lane
            tile_factors, offset = factors[tile], tile * row_count * WIDTH
            store(table, 0, broadcast(zero))
            for pattern in range(1, len(prefixes)):
                store(
                    table,
                    pattern * WIDTH,
                    add(load(table, prefixes[pattern]), load(tile_factors, added_levels[pattern])),
                )
            prior = load(tile_factors, level_count * WIDTH)
            for row in range(row_count):
                lanes = prior
                for block in range(block_count):
                    lanes = add(lanes, load(table, batch[row, block]))
                store(joint, offset + row * WIDTH, lanes)
                store(reduced, row * WIDTH, take_maximum(lanes, load(reduced, row * WIDTH)) if tile else lanes)
        for row in range(row_count):
            shifts[row] = -find_maximum(load(reduced, row * WIDTH))
        for tile in range(tile_count):  # the joint, and its sum in each lane
            offset = tile * row_count * WIDTH
            for row in range(row_count):
                lanes = exponentiate(add(load(joint, offset + row * WIDTH), broadcast(shifts[row])))
                store(joint, offset + row * WIDTH, lanes)
                store(reduced, row * WIDTH, add(lanes, load(reduced, row * WIDTH)) if tile else lanes)
        for row in range(row_count):
            scales[row] = sum_lanes(load(reduced, row * WIDTH))
        batch_weights, batch_likelihoods = weights[first:], log_likelihoods[first:]
        for row in range(row_count):
            batch_likelihoods[row] = compute_log(np.float64(scales[row])) - shifts[row]
            scales[row] = (batch_weights[row] if is_sum else 1.0) / scales[row]

        for tile in range(tile_count * (len(output) > 0)):
            offset, lane_count = tile * row_count * WIDTH, min(WIDTH, output.shape[1] - tile * WIDTH)
            if not is_sum:
                for row in range(row_count):
                    for lane in range(lane_count):
                        value = joint[np.uint64(offset + row * WIDTH + lane)] * scales[row]
                        output[np.uint64(first + row), np.uint64(tile * WIDTH + lane)] = value
                continue
            for pattern in range(len(prefixes)):
                store(table, pattern * WIDTH, broadcast(zero))
            for level in range(level_count):
                store(level_sums, level * WIDTH, broadcast(zero))
            total = broadcast(zero)
            for row in range(row_count):
                lanes = multiply(load(joint, offset + row * WIDTH), broadcast(scales[row]))
                total = add(total, lanes)
                for block in range(block_count):
                    position = batch[row, block]
                    store(table, position, add(load(table, position), lanes))
            store(level_sums, level_count * WIDTH, total)
            for pattern in range(len(prefixes) - 1, 0, -1):
                lanes, prefix, added = load(table, pattern * WIDTH), prefixes[pattern], added_levels[pattern]
                store(table, prefix, add(load(table, prefix), lanes))
                store(level_sums, added, add(load(level_sums, added), lanes))
            for level in range(level_count + 1):
                for lane in range(lane_count):
                    output[level, np.uint64(tile * WIDTH + lane)] += level_sums[level * WIDTH + lane]
