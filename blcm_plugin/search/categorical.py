"""Operators that give a latent three or more levels."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np

from .._utils.arrays import Bools, Floats, Ints, Numbers, encode_states
from ..inference.queries import draw_posterior
from ..model.forms import CONTINUOUS
from .config import SearchConfig
from .settings import MIN_CHILDREN
from .structural_em import Fit, StructuralEM

MAX_LEVELS = 8


def _build_features(em: StructuralEM, children: Ints) -> Floats:
    """(N, ·): the first two scores of each child."""
    dataset = em.dataset
    return np.hstack(
        [dataset.map_levels(j, dataset.get_scores(j)[:, : min(2, dataset.level_counts[j] - 1)]) for j in children]
    )


def _compute_centroids(features: Floats, labels: Ints, weights: Floats) -> tuple[Floats, Floats]:
    members = (labels == np.arange(labels.max() + 1)[:, None]) * weights
    sizes = members.sum(axis=1) + 1e-9
    return members @ features / sizes[:, None], sizes


def _assign_nearest(features: Floats, centroids: Floats) -> Ints:
    return ((centroids**2).sum(axis=1) - 2 * features @ centroids.T).argmin(axis=1)


def cluster_rows(em: StructuralEM, children: Ints, level_count: int, rng: np.random.Generator) -> Ints:
    """(N,) labels by k-means on the children's scores, from random rows."""
    features = _build_features(em, children)
    centroids: Floats = features[rng.integers(len(features), size=level_count)] + rng.normal(
        0, 0.3, (level_count, features.shape[1])
    )
    for _ in range(10):
        labels = _assign_nearest(features, centroids)
        labels[np.arange(level_count) % len(labels)] = np.arange(level_count)  # no level may be empty
        centroids = _compute_centroids(features, labels, em.dataset.weights)[0]
    return labels


def _merge_closest(features: Floats, labels: Ints, weights: Floats) -> Ints:
    """One step of Ward's clustering."""
    centroids, sizes = _compute_centroids(features, labels, weights)
    a, b = min(
        combinations(range(len(sizes)), 2),
        key=lambda pair: (np.diff(centroids[[*pair]], axis=0) ** 2).sum() / (1 / sizes[[*pair]]).sum(),
    )
    return np.where(labels == b, a, labels - (labels > b))


def replace_latents(em: StructuralEM, fit: Fit, states: Numbers, latents: list[int], labels: Ints) -> Fit:
    """Refit with one discrete latent, which takes the `labels`, in place of `latents`."""
    levels, gamma, states = fit.model.latent_levels.copy(), fit.model.gamma, states.copy()
    first, others = latents[0], latents[1:]
    levels[first], gamma[:, first], states[:, first] = labels.max() + 1, gamma[:, latents].any(axis=1), labels
    kept = np.delete(np.arange(len(levels)), others)
    smaller = StructuralEM(em.dataset, em.settings, len(kept))
    return smaller.fit_draws(states[:, None, kept], levels[kept], gamma[:, kept], fit.model.item_edges)


def _iterate_merged_labels(features: Floats, cells: Ints, weights: Floats, config: SearchConfig) -> Iterator[Ints]:
    """The occupied joint states as levels, and then ever fewer of them."""
    centroids, sizes = _compute_centroids(features, cells, weights)
    common = np.flatnonzero(sizes > config.min_level_fraction * sizes.sum())
    labels = np.where(
        np.isin(cells, common), np.searchsorted(common, cells), _assign_nearest(features, centroids[common])
    )
    while labels.max() >= 2:
        if labels.max() < MAX_LEVELS:
            yield labels
        labels = _merge_closest(features, labels, weights)


def _is_continuum(em: StructuralEM, fit: Fit, latent: int, rng: np.random.Generator) -> bool:
    """Whether the levels lie along one line of the children's first scores."""
    dataset, children = em.dataset, np.flatnonzero(fit.model.gamma[:, latent])
    if len(children) < MIN_CHILDREN:
        return True
    features = np.column_stack([dataset.map_levels(j, dataset.get_scores(j)[:, 0]) for j in children])
    centroids, sizes = _compute_centroids(
        features, draw_posterior(fit.model, dataset, rng)[:, 0, latent].astype(int), dataset.weights
    )
    variances = np.linalg.svd(centroids * np.sqrt(sizes)[:, None], compute_uv=False) ** 2
    return bool(variances[0] > em.config.max_leading_fraction * variances.sum())


def _compute_empty_fraction(fit: Fit, group: list[int], config: SearchConfig) -> float:
    """Of the joint states of the latents in `group`."""
    levels, posterior = fit.model.latent_levels[group], fit.posterior
    cells = np.bincount(encode_states(posterior.states[:, group], levels), posterior.weights, levels.prod())
    return float((cells < config.min_level_fraction / 2 * cells.sum()).mean())


def _list_merge_candidates(fit: Fit, is_excluded: Bools, config: SearchConfig) -> list[list[int]]:
    """The pairs of discrete latents whose children overlap most, and then the triples with many empty states.

    Four levels can take three binary latents, of which no two gain by a merge.
    """
    gamma, levels = fit.model.gamma, np.where(is_excluded, CONTINUOUS, fit.model.latent_levels)
    shared, sizes = gamma.T @ gamma, np.maximum(gamma.sum(axis=0), 1)
    overlap, pairs, triples = shared / np.minimum.outer(sizes, sizes), [], []
    for a, b in combinations(np.flatnonzero(levels != CONTINUOUS).tolist(), 2):
        has_empty_state = overlap[a, b] >= config.min_overlap / 2 and _compute_empty_fraction(fit, [a, b], config) > 0
        if overlap[a, b] >= config.min_overlap or has_empty_state:
            pairs.append((shared[a, b] / max(sizes[a], sizes[b]) + has_empty_state, [a, b]))
    for a, b, c in combinations(np.flatnonzero(levels == 2).tolist(), 3):
        median_overlap = sorted((overlap[a, b], overlap[a, c], overlap[b, c]))[1]
        if (
            median_overlap >= config.min_overlap / 2
            and _compute_empty_fraction(fit, [a, b, c], config) >= config.min_empty_fraction
        ):
            triples.append((median_overlap, [a, b, c]))
    return [
        group for ranked in (pairs, triples) for _, group in sorted(ranked, reverse=True)[: config.max_merge_trials]
    ]


def _count_unidentified_children(fit: Fit, group: list[int], config: SearchConfig) -> int:
    """The children that a pair with nested children shares (Theorem 4), or those of a triple that is an XOR."""
    gamma = fit.model.gamma[:, group]
    if len(group) == 2:
        return int(gamma.all(axis=1).sum()) * bool(gamma.all(axis=1).sum() == gamma.sum(axis=0).min())
    is_xor = not any(_compute_empty_fraction(fit, [*pair], config) for pair in combinations(group, 2))
    return int(gamma.any(axis=1).sum()) * is_xor


def _merge_group(em: StructuralEM, fit: Fit, group: list[int], rng: np.random.Generator) -> Fit | None:
    """The fit with one categorical latent in place of `group`, if it scores higher."""
    gamma, states = fit.model.gamma[:, group], draw_posterior(fit.model, em.dataset, rng)[:, 0]
    features = _build_features(em, np.flatnonzero(gamma.any(axis=1)))
    cells = np.unique(states[:, group], axis=0, return_inverse=True)[1]
    best: Fit | None = None
    for labels in _iterate_merged_labels(features, cells, em.dataset.weights, em.config):
        trial = replace_latents(em, fit, states, group, labels)
        if best is not None and trial.score < best.score:
            break
        best = trial
    if best is None:
        return None
    gain = best.score - fit.score
    if child_count := _count_unidentified_children(fit, group, em.config):
        gain += em.config.unidentified_bonus * child_count * em.constraints.penalties.parameter
    else:  # identifiable binary latents, as in a hierarchy, stay unless BIC agrees
        gain = min(gain, em.compute_bic_score(best) - em.compute_bic_score(fit))
    return None if gain <= 0 or _is_continuum(em, best, group[0], rng) else best


def merge_latents(
    em: StructuralEM, fit: Fit, rng: np.random.Generator, select_excluded: Callable[[Fit], Bools] | None = None
) -> Fit:
    """Merge discrete latents that share their children into categorical ones, while the score improves."""
    is_excluded = select_excluded(fit) if select_excluded else np.zeros(fit.model.n_latents, bool)
    for group in _list_merge_candidates(fit, is_excluded, em.config):
        is_allowed = fit.model.n_latents - len(group) + 1 >= em.settings.n_latents[0]
        if is_allowed and (merged := _merge_group(em, fit, group, rng)):
            return merge_latents(em, merged, rng, select_excluded)
    return fit


def select_level_count(
    em: StructuralEM, fit: Fit, latent: int, level_counts: range, rng: np.random.Generator, start_count: int
) -> Fit:
    """The best fit from `start_count` clusterings of the latent's children, with more levels while that gains."""
    states, children = (draw_posterior(fit.model, em.dataset, rng)[:, 0], np.flatnonzero(fit.model.gamma[:, latent]))
    previous_score = -np.inf
    for level_count in level_counts if len(children) else ():
        trials = [
            replace_latents(em, fit, states, [latent], cluster_rows(em, children, level_count, rng))
            for _ in range(start_count)
        ]
        best = max(trials, key=lambda trial: trial.score)
        if best.score <= previous_score:
            break
        fit, previous_score = max(fit, best, key=lambda trial: trial.score), best.score
    return fit
