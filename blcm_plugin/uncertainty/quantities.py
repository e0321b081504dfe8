"""The quantities that papers report, each as a differentiable function of a model's coefficients."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._utils.arrays import Floats, encode_states
from ..data.dataset import compute_normal_scores
from ..inference.posterior import expand_features
from ..model.design import enumerate_cells
from ..model.edges import compute_cell_probabilities, compute_overlap_weights
from ..model.forms import CONTINUOUS, PARENTS, is_tabular
from ..model.model import Model
from ..model.sampling import Support, compute_support
from ..result import FitResult
from .labels import format_state, list_cell_labels, list_terms
from .parameterization import build_smooth_support

MAX_PROFILES = 256
IMPOSED_PROPORTION = 1e-50  # only `prerequisites` makes a proportion smaller
CORRELATION_DRAWS = 1 << 18  # for a Monte Carlo error of at most 0.002
MAX_POINTS = 2048  # of a sampled support


class Quantities(NamedTuple):
    labels: Sequence[tuple[str, ...]]
    function: Callable[[Model], Floats]
    nodes: list[int]  # whose coefficients `function` reads
    is_probability: bool = False


def reduce_support(model: Model, support: Support) -> Support:
    """At most `MAX_POINTS` points of a sample, with the continuous latents at exactly mean 0 and variance 1."""
    if np.ptp(support.weights) > 0 or len(support.weights) <= MAX_POINTS:
        return support
    states, continuous = support.states[:MAX_POINTS].astype(float), model.latent_levels == CONTINUOUS
    ranks = states[:, continuous].argsort(axis=0).argsort(axis=0)
    # Quantiles of the whole sample keep each margin's shape with less noise than its first points do.
    step = len(support.weights) // MAX_POINTS
    quantiles = np.sort(support.states[:, continuous], axis=0)[step // 2 :: step][:MAX_POINTS]
    states[:, continuous] = np.take_along_axis((quantiles - quantiles.mean(axis=0)) / quantiles.std(axis=0), ranks, 0)
    covariates = None if support.covariates is None else support.covariates[:, :MAX_POINTS]
    return Support(states, np.full(MAX_POINTS, 1 / MAX_POINTS), covariates)


def list_item_quantities(result: FitResult, item: int, support: Support) -> list[Quantities]:
    """Labeled (item, parameter, parents, level). Observed parents are at their mean."""
    model, parents = result.model, result.model.get_parents(item)
    if model.latent_levels[parents].all():
        return [_build_probabilities(result, item), _build_logits(result, item, len(parents))]
    loadings = [] if result.schema.is_unordered[item] else [_build_loadings(result, item, support)]
    return [*loadings, _build_logits(result, item, 0)]


def _build_probabilities(result: FitResult, item: int) -> Quantities:
    model, name, levels = result.model, result.schema.names[item], result.schema.columns[item].level_names
    parents, table = model.get_parents(item), model.compute_table(item)
    cells = list_cell_labels(result, parents)
    entries = [
        ("probability", cell, level) for cell in range(len(cells)) for level in range(len(levels) == 2, len(levels))
    ]
    if len(levels) == 2 and set(model.latent_levels[parents].tolist()) == {2} and table[-1, 1] > table[0, 1]:
        entries = [("guess", 0, 1), ("slip", -1, 0), *entries]
    _, rows, columns = zip(*entries, strict=True)
    labels = [(name, parameter, cells[cell], levels[level]) for parameter, cell, level in entries]
    return Quantities(labels, lambda other: other.compute_table(item)[rows, columns], [item], True)


def _build_logits(result: FitResult, item: int, first_row: int) -> Quantities:
    """Slopes of the parents from `first_row`; and intercepts, unless a table of probabilities replaces them."""
    name, levels, model = result.schema.names[item], result.schema.columns[item].level_names[1:], result.model
    all_terms = list_terms(result, item)
    terms = [term for term in all_terms if term.row >= first_row]
    parent_count = len(model.get_parents(item))
    has_intercepts = not model.latent_levels[model.get_parents(item)].all()
    points = np.zeros((len({term.row for term in all_terms}), 1 + len(terms)))
    for column, term in enumerate(terms, 1):
        points[term.row, column] = term.contrast[term.row][1] if term.contrast and term.row < parent_count else 1
    scales = np.array([term.scale for term in terms])[:, None]

    def compute_logits(other: Model) -> Floats:
        logs = np.log(other.predict_node(item, points))
        logits = logs[:, 1:] - logs[:, :1]
        slopes = (logits[1:] - logits[0]) / scales
        return np.append(slopes, logits[:has_intercepts])

    labels = [(name, "slope", term.label, level) for term in terms for level in (levels if len(levels) > 1 else [""])]
    labels += [(name, "intercept", "", level) for level in levels * has_intercepts]
    return Quantities(labels, compute_logits, [item])


def _build_loadings(result: FitResult, item: int, support: Support) -> Quantities:
    """The coefficients and thresholds of a standard normal response with the item's margin and covariances."""
    model, name, parents = result.model, result.schema.names[item], result.model.get_parents(item)
    values, weights = model.gather_values(item, support.states), support.weights
    features = expand_features(support.states[:, parents], model.latent_levels[parents])[0]
    centered = (features - weights @ features).T * weights
    regression = np.linalg.pinv(centered @ features) @ centered

    def compute_loadings(other: Model) -> Floats:
        probabilities = other.predict_node(item, values)
        margin = weights @ probabilities + 1e-12
        scores = compute_normal_scores(margin)
        thresholds = ndtri(np.clip(margin.cumsum()[:-1], 1e-12, 1 - 1e-12))
        return np.append(regression @ (probabilities @ scores) / (margin @ scores**2), thresholds)

    labels = [(name, "loading", term.label, "") for term in list_terms(result, item) if term.row < len(parents)]
    labels += [(name, "threshold", "", level) for level in result.schema.columns[item].level_names[1:]]
    return Quantities(labels, compute_loadings, [item])


def build_edge_quantities(result: FitResult, latent: int, support: Support) -> Quantities:
    """Labeled (source, target, scale): each parent's contrast, averaged over the values of the other parents."""
    model, node = result.model, result.model.n_items + latent
    terms, level_count = list_terms(result, node), model.level_counts[node]
    values = model.gather_values(node, support.states, None, support.covariates)
    weights = np.tile(support.weights, (len(terms), 1))
    if level_count == CONTINUOUS:  # the mean is linear, so one point suffices
        values, weights = values[:, :1], np.ones((len(terms), 1))
    elif terms and is_tabular(model.forms[node]):
        values = enumerate_cells(model.forms[node, PARENTS], model.latent_levels)
        probabilities = compute_cell_probabilities(model, node, result.support)
        weights = np.empty((len(terms), len(probabilities)))
        for term, term_weights in zip(terms, weights, strict=True):
            cells, overlap = compute_overlap_weights(values[term.row], probabilities)
            term_weights[cells] = overlap / len(cells)
    contrasts = np.tile(values, (len(terms), 2, 1, 1))
    for term, contrast in zip(terms, contrasts, strict=True):
        contrast[:, term.row] += min(1 / term.scale, 1) * np.array([[-0.5], [0.5]])  # one unit, but at most one SD
        for row, levels in term.contrast.items():
            contrast[:, row] = np.array(levels)[:, None]
    points = contrasts.transpose(2, 0, 1, 3).reshape(len(values), 2 * weights.size)
    steps = np.array([1 if term.contrast else min(term.scale, 1) for term in terms])[:, None]

    def compute_contrasts(other: Model) -> Floats:
        response = other.predict_node(node, points)
        if level_count != CONTINUOUS:
            response = np.hstack([response[:, 1:], np.log(response[:, 1:] / response[:, :1])][: len(scales)])
        means = np.einsum("tp,tspc->tsc", weights, response.reshape(len(terms), 2, weights.shape[1], response.shape[1]))
        return (means[:, 1] - means[:, 0]) / steps

    scales = ["mean"] if level_count == CONTINUOUS else ["probability", "log_odds"]
    if (
        any(latent in pair for pair in result.settings.prerequisites)
        and model.compute_table(node).min() < IMPOSED_PROPORTION
    ):
        scales.remove("log_odds")  # they are infinite
    targets = [format_state(result, [latent], [level]) for level in range(1, level_count)]
    targets = targets if level_count > 2 else [result.latents[latent]]
    labels = [(term.label, target, scale) for term in terms for scale in scales for target in targets]
    return Quantities(labels, compute_contrasts, [node])


def compute_latent_correlations(result: FitResult) -> Floats:
    """(K, K); NaN for a categorical latent."""
    correlations = compute_correlations(compute_support(result.model, result.covariate_sample, CORRELATION_DRAWS))
    is_categorical = result.model.latent_levels > 2
    return np.where(is_categorical | is_categorical[:, None], np.nan, correlations)


def compute_correlations(support: Support) -> Floats:
    deviations = support.states - support.weights @ support.states
    covariance = deviations.T * support.weights @ deviations
    scales = np.sqrt(np.diag(covariance)) + 1e-150
    return covariance / np.outer(scales, scales)


def build_correlation_quantities(result: FitResult, support: Support) -> Quantities:
    """Labeled (latent_a, latent_b). The values are `compute_latent_correlations`; `support` gives their changes."""
    model, move_support = result.model, build_smooth_support(result.model, support)
    is_ordered = model.latent_levels <= 2
    pairs = np.nonzero(np.triu(np.outer(is_ordered, is_ordered), 1))
    offsets = (
        (compute_latent_correlations(result) - compute_correlations(support))[pairs] if is_ordered.sum() > 1 else 0
    )
    return Quantities(
        [(result.latents[a], result.latents[b]) for a, b in zip(*pairs, strict=True)],
        lambda other: compute_correlations(move_support(other))[pairs] + offsets,
        list(range(model.n_items, len(model.forms))),
    )


def build_latent_quantities(result: FitResult) -> tuple[Quantities, int]:
    """The prevalences, and then the most probable profiles of the discrete latents; and the number of prevalences."""
    model, support = result.model, result.support
    discrete = np.flatnonzero(model.latent_levels).tolist()
    level_counts, states = model.latent_levels[discrete], support.states[:, discrete].astype(int)
    labels, indicators = [], []
    for index, (k, level_count) in enumerate(zip(discrete, level_counts, strict=True)):
        for level in range(int(level_count == 2), level_count):
            labels.append(result.latents[k] if level_count == 2 else format_state(result, [k], [level]))
            indicators.append(states[:, index] == level)
    _, first, cells = np.unique(encode_states(states[:, ::-1], level_counts[::-1]), True, True)
    kept = np.sort(np.argsort(-np.bincount(cells, support.weights), kind="stable")[: MAX_PROFILES * bool(discrete)])
    labels += [format_state(result, discrete, state) for state in states[first[kept]].tolist()]
    matrix, move_support = np.array(indicators, float), build_smooth_support(model, support)

    def compute_proportions(other: Model) -> Floats:
        weights = move_support(other).weights
        proportions = np.append(matrix @ weights, np.bincount(cells, weights)[kept])
        return proportions * (proportions > IMPOSED_PROPORTION)

    nodes = list(range(model.n_items, len(model.forms)))
    return Quantities([(label,) for label in labels], compute_proportions, nodes, True), len(indicators)
