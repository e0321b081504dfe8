"""Factor the covariance between different items, from which binary latents are initialized."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import expit

from .._utils.arrays import MISSING, Bools, Floats, Ints
from ..data.dataset import EncodedDataset
from ..linear.factoring import compute_leading_eigenpairs
from ..linear.moments import NOISE_EIGENVALUE

SHARPNESS = 3.0  # logits for each standard deviation of a factor score
MAX_NOISE_Z_SCORE = 5.0  # of the covariance of two features
MIN_FILTER_CORRELATION = 0.7  # of an item's score with the missingness of another item


@dataclass(frozen=True, eq=False)
class FeatureSpectrum:
    """Unlike the linear factor model, it sees changes of spread and does not assume normal latents."""

    dataset: EncodedDataset
    features: Floats  # (D, N): one or two scores of each item, zero where it is missing
    feature_items: Ints  # (D,)
    _loadings: dict[int, Floats] = field(default_factory=dict)

    @classmethod
    def from_dataset(cls, dataset: EncodedDataset) -> Self:
        counts = np.minimum(2, dataset.level_counts - 1)
        features = [
            dataset.map_levels(j, dataset.get_scores(j)[:, :n].astype(np.float32)).T for j, n in enumerate(counts)
        ]
        return cls(dataset, np.vstack(features), np.repeat(np.arange(dataset.n_items), counts))

    @cached_property
    def _pair_weights(self) -> Floats | float:
        """The weight of the rows in which each two features are both observed."""
        is_observed, total = self.dataset.codes != MISSING, self.dataset.total_weight
        if is_observed.all():
            return total
        pairs = compute_gram(is_observed.astype(np.float32), self.dataset.weights)
        return pairs[np.ix_(self.feature_items, self.feature_items)] + min(20, total / 20)  # shrinks rare pairs

    @cached_property
    def covariance(self) -> Floats:
        return compute_gram(self.features, self.dataset.weights) / self._pair_weights

    @cached_property
    def _is_same_item(self) -> Bools:
        return self.feature_items[:, None] == self.feature_items

    @cached_property
    def _z_scores(self) -> Floats:
        return np.where(self._is_same_item, 0, self.covariance * np.sqrt(self._pair_weights))

    @cached_property
    def keys(self) -> Floats:
        """(D,) signs under which each feature increases with its closest partners, which share its latents."""
        closeness = np.where(self._is_same_item, 0, np.abs(self.covariance)) + 1e-6
        order, predecessors = breadth_first_order(minimum_spanning_tree(-closeness), 0, directed=False)
        keys = np.ones(len(closeness))
        for feature in order[1:]:
            keys[feature] = np.copysign(
                1, keys[predecessors[feature]] * self.covariance[feature, predecessors[feature]]
            )
        return keys

    @cached_property
    def filters(self) -> list[tuple[int, Bools, Ints]]:
        """Each item whose answer decides that others are skipped, with the rows that skip them and those items."""
        is_missing = self.dataset.codes == MISSING
        incomplete = np.flatnonzero(is_missing.any(axis=1))
        indicators = is_missing[incomplete].astype(np.float32)
        indicators -= indicators.mean(axis=1, keepdims=True)
        norms = np.outer(np.linalg.norm(self.features, axis=1), np.linalg.norm(indicators, axis=1)) + 1e-9
        is_linked = np.abs(self.features @ indicators.T) / norms > MIN_FILTER_CORRELATION
        skipped = {
            int(item): incomplete[row] for item, row in zip(self.feature_items, is_linked, strict=True) if row.any()
        }
        return [(item, is_missing[items].all(axis=0), items) for item, items in skipped.items()]

    def count_factors(self, max_count: int) -> int:
        """The eigenvalues above what noise would give."""
        values = compute_leading_eigenpairs(self._z_scores, min(max_count, len(self.features)))[0]
        return int((values > NOISE_EIGENVALUE * np.sqrt(len(self.features))).sum())

    @property
    def is_noise(self) -> bool:
        """Whether no pair of items, and no direction, shows more covariance than chance gives."""
        deviations = np.sqrt(np.diag(self.covariance)) + 1e-6
        z_scores = self._z_scores / np.outer(deviations, deviations)
        is_factor = compute_leading_eigenpairs(z_scores, 1)[0][0] > NOISE_EIGENVALUE * np.sqrt(len(z_scores))
        return not is_factor and bool(np.abs(z_scores).max() < MAX_NOISE_Z_SCORE)

    def get_loadings(self, factor_count: int) -> Floats:
        """(D, K), by principal axes: an item's covariance with itself is imputed, never fitted."""
        if factor_count not in self._loadings:
            common = np.where(self._is_same_item, 0.3 * self.covariance, self.covariance)
            for _ in range(8 if len(common) < 100 else 3):
                values, vectors = compute_leading_eigenpairs(common, min(factor_count, len(common)))
                loadings = vectors * np.sqrt(np.maximum(values, 1e-3))
                common = np.where(self._is_same_item, np.clip(loadings @ loadings.T, -0.9, 0.9), self.covariance)
            self._loadings[factor_count] = loadings
        return self._loadings[factor_count]

    def subtract(self, expected: Floats) -> Self:
        """The spectrum of the residuals from the (D, N) `expected` features."""
        residuals = (self.features - expected) * (self.dataset.codes != MISSING)[self.feature_items]
        return type(self)(self.dataset, residuals, self.feature_items)

    def draw_states(self, scoring: Floats, rng: np.random.Generator, sharpness: float = SHARPNESS) -> Ints:
        """`dichotomize_scores` of the features weighted by the (D, K) `scoring`."""
        return dichotomize_scores(scoring.T.astype(np.float32) @ self.features, self.dataset.weights, rng, sharpness)


def dichotomize_scores(scores: Floats, weights: Floats, rng: np.random.Generator, sharpness: float = SHARPNESS) -> Ints:
    """(N, K) binary states, drawn around the threshold that best splits each row of the (K, N) `scores`."""
    weights = (weights / weights.sum()).astype(np.float32)
    scores = scores - (scores @ weights)[:, None]
    scores /= np.sqrt(scores**2 @ weights)[:, None] + 1e-9
    thresholds = np.zeros((len(scores), 1), np.float32)
    for _ in range(4):  # two-means, which finds a rare state in the tail
        is_above = (scores > thresholds).astype(np.float32)
        fraction, total = np.clip(is_above @ weights, 1e-4, 1 - 1e-4), (is_above * scores) @ weights
        thresholds = (total / fraction - total / (1 - fraction))[:, None] / 2
    return (rng.random(scores.shape, np.float32) < expit(sharpness * (scores - thresholds))).T.astype(np.int64)


def compute_gram(rows: Floats, weights: Floats) -> Floats:
    scaled = rows * np.sqrt(weights).astype(np.float32)
    return (scaled @ scaled.T).astype(float)
