"""Carry the fits that were chosen on a sample to all rows, and settle their remaining edges."""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Ints, pack
from ..data.dataset import EncodedDataset
from ..inference.queries import draw_posterior
from ..model.edges import measure_edges
from ..model.forms import COVARIATES, set_item_edge
from ..model.labels import relabel_latents
from ..model.model import build_complete_dag, build_latent_forms
from .gaussian_dag import select_gaussian_dag
from .labeling import find_discordant_latents
from .neighbors import Rival
from .observed_parents import select_observed_parents
from .operators import add_latent, drop_latents
from .population import Population
from .refinement import refine_structure
from .settings import Settings
from .structural_em import Fit, StructuralEM


class Refined(NamedTuple):
    em: StructuralEM
    fit: Fit
    rivals: list[Rival] | None  # None until the latent graph is chosen


def extend_population(population: Population, dataset: EncodedDataset) -> Population:
    """Carry the best fit to ever larger samples. More rows can reveal a latent, so try that too."""
    while population.dataset is not dataset:
        smaller, settings, model = population.dataset, population.settings, population.best_fit.model
        sample = dataset.subsample_rows(10 * max(smaller.n_rows, round(smaller.total_weight)), population.rng)
        population, k = Population(sample, settings, population.rng, population.report), model.n_latents
        population.fits[k] = StructuralEM(sample, settings, k).run(model)
        if surplus := population.find_surplus_latents(population.fits[k]):
            population.evaluate_proposals([drop_latents(population.get_completion(k), surplus)])
        while population.get_candidate_fits() and 3 * smaller.n_rows < sample.n_rows < 20 * settings.config.search_rows:
            k = population.best_fit.model.n_latents
            if not (
                k + 1 in settings.n_latents
                and population.has_residual_structure()
                and population.evaluate_proposals([add_latent(population.get_completion(k), population.rng)])
            ):
                break
    return population


def refine_discrete(dataset: EncodedDataset, settings: Settings, fit: Fit, rng: np.random.Generator) -> Refined:
    em, model = StructuralEM(dataset, settings, fit.model.n_latents, is_final=True), fit.model
    if settings.monotone:
        flips = find_discordant_latents(measure_edges(model).shift[: model.n_items])
        states = draw_posterior(relabel_latents(model, np.arange(em.n_latents), flips), dataset, rng)[:, 0]
        fit = em.run(*em.initialize(states, model.latent_levels, pack(model.gamma)))
    elif not fit.is_exact or not fit.posterior.is_of(dataset):  # it may have stopped short
        fit = em.run(model, fit.posterior)
    if missing_edges := set(settings.item_edges or ()) - set(fit.model.item_edges):
        forms = fit.model.forms.copy()
        for parent, child in sorted(missing_edges):
            set_item_edge(forms, parent, child, True)
        fit = em.run(
            *em.refit(fit, em.select_item_forms(fit.model._replace(forms=forms), em.sample_posterior(fit)), 2, 0.1)[:2]
        )
    return Refined(em, *refine_structure(em, fit))


def fit_complete_graph(em: StructuralEM, fit: Fit, dispersion: float, rng: np.random.Generator) -> Refined:
    """Fit the measurement model on all rows, with every edge among the latents and from the covariates."""
    model, forms = fit.model, fit.model.forms.copy()
    forms[model.n_items :] = build_latent_forms(
        model.latent_levels, build_complete_dag(model.n_latents), sum(em.settings.covariate_masks)
    )
    if not model.is_discrete:
        forms[: model.n_items] = em.select_item_forms(model, em.sample_posterior(fit), em.constrain_parents(model))[
            : model.n_items
        ]
    if fit.is_exact and not fit.posterior.is_of(em.dataset):  # a sample's draws suffice for the first M-step
        fit = fit._replace(posterior=em.expect(model, per_row=bool(forms[:, COVARIATES:].any())))
    fit = em.score(em.refit(fit, forms, 20, em.config.continuous_tolerance * em.settings.dispersion))
    return Refined(em, select_observed_parents(em, fit, dispersion, rng), None)


def select_latent_graph(em: StructuralEM, fit: Fit, is_refined: bool) -> Refined:
    """The latent graph under the constraints of `em`, by the method that suits the model."""
    model = fit.model
    if is_refined:
        return Refined(em, *refine_structure(em, em.run(model, fit.posterior)))
    latent_forms, rivals = select_gaussian_dag(em, fit) if model.n_latents else (model.forms[:0], [])
    forms: Ints = np.vstack([model.forms[: model.n_items], latent_forms])
    if (forms != model.forms).any():
        fit = em.score(em.refit(fit, forms, 10, em.config.continuous_tolerance * em.settings.dispersion))
    return Refined(em, fit, rivals)
