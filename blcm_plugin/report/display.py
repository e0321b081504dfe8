"""Format the exported tables for reading."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

MAX_ROWS = 2000
MAX_ROWS_BY_TABLE = {"dependent_pairs": 15, "profiles": 32}
LABELS = {
    "aic": "AIC",
    "bic": "BIC",
    "delta_bic": "ΔBIC",
    "df": "df",
    "entropy": "Relative entropy",
    "evidence": "Gain in penalized log-likelihood",
    "high": "Upper 95%",
    "is_supported": "Favoured by BIC",
    "item_a": "Item",
    "item_b": "Item",
    "latent_a": "Latent",
    "latent_b": "Latent",
    "log_likelihood": "Log-likelihood",
    "low": "Lower 95%",
    "m2": "M2",
    "m2_item_count": "Items in M2",
    "n_latents": "Latents",
    "n_parameters": "Parameters",
    "p_value": "p",
    "rmsd": "RMSD",
    "rmsea": "RMSEA",
    "rmsea_high": "RMSEA, upper 90%",
    "rmsea_low": "RMSEA, lower 90%",
    "srmsr": "SRMSR",
    "std_error": "SE",
}
_DECIMALS = {"df": 0, "m2_item_count": 0, "n_latents": 0, "n_parameters": 0} | dict.fromkeys(
    ("aic", "bic", "delta_bic", "evidence", "log_likelihood", "m2", "statistic"), 1
)


class DisplayTable(NamedTuple):
    headers: list[str]
    is_numeric: list[bool]
    rows: list[list[str]]
    row_count: int  # before truncation


def _get_label(name: str) -> str:
    return LABELS.get(name, name.replace("_", " ").capitalize())


def format_value(name: str, value: Any) -> str:
    """Format a cell of the column `name`.

    >>> format_value("p_value", 1e-5), format_value("bic", -1234.56), format_value("low", -1e-9)
    ('< 0.001', '−1,234.6', '0.000')
    """
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return "" if value is None else str(value)
    if not np.isfinite(value):
        return "–" if np.isnan(value) else "not identified" if name == "std_error" else "∞" if value > 0 else "−∞"
    if name == "p_value" and value < 0.001:
        return "< 0.001"
    return f"{value:z,.{_DECIMALS.get(name, 3)}f}".replace("-", "−")


def format_table(name: str, table: pd.DataFrame) -> DisplayTable:
    if name == "fit_indices":  # each row has its own format
        rows = [[_get_label(key), format_value(key, value)] for key, value in table.dropna().to_numpy()]
        return DisplayTable(["Measure", "Value"], [False, True], rows, len(rows))
    shown = table[: MAX_ROWS_BY_TABLE.get(name, MAX_ROWS)]
    rows = [list(map(format_value, table.columns, row, strict=True)) for row in shown.itertuples(index=False)]
    is_numeric = [dtype.kind in "iuf" for dtype in table.dtypes]
    return DisplayTable([*map(_get_label, table.columns)], is_numeric, rows, len(table))
