"""Encoded rows with weights, and the scores of each item's levels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from .._utils.arrays import MISSING, Bools, Codes, Floats, Index, Ints, Numbers, are_integers
from .._utils.compilation import kernel
from .packing import Packing, pack_items

SCORE_COUNT = 4  # per basis
NORMAL_SCORE = SCORE_COUNT  # the first column of the second basis
MIN_DRAW_COUNT = 2000  # a row gets one sampled state, so none may hold more than 1/2000 of the weight
MAX_CONTRAST_ROWS = 20_000
MAX_CONTRAST_ITEMS = 200


@dataclass(frozen=True, eq=False)
class EncodedDataset:
    codes: Codes  # (J, N)
    weights: Floats  # (N,)
    level_counts: Ints  # (J,)
    is_unordered: Bools  # (J,)
    covariate_features: Floats | None = None  # (C, N), standardized

    @property
    def n_items(self) -> int:
        return self.codes.shape[0]

    @property
    def n_rows(self) -> int:
        return self.codes.shape[1]

    @cached_property
    def covariates(self) -> Floats:
        features = self.covariate_features
        return np.empty((0, self.n_rows)) if features is None else np.ascontiguousarray(features, float)

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    @property
    def has_frequency_weights(self) -> bool:
        """Survey weights, once scaled, are not integers."""
        return are_integers(self.weights)

    @cached_property
    def level_offsets(self) -> Ints:
        """(J + 1,): the index of each item's first level among all levels."""
        return np.append(0, np.cumsum(self.level_counts)).astype(np.int64)

    @cached_property
    def packing(self) -> Packing:
        return pack_items(self.codes, self.level_offsets)

    @cached_property
    def row_hashes(self) -> Ints:
        """(N,): seeds that depend on a row's responses and not on its index."""
        hashes = np.ones(self.n_rows, np.int64)
        for codes in self.codes:
            hashes = hashes * 0x5851F42D4C957F2D + codes
        return hashes

    def select_rows(self, rows: Ints | Bools | slice, weights: Floats | None = None) -> Self:
        return replace(
            self,
            codes=np.ascontiguousarray(self.codes[:, rows]),
            weights=np.ascontiguousarray(self.weights[rows] if weights is None else weights),
            covariate_features=self.covariates[:, rows],
        )

    def select_items(self, items: Ints | list[int]) -> Self:
        return replace(
            self,
            codes=self.codes[items],
            level_counts=self.level_counts[items],
            is_unordered=self.is_unordered[items],
        )

    def replace_weights(self, weights: Floats) -> Self:
        other = self._share_scores(replace(self, weights=weights))
        vars(other)["packing"] = self.packing
        return other

    def _share_scores(self, other: Self) -> Self:
        vars(other)["scores"] = self.scores
        return other

    def deduplicate_rows(self) -> Self:
        """Sorted rows with duplicates merged, so that neither order nor repetition affects a fit."""
        covariate_bytes = np.ascontiguousarray(self.covariates.T.round(9) + 0.0).view(np.uint8)
        rows = np.ascontiguousarray(np.hstack([self.codes.T, covariate_bytes]))
        _, distinct, inverse = np.unique(rows.view(f"V{rows.shape[1]}").ravel(), True, True)
        weights = np.bincount(inverse, self.weights)
        copies = np.ceil(weights / max(1, self.total_weight / MIN_DRAW_COUNT) - 1e-9).astype(int)
        return self.select_rows(distinct.repeat(copies), (weights / np.maximum(copies, 1)).repeat(copies))

    def subsample_rows(self, row_count: int, rng: np.random.Generator) -> Self:
        """About `row_count` random rows with the same scores, or the dataset if it is not much larger."""
        if self.n_rows <= 1.5 * row_count:
            return self
        # A weight stands for copies of the row. Keeping all or none of them would add dependence.
        copies = np.maximum(np.ceil(self.weights), 1).astype(np.int64)
        kept = rng.binomial(copies, row_count / copies.sum())
        return self._share_scores(self.select_rows(kept > 0, (self.weights * kept / copies)[kept > 0]))

    def count_levels(self) -> list[Floats]:
        return [counts + 1e-9 for counts in self.sum_by_level(self.weights)]

    def sum_by_level(self, values: Floats) -> list[Floats]:
        """For each item, the sum of the rows' `values` at each level."""
        sums = tabulate_levels(self.codes, self.level_offsets, np.zeros(self.n_rows, np.int64), 1, values)
        return np.split(sums[:-1, 0], self.level_offsets[1:-1])

    @cached_property
    def proportions(self) -> list[Floats]:
        """For each item, the weighted proportion of each level among its observed cells."""
        return [counts / counts.sum() for counts in self.count_levels()]

    def map_levels(self, item: Index, values: Numbers, rows: slice = slice(None)) -> Numbers:
        """Each row's entry of `values`, or zero where the item is missing."""
        padded = np.zeros((MISSING + 1, *values.shape[1:]), values.dtype)
        padded[: len(values)] = values
        return padded.take(self.codes[item, rows], axis=0)

    @cached_property
    def scores(self) -> Floats:
        """(all levels, 2 * SCORE_COUNT): polynomials of the mid-rank, then of the normal score.

        An unordered item has its leading contrasts in both halves.
        """
        scores: list[Floats] = [np.empty(0)] * self.n_items
        for size in np.unique(self.level_counts):
            items = np.flatnonzero(self.level_counts == size).tolist()
            for item, block in zip(
                items, compute_level_scores(np.array([self.proportions[j] for j in items])), strict=True
            ):
                scores[item] = block
        if self.is_unordered.any():
            for item, contrasts in self._compute_contrasts(scores).items():
                scores[item] = np.tile(contrasts, 2)
        return np.concatenate(scores)

    def get_scores(self, item: Index) -> Floats:
        return self.scores[self.level_offsets[item] : self.level_offsets[item + 1]]

    def _compute_contrasts(self, polynomials: list[Floats]) -> dict[int, Floats]:
        """For unordered items, the contrasts of levels that covary most with the other items."""
        rows = slice(None, None, 1 + self.n_rows // MAX_CONTRAST_ROWS)
        bases = [
            _compute_leading_indicators(proportions) if self.is_unordered[j] else polynomials[j][:, :2]
            for j, proportions in enumerate(self.proportions[:MAX_CONTRAST_ITEMS])
        ]
        features = np.hstack([self.map_levels(j, b.astype(np.float32), rows) for j, b in enumerate(bases)])
        feature_items = np.repeat(np.arange(len(bases)), [basis.shape[1] for basis in bases])
        contrasts = {}
        for j in np.flatnonzero(self.is_unordered):
            root = np.sqrt(self.proportions[j])
            centered = np.linalg.svd(root[None])[2][1:].T / root[:, None]
            codes, sums = self.codes[j, rows], np.zeros((len(root), features.shape[1]))
            for level in range(len(root)):
                sums[level] = self.weights[rows][codes == level] @ features[codes == level]
            cross = centered.T @ sums[:, feature_items != j]
            contrasts[int(j)] = _pad_scores(centered @ np.linalg.eigh(cross @ cross.T)[1][:, ::-1])
        return contrasts


@kernel
def tabulate_levels(codes: Codes, level_offsets: Ints, cells: Ints, cell_count: int, weights: Floats) -> Floats:
    """(all levels + 1, cells): the weight of the rows at each item level in each of their `cells`, and then in all."""
    counts = np.zeros((level_offsets[-1] + 1, cell_count))
    for row in range(len(cells)):
        cell, weight = np.uint64(cells[row]), weights[row]
        counts[-1, cell] += weight
        for item in range(len(codes)):
            if codes[item, row] != MISSING:
                counts[np.uint64(level_offsets[item] + codes[item, row]), cell] += weight
    return counts


def _compute_leading_indicators(proportions: Floats) -> Floats:
    """Standardized indicators of the most frequent levels; the limit bounds the memory."""
    indicators = (np.eye(len(proportions)) - proportions) / np.sqrt(proportions)
    return indicators[:, proportions >= np.sort(proportions)[-12:][0] - 1e-12][:, :24]


def compute_pairwise_correlations(dataset: EncodedDataset, values: list[Floats]) -> tuple[Floats, Floats]:
    """Correlations of the levels' `values` over jointly observed rows (NaN if constant), and their weight."""
    scale = np.sqrt(dataset.weights)
    responses = np.array([dataset.map_levels(j, value) for j, value in enumerate(values)]) * scale
    observed = (dataset.codes != MISSING) * scale
    if (dataset.codes == MISSING).any():
        pair_weights = observed @ observed.T + 1e-300
        sums, squares = responses @ observed.T, responses**2 @ (dataset.codes != MISSING).T.astype(float)
    else:
        pair_weights = np.full((dataset.n_items,) * 2, dataset.total_weight)
        sums, squares = (responses @ scale)[:, None], (responses**2).sum(axis=1, keepdims=True)
    means = sums / pair_weights
    variances = squares / pair_weights - means**2
    variances[variances < 1e-12] = np.nan
    covariances = responses @ responses.T / pair_weights - means * means.T
    return covariances / np.sqrt(variances * variances.T), pair_weights


def compute_normal_scores(proportions: Floats) -> Floats:
    """The mean of a standard normal variable within each level's range of quantiles."""
    density = np.exp(-0.5 * ndtri(np.clip(proportions.cumsum(axis=-1)[..., :-1], 1e-15, 1 - 1e-15)) ** 2)
    return -np.diff(density, prepend=0, append=0) / (np.sqrt(2 * np.pi) * proportions)


def compute_level_scores(proportions: Floats) -> Floats:
    """Orthonormal polynomials of the mid-ranks and of the normal scores. The first of each increases.

    The levels are along the last axis of `proportions`.
    """
    root, size = np.sqrt(proportions)[..., None], min(proportions.shape[-1], SCORE_COUNT + 1)
    points = np.array([proportions.cumsum(axis=-1) - proportions / 2 - 0.5, compute_normal_scores(proportions)])
    orthonormal, triangle = np.linalg.qr(points[..., None] ** np.arange(size) * root)
    signs = np.where(triangle.diagonal(axis1=-2, axis2=-1) < 0, -1, 1)[..., None, :]
    return np.concatenate([_pad_scores(basis[..., 1:]) for basis in orthonormal * signs / root], axis=-1)


def _pad_scores(scores: Floats) -> Floats:
    padded = np.zeros((*scores.shape[:-1], SCORE_COUNT))
    padded[..., : scores.shape[-1]] = scores[..., :SCORE_COUNT]
    return padded
