"""Survey designs: weights, clusters and strata, and the sampling variance of a total under them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtrit

from .._utils.arrays import Floats, Ints, are_integers
from .._utils.errors import InputError
from ..data.dataset import EncodedDataset
from ..data.frames import find_name, get_column
from ..result import FitResult


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """Sampling units are drawn with replacement within strata.

    A unit is a cluster. Without clusters it is a row, or each respondent that a frequency weight counts.
    """

    weights: Floats  # (N,)
    clusters: Ints | None = None  # (N,) codes from 0; a cluster lies within one stratum
    strata: Ints | None = None  # (N,) codes from 0

    @cached_property
    def has_frequency_units(self) -> bool:
        return self.clusters is None and are_integers(self.weights)

    @property
    def is_simple(self) -> bool:
        """Whether the rows are a simple random sample."""
        return self.has_frequency_units and self.strata is None

    @cached_property
    def units(self) -> Ints:
        """(N,): each row's index into `unit_strata` and `unit_counts`."""
        return np.arange(len(self.weights)) if self.clusters is None else self.clusters

    @cached_property
    def unit_strata(self) -> Ints:
        strata = np.zeros(self.units.max() + 1, np.int64)
        strata[self.units] = 0 if self.strata is None else self.strata
        return strata

    @cached_property
    def unit_counts(self) -> Floats:
        """The number of identical units that each index stands for."""
        return self.weights if self.has_frequency_units else np.ones(len(self.unit_strata))

    @cached_property
    def stratum_sizes(self) -> Floats:
        return np.bincount(self.unit_strata, self.unit_counts).astype(float)

    @property
    def degrees_of_freedom(self) -> float:
        return np.inf if self.is_simple else float((self.stratum_sizes - 1).sum())

    def get_critical_value(self, level: float = 0.95) -> float:
        """The half-width of a confidence interval, in standard errors."""
        return float(stdtrit(self.degrees_of_freedom, (1 + level) / 2))

    def select_rows(self, rows: Any) -> Self:
        clusters, strata = (
            None if codes is None else np.unique(codes[rows], return_inverse=True)[1]
            for codes in (self.clusters, self.strata)
        )
        return type(self)(self.weights[rows], clusters, strata)

    def split_rows(self, block_size: int) -> list[Ints]:
        """Blocks of row indices, in the order that `accumulate_covariance` needs."""
        order = np.argsort(self.units, kind="stable")
        return np.array_split(order, -(-len(order) // max(block_size, 1)))

    def compute_covariance(self, values: Floats) -> Floats:
        """(F, F): the sampling covariance of `weights @ values`, for (N, F) `values` of weighted mean 0."""
        return self.accumulate_covariance((rows, values[rows]) for rows in self.split_rows(len(values)))

    def compute_variances(self, values: Floats) -> Floats:
        """The diagonal of `compute_covariance`."""
        totals, centers = (matrix @ values for matrix in self._summation_matrices)
        return np.maximum((totals**2).sum(axis=0) - (centers**2).sum(axis=0), 0)

    def accumulate_covariance(self, blocks: Iterable[tuple[Ints, Floats]]) -> Floats:
        """`compute_covariance` from each block of `split_rows` with its values, in bounded memory."""
        products = stratum_totals = open_total = np.zeros(1)
        open_unit = -1  # its rows may continue in the next block
        for rows, values in blocks:
            units, strata = self.units[rows], self.unit_strata[self.units[rows]]
            stratum_totals = stratum_totals + sum_by_group(
                values * self.weights[rows, None], strata, len(self.stratum_sizes)
            )
            indices = np.cumsum(np.diff(units, prepend=open_unit) != 0)
            totals = sum_by_group(values * self._row_factors[rows, None], indices, indices[-1] + 1)
            totals[0] += open_total
            products, open_total, open_unit = products + totals[:-1].T @ totals[:-1], totals[-1], units[-1]
        centers = stratum_totals * self._centering_factors[:, None]
        return products + np.outer(open_total, open_total) - centers.T @ centers

    def resample_weights(self, rng: np.random.Generator) -> Floats:
        """(N,) bootstrap weights with the same total: n - 1 of each stratum's n units (Rao and Wu 1988)."""
        draws, order = np.zeros(len(self.unit_strata)), np.argsort(self.unit_strata, kind="stable")
        for units in np.split(order, np.bincount(self.unit_strata).cumsum()[:-1]):
            if not (size := round(self.unit_counts[units].sum())):
                continue
            draw_count = max(size - (not self.has_frequency_units), 1)
            draws[units] = rng.multinomial(draw_count, self.unit_counts[units] / size) * size / draw_count
        if self.has_frequency_units:
            return draws
        weights = self.weights * draws[self.units]
        return weights * self.weights.sum() / weights.sum()

    @cached_property
    def _summation_matrices(self) -> tuple[csr_array, csr_array]:
        """From the rows' values to the scaled totals of the units, and to those of the strata."""
        rows, strata = np.arange(len(self.weights)), self.unit_strata[self.units]
        return (
            csr_array((self._row_factors, (self.units, rows))),
            csr_array((self.weights * self._centering_factors[strata], (strata, rows))),
        )

    @cached_property
    def _row_factors(self) -> Floats:
        sizes = self.stratum_sizes[self.unit_strata[self.units]]
        return np.sqrt(sizes / np.maximum(sizes - 1, 1) * self.weights ** (1 if self.has_frequency_units else 2))

    @cached_property
    def _centering_factors(self) -> Floats:
        """A stratum that a subset of rows leaves with one unit is not centered, which is conservative."""
        return (self.stratum_sizes > 1) / np.sqrt(np.maximum(self.stratum_sizes - 1, 1))


def sum_by_group(values: Floats, groups: Ints, group_count: int) -> Floats:
    """(group_count, F) sums of the rows of (N, F) `values`."""
    shape = group_count, len(groups)
    return csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), shape) @ values


def read_labels(frame: pd.DataFrame, labels: Any, parameter: str) -> pd.Series[Any]:
    """`labels` is the name of a column of `frame`, or has one label for each row."""
    values = get_column(frame, labels, parameter) if isinstance(labels, str) else labels
    if np.shape(values) != (len(frame),):
        raise InputError(
            f"{parameter} has shape {np.shape(values)}; expected a column name, or one label for each of "
            f"{len(frame)} rows.",
            parameter,
        )
    return pd.Series(values).reset_index(drop=True)


def read_design(frame: pd.DataFrame, weights: Floats, clusters: Any = None, strata: Any = None) -> SurveyDesign:
    """The design of the rows of `frame`. Clusters with the same label in different strata are distinct."""
    codes: dict[str, Ints] = {}
    for parameter, labels in {"clusters": clusters, "strata": strata}.items():
        if labels is not None:
            codes[parameter] = pd.factorize(read_labels(frame, labels, parameter), sort=True)[0]
            if (missing := np.flatnonzero((codes[parameter] < 0) & (weights > 0))).size:
                raise InputError(
                    f"{parameter} is missing in {len(missing)} row(s), first at position {missing[0]}. "
                    "Label those rows or drop them.",
                    parameter,
                )
    if len(codes) == 2:
        codes["clusters"] = (codes["clusters"] + 1) * (codes["strata"].max() + 2) + codes["strata"]
    design = SurveyDesign(weights, codes.get("clusters"), codes.get("strata")).select_rows(slice(None))
    if codes and (single_count := (design.select_rows(weights > 0).stratum_sizes < 2).sum()):
        if strata is None:
            raise InputError("clusters has one label; a variance needs at least two clusters.", "clusters")
        raise InputError(
            f"strata has {single_count} label(s) with a single {'row' if clusters is None else 'cluster'}; "
            "a variance needs two in each. Merge each with a similar stratum.",
            "strata",
        )
    return design


def sample_respondents(
    dataset: EncodedDataset, design: SurveyDesign, max_rows: int, rng: np.random.Generator
) -> tuple[Ints, SurveyDesign]:
    """At most `max_rows` row indices, and their design. A row with a frequency weight is repeated."""
    if not dataset.has_frequency_weights:
        rows = np.sort(rng.permutation(np.flatnonzero(dataset.weights))[:max_rows])
        return rows, design.select_rows(rows)
    ends = dataset.weights.astype(np.int64).cumsum()
    rows = np.searchsorted(ends, np.sort(rng.choice(ends[-1], min(max_rows, ends[-1]), replace=False)), side="right")
    return rows, replace(design.select_rows(rows), weights=np.ones(len(rows)))


def read_sample(
    result: FitResult, data: Any, sample_weight: Any = None, clusters: Any = None, strata: Any = None
) -> tuple[EncodedDataset, SurveyDesign]:
    """Every row of `data` as `result` encodes it, and the design of those rows.

    `clusters` and `strata` default to the columns that the fit used.
    """
    frame, labels = result.read_frame(data), {"clusters": clusters, "strata": strata}
    for parameter, column in result.survey_labels.items():
        if labels[parameter] is None and (column is None or find_name(column, frame.columns) is None):
            source = "an array" if column is None else f"the column {column!r}, which data lacks"
            raise InputError(
                f"The model was fitted with {parameter} from {source}. Pass {parameter} here too.", parameter
            )
        labels[parameter] = column if labels[parameter] is None else labels[parameter]
    dataset = result.encode(data, sample_weight)
    return dataset, read_design(frame, dataset.weights, **labels)
