"""The output of `blcm fit`."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from .._utils.arrays import Floats
from .._utils.text import format_bullets
from ..data.schema import Schema
from ..data.table import suppress_data_warnings
from ..estimator.discovery import BLCMDiscovery
from ..io.export import serialize_tables
from ..io.storage import to_json
from ..io.writing import to_csv
from ..report.analysis import analyze_fit, build_tables
from ..report.page import render_page
from ..report.summary import build_summary
from ..uncertainty.bootstrap import bootstrap
from .outputs import build_scores, format_matrix, print_lines, write_outputs

FIT_FILES = ("model.json", "gamma.csv", "lambda.csv", "scores.csv", "report.html")


def list_output_paths(output_directory: Path, table_format: str | None) -> list[Path]:
    """Of the CSV tables, only those that exist are listed."""
    paths = [output_directory / name for name in FIT_FILES]
    if table_format == "csv":
        return [*paths, *output_directory.glob("tables-*.csv")]
    return [*paths, output_directory / "tables.xlsx"] if table_format else paths


def _describe_columns(schema: Schema) -> list[str]:
    groups = defaultdict(list)
    for column in schema.columns:
        groups[column.description].append(column.name)
    for member in schema.covariates.members:
        groups[f"covariate, {member.column.kind}"].append(member.column.name)
    return format_bullets(f"{description}: {', '.join(names)}" for description, names in groups.items())


@suppress_data_warnings()  # the fit has reported on these rows
def report_fit(
    estimator: BLCMDiscovery,
    frame: pd.DataFrame,
    weights: Floats | None,
    identifier: str | None,
    groups: pd.Series[Any] | None,
    resample_count: int,
    output_directory: Path,
    table_format: str | None,
) -> None:
    """Print the summary and write the files."""
    result, analysis = estimator.result_, analyze_fit(estimator, frame, groups=groups, sample_weight=weights)
    print_lines(
        f"Read {len(frame):,} rows and {len(result.schema.input_names)} columns:",
        *_describe_columns(result.schema),
        "",
        build_summary(result, analysis.diagnosis),
        "",
    )
    stability = bootstrap(estimator, frame, resample_count, sample_weight=weights) if resample_count else None
    if stability is not None:
        print_lines("Stability", stability, "")
    texts = (
        to_json(estimator),
        format_matrix(estimator.gamma_, "item", result.schema.names, result.latents),
        format_matrix(estimator.lambda_, "from", result.latents, result.latents),
        to_csv(build_scores(estimator, frame, identifier)),
        render_page(estimator, analysis, stability),
    )
    contents: dict[Path, str | bytes] = dict(zip(list_output_paths(output_directory, None), texts, strict=True))
    if table_format:
        contents |= serialize_tables(build_tables(result, analysis), output_directory / f"tables.{table_format}")
    write_outputs(contents)
