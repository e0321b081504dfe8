"""The mapping between one column's values and small integer codes."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._utils.arrays import MISSING, Codes, Floats, Ints
from .._utils.compilation import kernel
from .._utils.errors import DataWarning, InputError
from .missing import get_missing_key, is_nonresponse, match_numbers
from .values import Label, as_numbers, factorize_labels, get_label_key, is_number, is_numeric, parse_numbers

Kind = Literal["binary", "ordered", "unordered", "count", "continuous", "ignored"]
BLANK_LABEL = "(blank)"  # the low level of a checkbox column, whose blank cells are answers
MIN_UNMATCHED_CELLS = 5
MAX_EXTRAPOLATION = 0.75  # ranges beyond a scale with fractional levels at which a value is unseen


@dataclass(frozen=True, eq=False)
class Column:
    """A labelled column has `labels`. A numeric one has `cuts`, and `quantiles` within each bin."""

    name: str
    kind: Kind
    labels: tuple[Label, ...] = ()
    cuts: tuple[float, ...] = ()
    quantiles: tuple[tuple[float, ...], ...] = ()
    missing: float = 0.0  # the share of the fitted rows
    note: str = ""  # the reason why it is ignored
    missing_values: tuple[Label, ...] = ()  # declared, or detected in the fitted rows
    blanked: tuple[tuple[str, int], ...] = ()  # each missing-value rule, and the fitted cells that it matched

    @property
    def n_levels(self) -> int:
        return max(len(self.labels), len(self.quantiles), 1)

    @property
    def is_checkbox(self) -> bool:
        return self.labels[:1] == (BLANK_LABEL,)

    @property
    def means(self) -> Floats:
        """A number for each level, in the column's own units; the index, for labels."""
        return np.mean(self.quantiles, axis=1) if self.quantiles else np.arange(self.n_levels, dtype=float)

    @property
    def description(self) -> str:
        if self.kind == "ignored":
            return f"ignored ({self.note or 'declared'})"
        if self.kind in ("count", "continuous"):
            return f"{self.kind}, in {self.n_levels} bins"
        names = self.level_names if self.n_levels <= 8 else [*self.level_names[:3], "…", self.level_names[-1]]
        return f"{self.kind} ({(', ' if self.kind == 'unordered' else ' < ').join(names)})"

    @property
    def level_names(self) -> list[str]:
        if self.labels or not self.quantiles:
            return [str(label) for label in self.labels] or ["any"]
        if len(self.quantiles[0]) == 1:
            return [f"{value:.15g}" for (value,) in self.quantiles]
        return [*(f"≤ {cut:.6g}" for cut in self.cuts), f"> {self.cuts[-1]:.6g}" if self.cuts else "any"]

    def encode(self, values: pd.Series[Any]) -> Codes:
        """Return each cell's level, or MISSING. Values that are not of this column give a warning."""
        if self.kind == "ignored":
            return np.zeros(len(values), np.uint8)
        return self._encode_labels(values) if self.labels else self._encode_numbers(self._parse(values))

    def read_numbers(self, values: pd.Series[Any]) -> Floats:
        """Return a numeric column's values or a labelled column's levels, with NaN for missing."""
        if self.labels or self.kind == "ignored":
            codes = self.encode(values)
            return np.where(codes == MISSING, np.nan, codes)
        numbers = self._parse(values)
        return np.where(self._encode_numbers(numbers) == MISSING, np.nan, numbers)

    def _is_missing(self, label: Label | None) -> bool:
        if label is None or is_nonresponse(label):
            return True
        return bool(self.missing_values) and get_missing_key(label) in self._missing_keys

    @cached_property
    def _missing_keys(self) -> set[str]:
        return set(map(get_missing_key, self.missing_values))

    def _encode_labels(self, values: pd.Series[Any]) -> Codes:
        index, labels = factorize_labels(values)
        code_of = {
            get_label_key(label): code
            for code, label in enumerate(self.labels)
            if not self.missing_values or get_missing_key(label) not in self._missing_keys
        }
        blank_code = 0 if self.is_checkbox else MISSING
        codes = [blank_code if label is None else code_of.get(get_label_key(label), MISSING) for label in labels]
        unmatched = [label for label, code in zip(labels, codes, strict=True) if code == MISSING]
        cell_codes = np.array([*codes, blank_code], np.uint8)[index]
        if unseen := [label for label in unmatched if not self._is_missing(label)]:
            if all(code == MISSING or label is None for label, code in zip(labels, codes, strict=True)):
                is_unseen = np.array([*(not self._is_missing(label) for label in labels), False])
                self._refuse_unmatched(unseen, int(is_unseen[index].sum()))
            self._warn_unseen(unseen)
        return cell_codes

    def _parse(self, values: pd.Series[Any]) -> Floats:
        if is_numeric(values):
            numbers = as_numbers(values, self.name)
        else:
            index, labels = factorize_labels(values)
            labels = [None if self._is_missing(label) else label for label in labels]
            if (given := [label for label in labels if label is not None]) and not any(map(is_number, given)):
                self._refuse_unmatched(given, len(values))
            numbers = parse_numbers(labels, self.name)[index]
        if self.missing_values:
            numbers[match_numbers(numbers, self.missing_values)] = np.nan
        return numbers

    def _encode_numbers(self, numbers: Floats) -> Codes:
        codes = np.empty(len(numbers), np.uint8)
        if _assign_bins(numbers, np.array(self.cuts, float), self._bounds, codes):
            unseen = numbers[(codes == MISSING) & ~np.isnan(numbers)]
            if (codes == MISSING).all() and np.isfinite(unseen).all():
                self._refuse_unmatched(np.unique(unseen).tolist(), len(unseen))
            self._refuse_shifted(unseen, codes)
            self._warn_unseen(np.unique(unseen).tolist())
        return codes

    @cached_property
    def _bounds(self) -> Floats:
        """(levels, 2): the lowest and the highest value that each level accepts."""
        limit = np.finfo(float).max
        if self.kind in ("count", "continuous") or len(self.quantiles[0]) > 1:
            return np.tile([-limit, limit], (self.n_levels, 1))
        levels = np.array(self.quantiles, float)
        if self.kind == "binary" or not (levels % 1).any():
            return levels.repeat(2, axis=1)
        margin = MAX_EXTRAPOLATION * np.ptp(levels)
        return np.tile([levels.min() - margin, levels.max() + margin], (self.n_levels, 1))

    def _refuse_unmatched(self, unseen: list[Any], cell_count: int) -> None:
        """For a column of which no cell matches. Only a few cells of the fitted kind can be new answers."""
        has_codes, expects_codes = all(map(is_number, unseen)), all(map(is_number, self.labels))
        if has_codes == expects_codes and cell_count < MIN_UNMATCHED_CELLS:
            return
        remedy = {
            (True, False): "Replace the codes with those labels, or refit on the codes.",
            (False, True): "Replace the labels with their numbers, or refit on the labels.",
        }.get((has_codes, expects_codes), "Recode it as in the fitted table, or leave it blank if it was not measured.")
        raise InputError(
            f"No cell of column {self.name!r} matches the fit: it holds {', '.join(map(repr, unseen[:3]))}, "
            f"but was fitted as {self.description}. {remedy}"
        )

    def _refuse_shifted(self, unseen: Floats, codes: Codes) -> None:
        """For a scale that has gained a point at one end and lost the other end, as 1/2 has against 0/1."""
        for value, opposite in ((self._bounds[0, 0] - 1, self.n_levels - 1), (self._bounds[-1, 1] + 1, 0)):
            if (unseen == value).sum() >= MIN_UNMATCHED_CELLS and not (codes == opposite).any():
                raise InputError(
                    f"Column {self.name!r} holds {value:g} and no {self.level_names[opposite]}, but was fitted as "
                    f"{self.description}. Its coding looks shifted; recode it as in the fitted table."
                )

    def _warn_unseen(self, unseen: list[Any]) -> None:
        if any(isinstance(value, float) and np.isinf(value) for value in unseen):
            raise build_infinity_error(self.name)
        if unseen:
            message = (
                f"Column {self.name!r} holds {', '.join(map(repr, unseen[:5]))}, outside its fitted levels. "
                "These cells are read as missing; recode them if they are answers."
            )
            warnings.warn(DataWarning(message), stacklevel=2)

    def decode(self, codes: Ints, within: Floats) -> Any:
        """Return values in the column's units or labels; `within`, from 0 to 1, is the rank in each bin."""
        if self.kind == "ignored":
            return np.full(len(codes), self.labels[0] if self.labels else np.nan)
        if self.labels:
            return pd.Categorical.from_codes(codes, pd.Index(self.labels), ordered=self.kind != "unordered")
        grid = np.array(self.quantiles)
        position = np.clip(within * grid.shape[1] - 0.5, 0, grid.shape[1] - 1)
        if self.kind == "continuous":
            below = grid[codes, np.floor(position).astype(int)]
            above = grid[codes, np.ceil(position).astype(int)]
            return below + position % 1 * (above - below)
        grid = grid.round() if self.kind == "count" else grid
        values = grid[codes, position.round().astype(int)]
        return values.astype(np.int64) if (grid % 1 == 0).all() and np.abs(grid).max() < 2**53 else values


def build_infinity_error(name: str) -> InputError:
    return InputError(f"Column {name!r} holds infinity. Replace it with a finite number, or with NaN if it is missing.")


@kernel
def _assign_bins(numbers: Floats, cuts: Floats, bounds: Floats, codes: Codes) -> int:
    """Count the cuts below each number, without branches; return the count of numbers out of `bounds`."""
    rejected_count = 0
    for start in range(0, len(numbers), 1024):
        block, block_codes = numbers[start : start + 1024], codes[start : start + 1024]
        for row in range(len(block)):
            block_codes[row] = 0
        for cut in cuts:
            for row in range(len(block)):
                block_codes[row] += block[row] > cut
        for row in range(len(block)):
            value, code = block[row], block_codes[row]
            is_inside = (value >= bounds[code, 0]) & (value <= bounds[code, 1])
            block_codes[row] = code if is_inside else MISSING
            rejected_count += (not is_inside) & (value == value)
    return rejected_count
