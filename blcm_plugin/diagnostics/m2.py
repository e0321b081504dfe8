"""The limited-information fit statistic M2 (Maydeu-Olivares and Joe 2005), and its RMSEA.

The moments are each item's level proportions and the mean product of each pair of items. For items with more
than two levels, that is the variant known as C2.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import brentq
from scipy.special import chdtrc, chndtr

from .._utils.arrays import MISSING, Bools, Floats, Ints
from ..data.dataset import EncodedDataset
from ..model.forms import CONTINUOUS, ITEM_PARENTS
from ..model.model import Model
from ..model.sampling import Support, create_generator
from ..uncertainty.parameterization import (
    FINITE_DIFFERENCE_STEP,
    build_directions,
    build_smooth_support,
    compute_jacobian,
    list_coefficients,
)
from ..uncertainty.survey import SurveyDesign, sample_respondents
from .moments import MIN_PAIR_ROWS, get_level_values, sample_support

MAX_MOMENTS = 1000  # 44 binary items, or 40 with five levels
MAX_LEVELS = 32
POINT_COUNT = 1024  # of the support, for the covariance and the derivatives of the moments
MAX_ROWS = 4000  # for the overlap of missing cells and for the design effect
DESIGN_EFFECT_DIRECTIONS = 100
RANK_TOLERANCE = 1e-6
RMSEA_LEVEL = 0.9


class M2(NamedTuple):
    m2: float = np.nan
    df: float = np.nan
    p_value: float = np.nan
    rmsea: float = np.nan
    rmsea_low: float = np.nan
    rmsea_high: float = np.nan
    m2_item_count: float = 0


def compute_m2(model: Model, dataset: EncodedDataset, design: SurveyDesign, support: Support) -> M2:
    """NaN if the model has at least as many parameters as moments. Missing cells must be completely at random."""
    if len(items := _select_items(model)) < 2:
        return M2()
    values = get_level_values(model, dataset)
    moments = _Moments(model, items, [values[j] for j in items])
    observed, row_counts = moments.compute_observed(dataset)
    rows, sample_design = sample_respondents(dataset, design, MAX_ROWS, create_generator(6))
    sample = dataset.select_rows(rows, sample_design.weights)
    overlap = moments.compute_overlap(sample)
    kept = np.flatnonzero((row_counts >= MIN_PAIR_ROWS) & (np.diag(overlap) > 0))
    if not kept.size:
        return M2()

    points = sample_support(support, POINT_COUNT) if len(support.weights) > POINT_COUNT else support
    scales = 1 / np.sqrt(np.diag(overlap)[kept] * row_counts[kept])
    covariance = (moments.compute_covariance(points) * overlap)[np.ix_(kept, kept)] * np.outer(scales, scales)
    factor = np.linalg.cholesky(covariance + np.diag(1e-9 * np.diag(covariance) + 1e-18))
    whiten = partial(solve_triangular, factor, lower=True, check_finite=False)
    span = _orthonormalize_columns(
        whiten((moments.compute_jacobian(points) @ build_directions(model, support.covariates))[kept])
    )
    if (df := len(kept) - span.shape[1]) < 1:
        return M2()
    residuals = whiten((observed - moments.compute_expected(support))[kept])
    statistic, design_effect = float(residuals @ residuals - ((residuals @ span) ** 2).sum()), 1.0
    if not design.is_simple:  # the first-order correction of Rao and Scott, along random residual directions
        directions = create_generator(7).normal(size=(len(kept), DESIGN_EFFECT_DIRECTIONS))
        directions = whiten(directions - span @ (span.T @ directions), trans="T") / row_counts[kept, None]
        design_effect = _estimate_design_effect(moments.center_rows(sample)[:, kept] @ directions, sample_design)
        if design.clusters is not None:  # the excess grows with the size of the clusters
            design_effect = max(1 + (design_effect - 1) * dataset.total_weight / sample.total_weight, 1)
    statistic = max(statistic, 0) / design_effect
    rmsea = compute_rmsea(statistic, df, float(row_counts[kept].mean()) / design_effect)
    return M2(statistic, df, float(chdtrc(df, statistic)), *rmsea, len(items))


def compute_rmsea(statistic: float, df: int, row_count: float) -> tuple[float, float, float]:
    """The estimate and its confidence limits, from the noncentral chi-squared distribution."""

    def solve_noncentrality(probability: float) -> float:
        if chndtr(statistic, df, 0) <= probability:
            return 0.0
        return brentq(lambda value: chndtr(statistic, df, value) - probability, 0, statistic + 8 * statistic**0.5 + 50)

    limits = (solve_noncentrality((1 + sign * RMSEA_LEVEL) / 2) for sign in (1, -1))
    estimate, low, high = np.sqrt(np.array([max(statistic - df, 0), *limits]) / (df * max(row_count - 1, 1))).tolist()
    return estimate, low, high


def _select_items(model: Model) -> Ints:
    """Items that are independent given the latents; a fixed random subset if they have too many moments."""
    level_counts, has_parent = model.level_counts[: model.n_items], model.forms[: model.n_items, ITEM_PARENTS] > 0
    items = create_generator(8).permutation(
        np.flatnonzero((level_counts > 1) & (level_counts <= MAX_LEVELS) & ~has_parent)
    )
    return np.sort(items[np.cumsum(level_counts[items] - 1 + np.arange(len(items))) <= MAX_MOMENTS])


def _orthonormalize_columns(columns: Floats) -> Floats:
    norms = np.linalg.norm(columns, axis=0)
    is_used = norms > 1e-9 * norms.max()
    vectors, singular_values, _ = np.linalg.svd(columns[:, is_used] / norms[is_used], full_matrices=False)
    return vectors[:, singular_values > RANK_TOLERANCE]


def _estimate_design_effect(values: Floats, design: SurveyDesign) -> float:
    return float(design.compute_variances(values).sum() / (design.weights @ values**2).sum())


@dataclass(frozen=True, eq=False)
class _Moments:
    """The proportions of the levels from 1 of each of `items`, and then the products of their `values` in pairs."""

    model: Model
    items: Ints
    values: list[Floats]

    @cached_property
    def pairs(self) -> tuple[Ints, Ints]:
        return np.triu_indices(len(self.items), 1)

    @cached_property
    def level_items(self) -> Ints:
        return np.repeat(np.arange(len(self.items)), self.model.level_counts[self.items] - 1)

    def compute_observed(self, dataset: EncodedDataset) -> tuple[Floats, Floats]:
        """Each moment over the rows that observe it, and the weight of those rows."""
        is_observed = (dataset.codes[self.items] != MISSING).astype(float)
        values = np.array([dataset.map_levels(j, value) for j, value in zip(self.items, self.values, strict=True)])
        levels = [
            np.bincount(dataset.codes[j], dataset.weights, MISSING)[1 : dataset.level_counts[j]] for j in self.items
        ]
        pair_weights = is_observed * dataset.weights @ is_observed.T
        row_counts = np.append(np.diag(pair_weights)[self.level_items], pair_weights[self.pairs])
        totals = np.concatenate([*levels, (values * dataset.weights @ values.T)[self.pairs]])
        return totals / np.maximum(row_counts, 1e-300), row_counts

    def compute_overlap(self, dataset: EncodedDataset) -> Floats:
        """(Q, Q): the weight of the rows that observe both moments."""
        masks = dataset.codes[self.items].T != MISSING
        patterns, first, inverse = np.unique(masks @ (1 << np.arange(len(self.items))), True, True)
        weights = np.bincount(inverse, dataset.weights, len(patterns)).astype(float)
        weighted: Floats = np.sqrt(weights)[:, None] * self._expand_masks(masks[first])
        return weighted.T @ weighted

    def center_rows(self, dataset: EncodedDataset) -> Floats:
        """(N, Q): each row's terms minus their mean, or 0 where they are missing."""
        terms = self._combine_moments([dataset.map_levels(j, np.eye(dataset.level_counts[j])) for j in self.items])
        return (terms - self.compute_observed(dataset)[0]) * self._expand_masks(dataset.codes[self.items].T != MISSING)

    def compute_expected(self, support: Support) -> Floats:
        probabilities = self._predict_items(support)
        means = self._compute_means(probabilities)
        levels = [(support.weights @ item)[1:] for item in probabilities]
        return np.concatenate([*levels, (means.T * support.weights @ means)[self.pairs]])

    def compute_covariance(self, support: Support) -> Floats:
        """(Q, Q) for one row: that of the conditional means, plus the mean of the conditional covariance."""
        weights, probabilities = support.weights, self._predict_items(support)
        terms, means = self._combine_moments(probabilities), self._compute_means(probabilities)
        centered = (terms - weights @ terms) * np.sqrt(weights)[:, None]
        covariance, variances = centered.T @ centered, np.empty_like(means)
        for index, (item, value) in enumerate(zip(probabilities, self.values, strict=True)):
            deviations, levels = value - means[:, [index]], item[:, 1:]
            variances[:, index] = (item * deviations**2).sum(axis=1)
            others = np.delete(means, index, axis=1)
            cross = (levels * deviations[:, 1:]).T * weights @ others
            within = np.diag(weights @ levels) - levels.T * weights @ levels
            between = others.T * (weights * variances[:, index]) @ others
            covariance[np.ix_(*[self._list_moments(index)] * 2)] += np.block([[within, cross], [cross.T, between]])
        products = np.arange(len(self.level_items), len(covariance))
        covariance[products, products] += (variances.T * weights @ variances)[self.pairs]
        return covariance

    def compute_jacobian(self, support: Support) -> Floats:
        """(Q, P) derivatives of the expected moments."""
        model, weights, probabilities = self.model, support.weights, self._predict_items(support)
        terms, means = self._combine_moments(probabilities), self._compute_means(probabilities)
        jacobian = np.zeros((terms.shape[1], len(model.coefficients)))
        for index, item in enumerate(self.items.tolist()):
            parents = model.gather_values(item, support.states, None, support.covariates)
            indices = list_coefficients(model, [item])
            slopes = compute_jacobian(model, partial(Model.predict_node, node=item, values=parents), indices)
            slopes = slopes.reshape(len(weights), -1, len(indices))
            products = np.delete(means, index, axis=1).T * weights @ (self.values[index] @ slopes)
            jacobian[np.ix_(self._list_moments(index), indices)] = np.vstack(
                [np.tensordot(weights, slopes, 1)[1:], products]
            )

        move_support, continuous = (
            build_smooth_support(model, support),
            np.flatnonzero(model.latent_levels == CONTINUOUS),
        )

        def get_points(other: Model) -> Floats:
            moved = move_support(other)
            return np.vstack([moved.weights, moved.states[:, continuous].T])

        indices = list_coefficients(model, range(model.n_items, len(model.forms)))
        slopes = compute_jacobian(model, get_points, indices).reshape(1 + len(continuous), len(weights), len(indices))
        jacobian[:, indices] = terms.T @ slopes[0]
        for k, state_slopes in zip(continuous, slopes[1:], strict=True):
            states = support.states + FINITE_DIFFERENCE_STEP * np.eye(model.n_latents)[k]
            changes = self._combine_moments(self._predict_items(support._replace(states=states))) - terms
            jacobian[:, indices] += changes.T @ (state_slopes * weights[:, None] / FINITE_DIFFERENCE_STEP)
        return jacobian

    def _list_moments(self, index: int) -> Ints:
        """The moments of one item: its levels, and then its products with the other items in order."""
        return np.flatnonzero(np.append(self.level_items == index, (self.pairs[0] == index) | (self.pairs[1] == index)))

    def _predict_items(self, support: Support) -> list[Floats]:
        return [self.model.compute_distribution(j, support.states, None, support.covariates) for j in self.items]

    def _compute_means(self, probabilities: list[Floats]) -> Floats:
        return np.array([item @ value for item, value in zip(probabilities, self.values, strict=True)]).T

    def _combine_moments(self, probabilities: list[Floats]) -> Floats:
        """(n, Q) moments of independent items with these (n, levels) `probabilities`."""
        means = self._compute_means(probabilities).T
        return np.vstack([*(item.T[1:] for item in probabilities), means[self.pairs[0]] * means[self.pairs[1]]]).T

    def _expand_masks(self, masks: Bools) -> Bools:
        return np.hstack([masks[:, self.level_items], masks[:, self.pairs[0]] & masks[:, self.pairs[1]]])
