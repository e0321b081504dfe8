"""The terms of a regression on latents and columns, and their design matrix."""

from collections.abc import Mapping, Sequence, Set
from itertools import combinations, product
from math import prod
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Floats
from .variables import Variable

ROWS_PER_FEATURE = 20  # with fewer, no further group of optional terms is added
MAX_SATURATED_LATENTS = 3
MAX_PAIRED_LATENTS = 4


class Factor(NamedTuple):
    variable: Variable
    is_spline: bool = False

    @property
    def feature_count(self) -> int:
        return len(self.variable.knots) - 2 if self.is_spline else max(len(self.variable.levels) - 1, 1)

    def expand_values(self, values: Floats) -> list[Floats]:
        """Indicators of the levels but the first, the standardized value, or a natural cubic spline's other terms."""
        variable = self.variable
        if variable.levels:
            return [(values == level).astype(float) for level in range(1, self.feature_count + 1)]
        scores = (values - variable.center) / variable.scale
        if not self.is_spline:
            return [scores]
        *knots, last = variable.knots
        *cubes, reference = (
            (np.maximum(scores - knot, 0) ** 3 - np.maximum(scores - last, 0) ** 3) / (last - knot) for knot in knots
        )
        return [(cube - reference) / (last - knots[0]) for cube in cubes]


type Term = tuple[Factor, ...]


def count_features(terms: Sequence[Term]) -> int:
    return sum(prod(factor.feature_count for factor in term) for term in terms)


def select_terms(
    predictors: Sequence[Variable], treatment: Variable | None, modifiers: Sequence[Variable], max_features: float
) -> list[Term]:
    """Main effects and the products of `treatment` with `modifiers`; then, within `max_features`, further terms.

    Those are the treatment's other products, splines, and products of discrete latents, in that order.
    """
    others = [variable for variable in predictors if variable != treatment]
    discrete = [variable for variable in predictors if variable.latent is not None and variable.levels]
    max_degree = 3 if len(discrete) <= MAX_SATURATED_LATENTS else 2 if len(discrete) <= MAX_PAIRED_LATENTS else 1
    pairs = [(Factor(treatment), Factor(other)) for other in others] if treatment and treatment in predictors else []
    terms: list[Term] = [(), *((Factor(variable),) for variable in predictors)]
    terms += [pair for pair in pairs if pair[1].variable in modifiers]
    splines: list[Term] = [(Factor(variable, True),) for variable in predictors if variable.knots]
    terms += [spline for spline in splines if spline[0].variable == treatment]
    products = [
        tuple(map(Factor, group)) for size in range(2, max_degree + 1) for group in combinations(discrete, size)
    ]
    for optional in (pairs, splines, products):
        added = [term for term in optional if frozenset(term) not in map(frozenset, terms)]
        if count_features([*terms, *added]) <= max_features:
            terms += added
    return terms


class Design(NamedTuple):
    """Features that are constant within a row are held once, not for each of its M states."""

    row_features: Floats  # (R, N)
    point_features: Floats  # (S, N, M)

    @property
    def feature_count(self) -> int:
        return len(self.row_features) + len(self.point_features)

    def compute_linear_predictor(self, coefficients: Floats) -> Floats:
        """(N, M) linear predictors, or (N, 1) if no feature depends on the state."""
        by_row, by_point = np.split(coefficients, [len(self.row_features)])
        return (by_row @ self.row_features)[:, None] + np.tensordot(by_point, self.point_features, 1)

    def sum_points(self, weights: Floats) -> Floats:
        """(features, N): each row's sum of its features times the (N, M) `weights`."""
        return np.vstack([self.row_features * weights.sum(axis=1), self._sum_point_features(weights)])

    def compute_gram(self, weights: Floats) -> Floats:
        rows, points = self.row_features, self.point_features.reshape(-1, weights.size)
        cross = rows @ self._sum_point_features(weights).T
        inner = (points * weights.ravel()) @ points.T if len(points) else np.empty((0, 0))
        return np.block([[(rows * weights.sum(axis=1)) @ rows.T, cross], [cross.T, inner]])

    def _sum_point_features(self, weights: Floats) -> Floats:
        return np.einsum("snm,nm->sn", self.point_features, weights)


class SeparableDesign(NamedTuple):
    """For states that all rows share: each feature is the product of a row's factor and a state's."""

    row_factors: Floats  # (F, N)
    state_factors: Floats  # (F, M)

    @property
    def feature_count(self) -> int:
        return len(self.row_factors)

    def compute_linear_predictor(self, coefficients: Floats) -> Floats:
        return self.row_factors.T @ (coefficients[:, None] * self.state_factors)

    def sum_points(self, weights: Floats) -> Floats:
        return self.row_factors * (self.state_factors @ weights.T)

    def compute_gram(self, weights: Floats) -> Floats:
        rows, states = self.row_factors, self.state_factors
        return np.array([(rows * (states * states[f] @ weights.T)) @ rows[f] for f in range(len(rows))])


def build_design(
    terms: Sequence[Term], states: Floats, settings: Mapping[Variable, Floats | float] | None = None
) -> Design | SeparableDesign:
    """The design at the (N, M, K) `states`, with the variables in `settings` set to those values.

    It is separable if `states` is one row of states, broadcast to all rows.
    """
    (row_count, state_count, _), factors = states.shape, {factor for term in terms for factor in term}
    by_point = [term for term in terms if any(factor.variable.latent is not None for factor in term)]
    by_row, is_separable = [term for term in terms if term not in by_point], bool(by_point) and not states.strides[0]
    expansions = {
        factor: factor.expand_values(
            np.asarray(settings[factor.variable])
            if settings and factor.variable in settings
            else factor.variable.get_values(states[:1] if is_separable else states)
        )
        for factor in factors
    }

    def stack_features(selected: list[Term], shape: tuple[int, int], included: Set[Factor]) -> Floats:
        features = np.ones((count_features(selected), *shape))
        entries = ((term, parts) for term in selected for parts in product(*(expansions[factor] for factor in term)))
        for feature, (term, parts) in zip(features, entries, strict=True):
            for factor, part in zip(term, parts, strict=True):
                if factor in included:
                    feature *= part
        return features

    if is_separable:
        observed = {factor for factor in factors if factor.variable.latent is None}
        return SeparableDesign(
            stack_features(by_row + by_point, (row_count, 1), observed)[..., 0],
            stack_features(by_row + by_point, (1, state_count), factors - observed)[:, 0],
        )
    rows = stack_features(by_row, (row_count, 1), factors)[..., 0]
    return Design(rows, stack_features(by_point, (row_count, state_count if by_point else 1), factors))
