"""Find the columns that identify the rows, so that the scores can be joined to the table."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..data.kinds import FREE_TEXT_NOTE, IDENTIFIER_NOTE
from ..data.metadata import is_identifier_name
from ..data.schema import Schema


def list_candidates(schema: Schema, declared: str | None) -> list[str]:
    """Return the `declared` column, or else the ignored columns that may be identifiers."""
    if declared:
        return [declared]
    return [
        column.name
        for column in schema.columns
        if column.kind == "ignored"
        and (column.note in (IDENTIFIER_NOTE, FREE_TEXT_NOTE) or is_identifier_name(column.name))
    ]


def select_identifiers(schema: Schema, frame: pd.DataFrame, declared: str | None) -> Sequence[str]:
    """Return the candidates whose cells in `frame` are identifiers. Sentences and e-mail addresses are not."""
    names = list_candidates(schema, declared)
    return names if declared else [name for name in names if name in frame and _holds_identifiers(frame[name])]


def _holds_identifiers(values: pd.Series[Any]) -> bool:
    cells = values.dropna().astype(str).str.strip()
    cells = cells[cells != ""]
    is_text = not is_identifier_name(str(values.name)) and cells.str.contains(r"[\s@]").any()
    return len(cells) > len(values) / 2 and not is_text and not (len(cells) > 1 and cells.nunique() == 1)
