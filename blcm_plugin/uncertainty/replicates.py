"""Fit one resample, and express the result in the latents of the original fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from .._utils.arrays import Bools, Floats, Ints, encode_states
from ..data.dataset import EncodedDataset
from ..inference.dispatch import Precision
from ..inference.queries import compute_moments, list_output_columns
from ..model.model import Model
from ..model.sampling import Support, compute_support
from ..result import FitResult
from ..search.discovery import Discovery, discover
from .survey import SurveyDesign, sum_by_group

MIN_CORRELATION = 0.5  # of posterior means, for a resample's latent to be the original one
MATCH_PRECISION = Precision(1 << 26, 0, 16, 16)
# A resample deviates from the population with twice the variance of the sample, so chance patterns would look real.
RESAMPLE_DESIGN_EFFECT = 2.0


class Replicate(NamedTuple):
    """Where a latent did not recur, its type is "", it has no edges, and its probabilities are NaN."""

    n_latents: int
    latent_types: NDArray[np.str_]
    gamma: Floats
    cpdag: Floats
    prevalence: Floats
    item_probabilities: Floats
    item_edges: set[tuple[int, int]]


class _Matching(NamedTuple):
    original: Ints
    found: Ints
    levels: dict[int, Ints]  # by original latent, the original level of each found one, if they are as many


def list_tabulated_items(model: Model) -> list[int]:
    return [j for j in range(model.n_items) if model.latent_levels[model.get_parents(j)].all()]


@dataclass(frozen=True, eq=False)
class Resampler:
    result: FitResult
    dataset: EncodedDataset
    design: SurveyDesign
    design_effect: float
    probe: EncodedDataset  # the rows on which latents are matched
    reference: Floats  # their posterior means under the original fit

    def fit_replicate(self, rng: np.random.Generator) -> Replicate:
        found, (original, matched, levels) = self._search_resample(rng)
        model, size = found.model, self.result.model.n_latents
        types, gamma, cpdag = np.full(size, "", "U11"), np.zeros((model.n_items, size)), np.zeros((size, size))
        types[original], gamma[:, original] = np.array(model.latent_types, str)[matched], model.gamma[:, matched]
        cpdag[np.ix_(original, original)] = found.cpdag[np.ix_(matched, matched)]

        support = compute_support(model, self.result.covariate_sample)
        states = np.full((len(support.weights), size), np.nan)
        for k, other in zip(original.tolist(), matched, strict=True):
            if k in levels:
                states[:, k] = levels[k][support.states[:, other].astype(int)]
        tables = [self._tabulate_item(model, j, support, states) for j in list_tabulated_items(self.result.model)]
        pairs = {(min(edge), max(edge)) for edge in model.item_edges}
        return Replicate(
            model.n_latents, types, gamma, cpdag, support.weights @ states, np.concatenate([[], *tables]), pairs
        )

    def _search_resample(self, rng: np.random.Generator) -> tuple[Discovery, _Matching]:
        weights = self.design.resample_weights(rng) / (RESAMPLE_DESIGN_EFFECT * self.design_effect)
        sample, seed = self.dataset.select_rows(weights > 0, weights[weights > 0]), int(rng.integers(2**31))
        settings, knowledge = self.result.settings, self.result.discovery.knowledge

        def run_search(edges: tuple[Bools, Bools] | None) -> tuple[Discovery, _Matching]:
            found = discover(sample, settings, np.random.default_rng(seed), edges and (lambda _: edges))
            return found, self._match_latents(found.model)

        if knowledge is None or settings.gamma is not None:
            return run_search(knowledge)
        # The knowledge names latents, so it applies once they are matched. The same seed finds the same ones.
        found, (original, matched, _) = run_search(None)
        edges = np.zeros((2, *found.cpdag.shape), bool)
        edges[:, *np.ix_(matched, matched)] = np.array(knowledge)[:, *np.ix_(original, original)]
        return run_search((edges[0], edges[1]))

    def _match_latents(self, model: Model) -> _Matching:
        """By the largest absolute correlation between their posterior means; by position if gamma is fixed."""
        original, settings = self.result.model, self.result.settings
        means = compute_moments(model, self.probe, MATCH_PRECISION)[0]
        left, right = ((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12) for x in (self.reference, means))
        correlations = left.T @ right / len(left)
        rows, columns = (list_output_columns(one.latent_levels)[0] for one in (original, model))
        similarity = np.zeros((original.n_latents, model.n_latents))
        np.maximum.at(similarity, np.ix_(rows, columns), np.abs(correlations))
        if settings.gamma is not None and not settings.revise:
            similarity = np.eye(original.n_latents)
        pairs = np.transpose(linear_sum_assignment(-similarity))
        pairs, levels = pairs[similarity[*pairs.T] >= MIN_CORRELATION], {}
        for k, other in pairs.tolist():
            if 0 < original.latent_levels[k] == model.latent_levels[other]:
                block = correlations[np.ix_(rows == k, columns == other)]
                levels[k] = linear_sum_assignment(-block.T if len(block) > 1 else block * [[-1, 1], [1, -1]])[1]
        return _Matching(pairs[:, 0], pairs[:, 1], levels)

    def _tabulate_item(self, model: Model, item: int, support: Support, states: Floats) -> Floats:
        """The item's distribution given its original parents' `states`, whatever its parents are in `model`."""
        parents = self.result.model.get_parents(item)
        level_counts = self.result.model.latent_levels[parents]
        if np.isnan(states[0, parents]).any():
            return np.full(level_counts.prod() * model.level_counts[item], np.nan)
        joint = model.compute_distribution(item, support.states) * support.weights[:, None]
        sums = sum_by_group(joint, encode_states(states[:, parents], level_counts), int(level_counts.prod()))
        totals = sums.sum(axis=1, keepdims=True)
        return (sums / np.where(totals > 0, totals, np.nan)).ravel()
