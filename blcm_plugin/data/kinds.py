"""Infer a column's type, levels and missing values."""

import re
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, cast, get_args

import numpy as np
import pandas as pd

from .._utils.arrays import Floats, Ints, are_integers
from .._utils.errors import InputError
from .binning import BIN_COUNT, aggregate_quantiles, are_levels, compute_cuts, find_bin_starts
from .column import Column, Kind, build_infinity_error
from .limits import MAX_LEVELS, MIN_GROUP_SIZE
from .metadata import is_numeric_identifier
from .missing import check_far_codes, find_scale_codes, get_missing_key, is_nonresponse, match_numbers
from .scales import order_by_wording
from .values import (
    MIN_NUMERIC_SHARE,
    Label,
    are_code_lists,
    as_numbers,
    factorize_labels,
    get_label_key,
    is_date,
    is_number,
    is_numeric,
    normalize_label,
    parse_numbers,
)

type ItemType = str | Sequence[Any]  # a kind, or the labels from lowest to highest

RARE_RELATIVE_SHARE = 0.05  # of the average label's share
MAX_OFF_SCALE_SHARE = 0.02  # of a rating scale's cells, for a label that is not of the scale
ROWS_PER_GROUP_MEMBER = 20  # a small table lowers MIN_GROUP_SIZE to one for every so many rows
RARE_RULE = "rare labels"
CODE_RULE = "code"
IDENTIFIER_NOTE = "is an identifier"
FREE_TEXT_NOTE = "holds identifiers or free text"
_LOW_WORD = re.compile(r"not? .*|none|never|control|placebo|untreated", re.IGNORECASE)


def describe_column(
    values: pd.Series[Any],
    name: str,
    weights: Floats,
    declared: ItemType | None,
    missing_values: Sequence[Label] = (),
    shared_labels: Set[str] = frozenset(),
) -> Column:
    """Return the encoding of `values`. `declared` overrides the inferred type.

    `shared_labels` are the keys of the levels of other columns, which are kept even if they are rare here.
    """
    if isinstance(declared, str) and declared not in get_args(Kind):
        raise InputError(
            f"Unknown type {declared!r} for column {name!r}. "
            f"Use one of {', '.join(get_args(Kind))}, or list the labels from lowest to highest.",
            "item_types",
        )
    if isinstance(declared, str) and declared == "ignored":
        return Column(name, "ignored")
    builder = _ColumnBuilder(name, weights, list(missing_values), shared_labels)
    if declared is None or isinstance(declared, str):
        column = builder.infer(values, cast(Kind | None, declared))
    else:
        column = builder.apply_order(values, declared)
    if column.kind == "ignored" and not column.labels:
        return column
    return replace(column, missing_values=tuple(builder.missing_values), blanked=(*builder.blanked.items(),))


@dataclass
class _ColumnBuilder:
    """Builds one `Column`, and counts the cells that each missing-value rule matches."""

    name: str
    weights: Floats
    missing_values: list[Label]
    shared_labels: Set[str]
    blanked: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        # Frequency weights count respondents. Under survey weights each row is one respondent.
        self.respondents = self.weights if are_integers(self.weights) else np.ones(len(self.weights))
        self.min_count = min(MIN_GROUP_SIZE, np.ceil(self.respondents.sum() / ROWS_PER_GROUP_MEMBER))

    def infer(self, values: pd.Series[Any], kind: Kind | None) -> Column:
        if is_numeric(values) and values.dtype.kind != "b" and kind != "unordered":
            return self._describe_numbers(as_numbers(values, self.name), kind)
        if values.dtype.kind in "Mm" and kind is None:
            return Column(self.name, "ignored", note="holds dates or times")
        index, labels = self._factorize(values)
        counts = self._count_labels(index, labels)
        categories = list_categories(values)
        if categories and kind in (None, "ordered", "binary") and (values.cat.ordered or kind == "ordered"):
            seen = set(map(get_label_key, counts))
            return self._build("ordered", [label for label in categories if get_label_key(label) in seen])
        if kind is None and counts and all(map(is_date, counts)):
            return Column(self.name, "ignored", note="holds dates or times")
        numeric_count = sum(count for label, count in counts.items() if is_number(label))
        looks_numeric = (
            numeric_count > MIN_NUMERIC_SHARE * sum(counts.values())
            and not (categories or are_code_lists(counts) or all(isinstance(v, bool) for v in counts))
            and not (len(counts) <= BIN_COUNT and len(order_by_wording(list(counts))) == len(counts))
        )
        if kind in ("count", "continuous") or (looks_numeric and kind != "unordered"):
            return self._describe_numbers(parse_numbers(labels, self.name)[index], kind)
        return self._describe_labels(counts, categories, kind)

    def apply_order(self, values: pd.Series[Any], order: Sequence[Any]) -> Column:
        levels = {get_label_key(label): label for label in map(normalize_label, order) if label is not None}
        labels = self._factorize(values, frozenset(levels))[1]
        seen = {get_label_key(label): label for label in labels if label is not None}
        if unlisted := [label for key, label in seen.items() if key not in levels]:
            raise InputError(
                f"Column {self.name!r} holds {unlisted[0]!r}, which its declared order does not list. "
                "Add it to the order, or to missing_values.",
                "missing_values",
            )
        return self._build("ordered", [label for key, label in levels.items() if key in seen])

    def _factorize(
        self, values: pd.Series[Any], level_keys: frozenset[str] = frozenset()
    ) -> tuple[Ints, list[Label | None]]:
        """Factorize `values`, with None for each missing label. `level_keys` are never nonresponse."""
        index, labels = factorize_labels(values)
        declared = {get_missing_key(value): value for value in self.missing_values}
        cell_counts = np.bincount(index + 1, minlength=len(labels) + 1)[1:].tolist()
        for position, label in enumerate(labels):
            if label is None:
                continue
            if declared and (key := get_missing_key(label)) in declared:
                rule = f"declared value {declared[key]!r}"
            elif is_nonresponse(label) and get_label_key(label) not in level_keys:
                rule = "nonresponse labels"
            else:
                continue
            self.blanked[rule] += cell_counts[position]
            labels[position] = None
        return index, labels

    def _count_labels(self, index: Ints, labels: list[Label | None]) -> dict[Label, float]:
        """Return the respondents for each label, under its most frequent spelling, in sorted order."""
        counts = np.bincount(index + 1, self.respondents, len(labels) + 1)[1:].tolist()
        entries = [(label, count) for label, count in zip(labels, counts, strict=True) if label is not None]
        entries.sort(key=lambda e: (True, e[0].casefold(), e[0]) if isinstance(e[0], str) else (False, e[0]))
        spelling = {get_label_key(label): label for label, _ in sorted(entries, key=lambda e: e[1])}
        merged: dict[Label, float] = {}
        for label, count in entries:
            canonical = spelling[get_label_key(label)]
            merged[canonical] = merged.get(canonical, 0) + count
        return merged

    def _describe_labels(self, counts: dict[Label, float], categories: list[Label], kind: Kind | None) -> Column:
        total = sum(counts.values())
        scale = order_by_wording(list(counts)) if len(counts) <= MAX_LEVELS else []
        off_scale = [count for label, count in counts.items() if label not in scale]
        is_scale = len(scale) > 1 and kind != "unordered"
        is_scale &= max(off_scale, default=0) < max(self.min_count, MAX_OFF_SCALE_SHARE * total)
        if is_scale and sum(off_scale) <= total / 10:
            labels = scale
        else:
            is_scale = False
            relative = RARE_RELATIVE_SHARE * total / len(counts) if len(counts) > 2 else 0
            labels = [
                label
                for label, count in counts.items()
                if count >= max(self.min_count, relative) or get_label_key(label) in self.shared_labels
            ]
        rare_count = total - sum(counts[label] for label in labels)
        if rare_count > total / 2:
            return Column(self.name, "ignored", note=FREE_TEXT_NOTE)
        if rare_count:
            self.blanked[RARE_RULE] += round(rare_count)
        if is_scale and not (kind == "binary" and len(labels) > 2):
            return self._build("ordered", labels)
        if kind in ("ordered", "binary") and len(labels) > 2:
            raise InputError(
                f"Column {self.name!r} is declared {kind} but holds the {len(labels)} labels {labels[:6]}. "
                "In item_types, list its labels from lowest to highest.",
                "item_types",
            )
        position_of = {get_label_key(label): position for position, label in enumerate(categories)}
        labels.sort(key=lambda label: position_of.get(get_label_key(label), 0))
        if len(labels) == 2:
            labels.sort(key=lambda label: not _LOW_WORD.fullmatch(str(label)))
        return self._build("unordered", labels)

    def _build(self, kind: Kind, labels: list[Label]) -> Column:
        if len(labels) > MAX_LEVELS:
            raise InputError(
                f"Column {self.name!r} has {len(labels)} labels; the limit is {MAX_LEVELS}. "
                "Merge its labels, or declare the type 'ignored'.",
                "item_types",
            )
        if len(labels) < 2:
            return Column(self.name, "ignored", tuple(labels), note="is constant" if labels else "is empty")
        return Column(self.name, "binary" if len(labels) == 2 else kind, tuple(labels))

    def _tabulate(self, numbers: Floats, kind: Kind | None) -> tuple[Floats, Floats, Floats]:
        """Return the sorted values that are not missing, and the respondents and the weight of each."""
        seen = ~np.isnan(numbers)
        if self.weights.min() == self.weights.max():
            distinct, cells = np.unique(numbers[seen], return_counts=True)
            counts, mass = cells * self.respondents[0], cells * self.weights[0]
        else:
            distinct, inverse, cells = np.unique(numbers[seen], return_inverse=True, return_counts=True)
            counts, mass = (np.bincount(inverse, w[seen]) for w in (self.respondents, self.weights))
        kept = ~match_numbers(distinct, self.missing_values)
        for value, cell_count in zip(distinct[~kept], cells[~kept].tolist(), strict=True):
            self.blanked[f"declared value {value:g}"] += cell_count
        if np.isinf(distinct[kept]).any():
            raise build_infinity_error(self.name)
        if kind not in ("count", "continuous"):
            for code in find_scale_codes(distinct[kept], counts[kept], self.name):
                self.missing_values.append(code)
                self.blanked[f"{CODE_RULE} {code}"] += int(cells[distinct == code].sum())
                kept &= distinct != code
        return distinct[kept], counts[kept], mass[kept]

    def _describe_numbers(self, numbers: Floats, kind: Kind | None) -> Column:
        distinct, counts, mass = self._tabulate(numbers, kind)
        if len(distinct) < 2:
            column = self._build("ordered", distinct.tolist())
            return column if counts.sum() >= self.min_count else replace(column, labels=())
        if kind == "binary" and len(distinct) > 2:
            raise InputError(
                f"Column {self.name!r} is declared binary but holds {distinct[:6].tolist()}. "
                "Recode it, or change its type.",
                "item_types",
            )
        is_whole = not (distinct % 1).any()
        if kind is None and is_whole and is_numeric_identifier(self.name, numbers, len(distinct)):
            return Column(self.name, "ignored", note=IDENTIFIER_NOTE)
        if kind in (None, "ordered"):
            check_far_codes(distinct, counts, self.name)
        starts = find_bin_starts(mass)
        if kind == "binary" or are_levels(distinct, counts):
            quantiles = distinct[:, None]
            if kind in (None, "ordered"):
                kind = "binary" if len(distinct) == 2 else "ordered"
        else:
            group_mass = max(MIN_GROUP_SIZE, 2 * (self.weights / self.respondents).max())
            quantiles = aggregate_quantiles(distinct, mass, starts, group_mass)
        return Column(
            self.name,
            kind or ("count" if is_whole and distinct[0] >= 0 else "continuous"),
            cuts=tuple(compute_cuts(distinct, starts).tolist()),
            quantiles=tuple(map(tuple, quantiles.tolist())),
        )


def list_categories(values: pd.Series[Any]) -> list[Label]:
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return []
    labels = map(normalize_label, values.cat.categories)
    return list({get_label_key(label): label for label in labels if label is not None}.values())
