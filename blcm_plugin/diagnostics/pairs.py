"""Tests of residual dependence in each pair of items."""

from collections.abc import Iterator
from itertools import batched, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from .._utils.arrays import MISSING, Floats, Ints
from ..model.forms import count_terms
from ..uncertainty.scores import WeightedPoints
from ..uncertainty.survey import SurveyDesign
from .moments import MIN_PAIR_ROWS
from .residuals import WeightedResiduals, build_item_terms
from .score_tests import ALPHA, run_score_test

MAX_RETESTED_PAIRS = 40  # besides those that the plain test rejects
MAX_NUISANCE_SCORES = 400  # a larger model has so many items that no pair affects its parameters much
MIN_VARIANCE_RATIO = 0.5  # to the variance under independence; rare responses make the products heavy-tailed


class PairTests(NamedTuple):
    dependent: pd.DataFrame
    tested_count: int
    untested_count: int  # pairs that share too few rows


def find_dependent_pairs(residuals: WeightedResiduals, design: SurveyDesign, names: list[str]) -> PairTests:
    """Score tests of a direct link between each two items, along the first two scores of each.

    The plain test treats the parameters and the drawn latents as known. It is conservative, most of all where a
    latent has few items and absorbs their dependence, so it only screens pairs for the efficient test.
    """
    dataset, first = residuals.dataset, residuals.values
    degree_counts = np.clip(dataset.level_counts - 1, 0, 2)
    values = [first, residuals.compute_values(2)] if degree_counts.max() > 1 else [first]
    statistics = residuals.pair_scores**2
    if len(values) > 1:
        mixed = residuals.test_products(*values) ** 2
        statistics = statistics + mixed + mixed.T + residuals.test_products(values[1], values[1]) ** 2
    is_observed = (dataset.codes[:, : len(design.weights)] != MISSING).astype(np.float32)
    is_pair = np.triu(np.outer(degree_counts, degree_counts), 1) > 0
    pairs = np.argwhere(is_pair & (is_observed @ is_observed.T >= MIN_PAIR_ROWS))
    p_values = chdtrc(degree_counts[pairs].prod(axis=1), statistics[*pairs.T])
    retested_pairs = pairs[np.argsort(p_values)[: (p_values * len(pairs) < ALPHA).sum() + MAX_RETESTED_PAIRS]]

    rows, basis = [], _build_nuisance_basis(residuals, values, design)
    inflations = 1 / np.maximum(1 - (basis**2).sum(axis=1), 0.01) ** 2  # for leverage, as in the HC3 variance
    for (a, b), products in _iterate_products(residuals, values, retested_pairs, basis):
        squares = design.weights * (products**2).sum(axis=1) + 1e-300
        inflation = float(squares @ inflations / squares.sum()) * _compute_tail_inflation(
            first[a], first[b], residuals.weights
        )
        # Most dependence is monotone, and the further products would dilute its evidence.
        tests = [run_score_test(products[:, :count], design, inflation=inflation) for count in {1, products.shape[1]}]
        p_value = min(test.p_value for test in tests) * len(tests) * len(pairs)
        if p_value < ALPHA:
            covariance = first[[a, b]] * (residuals.weights * (first[[a, b]] != 0).all(axis=0)) @ first[[a, b]].T
            rows.append((names[a], names[b], covariance[0, 1] / np.sqrt(np.diag(covariance).prod()), p_value))
    rows.sort(key=lambda row: (row[3], -abs(row[2])))
    frame = pd.DataFrame(rows, columns=["item_a", "item_b", "correlation", "p_value"])
    return PairTests(
        frame.astype({"correlation": float, "p_value": float}), len(pairs), int(is_pair.sum()) - len(pairs)
    )


def _iterate_products(
    residuals: WeightedResiduals, values: list[Floats], pairs: Ints, basis: Floats
) -> Iterator[tuple[list[int], Floats]]:
    """Yield each pair, and the (rows, Q) products of its residuals without their projection on `basis`."""
    degree_counts, weights = np.clip(residuals.dataset.level_counts - 1, 0, 2), residuals.dataset.weights[: len(basis)]
    for batch in batched(pairs.tolist(), MAX_RETESTED_PAIRS, strict=False):
        products = [
            x[a] * y[b] for a, b in batch for x, y in product(values[: degree_counts[a]], values[: degree_counts[b]])
        ]
        means = residuals.average_draws(np.transpose(products))
        means -= basis @ (basis.T @ (means * weights[:, None]))
        ends = degree_counts[np.array(batch)].prod(axis=1).cumsum()
        yield from zip(batch, np.split(means, ends[:-1], axis=1), strict=True)


def _compute_tail_inflation(left: Floats, right: Floats, weights: Floats) -> float:
    """The factor that raises the variance of the products to `MIN_VARIANCE_RATIO` of that under independence."""
    weights = weights * (left != 0) * (right != 0)
    independent = (weights @ left**2) * (weights @ right**2) / (weights.sum() + 1e-30)
    return max(1.0, float(MIN_VARIANCE_RATIO * independent / (weights @ (left * right) ** 2 + 1e-30)))


def _build_nuisance_basis(residuals: WeightedResiduals, values: list[Floats], design: SurveyDesign) -> Floats:
    """(rows, R), orthonormal under the weights: the scores of the latents' nodes and the items' slopes and spread."""
    model, row_count, states = residuals.model, len(design.weights), residuals.states
    items = np.flatnonzero(residuals.dataset.level_counts > 1).tolist()
    score_count = sum(count_terms(model.forms[j], model.latent_levels) + len(values) for j in items)
    if not items or score_count + model.offsets[-1] - model.offsets[model.n_items] > MAX_NUISANCE_SCORES:
        return np.empty((row_count, 0))
    columns = [residuals.average_draws(build_item_terms(model, j, states) * values[0][j, :, None]) for j in items]
    columns += [residuals.average_draws(second[items].T) for second in values[1:]]
    draws = states.reshape(len(states) // row_count, row_count, model.n_latents).transpose(1, 0, 2)
    weights = residuals.probabilities.T[:, None]
    points = WeightedPoints(model, residuals.dataset.select_rows(slice(row_count)), draws, weights)
    columns += [points.compute_scores(node)[:, 0] for node in range(model.n_items, len(model.forms))]
    scores = np.hstack(columns)
    variances, vectors = np.linalg.eigh(scores.T * design.weights @ scores)
    is_kept = variances > 1e-6 * variances[-1]
    return scores @ (vectors[:, is_kept] / np.sqrt(variances[is_kept]))
