"""Structural EM: alternate between the coefficients and the graphs, for one list of latents."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._utils.arrays import Ints, Numbers, encode_states, pack
from .._utils.parallel import map_slices
from ..data.dataset import EncodedDataset
from ..estimation.em import run_em, run_two_level_em
from ..estimation.maximization import change_forms
from ..estimation.score import compute_penalty
from ..inference.dispatch import (
    MIN_STATES,
    Precision,
    choose_method,
    compute_posterior,
    count_states,
    estimate_log_likelihoods,
)
from ..inference.posterior import Posterior, build_from_draws, tabulate_cells
from ..model.forms import ADDITIVE, COVARIATES, DESIGN, MAIN_EFFECTS, PARENTS, RANK, set_item_edge
from ..model.hierarchy import impose_prerequisites
from ..model.model import Model, build_complete_dag, build_forms, build_latent_forms, build_model
from .config import SearchConfig
from .dag import select_table_dag
from .parents import select_parents
from .settings import Constraints, Settings, build_constraints


class Fit(NamedTuple):
    model: Model
    posterior: Posterior  # under this model
    score: float  # the penalized log-likelihood; NaN until `StructuralEM.score` if the E-step gives none
    converged: bool

    @property
    def log_likelihood(self) -> float:
        return self.posterior.log_likelihood

    @property
    def is_exact(self) -> bool:
        return self.posterior.draw_count == 0


def build_binary_levels(n_latents: int) -> Ints:
    return np.full(n_latents, 2, np.int64)


@dataclass(frozen=True, eq=False)
class StructuralEM:
    """Fits models with `n_latents` latents to one dataset."""

    dataset: EncodedDataset
    settings: Settings
    n_latents: int
    is_final: bool = False  # whether the E-step has the higher of the two precisions

    @property
    def config(self) -> SearchConfig:
        return self.settings.config

    @cached_property
    def constraints(self) -> Constraints:
        return build_constraints(self.dataset, self.settings, self.n_latents)

    @cached_property
    def precision(self) -> Precision:
        precision = (
            self.config.final_precision.scale_to(self.dataset) if self.is_final else self.config.search_precision
        )
        return precision._replace(max_work=1 << 62) if self.settings.latent_model == "saturated" else precision

    @cached_property
    def _sample_em(self) -> Self | None:
        """On a sample, where the rows are so many that `run_two_level_em` pays."""
        row_count = self.config.search_rows
        if self.dataset.n_rows < 4 * row_count:
            return None
        return replace(self, dataset=self.dataset.subsample_rows(row_count, np.random.default_rng(0)), is_final=False)

    def replace_settings(self, **changes: object) -> Self:
        return replace(self, settings=replace(self.settings, **changes))  # type: ignore[arg-type]

    def compute_penalty(self, model: Model) -> float:
        return compute_penalty(model, self.constraints.penalties)

    def compute_bic_score(self, fit: Fit) -> float:
        """Minus half the BIC, with its penalty scaled by the dispersion, for a fit with any number of latents."""
        is_unordered = self.dataset.is_unordered
        return fit.log_likelihood - self.constraints.penalties.parameter * fit.model.count_parameters(is_unordered)

    def expect(self, model: Model, previous: Posterior | None = None, per_row: bool = False) -> Posterior:
        return compute_posterior(self._constrain(model), self.dataset, self.precision, previous, per_row)

    def _constrain(self, model: Model) -> Model:
        return impose_prerequisites(model, self.settings.prerequisites) if self.settings.prerequisites else model

    def optimize(
        self,
        model: Model,
        max_cycles: int,
        tolerance: float,
        previous: Posterior | None = None,
        threshold: float = -np.inf,
    ) -> Fit:
        """EM on the coefficients alone, for as long as the score can reach `threshold`."""
        penalty = self.compute_penalty(model)
        is_per_row = choose_method(model, self.dataset, self.precision) in ("importance", "enumeration")
        tolerance = max(tolerance, is_per_row * self.config.tolerance_per_coefficient * len(model.coefficients))
        if is_per_row and self._sample_em:
            result = run_two_level_em(model, self.expect, self._sample_em.expect, max_cycles, tolerance, previous)
        else:
            result = run_em(model, self.expect, max_cycles, tolerance, previous, None, threshold + penalty)
        model, posterior, converged = result
        return Fit(self._constrain(model), posterior, posterior.log_likelihood - penalty, converged)

    def refit(self, fit: Fit, forms: Ints, max_cycles: int, tolerance: float, threshold: float = -np.inf) -> Fit:
        """EM after a change of forms."""
        posterior = fit.posterior
        if forms[:, COVARIATES:].any() and fit.is_exact:
            posterior = self.expect(fit.model, per_row=True)
        return self.optimize(change_forms(fit.model, forms, posterior), max_cycles, tolerance, posterior, threshold)

    def score(self, fit: Fit) -> Fit:
        """The fit with its likelihood, estimated with so many draws that it compares with an exact one."""
        config, posterior = self.config, fit.posterior
        if not np.isnan(fit.score):
            return fit._replace(score=fit.log_likelihood - self.compute_penalty(fit.model))
        precision, weights = config.scoring_precision, self.dataset.weights
        while True:
            log_likelihoods, variances = estimate_log_likelihoods(
                fit.model, self.dataset, precision, 0, posterior.chain_states
            )
            excess = np.average(variances, weights=weights) / config.max_row_variance
            if excess <= 1 or precision.min_draws >= 64:
                break
            precision = precision._replace(min_draws=min(precision.min_draws << int(np.log2(excess) + 1), 64))
        posterior = posterior._replace(
            log_likelihood=float(weights @ log_likelihoods), log_likelihood_error=float(np.sqrt(weights**2 @ variances))
        )
        return fit._replace(posterior=posterior, score=posterior.log_likelihood - self.compute_penalty(fit.model))

    def select_item_forms(self, model: Model, posterior: Posterior, constraints: Constraints | None = None) -> Ints:
        """The model's forms, with the items' best parents, designs and ranks near their present ones."""
        forms, items, is_binary = model.forms.copy(), np.arange(model.n_items), model.is_binary

        def select(part: slice) -> None:
            select_parents(posterior, model, constraints or self.constraints, is_binary, items[part], forms)

        list(map_slices(select, model.n_items, 1 + model.n_items // (16 if is_binary else 6)))
        return forms

    def select_forms(self, model: Model, posterior: Posterior) -> Ints:
        """The structural M-step of a model of discrete latents."""
        forms = self.select_item_forms(model, posterior)
        if self.n_latents:
            forms[model.n_items :] = select_table_dag(posterior, model, self.constraints, forms[model.n_items :])
        return forms

    def build_model(self, latent_levels: Ints, item_parents: Ints, latent_parents: Ints) -> Model:
        """A model with these parent masks, default forms and zero coefficients."""
        level_counts = np.append(self.dataset.level_counts, latent_levels)
        forms = build_forms(np.append(item_parents, latent_parents), level_counts, latent_levels)
        return build_model(self.dataset.level_counts, latent_levels, forms, self.dataset.scores)

    def build_posterior(self, states: Numbers, latent_levels: Ints) -> Posterior:
        """From a guess at each row's (N, K) discrete `states`."""
        if count_states(latent_levels) <= MIN_STATES:
            return tabulate_cells(self.dataset, encode_states(states, latent_levels), latent_levels)
        return build_from_draws(self.dataset, states[:, None])._replace(
            chain_states=states.astype(np.float32, order="C")
        )

    def initialize(self, states: Numbers, latent_levels: Ints, parents: Ints | None = None) -> tuple[Model, Posterior]:
        """A first model from a guess at each row's discrete latents, and perhaps at the items' `parents`."""
        dag = build_complete_dag(self.n_latents) * (self.settings.latent_model == "saturated")
        model = self.build_model(
            latent_levels, np.zeros(self.dataset.n_items, int) if parents is None else parents, dag
        )
        return self._fit_structure(model, self.build_posterior(states, latent_levels))

    def initialize_dense(self, states: Numbers) -> tuple[Model, Posterior]:
        """A first model reached through one in which every binary latent has a main effect on everything.

        Missing edges hold the latents in place. Without them, strongly dependent latents can rotate.
        """
        latent_levels, n_items = build_binary_levels(self.n_latents), self.dataset.n_items
        sparse = self.build_model(latent_levels, np.zeros(n_items, int), np.zeros(self.n_latents, int))
        forms = sparse.forms.copy()
        forms[:, PARENTS] = np.append(self.constraints.allowed[:n_items], build_complete_dag(self.n_latents))
        forms[:, DESIGN], forms[:, RANK] = MAIN_EFFECTS, 1
        forms[:n_items, DESIGN] = np.where(self.dataset.level_counts == 2, ADDITIVE, MAIN_EFFECTS)
        dense = change_forms(sparse, forms, self.build_posterior(states, latent_levels), is_fitted=False)
        return self._fit_structure(sparse, self.optimize(dense, 25, self.config.search_tolerance / 2).posterior)

    def fit_draws(self, draws: Numbers, latent_levels: Ints, gamma: Ints, item_edges: Sequence[tuple[int, int]]) -> Fit:
        """A fit of latents of any types, from (N, M, K) `draws` of them and a structure.

        If one is continuous, the latent graph is complete and the items keep their parents.
        """
        n_items = self.dataset.n_items
        if latent_levels.all() and not item_edges:
            return self.run(*self.initialize(draws[:, 0], latent_levels, pack(gamma)))
        model = self.build_model(latent_levels, pack(gamma), np.zeros(self.n_latents, int))
        forms, posterior = model.forms.copy(), build_from_draws(self.dataset, draws)
        forms[n_items:] = build_latent_forms(latent_levels, build_complete_dag(self.n_latents))
        forms[:n_items, RANK] = 1
        for parent, child in item_edges:
            set_item_edge(forms, parent, child, True)
        # Discrete parents need their designs and ranks from the start, and unordered items a test of their edges.
        if latent_levels.any() or self.dataset.is_unordered.any():
            forms = self.select_item_forms(model._replace(forms=forms), posterior, self.constrain_parents(model))
        posterior = posterior._replace(chain_states=np.array(draws[:, 0], np.float32, order="C"))
        model = change_forms(model, forms, posterior, is_fitted=False)
        if latent_levels.all():
            return self.run(model, posterior)
        return self.optimize(model, 4, self.config.type_tolerance * self.settings.dispersion, posterior)

    def constrain_parents(self, model: Model) -> Constraints:
        """The constraints under which `select_item_forms` may change the items' parents in this model.

        The linear model tests edges on the observed data, which beats a test on completed data, so its
        choice stands for continuous latents. Beside discrete ones, whose distribution it misjudges, its
        edges may be dropped, as may those of unordered items, whose scores were chosen to covary.
        """
        if model.is_discrete:
            return self.constraints
        parents = model.forms[:, PARENTS].copy()
        is_optional = self.constraints.penalties.is_unordered | model.latent_levels.any()
        required = np.where(is_optional, self.constraints.required & parents, parents)
        return self.constraints._replace(allowed=parents, required=required)

    def sample_posterior(self, fit: Fit) -> Posterior:
        """A posterior with a few draws for each row, on which to compare forms that have no count table."""
        posterior = self.expect(fit.model, per_row=True) if fit.is_exact else fit.posterior
        row_count = posterior.codes.shape[1]
        return posterior.resample(min(max(self.config.sampled_points // row_count, 1), 8), np.random.default_rng(0))

    def _fit_structure(self, model: Model, posterior: Posterior) -> tuple[Model, Posterior]:
        return change_forms(model, self.select_forms(model, posterior), posterior, is_fitted=False), posterior

    def run(self, model: Model, previous: Posterior | None = None, threshold: float = -np.inf) -> Fit:
        """Structural EM for discrete latents, until the graphs are stable or cannot reach `threshold`."""
        fit, n_items = self.optimize(model, 1, self.config.search_tolerance, previous), self.dataset.n_items
        for _ in range(self.config.max_structural_rounds):
            forms = self.select_forms(fit.model, fit.posterior)
            change_count = (forms[:n_items, PARENTS] != fit.model.forms[:n_items, PARENTS]).sum()
            last, fit = fit, self.refit(fit, forms, 1, self.config.search_tolerance)
            gain = fit.score - last.score
            if change_count <= n_items // 50 if np.isnan(gain) else change_count == 0 and gain < 1:
                break
            if fit.score + 10 * max(gain, 1) < threshold:
                return fit
        if not np.isnan(fit.score):
            return (
                fit
                if fit.converged
                else self.optimize(fit.model, 10, self.config.search_tolerance, fit.posterior, threshold)
            )
        fit = self.optimize(fit.model, 3, self.config.search_tolerance, fit.posterior)
        # The last M-step gets more draws, since its sampling noise lowers the likelihood.
        precision = self.precision._replace(min_draws=4 * self.precision.count_draws(self.dataset.n_rows), max_draws=32)
        posterior = compute_posterior(fit.model, self.dataset, precision, fit.posterior)
        return self.score(fit._replace(model=change_forms(fit.model, fit.model.forms, posterior), posterior=posterior))
