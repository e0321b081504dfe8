"""The free parameters of a model, as directions in the space of its coefficients, and numerical derivatives."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.sparse import block_diag, csr_array

from .._utils.arrays import Floats, Ints
from ..graphs.cpdag import sort_topologically
from ..model.design import build_basis, build_design, enumerate_cells
from ..model.forms import ADDITIVE, CONTINUOUS, DESIGN, GATE, PARENTS, RANK, SATURATED, is_tabular, stores_table
from ..model.model import Model
from ..model.sampling import Support, compute_support

FINITE_DIFFERENCE_STEP = 1e-4
SUPPORT_SIZE = 2048


def list_coefficients(model: Model, nodes: Iterable[int]) -> Ints:
    return np.array([index for node in nodes for index in range(model.offsets[node], model.offsets[node + 1])], int)


def compute_jacobian(model: Model, function: Callable[[Model], Floats], indices: Ints) -> Floats:
    """(Q, len(indices)) central differences of the Q values of `function` in the coefficients at `indices`."""

    def evaluate_step(index: int, step: float) -> Floats:
        coefficients = model.coefficients.copy()
        coefficients[index] += step
        return np.ravel(function(model._replace(coefficients=coefficients)))

    step = FINITE_DIFFERENCE_STEP
    columns = [(evaluate_step(index, step) - evaluate_step(index, -step)) / (2 * step) for index in indices]
    return np.transpose(columns) if columns else np.empty((np.size(function(model)), 0))


def build_smooth_support(model: Model, support: Support) -> Callable[[Model], Support]:
    """`support` as a differentiable function of the coefficients, for models with the structure of `model`.

    Continuous latents keep their standardized residuals, and discrete ones are reweighted.
    """
    order, points = sort_topologically(model.dag) or [], np.arange(len(support.weights))
    responses = {
        k: model.compute_distribution(model.n_items + k, support.states, None, support.covariates) for k in order
    }

    def move_support(other: Model) -> Support:
        states, weights, moved = support.states.copy(), support.weights.copy(), 0
        for k in order:
            node = model.n_items + k
            is_same = np.array_equal(other.get_coefficients(node), model.get_coefficients(node))
            if is_same and not model.forms[node, PARENTS] & moved:
                continue
            response = other.compute_distribution(node, states, None, support.covariates)
            if model.level_counts[node] == CONTINUOUS:
                ratio = other.get_standard_deviation(node) / model.get_standard_deviation(node)
                states[:, k] = response[:, 0] + ratio * (states[:, k] - responses[k][:, 0])
                moved |= 1 << k
            else:
                levels = states[:, k].astype(int)
                weights *= response[points, levels] / np.maximum(responses[k][points, levels], 1e-300)
        return Support(states, weights / weights.sum(), support.covariates)

    return move_support


def build_directions(model: Model, covariates: Floats | None = None) -> csr_array:
    """(P, F): the change in the coefficients for a unit change in each free parameter.

    A softmax keeps the logit of its most probable level, and a continuous latent its mean and its variance over
    the rows of the (C, n) `covariates`.
    """
    directions = csr_array(block_diag([_build_node_directions(model, node) for node in range(len(model.forms))]))
    if model.is_discrete:
        return directions
    continuous = np.flatnonzero(model.latent_levels == CONTINUOUS)
    move_support = build_smooth_support(model, compute_support(model, covariates, SUPPORT_SIZE))

    def compute_moments(other: Model) -> Floats:
        states, weights, _ = move_support(other)
        means = weights @ states[:, continuous]
        return np.append(means, weights @ (states[:, continuous] - means) ** 2)

    indices = list_coefficients(model, range(model.n_items, len(model.forms)))
    jacobian = compute_jacobian(model, compute_moments, indices)
    dependent = (model.offsets[model.n_items + continuous + 1, None] - [2, 1]).ravel()
    adjustments = np.linalg.solve(jacobian[:, dependent - indices[0]], jacobian @ directions[indices])
    placement = csr_array(
        (np.ones(len(dependent)), (dependent, np.arange(len(dependent)))), (model.offsets[-1], len(dependent))
    )
    return directions - placement @ csr_array(adjustments)


def list_parameter_nodes(model: Model, directions: csr_array) -> Ints:
    """(F,): for each free parameter, the first node whose coefficients it changes."""
    columns = directions.tocsc().sorted_indices()
    first = np.append(columns.indices, 0)[columns.indptr[:-1]]
    return np.searchsorted(model.offsets, first, side="right") - 1


def _build_node_directions(model: Model, node: int) -> Floats | csr_array:
    form, level_count, coefficients = model.forms[node], model.level_counts[node], model.get_coefficients(node)
    is_free = np.ones(len(coefficients), bool)
    if level_count == CONTINUOUS:
        is_free[-2:] = False
    elif not stores_table(form, level_count):
        if form[DESIGN] == GATE and form[RANK] >= level_count - 1 and is_tabular(form):
            return _build_gate_directions(coefficients, level_count)
        is_free[-level_count + (0 if form[DESIGN] == ADDITIVE else coefficients[-level_count:].argmax())] = False
    elif form[PARENTS] and (form[DESIGN] != SATURATED or form[RANK] < level_count - 1):
        return _build_design_directions(model, node)
    else:
        logits = coefficients.reshape(-1, level_count)
        is_free[np.arange(len(logits)) * level_count + logits.argmax(axis=1)] = False
    free = np.flatnonzero(is_free)
    return csr_array((np.ones(len(free)), (free, np.arange(len(free)))), (len(is_free), len(free)))


def _build_gate_directions(coefficients: Floats, level_count: int) -> Floats:
    """The logits on each side of the gate, so that a probability of 0 is the bound of a single parameter."""
    identity, slopes, closed = np.eye(level_count), coefficients[: level_count - 1], coefficients[level_count - 1 :]
    contrasts = identity[1:] - identity[0]
    directions = np.block([[-contrasts, contrasts], [identity, 0 * identity]])
    return np.delete(directions, [closed.argmax(), level_count + (closed + np.append(0, slopes)).argmax()], axis=1)


def _build_design_directions(model: Model, node: int) -> Floats:
    """For a table that stands for a design, as under a monotone constraint: the logits' derivatives."""
    form, level_count = model.forms[node], model.level_counts[node]
    design = build_design(form, model.latent_levels, enumerate_cells(form[PARENTS], model.latent_levels)).T
    table = model.compute_table(node)
    if form[DESIGN] == ADDITIVE:
        return np.kron(design / np.maximum(table.prod(axis=1, keepdims=True), 1e-4), [[0], [1]])
    intercepts = np.delete(np.eye(level_count), table.sum(axis=0).argmax(), axis=1)
    basis = build_basis(form, level_count, model.get_scores(node))
    return np.hstack([np.kron(design[:, :-1], basis), np.kron(design[:, -1:], intercepts)])
