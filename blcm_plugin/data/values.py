"""Parse raw cells as numbers, numbers written as text, or labels."""

import datetime
import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._utils.arrays import Floats, Ints
from .._utils.errors import InputError

type Label = bool | int | float | str

_NUMBER = r"[+-]?(?:\d+|{whole}{mark}\d*|{mark}\d+|{grouped})(?:[eE][+-]?\d+)?|[+-]?[iI]nf(?:inity)?"
_NOTATIONS = {
    mark: re.compile(_NUMBER.format(mark=re.escape(mark), whole=rf"(?:\d+|{grouped})", grouped=grouped), re.ASCII)
    for mark, grouped in (
        (".", r"[1-9]\d{0,2}(?:[, '\xa0\u202f]\d{3})+"),
        (",", r"[1-9]\d{0,2}(?:[. '\xa0\u202f]\d{3})+"),
    )
}
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ][A-Z][a-z]{2}[- ]\d{2,4})(,?[ T]\d\d?:.*)?|\d\d?:\d\d:\d\d"
)
_CODE_LIST = re.compile(r"\d\d?(, ?\d\d?)*")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]")
MIN_NUMERIC_SHARE = 0.7  # of a column's cells; the other cells are then errors, not labels


class CellTypeError(InputError, TypeError):
    """A cell holds a container. scikit-learn expects a TypeError for this."""


def is_numeric(values: Any) -> bool:
    return values.dtype.kind in "iufb"


def factorize_labels(values: Any) -> tuple[Ints, list[Label | None]]:
    """Return each cell's index into the distinct labels (-1 for NaN), and those labels (None if blank)."""
    try:
        index, distinct = pd.factorize(values)
    except TypeError as error:
        name = getattr(values, "name", None)
        raise CellTypeError(f"Column {name!r} holds a container; an argument must be a string or a number.") from error
    return index, [normalize_label(value) for value in distinct.tolist()]


def normalize_text(text: object) -> str:
    """Collapse whitespace and control characters into single spaces."""
    return " ".join(_CONTROL_CHARACTER.sub(" ", str(text)).split())


def normalize_label(value: object) -> Label | None:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool | int | float):
        return value
    return float(value) if isinstance(value, Real) else normalize_text(value) or None


def get_label_key(label: Label) -> str:
    """Return the key shared by all spellings of a label. Case distinguishes short codes such as AA and Aa."""
    if not isinstance(label, str):
        return f"{label:.15g}"
    folded = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
    folded = {"false": "0", "true": "1"}.get(folded, folded)
    return folded if len(label) > 2 or folded in ("no", "x", "y", "n", "ja", "ok") else label


def is_date(label: object) -> bool:
    temporal = datetime.date | datetime.time | datetime.timedelta | pd.Period
    return isinstance(label, temporal) or bool(_DATE.fullmatch(str(label)))


def is_number(label: Label | None) -> bool:
    return _matches_notation(label, ".") or _matches_notation(label, ",")


def are_code_lists(labels: Iterable[Label | None]) -> bool:
    """Return whether the labels are multiple-choice answers such as "1,3", and not decimal numbers.

    >>> are_code_lists(["1", "2", "3", "1,2", "2,3"]), are_code_lists(["1", "1,5", "2", "2,5", "5"])
    (True, False)
    """
    keys = {get_label_key(label) for label in labels if label is not None}
    if not all(_CODE_LIST.fullmatch(key) for key in keys):
        return False
    lists = [[int(code) for code in key.split(",")] for key in keys if "," in key]
    ascending = all(a < b for codes in lists for a, b in pairwise(codes))
    return ascending and len(lists) > 1 and any(codes[1:] not in ([5], [25], [50], [75]) for codes in lists)


def _matches_notation(label: Label | None, mark: str) -> bool:
    return not isinstance(label, str) or bool(_NOTATIONS[mark].fullmatch(label.replace("−", "-")))


def as_numbers(values: Any, name: str, marks: str = ".,") -> Floats:
    """Return floats, with NaN for missing. Text may use any one of the decimal `marks`."""
    if is_numeric(values):
        is_masked = not isinstance(values.dtype, np.dtype)
        return np.array(
            values.to_numpy(float, na_value=np.nan) if is_masked else getattr(values, "values", values), float
        )
    index, labels = factorize_labels(values)
    return parse_numbers(labels, name, marks)[index]


def parse_numbers(labels: list[Label | None], name: str, marks: str = ".,") -> Floats:
    """Return the number for each label, followed by NaN for the index -1."""
    if invalid := [label for label in labels if not is_number(label)]:
        raise InputError(
            f"Column {name!r} holds numbers, but also {', '.join(map(repr, invalid[:3]))}. Correct those "
            "cells or list them in missing_values; if the numbers are labels, declare the type 'unordered'.",
            "missing_values",
        )
    marks = "".join(mark for mark in marks if all(_matches_notation(label, mark) for label in labels))
    with_comma = [label for label in labels if isinstance(label, str) and "," in label]
    if not marks or (len(marks) == 2 and with_comma):
        raise InputError(
            f"Column {name!r} holds {(with_comma or labels)[0]!r}, whose comma could mark decimals or "
            "thousands. Write the column's numbers with a decimal point and without separators.",
            "decimal",
        )
    return np.array([*(_parse_number(label, marks[0]) for label in labels), np.nan])


def parse_number_or_nan(label: Label | None) -> float:
    """Parse one label, preferring the decimal point."""
    mark = next((mark for mark in ".," if _matches_notation(label, mark)), None)
    return np.nan if mark is None else _parse_number(label, mark)


def _parse_number(label: Label | None, mark: str) -> float:
    if not isinstance(label, str):
        return np.nan if label is None else float(label)
    digits = re.sub(r"[ ']", "", label.replace("," if mark == "." else ".", ""))
    return float(digits.replace(",", ".").replace("−", "-"))
