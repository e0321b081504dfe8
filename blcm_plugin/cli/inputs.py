"""Convert option values to the library's parameters."""

import codecs
import csv
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._utils.arrays import Floats
from .._utils.errors import InputError
from ..data.declarations import ALL_COLUMNS, MissingValues, get_missing_values
from ..data.frames import find_name, get_column
from ..data.missing import get_missing_key
from ..data.schema import Schema
from ..data.table import suppress_data_warnings
from ..data.values import Label, as_numbers, is_numeric, parse_number_or_nan
from ..data.weights import check_weights, describe_ambiguous_weights, infer_weight_type
from ..diagnostics.dif import check_groups
from ..estimator.discovery import BLCMDiscovery
from ..io.reading import FileContents, FileOptions, read_file
from ..io.storage import load
from .identifiers import list_candidates


def build_file_options(
    sheet: str | None, header_row: int | None, encoding: str | None, decimal: str | None
) -> FileOptions:
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError as error:
        raise InputError(f"Unknown encoding {encoding!r}; expected a name such as cp1250.", "encoding") from error
    return FileOptions(sheet=sheet, header_row=header_row, encoding=encoding, decimal=decimal)


def split_list(text: str) -> list[str]:
    """Split at commas; double quotes protect an entry that holds one."""
    return [entry.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for entry in row]


def parse_names(entries: list[str] | None, known: Sequence[str]) -> list[str]:
    """Return the names in a repeatable option, each entry of which is a known name or a list of names."""
    return [
        find_name(name, known) or name
        for entry in entries or []
        for name in ([entry] if find_name(entry, known) else split_list(entry))
    ]


def split_assignment(entry: str, known: Sequence[str]) -> tuple[list[str], str] | None:
    """Split COLUMNS=VALUE at the "=" that follows known columns, since either side may hold one."""
    splits = [
        (parse_names([entry[:index]], known), entry[index + 1 :])
        for index, character in enumerate(entry)
        if character == "="
    ]
    valid = [split for split in splits if split[0] and set(split[0]) <= {*known, ALL_COLUMNS}]
    return next(iter(valid or splits), None)


def parse_item_types(types: list[str] | None, levels: list[str] | None, names: list[str]) -> dict[str, Any]:
    item_types: dict[str, Any] = {}
    for entries, parse_value in ((types, str.strip), (levels, split_list)):
        for entry in entries or []:
            if (assignment := split_assignment(entry, names)) is None:
                raise InputError(f"Expected COLUMNS=VALUE, not {entry!r}.", "item_types")
            item_types |= dict.fromkeys(assignment[0], parse_value(assignment[1]))
    return item_types


def parse_missing_values(entries: list[str] | None, contents: FileContents) -> MissingValues:
    """Return the declared values by column. A code of a labelled variable also declares its label."""
    declared: dict[str, tuple[Label, ...]] = {}
    for entry in entries or []:
        names, values = split_assignment(entry, list(contents.frame)) or ([ALL_COLUMNS], entry)
        for name in names:
            if name != ALL_COLUMNS:
                get_column(contents.frame, name, "missing_values")
            declared[name] = (*declared.get(name, ()), *split_list(values))
    for name, labels in contents.value_labels.items():
        codes = map(parse_number_or_nan, get_missing_values(declared, name))
        if matched := [labels[code] for code in codes if code in labels]:
            declared[name] = (*declared.get(name, ()), *matched)
    return declared


def read_weights(frame: pd.DataFrame, name: str | None) -> Floats | None:
    if name is None:
        return None
    weights = as_numbers(get_column(frame, name, "sample_weight"), name)
    for position in np.flatnonzero(~(weights >= 0))[:1]:
        raise InputError(
            f"The weight column {name!r} is blank or negative in row {frame.index[position]}. "
            "Fill it in, or remove the row."
        )
    return check_weights(weights, len(frame))


def read_groups(frame: pd.DataFrame, name: str | None, missing_values: MissingValues) -> pd.Series[Any] | None:
    """The column without its declared missing values. It is checked here, as a later error would lose the fit."""
    if name is None:
        return None
    labels = get_column(frame, name, "groups")
    declared = set(map(get_missing_key, get_missing_values(missing_values, str(labels.name))))
    labels = labels.mask(
        labels.isin([label for label in labels.dropna().unique().tolist() if get_missing_key(label) in declared])
    )
    check_groups(labels, 0)
    return labels


def check_weight_type(weights: Floats | None, weight_type: str, items: pd.DataFrame) -> None:
    if weights is not None and weight_type == "auto" and infer_weight_type(weights, items) is None:
        raise InputError(describe_ambiguous_weights(weights), "weight_type")


@suppress_data_warnings()  # the first reading has reported on the file
def restore_identifiers(frame: pd.DataFrame, schema: Schema, file: Path, options: FileOptions) -> pd.DataFrame:
    """Read the identifiers that the fit detected again, verbatim: as numbers they lose leading zeros and digits."""
    if not (names := [name for name in list_candidates(schema, None) if is_numeric(frame[name])]):
        return frame
    verbatim = read_file(file, options, text_columns=names, keep_blank_rows=True, skip_summary_rows=False).frame
    return frame.assign(**{name: verbatim[name] for name in names})


def load_model_and_table(
    model: Path,
    file: Path,
    options: FileOptions,
    missing: list[str] | None,
    identifier: str | None = None,
    keep_blank_rows: bool = False,
) -> tuple[BLCMDiscovery, pd.DataFrame]:
    """Load a model that also reads `missing` as missing, and a table for it."""
    estimator = load(model)
    schema = estimator.result_.schema
    columns = [*schema.columns, *(member.column for member in schema.covariates.members)]
    coded_columns = [column.name for column in columns if column.quantiles]
    text_columns = list_candidates(schema, identifier)
    contents = read_file(
        file, options, text_columns=text_columns, coded_columns=coded_columns, keep_blank_rows=keep_blank_rows
    )
    fitted_codes = [f'"{value}"' for value in schema.missing_values.get(ALL_COLUMNS, ())]
    added = parse_missing_values([*fitted_codes * bool(contents.value_labels), *(missing or [])], contents)
    estimator.result_ = replace(estimator.result_, schema=schema.add_missing_values(added))
    return estimator, contents.frame
