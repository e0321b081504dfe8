"""Each row's score: the gradient of its log-likelihood with respect to the coefficients.

By Fisher's identity it is the posterior mean of the gradient with the latents observed.
"""

import numpy as np

from .._utils.arrays import MISSING, Floats, encode_states
from ..data.dataset import EncodedDataset
from ..inference.dispatch import Precision, RowPosterior, choose_method, count_states, reduce_rows
from ..model.design import build_basis, build_design, expand_slopes, predict_response
from ..model.forms import ADDITIVE, CONTINUOUS, DESIGN, count_observed_parents, stores_table
from ..model.model import Model

MAX_BLOCK_VALUES = 1 << 21  # scores, or posterior probabilities, that are held at once
MAX_BLOCK_DRAWS = 1 << 15  # each is multiplied by a node's terms and levels
MAX_EXACT_WORK = 1 << 26
POINT_COUNT = 1 << 16
MIN_DRAWS, MAX_DRAWS = 16, 256


def choose_precision(row_count: int, draw_factor: int = 1) -> Precision:
    """A precision that selects the same method and number of draws for every block of the rows."""
    draw_count = draw_factor * Precision(0, POINT_COUNT, MIN_DRAWS, MAX_DRAWS).count_draws(row_count)
    return Precision(draw_factor * MAX_EXACT_WORK, 0, draw_count, draw_count)


class RowScorer:
    """Computes the scores of blocks of at most `block_size` rows of one dataset."""

    def __init__(self, model: Model, dataset: EncodedDataset, precision: Precision | None = None) -> None:
        self.model, self.precision = model, precision or choose_precision(dataset.n_rows)
        self.method = choose_method(model, dataset, self.precision)
        self.is_sampled = self.method in ("importance", "gibbs")
        point_count = self.precision.min_draws if self.is_sampled else count_states(model.latent_levels)
        max_points = MAX_BLOCK_VALUES if self.method == "packed" else MAX_BLOCK_DRAWS
        self.block_size = max(min(MAX_BLOCK_VALUES // max(len(model.coefficients), 1), max_points // point_count), 1)

    def compute_block(self, block: EncodedDataset, seed: int) -> Floats:
        """(rows, 1, P) scores. If they are sampled, (rows, 2, P): the second estimates their Monte Carlo error."""

        def reduce_posterior(posterior: RowPosterior, rows: slice) -> Floats:
            weights = posterior.probabilities[:, None]
            if self.is_sampled:  # the two halves of the draws are independent
                signed = weights * np.repeat([1, -1], weights.shape[2] // 2)
                weights = np.concatenate([weights, signed - signed.sum(axis=2, keepdims=True) * weights], axis=1)
            return average_scores(self.model, block.select_rows(rows), posterior.states, weights)

        return reduce_rows(self.model, block, reduce_posterior, self.precision, seed, self.method)


def compute_row_scores(model: Model, dataset: EncodedDataset, projection: Floats | None = None) -> Floats:
    """(N, P) unweighted scores; or their (N, Q) product with a (P, Q) `projection`, in memory of that size."""
    scorer, blocks = RowScorer(model, dataset), []
    for start in range(0, dataset.n_rows, scorer.block_size):
        scores = scorer.compute_block(dataset.select_rows(slice(start, start + scorer.block_size)), start)[:, 0]
        blocks.append(scores if projection is None else scores @ projection)
    return np.concatenate(blocks)


def average_scores(model: Model, dataset: EncodedDataset, states: Floats, weights: Floats) -> Floats:
    """(rows, B, P) sums of the complete-data scores at (rows or 1, M, K) `states`, by (rows, B, M) `weights`."""
    weights = weights.astype(float)
    by_row = WeightedPoints(model, dataset, states, weights)
    # Enumerated states are the same in every row, so a node without observed parents is evaluated once for each.
    shared = WeightedPoints(model, dataset, states[:1], weights) if (states == states[:1]).all() else by_row
    points = [by_row if count_observed_parents(form) else shared for form in model.forms]
    return np.concatenate([points[node].compute_scores(node) for node in range(len(points))], axis=2)


class WeightedPoints:
    """(rows or 1, M, K) `states` with (rows, B, M) `weights`: B weightings of each row's points."""

    def __init__(self, model: Model, dataset: EncodedDataset, states: Floats, weights: Floats) -> None:
        self.model, self.dataset, self.states, self.weights = model, dataset, states, weights

    def compute_scores(self, node: int) -> Floats:
        """(rows, B, the node's coefficients)."""
        model, form, level_count = self.model, self.model.forms[node], self.model.level_counts[node]
        if stores_table(form, level_count):
            return self._flatten_scores(self._score_table(node))
        design = build_design(form, model.latent_levels, self._gather_parents(node))
        basis = build_basis(form, level_count, model.get_scores(node))
        effects = expand_slopes(model.get_coefficients(node), basis, len(design) - 1)
        response = predict_response(form, level_count, design, effects)
        design, response = (array.T.reshape(*self.states.shape[:2], -1) for array in (design, response))
        if level_count == CONTINUOUS:
            deviation = model.get_standard_deviation(node)
            standardized = (self.states[..., [node - model.n_items]] - response) / deviation
            return self._average_values(
                np.concatenate([design * standardized / deviation, standardized**2 - 1], axis=2)
            )
        if node >= model.n_items:
            gradients = self._average_products(design, self._indicate_states(node) - response)
        elif form[DESIGN] == ADDITIVE:  # only the predictor of level 1 is used
            by_response = self._average_products(design, [-1, 1] / response) * self._indicate_responses(node)
            gradients = by_response.sum(axis=3, keepdims=True) * [0, 1]
        else:
            indicators = self._indicate_responses(node)
            expected = self._average_products(design, response) * indicators.sum(axis=3, keepdims=True)
            gradients = self._average_values(design)[..., None] * indicators - expected
        slopes = gradients[:, :, :-1].reshape(-1, level_count) @ basis
        return np.concatenate([slopes.reshape(*self.weights.shape[:2], -1), gradients[:, :, -1]], axis=2)

    def _score_table(self, node: int) -> Floats:
        """(rows, B, cells, levels)."""
        model, parents, table = self.model, self.model.get_parents(node), self.model.compute_table(node)
        if node < model.n_items:
            indicators = self._indicate_responses(node)
            return self._sum_cells(parents)[..., None] * (indicators - table * indicators.sum(axis=3, keepdims=True))
        joint = self._sum_cells([node - model.n_items, *parents]).reshape(*self.weights.shape[:2], *table.shape)
        return joint - joint.sum(axis=3, keepdims=True) * table

    def _sum_cells(self, latents: list[int]) -> Floats:
        """(rows, B, cells): the weight of each joint state of `latents`."""
        level_counts = self.model.latent_levels[latents]
        cells, cell_count = encode_states(self.states[..., latents], level_counts), int(level_counts.prod())
        if len(cells) == 1:
            return self._average_values(cells[..., None] == np.arange(cell_count))
        starts = cell_count * np.arange(self.weights[..., 0].size).reshape(*self.weights.shape[:2], 1)
        sums = np.bincount((starts + cells[:, None]).ravel(), self.weights.ravel(), starts.size * cell_count)
        return sums.reshape(*self.weights.shape[:2], cell_count).astype(float)

    def _gather_parents(self, node: int) -> Floats:
        """(parents, points)."""
        model, (row_count, point_count, _) = self.model, self.states.shape
        values = self.states[..., model.get_parents(node)].reshape(row_count * point_count, -1).T.astype(float, "C")
        if not count_observed_parents(model.forms[node]):
            return values
        observed = model.gather_values(node, self.states[:, 0], self.dataset.codes, self.dataset.covariates)
        return np.vstack([values, observed[len(values) :].repeat(point_count, axis=1)])

    def _indicate_states(self, node: int) -> Floats:
        return self.states[..., [node - self.model.n_items]] == np.arange(self.model.level_counts[node])

    def _indicate_responses(self, item: int) -> Floats:
        """(rows, 1, 1, levels); all 0 where the item is missing."""
        return np.eye(MISSING + 1, self.model.level_counts[item])[self.dataset.codes[item]][:, None, None]

    def _average_values(self, values: Floats) -> Floats:
        if len(values) > 1:
            return self.weights @ values
        return (self.weights.reshape(-1, values.shape[1]) @ values[0].astype(float)).reshape(
            *self.weights.shape[:2], -1
        )

    def _average_products(self, left: Floats, right: Floats) -> Floats:
        """(rows, B, columns of `left`, columns of `right`)."""
        shape = *self.weights.shape[:2], left.shape[2], right.shape[2]
        if len(left) == 1:
            return self._average_values((left[..., None] * right[:, :, None]).reshape(*left.shape[:2], -1)).reshape(
                shape
            )
        weighted = self.weights[:, :, None] * left.transpose(0, 2, 1)[:, None]
        return (weighted.reshape(len(left), -1, left.shape[1]) @ right).reshape(shape)

    def _flatten_scores(self, values: Floats) -> Floats:
        return values.reshape(*self.weights.shape[:2], -1)
