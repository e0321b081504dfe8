"""Choose the edges between items, and the direct edges from covariates to items."""

from itertools import product
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Ints, list_members
from ..data.dataset import NORMAL_SCORE
from ..inference.posterior import Posterior, expand_features
from ..linear.selection import can_add_item_edge
from ..model.forms import COVARIATES, set_item_edge
from .forms import score_parents
from .parents import select_parents
from .residuals import Residuals
from .settings import Settings
from .structural_em import Fit, StructuralEM


class ItemEdge(NamedTuple):
    parent: int
    child: int
    is_directed: bool
    is_fitted: bool  # false if it is only reported, as with a given gamma
    correlation: float  # of the two items' scores given their latent parents


def nominate_item_edges(
    em: StructuralEM, residuals: Residuals, dispersion: float, fraction: float
) -> list[tuple[int, int]]:
    """Disjoint pairs of items whose residuals are dependent, strongest first."""
    penalties = em.constraints.penalties
    threshold = fraction * (penalties.parameter + penalties.item_edge) * dispersion / penalties.dispersion
    gains = np.triu(residuals.pair_scores**2 / 2) - threshold
    pairs: list[tuple[int, int]] = []
    for a, b in sorted(np.argwhere(gains > 0).tolist(), key=lambda pair: -gains[*pair]):
        if not any({a, b} & {*pair} for pair in pairs):
            pairs.append((a, b))
    return pairs


def _nominate_covariate_edges(em: StructuralEM, residuals: Residuals) -> list[tuple[int, int]]:
    """Pairs (covariate's mask, item)."""
    penalties, masks = em.constraints.penalties, em.settings.covariate_masks
    if not masks:
        return []
    thresholds = (
        em.config.nomination_fraction
        / 2
        * (penalties.parameter + penalties.covariate_edge[0])
        * np.bitwise_count(masks)
    )
    gains = np.column_stack(
        [(residuals.covariate_scores[:, list_members(mask)] ** 2).sum(axis=1) / 2 for mask in masks]
    )
    gains *= (residuals.model.forms[: len(gains), COVARIATES, None] & masks == 0) & (gains > thresholds)
    return [(masks[c], j) for j, c in np.argwhere(gains > em.config.min_relative_evidence * gains.max(axis=0)).tolist()]


def _score_items(em: StructuralEM, fit: Fit, posterior: Posterior, forms: Ints, items: list[int]) -> float:
    """The best local score of `items` with their observed parents in `forms`, which is updated."""
    constraints = em.constrain_parents(fit.model)
    select_parents(posterior, fit.model, constraints, fit.model.is_binary, np.array(items), forms)
    return sum(score_parents(posterior, fit.model, constraints, item, forms[item], -np.inf) for item in items)


def _revise_item_edge(
    em: StructuralEM, fit: Fit, posterior: Posterior, forms: Ints, pair: tuple[int, int], is_forced: bool
) -> Ints:
    """The best of no edge between the pair and the two directions."""
    without = forms.copy()
    for parent, child in (pair, pair[::-1]):
        set_item_edge(without, parent, child, False)
    pattern, options = np.zeros((fit.model.n_items,) * 2, bool), [] if is_forced else [without]
    for parent, child in fit.model._replace(forms=without).item_edges:
        pattern[child, parent] = True
    for parent, child in (pair, pair[::-1]):
        if can_add_item_edge(pattern, child, parent):
            options.append(without.copy())
            set_item_edge(options[-1], parent, child, True)
    return max(options, key=lambda option: _score_items(em, fit, posterior, option, [*pair]), default=forms)


def _revise_edges(
    em: StructuralEM,
    fit: Fit,
    pairs: list[tuple[int, int]],
    covariate_edges: list[tuple[int, int]],
    revises_items: bool,
) -> Fit:
    """Add the nominated edges, then drop or reverse edges on the posterior that results."""
    for is_adding in (True, False, False):
        if is_adding and not pairs and not covariate_edges:
            continue
        posterior, forms = em.sample_posterior(fit), fit.model.forms.copy()
        for pair in pairs if is_adding else fit.model.item_edges * revises_items:
            forms = _revise_item_edge(em, fit, posterior, forms, pair, is_adding)
        for mask, item in (
            covariate_edges if is_adding else product(em.settings.covariate_masks, range(fit.model.n_items))
        ):
            if is_adding or forms[item, COVARIATES] & mask:
                options = [forms.copy() for _ in range(2 - is_adding)]
                options[0][item, COVARIATES] ^= mask
                forms = max(options, key=lambda option: _score_items(em, fit, posterior, option, [item]))
        if (forms == fit.model.forms).all():
            break
        fit = em.score(em.refit(fit, forms, 6, 0.1))
    return fit


def select_observed_parents(
    em: StructuralEM, fit: Fit, dispersion: float, rng: np.random.Generator, threshold: float = -np.inf
) -> Fit:
    """Add nominated edges for as long as the score improves and may reach `threshold`.

    `dispersion` scales the test of item edges.
    Item edges among continuous latents were chosen by the linear model, so only covariates revise them.
    """
    settings = em.settings
    learns_pairs = settings.learns_item_edges and bool(fit.model.latent_levels.any() or not fit.model.n_latents)
    revises_items = settings.learns_item_edges and (learns_pairs or bool(settings.covariate_masks))
    for index in range(settings.config.max_edge_rounds * (learns_pairs or bool(settings.covariate_masks))):
        residuals = Residuals.from_model(fit.model, em.dataset, settings.config.residual_rows, rng)
        covariate_edges = _nominate_covariate_edges(em, residuals)
        pairs = (
            nominate_item_edges(em, residuals, dispersion, settings.config.nomination_fraction) if learns_pairs else []
        )
        pairs = [pair for pair in pairs if not {pair, pair[::-1]} & {*fit.model.item_edges}]
        if not (pairs or covariate_edges or (fit.model.item_edges and revises_items and not index)):
            break
        trial = _revise_edges(em, fit, pairs, covariate_edges, revises_items)
        if trial.score <= fit.score or (trial.model.forms[:, COVARIATES:] == fit.model.forms[:, COVARIATES:]).all():
            break
        fit, gain = trial, trial.score - fit.score
        if fit.score + 2 * gain < threshold:  # the strongest edges come first
            break
    return fit


def describe_item_edge(residuals: Residuals, parent: int, child: int, settings: Settings, is_fitted: bool) -> ItemEdge:
    """An edge is directed if reversing it, with the same latent parents, clearly fits worse.

    That needs the two items to differ in their parents. A common cause of the pair would make both
    directions fit about equally badly, and the edge stays undirected.
    """
    model, dataset, items = residuals.model, residuals.dataset, [parent, child]
    rows = (dataset.codes[items] < dataset.level_counts[items, None]).all(axis=0)
    scale = np.sqrt(dataset.weights[rows])[:, None]
    features, latents = expand_features(residuals.draws[rows, 0], model.latent_levels)
    scores = np.column_stack([dataset.map_levels(j, model.get_scores(j)[:, NORMAL_SCORE])[rows] for j in items])

    def regress(index: int, parents: list[int], on_other: bool) -> np.ndarray:
        design = (
            np.column_stack(
                [np.ones(len(scores)), features[:, np.isin(latents, parents)], scores[:, 1 - index] * on_other]
            )
            * scale
        )
        response = scores[:, index] * scale[:, 0]
        return response - design @ np.linalg.lstsq(design, response)[0]

    parents = [model.get_parents(j) for j in items]
    forward, backward = (
        sum(np.log((regress(i, parents[i], i == target) ** 2).sum() + 1e-9) for i in (0, 1)) for target in (1, 0)
    )
    evidence = 0.5 * (scale**2).sum() * (backward - forward) * residuals.scale**2 / settings.dispersion
    first, second = (regress(i, parents[0] + parents[1], False) for i in (0, 1))
    correlation = first @ second / np.sqrt((first @ first) * (second @ second) + 1e-18)
    return ItemEdge(
        parent,
        child,
        bool(is_fitted and evidence > settings.config.min_direction_evidence),
        is_fitted,
        float(correlation),
    )
