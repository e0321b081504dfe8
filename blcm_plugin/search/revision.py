"""Revise a given gamma without changing what its latents mean."""

from dataclasses import replace

import numpy as np

from .._utils.arrays import Bools, Ints
from ..data.dataset import EncodedDataset
from ..model.edges import measure_edges
from ..model.labels import match_gamma, relabel_latents
from .binary import search_blind
from .completion import Refined, refine_discrete, select_latent_graph
from .population import Population
from .refinement import toggle_entry
from .settings import Settings
from .structural_em import Fit, StructuralEM


def revise_gamma(dataset: EncodedDataset, settings: Settings, expert: Population) -> Refined:
    """Free every entry of gamma: continue from the expert's fit, or search blind if that is clearly better.

    Wrong entries can hold a latent in the wrong optimum, but a distant optimum is no revision, so each
    changed entry is penalized. Items stay monotone unless the data reject that, since a free latent can
    drift into a contrast between two skills.
    """
    settings, start, config = replace(settings, gamma=None), expert.best_fit, settings.config
    blind = Population(expert.dataset, replace(settings, monotone=False), expert.rng, expert.report)
    em, gamma = StructuralEM(blind.dataset, blind.settings, start.model.n_latents), start.model.gamma

    def score_revision(fit: Fit) -> float:
        return float(fit.score - config.revision_penalty * (fit.model.gamma != gamma).sum())

    search_blind(blind)
    order = match_gamma(blind.best_fit.model.gamma, gamma)[0]
    aligned = relabel_latents(blind.best_fit.model, order, np.zeros(len(order), bool))
    best = max(em.run(start.model), em.run(aligned), key=score_revision)
    free = refine_discrete(dataset, settings, best, expert.rng)
    monotone = refine_discrete(dataset, replace(settings, monotone=True), start, expert.rng)
    tolerance = 0 if settings.monotone else config.same_optimum_tolerance + config.monotone_tolerance * dataset.n_items
    is_rejected = score_revision(free.fit) > score_revision(monotone.fit) + tolerance
    # Where the free fit changes no more entries, it needs no constraint to keep the latents' meaning.
    is_closer = (free.fit.model.gamma != gamma).sum() <= (monotone.fit.model.gamma != gamma).sum()
    if is_rejected or (is_closer and free.fit.score > monotone.fit.score):
        return _undo_weak_changes(free, gamma)
    return _undo_weak_changes(_remove_new_contrasts(monotone, start), gamma)


def _undo_weak_changes(revised: Refined, gamma: Ints) -> Refined:
    """Restore each entry of `gamma` whose change does not repay the prior odds against it."""
    em, fit, rivals = revised
    for item, latent in np.argwhere(fit.model.gamma != gamma).tolist():
        restored = toggle_entry(em, fit, item, latent)
        fit = restored if restored.score > fit.score - em.config.revision_penalty else fit
    return Refined(em, fit, rivals)


def _find_contrasts(fit: Fit) -> Bools:
    """(K, K), symmetric: the latent edges whose sign opposes the marginal association of their endpoints."""
    covariance = np.cov(fit.posterior.states.T, aweights=fit.posterior.weights)
    is_opposed: Bools = measure_edges(fit.model).shift[fit.model.n_items :] * covariance < 0
    return is_opposed | is_opposed.T


def _remove_new_contrasts(revised: Refined, start: Fit) -> Refined:
    """Refit without the contrasts that `start` lacks: they come from a changed meaning of the latents."""
    is_new = _find_contrasts(revised.fit) & ~_find_contrasts(start)
    if not is_new.any():
        return revised
    em = revised.em.replace_settings(forbidden=is_new, required=np.zeros_like(is_new))
    return select_latent_graph(em, revised.fit, True)
