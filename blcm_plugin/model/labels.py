"""Reorder variables and their levels without changing the distribution."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._utils.arrays import Bools, Floats, Ints, Numbers, build_mask, enumerate_states
from ..data.dataset import NORMAL_SCORE
from ..data.layout import Layout
from .design import build_basis, build_design, expand_slopes
from .forms import (
    ADDITIVE,
    CONTINUOUS,
    COVARIATES,
    DESIGN,
    GATE,
    GATE_CELL,
    ITEM_PARENTS,
    LINEAR,
    PARENTS,
    count_observed_parents,
    stores_table,
)
from .model import Model, build_model

NEGATED = np.array([-1])  # as the level order of a continuous latent


def relabel_latents(model: Model, order: Ints, flips: Bools) -> Model:
    """New latent k is old latent `order[k]`, reversed where `flips[k]`."""
    level_orders = [
        (NEGATED if flip else -NEGATED) if size == CONTINUOUS else np.arange(size)[:: -1 if flip else 1]
        for size, flip in zip(model.latent_levels[order], flips, strict=True)
    ]
    return permute_latents(model, order, level_orders)


def permute_latents(model: Model, order: Ints, level_orders: Sequence[Ints]) -> Model:
    """New latent k is old latent `order[k]`, whose level `level_orders[k][l]` becomes level l."""
    item_orders = [np.arange(size) for size in model.level_counts[: model.n_items]]
    nodes = np.append(np.arange(model.n_items), model.n_items + order).astype(int)
    return _permute_nodes(model, nodes, [*item_orders, *level_orders])


def restore_layout(model: Model, layout: Layout) -> Model:
    """Put the items and their levels back in the user's order."""
    items = np.argsort(layout.items)
    level_orders = [np.argsort(layout.levels[index]) for index in items]
    level_orders += [np.arange(size) if size else -NEGATED for size in model.latent_levels]
    return _permute_nodes(model, np.append(items, np.arange(model.n_items, len(model.forms))), level_orders)


def _permute_nodes(model: Model, nodes: Ints, level_orders: Sequence[Ints]) -> Model:
    n_items, new_index = model.n_items, np.argsort(nodes)
    scores = [model.get_scores(nodes[j])[level_orders[j]] for j in range(n_items)]
    signs = [np.where(block[-1] < 0, -1, 1) for block in scores]  # a reversed item's first score increases again
    scores = [block * sign for block, sign in zip(scores, signs, strict=True)] + [np.empty((0, 1))] * model.n_latents
    level_counts, forms, blocks = model.level_counts[nodes], model.forms[nodes], []
    for node, form in enumerate(forms):
        parents = new_index[n_items + np.array(model.get_parents(nodes[node]), int)]
        form[PARENTS] = build_mask(parents - n_items)
        if form[DESIGN] == GATE:
            form[GATE_CELL] = np.argmax(_permute_cells(parents, level_orders) == form[GATE_CELL])
        if stores_table(form, level_counts[node]):
            logits = model.get_coefficients(nodes[node]).reshape(-1, level_counts[node])
            blocks.append(logits[_permute_cells(parents, level_orders)[:, None], level_orders[node]])
            continue
        item_parents = [new_index[field - 1] for field in form[ITEM_PARENTS:] if field]
        form[ITEM_PARENTS:][form[ITEM_PARENTS:] > 0] = np.array(item_parents, int) + 1
        observed_signs = [1] * int(form[COVARIATES]).bit_count() + [signs[j][NORMAL_SCORE] for j in item_parents]
        values = _choose_points(form, level_counts[np.sort(parents)])
        old_values = values[:, parents.argsort().argsort()]
        for index, parent in enumerate(parents):
            order, column = level_orders[parent], old_values[:, index]
            old_values[:, index] = column * order if level_counts[parent] == CONTINUOUS else order[column.astype(int)]
        old_values = np.hstack([old_values, values[:, len(parents) :] * observed_signs])
        predictor = _compute_predictor(model, nodes[node], old_values)
        order = level_orders[node]
        predictor = predictor * order if level_counts[node] == CONTINUOUS else predictor[:, order]
        block = _solve_coefficients(form, level_counts[node], level_counts[n_items:], scores[node], values, predictor)
        blocks.append(np.append(block, model.get_coefficients(nodes[node])[len(block) :]))
    return build_model(level_counts[:n_items], level_counts[n_items:], forms, np.vstack(scores[:n_items]), blocks)


def _permute_cells(parents: Ints, level_orders: Sequence[Ints]) -> Ints:
    """The old index of each cell of a table. `parents` are the new indices of its parents, in their old order."""
    cells, strides = np.zeros(1, np.int64), np.cumprod([1, *(len(level_orders[parent]) for parent in parents)])
    for index in parents.argsort():
        cells = (strides[index] * level_orders[parents[index]][:, None] + cells).ravel()
    return cells


def _choose_points(form: Ints, parent_levels: Ints) -> Floats:
    """(n, parents) values at which the linear predictor determines the coefficients; cells come first."""
    observed_count = count_observed_parents(form)
    if form[DESIGN] == LINEAR:
        steps = np.maximum(parent_levels - 1, 1)
        states = np.zeros((1 + steps.sum(), len(steps)))
        levels = [level for count in steps for level in range(1, count + 1)]
        states[np.arange(1, len(states)), np.repeat(np.arange(len(steps)), steps)] = levels
    else:
        states = enumerate_states(parent_levels).astype(float)
    points = np.zeros((len(states) + observed_count, len(parent_levels) + observed_count))
    points[: len(states), : len(parent_levels)] = states
    points[len(states) :, len(parent_levels) :] = np.eye(observed_count)
    return points


def _compute_predictor(model: Model, node: int, values: Floats) -> Floats:
    """(n, levels): the linear predictor at the (n, parents) `values`."""
    form, level_count, coefficients = (model.forms[node], model.level_counts[node], model.get_coefficients(node))
    design = build_design(form, model.latent_levels, np.ascontiguousarray(values.T))
    return design.T @ expand_slopes(
        coefficients, build_basis(form, level_count, model.get_scores(node)), len(design) - 1
    )


def _solve_coefficients(
    form: Ints, level_count: int, latent_levels: Ints, scores: Floats, values: Floats, predictor: Floats
) -> Floats:
    """The inverse of `_compute_predictor`."""
    design, basis = (
        build_design(form, latent_levels, np.ascontiguousarray(values.T)),
        build_basis(form, level_count, scores),
    )
    effects = np.linalg.solve(design @ design.T, design @ predictor)
    if level_count != CONTINUOUS and form[DESIGN] != ADDITIVE:  # logits are determined up to a constant
        basis = basis - basis.mean(axis=0)
    return np.append(np.linalg.lstsq(basis, effects[:-1].T)[0].T, effects[-1])


def match_latents(found: Numbers, reference: Numbers, min_correlation: float = 0.0) -> tuple[Ints, Ints, Bools]:
    """Pair the columns of two (N, ·) arrays of states or posterior means by their absolute correlation.

    Returns the paired columns of `reference` and of `found`, and whether each pair correlates negatively.
    """
    left, right = ((a - a.mean(axis=0)) / (a.std(axis=0) + 1e-12) for a in (reference, found))
    correlation = left.T @ right / len(left)
    rows, columns = linear_sum_assignment(-np.abs(correlation))
    kept = np.abs(correlation[rows, columns]) >= min_correlation
    return rows[kept], columns[kept], correlation[rows, columns][kept] < 0


def match_gamma(found: Ints, reference: Ints) -> tuple[Ints, int]:
    """For two Γ of one shape: the column of `found` for each of `reference`, and the entries that differ."""
    differences = reference.T @ (1 - found) + (1 - reference).T @ found
    rows, order = linear_sum_assignment(differences)
    return order, int(differences[rows, order].sum())
