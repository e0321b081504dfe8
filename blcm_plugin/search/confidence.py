"""The confidence in the latent graph's edges and arrowheads: their posterior probability over all DAGs."""

from typing import Protocol

import numpy as np

from .._utils.arrays import Floats, Ints, pack, unpack
from ..graphs.cpdag import sort_topologically
from ..model.forms import PARENTS
from .averaging import compute_arrow_probabilities
from .dag import MAX_CANDIDATES
from .neighbors import Rival
from .structural_em import StructuralEM

# The prior is a mixture over this grid, so that the data determine the strength and the density of the edges.
# Its axes are the variance of a standardized effect (uniform) and log(K × the odds of an edge) (standard normal).
EFFECT_VARIANCES, LOG_DENSITIES = (axis.ravel() for axis in np.meshgrid([1 / 16, 1 / 4, 1], np.arange(-2.0, 4.0)))

LEARNED_GAMMA_INFLATION = 1.25  # of an edge's sampling variance, which missed or false entries of Γ add to
INFLATION_PRIOR_COUNT = 10  # the weight of the minimum inflation, in absent edges
RIDGE = 0.01  # in the least squares fit to the rivals' gains, whose weights are at most 1


class LocalScores(Protocol):
    @property
    def max_candidates(self) -> int:
        """For one latent, besides its required parents."""

    def score_parent_sets(self, latent: int, masks: Ints) -> Floats:
        """An approximation of the observed data's penalized log-likelihood, up to a constant for the latent.

        `masks` are all subsets of the last one, in increasing order. A forbidden one has the score -inf.
        """


def compute_confidence(
    em: StructuralEM, dag: Ints, cpdag: Ints, rivals: list[Rival], local_scores: LocalScores
) -> tuple[Floats, Floats]:
    """(K, K) twice: of each edge and of each arrowhead. An undirected edge of the chosen `cpdag` has no arrowhead."""
    allowed, required = (masks[em.dataset.n_items :] for masks in (em.constraints.allowed, em.constraints.required))
    if (allowed == required).all():
        return (cpdag | cpdag.T).astype(float), (cpdag > cpdag.T).astype(float)
    is_candidate = _choose_candidates(dag, rivals, allowed, required, local_scores.max_candidates)
    bits, subset_counts = is_candidate << (is_candidate.cumsum(axis=1) - is_candidate), 1 << is_candidate.sum(axis=1)
    masks = pack(np.arange(subset_counts.max())[:, None] & bits[:, None] != 0)
    scores = np.full(masks.shape, -np.inf)
    for k, count in enumerate(subset_counts):
        scores[k, :count] = local_scores.score_parent_sets(k, masks[k, :count])
    scores -= scores[np.arange(len(dag)), _index_subsets(required, bits), None]

    dags = np.array([dag, *(rival.forms[:, PARENTS] for rival in rivals)])
    gains = np.array([0, *(rival.gain for rival in rivals)])
    scores += _fit_corrections(scores, masks, bits, dags, gains, em.settings.dispersion)
    scores = _apply_priors(em, scores, masks, em.settings.dispersion * _estimate_inflation(em, dags, gains))
    arrows = compute_arrow_probabilities(scores, bits, np.array(sort_topologically(dag.tolist())))
    return np.minimum(arrows + arrows.T, 1), np.where(cpdag & cpdag.T, 0, arrows)


def _choose_candidates(dag: Ints, rivals: list[Rival], allowed: Ints, required: Ints, max_count: int) -> Ints:
    """(K, K), 1 at [k, a] if a is a candidate parent of k: by adjacency, a common child, and the rivals' gains."""
    n_latents = len(dag)
    if n_latents <= MAX_CANDIDATES + 1:
        return unpack(allowed | required, n_latents)
    is_parent, is_required, is_optional = unpack(np.array([dag, required, allowed & ~required]), n_latents)
    is_adjacent, gains = is_parent | is_parent.T, np.full((n_latents, n_latents), -np.inf)
    for rival in sorted(rivals, key=lambda rival: rival.gain):
        gains[rival.cpdag | rival.cpdag.T == 1] = rival.gain
    ranks = np.lexsort((gains, is_parent.T @ is_parent > 0, is_adjacent, is_parent, is_optional)).argsort(axis=1)
    # Reversing one of its edges can give a latent all of its neighbors as parents, and more.
    counts = np.clip(is_adjacent.sum(axis=1, keepdims=True) + 3, MAX_CANDIDATES, max_count)
    return is_optional & (ranks >= n_latents - counts) | is_required


def _index_subsets(dags: Ints, bits: Ints) -> Ints:
    """The subset of each latent's candidates that are its parents in the (..., K) `dags`."""
    return (unpack(dags, len(bits)) * bits).sum(axis=-1)


def _get_edge_penalty(em: StructuralEM) -> float:
    """For a latent edge with one parameter."""
    return float(em.constraints.penalties.parameter + em.constraints.penalties.edge[-1])


def _fit_corrections(scores: Floats, masks: Ints, bits: Ints, dags: Ints, gains: Floats, dispersion: float) -> Floats:
    """The smallest change of the local `scores` that reproduces the more precise `gains` of `dags` over the first.

    There is a term for each set of a latent and up to two of its parents. Equivalent DAGs have the same such
    sets, so they stay equal.
    """
    latents, subsets = np.arange(len(bits)), _index_subsets(dags, bits)
    estimates = scores[latents, subsets].sum(axis=1)
    is_scored = (masks[latents, subsets] == dags).all(axis=1) & np.isfinite(estimates)
    if not is_scored[0]:
        return np.zeros_like(scores)
    subsets, gains, estimates = subsets[is_scored], gains[is_scored], estimates[is_scored] - estimates[0]

    all_subsets = np.arange(masks.shape[1])
    small = all_subsets[np.bitwise_count(all_subsets) <= 2]
    contains = (all_subsets[:, None] & small == small).astype(float)
    terms = np.unique_inverse(masks[:, small] | 1 << latents[:, None]).inverse_indices
    design = np.array([np.bincount(terms.ravel(), counts.ravel()) for counts in contains[subsets]])
    design -= design[0]
    weights = np.exp(np.clip(np.maximum(gains, estimates) / dispersion, -50, 0) / 2)
    coefficients = design.T @ np.linalg.solve(design @ design.T + np.diag(RIDGE / weights), gains - estimates)
    return coefficients[terms] @ contains.T


def _estimate_inflation(em: StructuralEM, dags: Ints, gains: Floats) -> float:
    """The mean likelihood-ratio statistic of the edges that `dags` add to the first; 1 if they are truly absent.

    If many are merely weak, each sparse DAG is an approximation, and the best one is best partly by chance.
    """
    gamma, edge_counts = em.settings.gamma, np.bitwise_count(dags).sum(axis=1)
    minimum = LEARNED_GAMMA_INFLATION if gamma is None or np.isnan(gamma).any() else 1.0
    statistics = 2 * np.maximum(gains[edge_counts == edge_counts[0] + 1] + _get_edge_penalty(em), 0)
    excess = (statistics / em.settings.dispersion - minimum).sum() / (len(statistics) + INFLATION_PRIOR_COUNT)
    return minimum + max(float(excess), 0)


def _apply_priors(em: StructuralEM, scores: Floats, masks: Ints, dispersion: float) -> Floats:
    """(K, subsets, priors): the `scores` with Zellner's g-prior and the odds of an edge in place of its penalty."""
    n_latents = len(masks)
    allowed, required = em.constraints.allowed[-n_latents:], em.constraints.required[-n_latents:]
    is_allowed, is_required = unpack(np.array([allowed, required]), n_latents)
    pair_count = ((is_allowed | is_allowed.T) & ~(is_required | is_required.T)).sum() / 2
    edge_counts = np.bitwise_count(masks & ~required[:, None])[..., None]
    gains = (scores[..., None] + edge_counts * _get_edge_penalty(em)) / dispersion
    g, log_odds = EFFECT_VARIANCES * em.dataset.total_weight / dispersion, LOG_DENSITIES - np.log(max(n_latents, 3))
    log_priors = -(LOG_DENSITIES**2) / 2 - pair_count * np.logaddexp(0, log_odds)  # with that of the empty graph
    return gains * (g / (1 + g)) + edge_counts * (log_odds - np.log1p(g) / 2) + log_priors / n_latents
