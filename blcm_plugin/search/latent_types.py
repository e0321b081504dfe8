"""Turn a linear factor model into a full model, and choose the type of each latent."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from .._utils.arrays import Bools, Floats, Ints, pack
from ..data.dataset import NORMAL_SCORE, EncodedDataset
from ..inference.queries import draw_posterior
from ..linear.moments import compute_moments
from ..linear.search import LinearStructure, search_linear_structure
from ..linear.selection import EdgeSelection
from ..model.forms import CONTINUOUS
from .categorical import MAX_LEVELS, cluster_rows, select_level_count
from .initialization import Proposal
from .residuals import Residuals
from .settings import ANY_CATEGORICAL, ANY_TYPE, Settings
from .spectrum import dichotomize_scores
from .structural_em import Fit, StructuralEM, build_binary_levels


def propose_linear_structure(
    dataset: EncodedDataset, settings: Settings, directions: Ints, rng: np.random.Generator
) -> LinearStructure:
    moments = compute_moments(dataset.subsample_rows(settings.config.moment_rows, rng))
    required = np.zeros((dataset.n_items, dataset.n_items), bool)
    for parent, child in settings.item_edges or ():
        required[child, parent] = True
    gamma = None if settings.gamma is None else settings.gamma[moments.items]
    selection = EdgeSelection(
        moments, 1.0, settings.learns_item_edges, required[np.ix_(moments.items, moments.items)], gamma
    )
    return search_linear_structure(selection, settings.n_latents, directions[moments.items])


class Screen(NamedTuple):
    fit: Fit
    continuity: Floats  # the z-score of each of its latents being continuous


@dataclass(frozen=True, eq=False)
class FactorScores:
    """A linear structure applied to the rows of a dataset."""

    structure: LinearStructure
    dataset: EncodedDataset
    settings: Settings
    rng: np.random.Generator

    @cached_property
    def em(self) -> StructuralEM:
        dispersion = self.structure.compute_dispersion(self.dataset.total_weight)
        return StructuralEM(self.dataset, replace(self.settings, dispersion=dispersion), self.structure.model.n_factors)

    @cached_property
    def loadings(self) -> Floats:
        loadings = np.zeros((self.dataset.n_items, self.structure.model.n_factors))
        loadings[self.structure.items] = self.structure.model.loadings + 1e-9 * self.structure.model.gamma
        return loadings

    @property
    def gamma(self) -> Ints:
        return (self.loadings != 0).astype(np.int64)

    @property
    def item_edges(self) -> list[tuple[int, int]]:
        return [
            (parent, child)
            for child, parent in self.structure.items[np.argwhere(self.structure.model.item_pattern)].tolist()
        ]

    @property
    def is_simple(self) -> bool:
        """Whether each factor has markers, items that it dominates. Without them the rotation may be wrong."""
        squares, config = self.loadings**2, self.settings.config
        is_marker = squares > config.marker_fraction * squares.sum(axis=1, keepdims=True)
        return bool((is_marker.sum(axis=0) >= config.min_markers).all())

    @cached_property
    def means(self) -> Floats:
        """(K, N) posterior means, with the variance that the linear model gives them."""
        dataset, (weights, covariance) = self.dataset, self.structure.model.scoring
        scores = [
            dataset.map_levels(j, dataset.get_scores(j)[:, NORMAL_SCORE].astype(np.float32))
            for j in self.structure.items
        ]
        means = weights.astype(np.float32) @ np.array(scores)
        variances = np.average(means**2, axis=1, weights=dataset.weights) + 1e-9
        return means * np.sqrt(np.maximum(1 - np.diag(covariance), 0.01) / variances)[:, None].astype(np.float32)

    def propose_binary(self) -> Proposal:
        return Proposal(dichotomize_scores(self.means, self.dataset.weights, self.rng), pack(self.gamma), None, True)

    def draw_continuous(self) -> Floats:
        """(N, 2, K) antithetic draws from the normal posterior."""
        noise = self.rng.normal(size=self.means.T.shape) @ np.linalg.cholesky(self.structure.model.scoring[1]).T
        return self.means.T[:, None] + noise[:, None] * [[1], [-1]]

    @cached_property
    def screen(self) -> Screen:
        """Binary latents with the linear model's children, roughly fitted and not scored."""
        em = StructuralEM(self.dataset, replace(self.settings, gamma=self.gamma.astype(float)), self.em.n_latents)
        model, posterior = em.initialize(
            self.propose_binary().states, build_binary_levels(em.n_latents), pack(self.gamma)
        )
        fit = em.optimize(model, 2, 1.0, posterior)
        return Screen(fit, self.measure_continuity(fit))

    def fit_continuous(self) -> Fit:
        return self.em.fit_draws(
            self.draw_continuous(), np.full(self.em.n_latents, CONTINUOUS), self.gamma, self.item_edges
        )

    def add_factor(self) -> Self:
        """The linear structure with one factor more."""
        size, directions = self.em.n_latents + 1, np.zeros(self.dataset.n_items, np.int64)
        settings = replace(self.settings, n_latents=range(size, size + 1))
        return replace(self, structure=propose_linear_structure(self.dataset, settings, directions, self.rng))

    def compute_residuals(self, fit: Fit) -> Residuals:
        return Residuals.from_model(fit.model, self.dataset, self.settings.config.residual_rows, self.rng)

    def measure_continuity(self, fit: Fit) -> Floats:
        """`Residuals.measure_continuity` for the discrete latents of any fit."""
        residuals, is_linked = self.compute_residuals(fit), np.zeros((self.dataset.n_items,) * 2)
        for pair in self.item_edges:
            is_linked[pair] = is_linked[pair[::-1]] = 1
        return residuals.measure_continuity(residuals.compute_loadings(), is_linked)

    def convert_latents(self, fit: Fit, is_converted: Bools, is_same: Bools | None = None) -> Fit:
        """Refit with the latents in `is_converted` made continuous.

        Slices of one factor become one latent, as do the pairs that are true in the (K, K) `is_same`.
        """
        draws, gamma = draw_posterior(fit.model, self.dataset, self.rng, 2), fit.model.gamma.copy()
        means, continuous = self.means.T, self.draw_continuous()
        correlations = np.abs((draws.mean(axis=1) - draws.mean(axis=(0, 1))).T @ means) / (means.std(axis=0) + 1e-9)
        factors, is_kept = correlations.argmax(axis=1), np.ones(len(is_converted), bool)
        draws[:, :, is_converted] = continuous[:, :, factors[is_converted]]
        for a, b in combinations(np.flatnonzero(is_converted).tolist(), 2):
            is_slice = (
                factors[a] == factors[b]
                or (gamma[:, a] == gamma[:, b]).all()
                or (is_same is not None and is_same[a, b])
            )
            if is_slice and is_kept[[a, b]].all() and is_kept.sum() > self.settings.n_latents[0]:
                gamma[:, a], is_kept[b] = gamma[:, a] | gamma[:, b], False
        levels = np.where(is_converted, CONTINUOUS, fit.model.latent_levels)[is_kept]
        em = replace(self.em, n_latents=len(levels))
        return em.fit_draws(draws[:, :, is_kept], levels, gamma[:, is_kept], self.item_edges)

    def drop_contrasts(self, fit: Fit, score: Callable[[Fit], float]) -> Fit:
        """Without the continuous latents that only stand for a contrast between a categorical latent's levels."""
        levels, gamma = fit.model.latent_levels, fit.model.gamma
        is_covered = gamma.T @ gamma >= self.settings.config.min_overlap * gamma.sum(axis=0)[:, None]
        for contrast, latent in np.argwhere(is_covered & (levels == CONTINUOUS)[:, None] & (levels > 2)):
            if len(levels) > self.settings.n_latents[0]:
                is_kept, merged = np.arange(len(levels)) != contrast, gamma.copy()
                merged[:, latent] |= gamma[:, contrast]
                draws = draw_posterior(fit.model, self.dataset, self.rng, 2)
                em = replace(self.em, n_latents=len(levels) - 1)
                trial = em.fit_draws(draws[:, :, is_kept], levels[is_kept], merged[:, is_kept], self.item_edges)
                if score(trial) > score(fit):
                    return self.drop_contrasts(trial, score)
        return fit

    def fit_requested_types(self, requested: Ints) -> Fit:
        """Fit one latent for each entry of `requested`. Without gamma, the screen decides which factor is which."""
        factors, continuity = np.arange(len(requested)), self.screen.continuity
        if self.settings.gamma is None:
            preference = np.select([requested == CONTINUOUS, requested == ANY_TYPE, requested == 2], [3, 1, 0], 2)
            factors[np.argsort(preference, kind="stable")] = np.argsort(continuity, kind="stable")
        guessed = np.where(continuity[factors] > self.settings.config.min_continuity, CONTINUOUS, 2)
        levels = np.select([requested == ANY_TYPE, requested == ANY_CATEGORICAL], [guessed, 3], requested)
        draws, gamma = self.draw_continuous()[:, :, factors], self.gamma[:, factors]
        draws[:, :, levels == 2] = self.propose_binary().states[:, None, factors[levels == 2]]
        for k in np.flatnonzero(levels > 2).tolist():
            draws[:, :, k] = cluster_rows(self.em, np.flatnonzero(gamma[:, k]), levels[k], self.rng)[:, None]
        fit = self.em.fit_draws(
            draws, levels, gamma, self.settings.item_edges or [] if levels.all() else self.item_edges
        )
        categorical = np.flatnonzero(levels > 2).tolist()
        for k in categorical + categorical[:-1]:  # at first, surplus levels absorb the misfit of the later latents
            level_counts = range(levels[k], (MAX_LEVELS if requested[k] == ANY_CATEGORICAL else levels[k]) + 1)
            fit = select_level_count(
                self.em, fit, k, level_counts, self.rng, self.settings.config.categorical_start_count
            )
        return fit
