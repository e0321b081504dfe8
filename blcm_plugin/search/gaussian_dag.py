"""Choose the latent graph of a model with continuous latents or covariates, from second moments.

Markov-equivalent DAGs over mixed types differ in likelihood through their functional form alone. A
Gaussian score gives them all the same value, so an edge is never oriented by its form.
"""

from functools import cache, cached_property

import numpy as np

from .._utils.arrays import Floats, Ints, enumerate_binary_states, list_members
from ..inference.posterior import expand_features
from ..model.forms import COVARIATES, FORM_SIZE, PARENTS
from ..model.model import build_latent_forms
from .dag import MAX_CANDIDATES, select_dag
from .neighbors import LocalScore, Rival, list_rivals
from .structural_em import Fit, StructuralEM


class GaussianScores:
    """Local scores from the covariance of the latents' features and the covariates.

    `fit` has a complete latent graph, which does not bias its moments.
    """

    max_candidates = 10

    def __init__(self, em: StructuralEM, fit: Fit) -> None:
        self.em, self.fit, self.model = em, fit, fit.model
        self.score_parents = cache(self._score_parents)
        self.compute_reliability = cache(self._compute_reliability)
        self.feature_latents = expand_features(np.zeros(fit.model.n_latents), fit.model.latent_levels)[1]

    @cached_property
    def covariances(self) -> tuple[Floats, Floats]:
        """Of the features and the covariates; and of unbiased estimates of them from the items, with their error."""
        dataset, size = self.em.dataset, len(self.feature_latents)
        posterior = self.em.expect(self.model, per_row=True) if self.fit.is_exact else self.fit.posterior
        rows = slice(None, None, 1 + dataset.n_rows // self.em.config.moment_rows)
        draws = posterior.states.reshape(dataset.n_rows, posterior.draw_count, -1)[rows]
        features = expand_features(draws.astype(float), self.model.latent_levels)[0]
        weights = posterior.weights.reshape(dataset.n_rows, -1)[rows]
        means = (weights[:, None] @ features)[:, 0] / (weights.sum(axis=1, keepdims=True) + 1e-300)
        deviations = ((features - means[:, None]) * np.sqrt(weights / weights.sum())[..., None]).reshape(-1, size)
        between = np.atleast_2d(
            np.cov(np.vstack([means.T, dataset.covariates[:, rows]]), aweights=weights.sum(axis=1), bias=True)
        )
        between += 1e-6 * np.eye(len(between))
        covariance = between.copy()
        covariance[:size, :size] += deviations.T @ deviations
        return covariance, covariance @ np.linalg.solve(between, covariance)

    @cached_property
    def reliability(self) -> float:
        return float(np.mean([self.compute_reliability(k, 0) for k in range(self.model.n_latents)]))

    @cached_property
    def partial_reliability(self) -> float:
        """Given all other latents: the lowest that a test of conditional independence meets."""
        n_latents = self.model.n_latents
        return float(np.mean([self.compute_reliability(k, (1 << n_latents) - 1 ^ 1 << k) for k in range(n_latents)]))

    def _list_features(self, latent: int, others: int) -> tuple[Ints, Ints, Ints]:
        """Indices in `covariances`: of the latents in the mask `others`, of the covariates, and of the latent."""
        covariates = len(self.feature_latents) + np.array(list_members(sum(self.em.settings.covariate_masks)), int)
        return (
            (others >> self.feature_latents & 1).nonzero()[0],
            covariates,
            (self.feature_latents == latent).nonzero()[0],
        )

    def _compute_reliability(self, latent: int, others: int) -> float:
        """Of the part of the latent that the latents in the mask `others` and the covariates do not explain."""
        groups = self._list_features(latent, others)
        features = np.concatenate(groups)
        blocks = [matrix[features[:, None], features] for matrix in self.covariances]
        residuals = np.linalg.inv(blocks[0])[-len(groups[-1]) :]
        true, noisy = ((residuals @ block * residuals).sum() for block in blocks)
        return min(max(float(true / noisy), 0.02), 1)

    def _score_masks(self, latent: int, masks: Ints) -> tuple[Floats, Floats, Ints]:
        """For subsets of the last of `masks`: the log-likelihoods, the penalties and the masks of the covariates.

        The covariates are those that survive backward elimination.
        """
        node, penalties = self.model.n_items + latent, self.em.constraints.penalties
        parents, covariates, own = groups = self._list_features(latent, int(masks[-1]))
        features = np.concatenate(groups)
        block, identity = self.covariances[0][features[:, None], features], np.eye(len(features))
        is_used = np.ones((len(masks), len(features)), bool)
        is_used[:, : len(parents)] = masks[:, None] >> self.feature_latents[parents] & 1
        edge_penalties = penalties.edge[node] * np.bitwise_count(masks)

        def evaluate(kept: Ints) -> Floats:
            is_used[:, len(parents) : -len(own)] = kept[:, None] >> covariates - len(self.feature_latents) & 1
            factors = np.linalg.cholesky(np.where(is_used[:, None] & is_used[..., None], block, identity))
            log_deviations = np.log(factors.diagonal(axis1=1, axis2=2)[:, -len(own) :]).sum(axis=1)
            penalty = edge_penalties + penalties.parameter * len(own) * (is_used.sum(axis=1) - len(own))
            penalty += penalties.covariate_edge[node] * np.bitwise_count(kept)
            return np.array([-self.em.dataset.total_weight * log_deviations, penalty])

        kept = np.full(len(masks), sum(self.em.settings.covariate_masks))
        while kept.any():
            trials = np.array(
                [kept, *(kept & ~mask for mask in self.em.settings.covariate_masks if (kept & mask).any())]
            )
            best = np.argmax([self.reliability * fitted - penalty for fitted, penalty in map(evaluate, trials)], axis=0)
            if (kept == (kept := trials[best, np.arange(len(masks))])).all():
                break
        log_likelihoods, penalty = evaluate(kept)
        constraints = self.em.constraints
        is_forbidden = masks & ~constraints.allowed[node] | constraints.required[node] & ~masks
        return log_likelihoods, np.where(is_forbidden, np.inf, penalty), kept

    def _score_parents(self, latent: int, parents: int) -> LocalScore | None:
        if (parents & ~int(self.em.constraints.required[self.model.n_items + latent])).bit_count() > MAX_CANDIDATES:
            return None
        (log_likelihood,), (penalty,), (covariates,) = self._score_masks(latent, np.array([parents]))
        form = np.zeros(FORM_SIZE, np.int64)
        form[PARENTS], form[COVARIATES] = parents, covariates
        return None if np.isinf(penalty) else LocalScore(log_likelihood, penalty, form)

    def score_subsets(self, latent: int, candidates: int, forms: Ints) -> Floats:
        """A `SubsetScorer` that fills in the parents and the covariates. One discount keeps equivalent DAGs equal."""
        members = np.array(list_members(candidates), int)
        masks = enumerate_binary_states(len(members)) @ (1 << members)
        log_likelihoods, penalties, covariates = self._score_masks(latent, masks)
        forms[: len(masks), PARENTS], forms[: len(masks), COVARIATES] = masks, covariates
        return self.reliability**2 * log_likelihoods - penalties

    def score_parent_sets(self, latent: int, masks: Ints) -> Floats:
        """See `LocalScores`."""
        log_likelihoods, penalties, _ = self._score_masks(latent, masks)
        return self.partial_reliability**2 * log_likelihoods - penalties

    def discount(self, change: float, a: int, b: int, others: int) -> float:
        return change * self.compute_reliability(a, others) * self.compute_reliability(b, others)


def select_gaussian_dag(em: StructuralEM, fit: Fit) -> tuple[Ints, list[Rival]]:
    """The latents' forms and their rivals, from a fit whose latent graph is complete."""
    model, n_items, scores = fit.model, fit.model.n_items, GaussianScores(em, fit)
    firsts = np.unique(scores.feature_latents, return_index=True)[1]
    allowed, required = em.constraints.allowed[n_items:], em.constraints.required[n_items:]
    forms = select_dag(
        scores.score_subsets, lambda: scores.covariances[0][np.ix_(firsts, firsts)], allowed, required, required
    )
    rivals = list_rivals(forms, em.settings, scores.score_parents, scores.discount)
    for _ in range(
        em.config.max_gaussian_rounds * (model.n_latents <= 2 * MAX_CANDIDATES)
    ):  # now with each edge's own discount
        if not rivals or (best := max(rivals, key=lambda rival: rival.gain)).gain < 0.05:
            break
        forms, rivals = (best.forms, list_rivals(best.forms, em.settings, scores.score_parents, scores.discount))
    return build_latent_forms(model.latent_levels, forms[:, PARENTS], forms[:, COVARIATES]), rivals
