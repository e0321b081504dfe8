"""Find the latents, their types and their children."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Ints
from ..data.dataset import EncodedDataset
from .binary import search_blind, search_with_gamma
from .completion import Refined, extend_population, fit_complete_graph, refine_discrete
from .latent_types import FactorScores, propose_linear_structure
from .linkage import split_unlinked_latents
from .population import Population
from .revision import revise_gamma
from .selection import select_latents
from .settings import Settings
from .structural_em import StructuralEM


class Measurement(NamedTuple):
    refined: Refined
    scores: dict[int, float]  # for each K tried
    start_counts: tuple[int, int] = (1, 1)  # the independent starts, and those that reached the best optimum


def search_measurement_model(
    dataset: EncodedDataset,
    settings: Settings,
    directions: Ints,
    rng: np.random.Generator,
    report: Callable[[int], None],
) -> Measurement:
    """`directions` are those of `search_linear_structure`."""
    sample, free = dataset.subsample_rows(settings.config.search_rows, rng), replace(settings, monotone=False)
    population, dispersion, fit = Population(sample, free, rng, report), 1.0, None
    if settings.latent_types == 2 and settings.gamma is not None:
        search_with_gamma(population)
    elif (dataset.level_counts > 1).sum() < 2:
        search_blind(population)
    else:
        structure = propose_linear_structure(dataset, settings, directions, rng)
        dispersion = structure.compute_dispersion(dataset.total_weight)
        fit = select_latents(FactorScores(structure, sample, free, rng), population)
    if (split := split_unlinked_latents(sample, free, selected := fit or population.best_fit, rng)) is not selected:
        fit = split

    if fit is None:
        measurement = _refine_population(dataset, settings, population)
    elif fit.model.is_discrete:
        measurement = Measurement(refine_discrete(dataset, settings, fit, rng), {})
    else:
        em = StructuralEM(dataset, replace(settings, dispersion=dispersion), fit.model.n_latents, is_final=True)
        return Measurement(fit_complete_graph(em, fit, dispersion, rng), {})
    if settings.covariate_masks:
        return measurement._replace(refined=fit_complete_graph(*measurement.refined[:2], dispersion, rng))
    return measurement


def _refine_population(dataset: EncodedDataset, settings: Settings, population: Population) -> Measurement:
    start_counts, sampled_scores = population.count_starts(), {k: fit.score for k, fit in population.fits.items()}
    if settings.revise:
        return Measurement(revise_gamma(dataset, settings, population), {}, start_counts)
    population = extend_population(population, dataset)
    finalists = population.get_candidate_fits() or [*population.fits.values()]
    # Where the search had to sample, each refinement takes seconds, so only the best fit gets one.
    finalists = finalists[: settings.config.max_finalists if finalists[0].is_exact else 1]
    results = [refine_discrete(dataset, settings, fit, population.rng) for fit in finalists]
    best = max(results, key=lambda result: (not population.find_surplus_latents(result.fit), result.fit.score))
    scores = {
        fit.model.n_latents: fit.score for fit in [*population.fits.values(), *(result.fit for result in results)]
    }
    if anchors := [k for k in scores if k in sampled_scores]:
        anchor = max(anchors, key=lambda k: population.fits[k].score)
        scores = shift_scores(sampled_scores, anchor, population.fits[anchor].score) | scores
    return Measurement(best, scores, start_counts)


def shift_scores(scores: dict[int, float], k: int, score: float) -> dict[int, float]:
    """Shifted so that K = k has `score`: a K that was fitted to a sample alone keeps its distance."""
    return {size: value - scores[k] + score for size, value in sorted(scores.items())} if k in scores else {k: score}
