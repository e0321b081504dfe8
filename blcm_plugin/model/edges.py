"""The strength and the sign of each edge."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Bools, Floats, Index, Ints, encode_states
from .design import enumerate_cells
from .forms import CONTINUOUS, PARENTS, is_tabular
from .model import Model
from .sampling import Support, compute_support

MIN_RELATIVE_SHIFT = 0.5  # of the strength; below it, an edge mostly changes the child's shape
SAMPLE_SIZE = 512  # points of the support over which an edge of a node that is not tabular is averaged


class EdgeMeasures(NamedTuple):
    """For a continuous child, both are the change in its mean for a change of one unit in the parent."""

    strength: Floats  # the total variation distance between the child's distributions at two parent values
    shift: Floats  # 2 P(the child is higher at the higher value) - 1, counting ties as half

    def compute_signs(self, is_unordered: Bools) -> Ints:
        """1 or -1; 0 if the child (the first axis) is unordered or mostly changes shape."""
        signs = np.sign(self.shift).astype(int) * (np.abs(self.shift) > MIN_RELATIVE_SHIFT * self.strength)
        signs[np.flatnonzero(is_unordered)] = 0
        return signs


def compute_cell_probabilities(model: Model, node: Index, support: Support) -> Floats:
    """The probability of each cell of the node's discrete latent parents."""
    parents = model.get_parents(node)
    level_counts = model.latent_levels[parents]
    cells = encode_states(support.states[:, parents], level_counts)
    return np.bincount(cells, support.weights, level_counts.prod()).astype(float)


def compare_responses(responses: Iterable[Floats], weights: Floats) -> tuple[float, float]:
    """The mean strength and shift between the two most different of the (n, levels) `responses`."""
    stacked = np.array([*responses])
    differences = np.abs(stacked[:, None] - stacked).sum(axis=3) @ weights
    low, high = stacked[sorted(divmod(int(differences.argmax()), len(stacked)))]
    if stacked.shape[2] == 1:
        return float(differences.max()), float(weights @ (high - low)[:, 0])
    shift = weights @ (high * (2 * low.cumsum(axis=1) - low)).sum(axis=1) - 1
    return float(differences.max() / 2), float(shift)


def measure_contrast(
    model: Model, node: Index, support: Support, rows: list[int], settings: Floats
) -> tuple[float, float]:
    """`compare_responses` with the parents at `rows` of `gather_values` set to each row of `settings`."""
    points = slice(None, None, max(1, len(support.weights) // SAMPLE_SIZE) if np.ptp(support.weights) == 0 else 1)
    covariates = None if support.covariates is None else support.covariates[:, points]
    values = model.gather_values(node, support.states[points], None, covariates)
    responses = []
    for setting in settings:
        values[rows] = setting[:, None]
        responses.append(model.predict_node(node, values))
    return compare_responses(responses, support.weights[points] / support.weights[points].sum())


def get_contrast(model: Model, node: Index) -> Floats:
    """(2, 1) values of a standardized parent: 2 SD apart, like a balanced binary one; 1 for a continuous child."""
    return np.array([[-1.0], [1.0]]) / (2 if model.level_counts[node] == CONTINUOUS else 1)


def measure_edges(model: Model, support: Support | None = None) -> EdgeMeasures:
    """(J + K, K) measures of the edges from latents, averaged over the child's other parents."""
    support = support or compute_support(model, size=8 * SAMPLE_SIZE)
    measures = np.zeros((2, len(model.forms), model.n_latents))
    for node, form in enumerate(model.forms):
        parents = model.get_parents(node)
        if parents and is_tabular(form):
            measures[:, node, parents] = _measure_table(model, node, support)
            continue
        for row, k in enumerate(parents):
            level_count = model.latent_levels[k]
            settings = get_contrast(model, node) if level_count == CONTINUOUS else np.arange(level_count)[:, None]
            measures[:, node, k] = measure_contrast(model, node, support, [row], settings.astype(float))
    measures[1][:, model.latent_levels > 2] = 0  # categorical levels have no order
    measures[1][model.n_items :][model.latent_levels > 2] = 0
    return EdgeMeasures(*measures)


def compute_overlap_weights(levels: Floats, probabilities: Floats) -> tuple[Ints, Floats]:
    """The (levels, ·) cells of a table by one parent's `levels`, and the weight of each column.

    A cell of the other parents counts by how often it occurs with every level of this one.
    """
    cells = np.argsort(levels, kind="stable").reshape(int(levels[-1]) + 1, -1)
    weights = 1 / (1 / (probabilities[cells] + 1e-12)).sum(axis=0)
    return cells, weights / weights.sum()


def _measure_table(model: Model, node: int, support: Support) -> Floats:
    """(2, parents)."""
    table, probabilities = model.compute_table(node), compute_cell_probabilities(model, node, support)
    measures = []
    for levels in enumerate_cells(model.forms[node, PARENTS], model.latent_levels):
        cells, weights = compute_overlap_weights(levels, probabilities)
        measures.append(compare_responses(table[cells], weights))
    return np.transpose(measures)


def compute_latent_strengths(model: Model, support: Support | None = None) -> Floats:
    """The sum of the squared strengths of each latent's edges to items."""
    return (measure_edges(model, support).strength[: model.n_items] ** 2).sum(axis=0)
