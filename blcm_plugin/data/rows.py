"""Find rows that are not respondents: extra headers, repeated headers, summaries and footnotes."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from .._utils.arrays import Bools, Floats
from .._utils.errors import DataWarning
from .._utils.text import format_list
from .missing import is_nonresponse
from .scales import order_by_wording
from .values import as_numbers, is_number, is_numeric, normalize_label, parse_number_or_nan

MAX_HEADER_ROWS = 3
MAX_SUMMARY_ROWS = 8
MIN_BODY_ROWS = 8
SAMPLED_ROWS = 500
SAMPLED_COLUMNS = 30
_SUMMARY_WORD = re.compile(
    r"((grand|column) )?(totals?|sum|means?|average|avg|median|sd|std\.?( ?dev\w*\.?)?|standard deviation"
    r"|min(imum)?|max(imum)?|count|summe|mittelwert|gesamt):?|(source|notes?|exported|generated)\b.+|```",
    re.IGNORECASE,
)


def find_non_respondent_rows(frame: pd.DataFrame) -> Bools:
    """Return a mask of the header and summary rows, with a warning if there are any."""
    if len(frame) <= MIN_BODY_ROWS:
        return np.zeros(len(frame), bool)
    sample = _sample_columns(frame)
    headers = find_header_rows(frame)
    summaries = np.zeros(len(frame), bool)
    summaries[~headers] = _find_summary_rows(sample[~headers] if headers.any() else sample)
    for mask, description in ((headers, "header rows"), (summaries, "summary rows or footnotes")):
        if mask.any():
            message = f"Skipped {description}, which are not respondents: row {format_list(frame.index[mask])}."
            warnings.warn(DataWarning(message), stacklevel=2)
    return headers | summaries


def _sample_columns(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[:, :: 1 + frame.shape[1] // SAMPLED_COLUMNS]


def find_header_rows(frame: pd.DataFrame) -> Bools:
    """Return a mask of the extra header rows at the top, and of the repetitions of any header row."""
    mask = np.zeros(len(frame), bool)
    if len(frame) <= MIN_BODY_ROWS or sum(dtype.kind == "O" for dtype in frame.dtypes) < 2:
        return mask
    text = _sample_columns(frame.loc[:, [dtype.kind == "O" for dtype in frame.dtypes]])
    head = [list(map(_normalize_cell, values.tolist())) for _, values in text[:SAMPLED_ROWS].items()]
    has_numbers = frame[:MAX_HEADER_ROWS].select_dtypes(["number", "bool"]).notna().any(axis=1).tolist()
    headers: list[list[Any]] = [list(text.columns)]
    for position in range(MAX_HEADER_ROWS):
        if has_numbers[position] or not _is_extra_header(head, position):
            break
        mask[position] = True
        headers.append(text.iloc[position].tolist())
    # A checkbox column may hold its own name as its only answer.
    has_varied_answers = any(len({*cells} - {None}) > 1 for cells in head)
    for header in headers:
        cells = [(j, cell) for j, cell in enumerate(header) if isinstance(cell, str) and not is_number(cell)]
        matches = sum(text.iloc[:, j].isin([cell]).to_numpy(int) for j, cell in cells)
        repeated = np.asarray(matches > max(1, 0.8 * len(cells)))
        mask |= repeated & (repeated.mean() < 0.2) & has_varied_answers
    return mask


def _normalize_cell(cell: object) -> Any:
    return None if pd.isna(cell) is True else normalize_label(cell)


def _is_extra_header(columns: list[list[Any]], position: int) -> bool:
    """Return whether the row holds text that the numeric and categorical columns do not otherwise hold."""
    votes = []
    for cells in columns:
        cell, body = cells[position], [cell for cell in cells[MAX_HEADER_ROWS:] if cell is not None]
        distinct = set(body)
        is_closed = len(distinct) <= len(body) / 3 or sum(map(is_number, distinct)) > len(distinct) / 2
        if cell is not None and is_closed and distinct != {cell} and not is_nonresponse(cell):
            is_answer = is_number(cell) or order_by_wording([cell]) or body.count(cell) > len(body) / 100
            votes.append(not is_answer)
    return sum(votes) >= max(2, 0.8 * len(votes))


def _coerce_numbers(values: pd.Series[Any]) -> Floats:
    if is_numeric(values):
        return as_numbers(values, "")
    if not any(is_number(cell) for cell in map(_normalize_cell, values.dropna()[:20].tolist())):
        return np.full(len(values), np.nan)
    index, distinct = pd.factorize(values.astype(str))
    return np.array([*(parse_number_or_nan(cell.strip()) for cell in distinct.tolist()), np.nan])[index]


def _find_summary_rows(frame: pd.DataFrame) -> Bools:
    mask = np.zeros(len(frame), bool)
    first = max(MIN_BODY_ROWS, len(frame) - MAX_SUMMARY_ROWS)
    if first >= len(frame):
        return mask
    numbers = np.array([_coerce_numbers(values) for _, values in frame.items()])
    numbers[np.isinf(numbers)] = np.nan
    body, recent = numbers[:, :first], numbers[:, max(0, first - SAMPLED_ROWS) : first]
    is_observed = ~np.isnan(body)
    counts, sums = np.count_nonzero(is_observed, axis=1), body.sum(axis=1, where=is_observed)
    highest, lowest = np.fmax.reduce(recent, axis=1), np.fmin.reduce(recent, axis=1)
    is_whole = ~(recent > np.floor(recent)).any(axis=1)
    first_column = frame.iloc[:, 0]
    for position in range(first, len(frame)):
        row, title = numbers[:, position], first_column.iloc[position]
        usable = ~np.isnan(row) & (highest > lowest)
        is_total = np.isclose(row, sums, rtol=1e-3) | (row == counts)
        is_mean = np.abs(row - sums / np.maximum(counts, 1)) < 0.002 * (highest - lowest)
        is_statistic = (is_total & (row > 2 * np.abs(highest))) | np.where(is_whole, row % 1 > 0, is_mean)
        is_titled = (
            isinstance(title, str)
            and bool(_SUMMARY_WORD.fullmatch(title.strip()))
            and not first_column[:first].isin([title]).any()
            and not order_by_wording([title])
        )
        # "Max" may also be a respondent's name, so the title alone does not decide.
        is_titled &= bool(
            mask[position - 1]
            or frame.iloc[position].isna().mean() > 0.5
            or (is_statistic | is_mean | is_total)[usable].sum() > usable.sum() / 3
        )
        min_count = 2 if is_whole.any() else 3
        mask[position] = is_titled or is_statistic[usable].sum() >= max(min_count, 0.7 * usable.sum())
        if not mask[position]:
            counts, sums = counts + ~np.isnan(row), sums + np.nan_to_num(row)
    return mask
