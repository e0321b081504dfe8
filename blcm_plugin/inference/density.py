"""The log-probability of each node, for a chunk of rows with one state each.

`values` is the (K, chunk) array of those states, and `start` the index of the chunk's first row.
"""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import MISSING, Codes, Floats, Ints, list_bits
from .._utils.compilation import inner_kernel, kernel
from .._utils.numerics import compute_log
from ..data.dataset import EncodedDataset
from ..model.design import gather_observed
from ..model.forms import CONTINUOUS, PARENTS, count_observed_parents, is_tabular
from ..model.model import Model, compute_tables, evaluate_node

CHUNK_SIZE = 192


class Target(NamedTuple):
    """The joint density of the latents and the responses of every row."""

    model: Model
    table_offsets: Ints
    log_tables: Floats
    codes: Codes
    covariates: Floats
    seeds: Ints  # (N,)


def build_target(model: Model, dataset: EncodedDataset, seed: int | None = None) -> Target:
    """Without `seed`, a row's random numbers depend on its responses alone."""
    offsets, probabilities = compute_tables(model)
    seeds = dataset.row_hashes if seed is None else np.arange(dataset.n_rows) + (seed + 1 << 32)
    return Target(model, offsets, np.log(probabilities), dataset.codes, dataset.covariates, seeds)


@inner_kernel
def gather_parents(target: Target, node: int, values: Floats, start: int) -> Floats:
    """(latent and then observed parents, chunk)."""
    model, size = target.model, values.shape[1]
    form = model.forms[node]
    latents = list_bits(form[PARENTS])
    parents = np.empty((len(latents) + count_observed_parents(form), size))
    for index, k in enumerate(latents):
        for row in range(size):
            parents[index, row] = values[k, row]
    if len(parents) > len(latents):
        observed = gather_observed(
            form, target.codes, target.covariates, model.level_offsets, model.scores, start, start + size
        )
        for index in range(len(observed)):
            for row in range(size):
                parents[len(latents) + index, row] = observed[index, row]
    return parents


@inner_kernel
def compute_log_probabilities(target: Target, nodes: Ints, values: Floats, start: int, output: Floats) -> None:
    """Write log P(node | parents) into `output[node]` for each of `nodes`; 0 where an item is missing."""
    model, size, codes, log_tables = target.model, values.shape[1], target.codes, target.log_tables
    forms, level_counts = model.forms, model.level_counts
    for node in nodes:
        latent, level_count = node - model.n_items, level_counts[node]
        if is_tabular(forms[node]):
            for row in range(size):
                output[node, row] = target.table_offsets[node]
            stride = float(level_count)
            for k in range(len(values)):
                if forms[node, PARENTS] >> k & 1:
                    for row in range(size):
                        output[node, row] += stride * values[k, row]
                    stride *= level_counts[model.n_items + k]
            for row in range(size):
                level = np.uint32(codes[node, np.uint64(start + row)]) if latent < 0 else np.uint32(values[latent, row])
                output[node, row] = 0.0 if level == MISSING else log_tables[np.uint32(output[node, row]) + level]
            continue
        response = evaluate_node(model, node, gather_parents(target, node, values, start))
        if level_count == CONTINUOUS:
            log_deviation = model.coefficients[model.offsets[node + 1] - 1]
            precision, constant = np.exp(-2 * log_deviation), log_deviation + 0.5 * np.log(2 * np.pi)
            for row in range(size):
                output[node, row] = -0.5 * precision * (values[latent, row] - response[0, row]) ** 2 - constant
            continue
        for row in range(size):
            level = np.uint32(codes[node, np.uint64(start + row)]) if latent < 0 else np.uint32(values[latent, row])
            output[node, row] = 1.0 if level == MISSING else response[level, row]
        for row in range(size):
            output[node, row] = compute_log(output[node, row])


@inner_kernel
def load_chunk(states: Floats, start: int, stop: int, stride: int) -> Floats:
    """(K, chunk) from every `stride`-th of the (points, K) `states`."""
    values = np.empty((states.shape[1], (stop - start + stride - 1) // stride))
    for row in range(values.shape[1]):
        for k in range(len(values)):
            values[k, row] = states[start + row * stride, k]
    return values


@inner_kernel
def store_chunk(values: Floats, states: Floats, start: int, stride: int) -> None:
    for row in range(values.shape[1]):
        for k in range(len(values)):
            states[start + row * stride, k] = values[k, row]


@kernel
def compute_log_joint(target: Target, nodes: Ints, start: int, draws: Floats, log_joint: Floats) -> None:
    """Add the log-probability of `nodes` at the (rows × M, K) `draws` to the (rows, M) `log_joint`."""
    row_count, draw_count = log_joint.shape
    for first in range(0, row_count, CHUNK_SIZE):
        size = min(CHUNK_SIZE, row_count - first)
        terms, totals = np.empty((len(target.model.forms), size)), np.empty(size)
        for draw in range(draw_count):
            values = load_chunk(draws, first * draw_count + draw, (first + size) * draw_count, draw_count)
            compute_log_probabilities(target, nodes, values, start + first, terms)
            for row in range(size):
                totals[row] = 0
            for node in nodes:
                for row in range(size):
                    totals[row] += terms[node, row]
            for row in range(size):
                log_joint[first + row, draw] += totals[row]
