"""Choose between binary, continuous, categorical and mixed latents, on a sample of the rows."""

from dataclasses import dataclass, field, replace
from math import comb

import numpy as np

from .._utils.arrays import Bools, Floats
from ..estimation.score import LATENT_PARAMETERS
from ..linear.selection import estimate_graph_penalty
from ..model.edges import measure_edges
from ..model.forms import CONTINUOUS
from .binary import propose_spectral_starts, search_blind
from .categorical import merge_latents
from .initialization import initialize_spectral
from .latent_types import FactorScores, Screen
from .observed_parents import select_observed_parents
from .population import Population
from .settings import ANY_TYPE
from .structural_em import Fit, StructuralEM


def select_latents(factors: FactorScores, population: Population) -> Fit | None:
    """The best fit, or None if that is the best of the `population` of binary latents."""
    requested, size = population.settings.latent_types, factors.em.n_latents
    if requested == CONTINUOUS or (not size and requested not in (ANY_TYPE, 2)):
        return factors.fit_continuous()
    if requested not in (ANY_TYPE, 2):
        return factors.fit_requested_types(np.broadcast_to(requested, size))
    selection = TypeSelection(factors, population)
    if requested == ANY_TYPE and size and (fit := selection.find_clear_winner()):
        return fit
    fit = selection.search_discrete()
    return None if fit is population.best_fit else fit


def compare_score(em: StructuralEM, fit: Fit) -> float:
    """Minus half the BIC of a fit of any types, scaled by the dispersion, once its latent graph is chosen.

    The search's further penalties differ between the types, and would decide close calls between them.
    """
    em, levels = replace(em, n_latents=fit.model.n_latents), fit.model.latent_levels
    penalties, continuous_count = em.constraints.penalties, (levels == CONTINUOUS).sum()
    mixed_count = em.config.mixed_type_penalty * min(continuous_count, len(levels) - continuous_count)
    score = (
        em.compute_bic_score(fit) - penalties.parameter * mixed_count - penalties.item_edge * len(fit.model.item_edges)
    )
    if continuous_count and len(levels) > 1:
        covariance = np.cov(fit.posterior.states.T, aweights=fit.posterior.weights) + 1e-6 * np.eye(len(levels))
        score += penalties.parameter * comb(len(levels), 2)
        score -= estimate_graph_penalty(covariance, em.dataset.total_weight, penalties)
    return float(score)


def find_slices(fit: Fit, min_similarity: float) -> Bools:
    """(K, K): whether two latents move mostly the same items in the same way, as slices of one continuum do."""
    measures = measure_edges(fit.model)
    is_categorical = fit.model.latent_levels > 2
    signed, unsigned = (values[: fit.model.n_items] for values in (measures.shift, measures.strength))
    signed, unsigned = (values / (np.linalg.norm(values, axis=0) + 1e-12) for values in (signed, unsigned))
    similarity = np.where(is_categorical | is_categorical[:, None], unsigned.T @ unsigned, np.abs(signed.T @ signed))
    return (similarity > min_similarity) & ~np.eye(len(similarity), dtype=bool)


@dataclass(eq=False)
class TypeSelection:
    """The search for binary latents is slow where they only slice a continuum, so cheaper evidence comes first."""

    factors: FactorScores
    population: Population
    rivals: list[Fit] = field(default_factory=list)  # fits with continuous latents
    binary: Fit | None = None  # from the linear model's factors
    merged: Fit | None = None  # from `binary`, with categorical latents
    has_tried_mixed: bool = False

    def score(self, fit: Fit) -> float:
        return compare_score(self.factors.em, fit)

    def find_clear_winner(self) -> Fit | None:
        """A fit with continuous latents that no binary ones can be expected to reach."""
        factors, config, continuity = self.factors, self.population.config, self.factors.screen.continuity
        size, is_clear = len(continuity), bool(continuity.max() > config.clear_continuity)
        if not self._shows_continuity(continuity):
            return None
        if np.median(continuity) < config.clear_continuity / 2:  # a few wrong edges can explain so little
            self.binary = self.population.add_proposal(factors.propose_binary())
            if not self._shows_continuity(factors.measure_continuity(self.binary)):
                return None
        self.rivals.append(continuous := factors.fit_continuous())
        if factors.is_simple and self._select_continuous(continuity).mean() > 0.8 and size > config.max_dense_latents:
            return continuous
        self.binary = self.binary or self.population.add_proposal(factors.propose_binary(), self._get_floor(continuous))
        if is_clear:
            self._fit_mixed(self.binary)
        best = max([self.binary, *self.rivals], key=self.score)
        return None if best is self.binary or self._can_binary_compete(best, is_clear) else best

    def search_discrete(self) -> Fit:
        """Run the search for binary latents, and compare its result with the rivals."""
        factors, population, em = self.factors, self.population, self.factors.em
        if self.binary is None and em.n_latents:
            self.binary = population.add_proposal(factors.propose_binary())
        if self.rivals and max(population.fits.values(), key=self.score).model.n_latents > em.n_latents:
            self._try_further_factor()
        threshold = max(map(self.score, self.rivals), default=-np.inf) - population.config.same_optimum_tolerance
        search_blind(population, lambda fit: self.score(fit) > threshold)
        fits = [self._extend_discrete(population.best_fit)]
        if self.binary and population.best_fit.model.n_latents > em.n_latents:
            if factors.item_edges:  # the further latents may stand for item edges
                fits.append(self._extend_discrete(self.binary))
            if self.rivals and not self.has_tried_mixed and self._has_slices(population.best_fit):  # or for a continuum
                self._fit_mixed(self.binary)
        if self.merged:  # between discrete fits the search's own score decides, as it does for each merge
            fits[0] = max(fits[0], self._add_item_edges(self.merged), key=lambda fit: fit.score)
        is_small = em.dataset.total_weight * em.dataset.n_items < em.config.min_screened_cells
        if is_small and em.n_latents and not self.rivals and em.settings.latent_types == ANY_TYPE:
            self.rivals.append(factors.fit_continuous())
        # The dispersion keeps a free K from growing with the data's misfit. It may be that of the linear model alone.
        if self.rivals and (len(population.settings.n_latents) == 1 or factors.compute_residuals(fits[0]).is_adequate):
            em = em.replace_settings(dispersion=1.0)
        return max([*fits, *self.rivals], key=lambda fit: compare_score(em, fit))

    def _try_further_factor(self) -> None:
        """The eigenvalues may just miss a factor, for which further binary latents then stand."""
        fit = self.factors.add_factor().fit_continuous()
        penalty = LATENT_PARAMETERS * self.factors.em.constraints.penalties.parameter
        if self.score(fit) - penalty > max(map(self.score, self.rivals)):
            self.rivals.append(fit)

    def _has_slices(self, fit: Fit) -> bool:
        return bool(find_slices(fit, self.population.config.min_slice_similarity).any())

    def _shows_continuity(self, continuity: Floats) -> bool:
        """Whether one latent varies within its levels, or all of them do slightly."""
        overall = continuity.sum() / np.sqrt(len(continuity))
        return bool(max(continuity.max(), 2 * overall) > self.population.config.min_continuity)

    def _select_continuous(self, continuity: Floats) -> Bools:
        config = self.population.config
        return continuity > max(config.min_continuity, min(config.min_relative_continuity * float(continuity.max()), 5))

    def _compute_gain(self, fit: Fit) -> float:
        """Over the model of independent items."""
        penalty, level_counts = self.factors.em.constraints.penalties.parameter, self.factors.dataset.count_levels()
        baseline = sum(counts @ np.log(counts / counts.sum()) - penalty * (len(counts) - 1) for counts in level_counts)
        return self.score(fit) - float(baseline)

    def _get_floor(self, fit: Fit) -> float:
        """A score of binary latents so far behind `fit` that a run may stop once it cannot reach it."""
        gain_per_latent = self._compute_gain(fit) / fit.model.n_latents
        return self.score(fit) - self.population.config.max_deficit_per_latent * gain_per_latent

    def _fit_mixed(self, binary: Fit) -> None:
        """Add rivals in which only the latents that vary within their levels are continuous."""
        factors, self.has_tried_mixed = self.factors, True
        candidates = [factors.screen] * (not self._select_continuous(factors.screen.continuity).all())
        if self.score(binary) > self.score(self.rivals[0]):
            em = StructuralEM(factors.dataset, factors.settings, binary.model.n_latents)
            merged = merge_latents(
                em, binary, factors.rng, lambda fit: self._select_continuous(factors.measure_continuity(fit))
            )
            if merged is not binary:
                candidates.append(Screen(merged, factors.measure_continuity(merged)))
                self.merged = None if self._has_slices(merged) else merged
        for fit, continuity in candidates:
            if (is_continuous := self._select_continuous(continuity) & (fit.model.latent_levels == 2)).any():
                self.rivals.append(factors.drop_contrasts(factors.convert_latents(fit, is_continuous), self.score))

    def _can_binary_compete(self, best: Fit, is_clear: bool) -> bool:
        """Whether binary latents come so close to `best` that a better optimum may beat it.

        Unless `best` is clearly continuous and adequate, larger K are probed for as long as they are catching up.
        """
        population, config = self.population, self.population.config
        size, gain = self.factors.em.n_latents, self._compute_gain(best)
        threshold = self.score(best) - config.max_binary_deficit * gain - config.same_optimum_tolerance

        def compute_deficit() -> float:
            return threshold - max(
                self.score(fit)
                for k, fit in population.fits.items()
                if k <= size or self.score(fit) > self.score(best) or not self._has_slices(fit)
            )

        if compute_deficit() > 0 and size > 1 and not self.factors.is_simple:
            population.add_proposal(
                initialize_spectral(population.spectrum, size, population.rng, 0.3, False), self._get_floor(best)
            )
        deficit = compute_deficit()
        if deficit * size > config.max_deficit_per_latent * gain:
            return False
        if is_clear and size > 1 and self.factors.compute_residuals(best).is_adequate:
            return deficit < 0
        for k in (k for k in config.latent_count_grid if k > size and k in population.settings.n_latents):
            if deficit < 0:
                break
            population.evaluate_proposals(propose_spectral_starts(population, k))
            previous, deficit = deficit, compute_deficit()
            if deficit > (1 - config.min_deficit_reduction) * previous:
                break
        return deficit < 0

    def _extend_discrete(self, fit: Fit) -> Fit:
        """Categorical latents and item edges, which the search for binary latents does not consider."""
        factors, settings = self.factors, self.factors.settings.without_covariates()
        if settings.latent_types == ANY_TYPE:
            merged = merge_latents(StructuralEM(factors.dataset, settings, fit.model.n_latents), fit, factors.rng)
            if merged is not fit:
                is_slice = find_slices(merged, settings.config.min_slice_similarity)
                if not is_slice.any():
                    fit = merged
                elif self.rivals:
                    self.rivals.append(factors.convert_latents(merged, is_slice.any(axis=0), is_slice))
        return self._add_item_edges(fit)

    def _add_item_edges(self, fit: Fit) -> Fit:
        factors = self.factors
        em = StructuralEM(factors.dataset, factors.settings.without_covariates(), fit.model.n_latents)
        deficit = max(map(self.score, self.rivals), default=-np.inf) - self.score(fit)
        return select_observed_parents(em, fit, factors.em.settings.dispersion, factors.rng, fit.score + deficit)
