"""Completed data: each row's latents as weighted states, given its items and further columns.

Predicting one state for each row would leave a part of the confounding in; the whole posterior does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._utils.arrays import MISSING, Floats, build_mask
from .._utils.errors import InputError
from ..data.dataset import EncodedDataset
from ..data.limits import MAX_COVARIATE_FEATURES
from ..estimation.em import run_em
from ..estimation.maximization import change_forms
from ..graphs.cpdag import sort_topologically
from ..inference.dispatch import Precision, compute_posterior, count_states
from ..inference.posterior import Posterior
from ..model.forms import COVARIATES, DESIGN, GATE, LINEAR, PARENTS, SATURATED, count_cells
from ..model.model import Model, build_latent_forms
from ..model.sampling import create_generator
from ..result import FitResult
from ..search.observed_parents import select_observed_parents
from ..search.structural_em import Fit, StructuralEM
from ..uncertainty.information import CoefficientCovariance, estimate_covariance
from ..uncertainty.scores import MAX_BLOCK_DRAWS, MAX_BLOCK_VALUES, average_scores
from ..uncertainty.survey import SurveyDesign
from .quantities import Quantity, compute_adjoints, compute_average
from .terms import ROWS_PER_FEATURE, Term, build_design, count_features, select_terms
from .variables import Variable

MAX_SATURATED_CELLS = 8
MAX_EM_CYCLES = 40
EM_TOLERANCE = 0.05
REFIT_PRECISION = Precision(1 << 27, 24_000, 8, 64)
MAX_STATE_VALUES = 1 << 27  # rows × states × latents
MIN_RESIDUAL_VARIANCE = 1e-8  # of a standardized feature given the earlier ones


@dataclass(frozen=True, eq=False)
class CompletedData:
    model: Model  # refitted to `dataset`
    dataset: EncodedDataset
    design: SurveyDesign
    masked_items: tuple[int, ...] = ()  # which the posterior is not conditioned on

    @cached_property
    def _evidence(self) -> EncodedDataset:
        codes = self.dataset.codes.copy()
        codes[list(self.masked_items)] = MISSING
        return replace(self.dataset, codes=codes, weights=np.ones(self.dataset.n_rows))

    @cached_property
    def _posterior(self) -> Posterior:
        precision = choose_precision(self.model, self.dataset.n_rows)
        return compute_posterior(self.model, self._evidence, precision, per_row=True)

    @cached_property
    def probabilities(self) -> Floats:
        """(N, M)."""
        return self._posterior.weights.reshape(self.dataset.n_rows, -1)

    @cached_property
    def states(self) -> Floats:
        """(N, M, K). Enumerated states are one broadcast row, which `build_design` exploits."""
        states = self._posterior.states.reshape(*self.probabilities.shape, self.model.n_latents)
        return np.broadcast_to(states[:1], states.shape) if (states == states[:1]).all() else states

    @cached_property
    def weights(self) -> Quantity:
        """(N, M): the input of every estimate."""
        return Quantity(self.dataset.weights[:, None] * self.probabilities)

    @cached_property
    def _covariance(self) -> CoefficientCovariance:
        return estimate_covariance(self.model, self.dataset, self.design, keep_scores=True)

    def compute_moments(self, variable: Variable) -> tuple[Quantity, Quantity]:
        """The marginal mean and standard deviation."""
        values = Quantity(variable.get_values(self.states))
        mean = compute_average(values, self.weights)
        return mean, compute_average((values - mean) ** 2, self.weights) ** 0.5

    def compute_influence(self, estimates: Sequence[Quantity]) -> Floats:
        """(N, Q), such that the estimates' errors are `dataset.weights @ influence`; NaN if one is undetermined.

        A row acts directly, and through the coefficients of the model, which move every row's posterior.
        """
        derivatives = [compute_adjoints(estimate).get(self.weights, 0.0) for estimate in estimates]
        weighted = np.stack([self.probabilities * derivative for derivative in derivatives], axis=1)
        direct = weighted.sum(axis=2)
        centered = (weighted - direct[..., None] * self.probabilities[:, None]) * self.dataset.weights[:, None, None]
        is_dependent = np.abs(centered).sum(axis=(0, 2)) > 1e-9 * (self.dataset.weights @ np.abs(direct))
        if is_dependent.any():
            jacobian = self._sum_scores(centered[:, is_dependent])
            influence = self._covariance.compute_influence(jacobian)
            influence[:, np.isinf(self._covariance.compute_std_errors(jacobian))] = np.nan
            direct[:, is_dependent] += influence - np.average(influence, axis=0, weights=self.dataset.weights)
        return direct

    def _sum_scores(self, weights: Floats) -> Floats:
        """(Q, P): the sums of the complete-data scores under the (N, Q, M) `weights`."""
        total = np.zeros((weights.shape[1], len(self.model.coefficients)))
        block_size = max(min(MAX_BLOCK_DRAWS // weights.shape[2], MAX_BLOCK_VALUES // total.size), 1)
        for start in range(0, len(weights), block_size):
            rows = slice(start, start + block_size)
            block = self._evidence.select_rows(rows)
            total += average_scores(self.model, block, self.states[rows], weights[rows]).sum(axis=0)
        return total

    def resample_rows(self, rng: np.random.Generator) -> CompletedData:
        """A bootstrap replicate, with its own refit of the model."""
        dataset = self.dataset.replace_weights(self.design.resample_weights(rng))
        return replace(self, model=_optimize_model(self.model, dataset, max_cycles=6).model, dataset=dataset)


def choose_precision(model: Model, row_count: int) -> Precision:
    """Antithetic draws of continuous latents give precise means. Discrete ones need more."""
    return Precision(0, 1 << 16, 32 if model.latent_levels.any() else 16, 64)


def check_size(model: Model, row_count: int) -> None:
    draw_count = choose_precision(model, row_count).min_draws
    state_count = count_states(model.latent_levels)
    size = (state_count if model.is_discrete and state_count <= 2 * draw_count else draw_count) * model.n_latents
    if row_count * size > MAX_STATE_VALUES:
        raise InputError(
            f"data has {row_count:,} rows; with these latents the limit for effects is {MAX_STATE_VALUES // size:,}. "
            "Pass a random sample, or distinct rows with frequency weights.",
            "data",
        )


def complete_data(
    result: FitResult,
    dataset: EncodedDataset,
    design: SurveyDesign,
    columns: Sequence[Variable],
    treatment: Variable | None = None,
    modifiers: Sequence[Variable] = (),
    masked_items: Sequence[int] = (),
) -> CompletedData:
    """Refit the model with `columns` as predictors of every latent, and of the items that they bias.

    This regression assumes nothing about the direction of the causes. The search dropped weak edges, and an
    interval that trusted those choices would be too narrow, so the latents are all joined.
    """
    max_features = min(dataset.total_weight / ROWS_PER_FEATURE, MAX_COVARIATE_FEATURES - len(dataset.covariates))
    dataset, masks = _append_features(dataset, select_terms(columns, treatment, modifiers, max_features))
    model = result.model
    if model.n_latents:
        forms = _relax_forms(result, len(dataset.covariates))
        posterior = compute_posterior(model, dataset, REFIT_PRECISION, per_row=bool(forms[:, COVARIATES:].any()))
        fit = _optimize_model(change_forms(model, forms, posterior), dataset, posterior)
        model = _select_biased_items(result, dataset, fit, masks).model
    return CompletedData(model, dataset, design, tuple(masked_items))


def _append_features(dataset: EncodedDataset, terms: list[Term]) -> tuple[EncodedDataset, tuple[int, ...]]:
    """The dataset with the standardized features that it lacks, and the mask of each new main effect."""
    weights, features, masks = dataset.weights / dataset.total_weight, [*dataset.covariates], []
    for term in terms[1:]:
        first = len(features)
        for feature in build_design([term], np.empty((dataset.n_rows, 1, 0))).sum_points(np.ones((dataset.n_rows, 1))):
            basis = np.array([np.ones(dataset.n_rows), *features])
            residual = feature - np.linalg.lstsq(basis * weights @ basis.T, basis * weights @ feature)[0] @ basis
            if weights @ residual**2 > MIN_RESIDUAL_VARIANCE:
                # Further terms are orthogonalized, which conditions the solver. Main effects may bias items.
                values = feature - weights @ feature if _is_main_effect(term) else residual
                features.append(values / np.sqrt(weights @ values**2))
        if _is_main_effect(term) and len(features) > first:
            masks.append(build_mask(range(first, len(features))))
    if len(features) > MAX_COVARIATE_FEATURES:
        raise InputError(
            f"The columns have {count_features(terms) - 1} features, counting each label but the first; the limit "
            f"is {MAX_COVARIATE_FEATURES}. Merge rare labels, or pass a grouping column as clusters.",
            "covariates",
        )
    return replace(dataset, covariate_features=np.reshape(features, (-1, dataset.n_rows))), tuple(masks)


def _is_main_effect(term: Term) -> bool:
    return len(term) == 1 and not term[0].is_spline


def _relax_forms(result: FitResult, feature_count: int) -> np.ndarray:
    """A complete latent graph in the fitted order, and small tables saturated where the search chose their form."""
    model, forms = result.model, result.model.forms.copy()
    order, parents = sort_topologically(model.dag) or [], np.zeros(model.n_latents, np.int64)
    for index, k in enumerate(order):
        parents[k] = build_mask(order[:index])
    forms[model.n_items :] = build_latent_forms(model.latent_levels, parents, (1 << feature_count) - 1)
    is_searched = result.settings.item_model == "auto" and not result.settings.monotone
    for form in forms[0 if is_searched else model.n_items :]:
        is_small = count_cells(form[PARENTS], model.latent_levels) <= MAX_SATURATED_CELLS
        if is_small and form[DESIGN] not in (LINEAR, GATE):
            form[DESIGN] = SATURATED
    return forms


def _optimize_model(
    model: Model, dataset: EncodedDataset, previous: Posterior | None = None, max_cycles: int = MAX_EM_CYCLES
) -> Fit:
    def run_e_step(model: Model, previous: Posterior | None) -> Posterior:
        return compute_posterior(model, dataset, REFIT_PRECISION, previous)

    model, posterior, converged = run_em(model, run_e_step, max_cycles, EM_TOLERANCE, previous)
    return Fit(model, posterior, posterior.log_likelihood, converged)


def _select_biased_items(result: FitResult, dataset: EncodedDataset, fit: Fit, masks: tuple[int, ...]) -> Fit:
    """Add direct edges from the new columns to items, so that their bias does not pass for a change in a latent."""
    if not masks:
        return fit
    settings = replace(
        result.settings,
        gamma=fit.model.gamma.astype(float),
        revise=False,
        monotone=False,
        item_edges=tuple(fit.model.item_edges),
        covariate_masks=masks,
        dispersion=result.discovery.dispersion,
    )
    em = StructuralEM(dataset, settings, fit.model.n_latents, is_final=True)
    selected = select_observed_parents(em, scored := em.score(fit), settings.dispersion, create_generator(result.seed))
    return (
        selected
        if selected is scored or selected.converged
        else _optimize_model(selected.model, dataset, selected.posterior)
    )
