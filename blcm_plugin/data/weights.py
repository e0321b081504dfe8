"""Row weights, scaled so that their total is the sample size that the score uses."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from .._utils.arrays import Floats, are_integers
from .._utils.errors import DataWarning, InputError
from .metadata import find_metadata_columns, is_identifier_name

WEIGHT_TYPES = ("auto", "frequency", "survey")
MAX_PATTERNS_PER_ROW = 16
MAX_SMALL_TABLE_ROWS = 20
MAX_SMALL_TABLE_WEIGHT = 10


def check_weights(sample_weight: Any, row_count: int) -> Floats:
    if sample_weight is None:
        return np.ones(row_count)
    try:
        weights = np.array(sample_weight, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers: {error}", "sample_weight") from error
    if weights.shape != (row_count,):
        raise InputError(
            f"sample_weight has shape {weights.shape}, but needs one weight for each of {row_count} rows.",
            "sample_weight",
        )
    if (invalid := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))).size:
        raise InputError(
            f"sample_weight is {weights[invalid[0]]} in row {invalid[0]}. Weights must be finite and not negative.",
            "sample_weight",
        )
    if not weights.any():
        raise InputError("Every sample_weight is zero. At least one weight must be non-zero.", "sample_weight")
    return weights


def infer_weight_type(weights: Floats, frame: pd.DataFrame) -> str | None:
    """Return "frequency" or "survey", or None for whole numbers that could be either."""
    if not are_integers(weights):
        return "survey"
    if weights.max() == 1:
        return "frequency"
    metadata = find_metadata_columns(frame)
    items = [name for name in frame.columns if name not in metadata and not is_identifier_name(name)]
    return "frequency" if _is_pattern_table(frame.loc[weights > 0, items], weights[weights > 0]) else None


def _is_pattern_table(frame: pd.DataFrame, counts: Floats) -> bool:
    """A table of patterns repeats no row, and either covers the possible ones or has mostly counts of 1."""
    if frame.duplicated().any():
        return False
    is_dense = np.log(frame.nunique(dropna=False)).sum() <= np.log(MAX_PATTERNS_PER_ROW * len(frame))
    is_sparse = (counts == 1).mean() >= 0.5 and frame.nunique().max() <= MAX_SMALL_TABLE_ROWS
    is_small = len(frame) <= MAX_SMALL_TABLE_ROWS and counts.mean() < MAX_SMALL_TABLE_WEIGHT
    return bool(is_dense or is_sparse or is_small)


def describe_ambiguous_weights(weights: Floats) -> str:
    return (
        f"The weights are whole numbers that total {weights.sum():,.0f} on {len(weights):,} rows, but the "
        "rows are not a table of patterns and counts. Set weight_type to 'survey' if the weights are "
        "relative, or to 'frequency' if each counts identical respondents."
    )


def scale_weights(weights: Floats, weight_type: str, frame: pd.DataFrame) -> tuple[Floats, str]:
    """Return the scaled weights and their type. Ambiguous weights are survey weights, which claims less."""
    resolved = infer_weight_type(weights, frame) if weight_type == "auto" else weight_type
    if resolved is None:
        message = f"{describe_ambiguous_weights(weights)} They are read as survey weights."
        warnings.warn(DataWarning(message, "weight_type"), stacklevel=3)
    if resolved == "frequency":
        return weights, resolved
    relative = weights / weights.max()
    return relative * relative.sum() / (relative @ relative), "survey"  # Kish's effective sample size
