"""Score tests on what a fit leaves unexplained in the items. They nominate changes to the model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .._utils.arrays import MISSING, Floats
from ..data.dataset import NORMAL_SCORE, EncodedDataset
from ..inference.queries import draw_posterior
from ..model.forms import is_tabular
from ..model.model import Model

DRAW_COUNT = 2


@dataclass(frozen=True, eq=False)
class Residuals:
    """Under the model, the residuals of different items at a draw from the posterior are independent."""

    model: Model
    dataset: EncodedDataset
    draws: Floats  # (N, DRAW_COUNT, K)
    scale: float  # turns a z-score on these rows into one on all the rows that they were sampled from

    @classmethod
    def from_model(cls, model: Model, dataset: EncodedDataset, row_count: int, rng: np.random.Generator) -> Self:
        sample = dataset.subsample_rows(row_count, rng)
        return cls(
            model,
            sample,
            draw_posterior(model, sample, rng, DRAW_COUNT),
            np.sqrt(dataset.total_weight / sample.total_weight),
        )

    def compute_values(self, degree: int) -> Floats:
        """(J, DRAW_COUNT × N) residuals of the normal scores' polynomial of this degree; 0 where missing."""
        model, dataset = self.model, self.dataset
        states = self.draws.transpose(1, 0, 2).reshape(DRAW_COUNT * dataset.n_rows, model.n_latents)
        codes, covariates = np.tile(dataset.codes, DRAW_COUNT), np.tile(dataset.covariates, DRAW_COUNT)
        radices = np.where(model.gamma, model.latent_levels, 1)
        cells = (model.gamma * radices.cumprod(axis=1) / np.maximum(radices, 1)).astype(np.float32) @ states.T
        values = np.empty(codes.shape, np.float32)
        for j in range(model.n_items):
            scores = model.get_scores(j)[:, NORMAL_SCORE + degree - 1].astype(np.float32)
            if is_tabular(model.forms[j]):
                means = (model.compute_table(j) @ scores).astype(np.float32).take(cells[j].astype(np.intp))
            else:
                means = model.compute_distribution(j, states, codes, covariates) @ scores
            values[j] = (dataset.map_levels(j, scores) - means.reshape(DRAW_COUNT, -1)).ravel()
        return values * (codes != MISSING)

    @cached_property
    def values(self) -> Floats:
        return self.compute_values(1)

    @cached_property
    def weights(self) -> Floats:
        return np.tile(self.dataset.weights / DRAW_COUNT, DRAW_COUNT).astype(np.float32)

    def test_products(self, left: Floats, right: Floats) -> Floats:
        """The z-score of the mean product of each row of `left` and each of `right`."""
        left_squares, right_squares = left**2, right**2
        variances = (left_squares * self.weights) @ right_squares.T
        # Rare responses make the products heavy-tailed; the variance under independence guards against that.
        independent = np.outer(left_squares @ self.weights, right_squares @ self.weights) / self.weights.sum()
        return ((left * self.weights) @ right.T / np.sqrt(np.maximum(variances, 0.5 * independent) + 1e-9)).astype(
            float
        )

    @cached_property
    def pair_scores(self) -> Floats:
        """(J, J) z-scores of the dependence of two items given the latents; 0 on the diagonal."""
        return self.test_products(self.values, self.values) * (1 - np.eye(self.model.n_items))

    @property
    def is_adequate(self) -> bool:
        """Whether the pairs of items are no more dependent than chance allows."""
        scores = self.pair_scores[self.pair_scores != 0]
        return bool(scores.size == 0 or (scores**2).mean() < 1)

    @cached_property
    def covariate_scores(self) -> Floats:
        """(J, C) z-scores of a direct effect of each covariate feature."""
        return self.test_products(self.values, np.tile(self.dataset.covariates, DRAW_COUNT).astype(np.float32))

    def compute_loadings(self) -> Floats:
        """(J, K): the slopes of each item's first score on its latent parents."""
        states, gamma = self.draws[:, 0].astype(float), self.model.gamma
        centered = (states - np.average(states, axis=0, weights=self.dataset.weights)).T * self.dataset.weights
        covariance = centered @ states + 1e-6 * np.eye(len(centered))
        scores = [self.dataset.map_levels(j, self.model.get_scores(j)[:, NORMAL_SCORE]) for j in range(len(gamma))]
        blocks = np.where(gamma[:, None] & gamma[..., None], covariance, np.eye(len(covariance)))
        return np.linalg.solve(blocks, (np.array(scores) @ centered.T * gamma)[..., None])[..., 0]

    def measure_continuity(self, loadings: Floats, is_excluded: Floats | float = 0) -> Floats:
        """For each latent, the z-score of variation within its levels along its column of the (J, K) `loadings`.

        Pairs that are true in the (J, J) `is_excluded` do not count, and no single pair can dominate.
        """
        included = (1 - is_excluded) * (1 - np.eye(len(loadings)))
        totals = ((np.clip(self.pair_scores, -4, 4) * included) @ loadings * loadings).sum(axis=0) / 2
        return totals / np.sqrt((included @ loadings**2 * loadings**2).sum(axis=0) / 2 + 1e-12)
