"""The `blcm fit` command. It imports the library itself, so that `--help` loads none of it."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from .._utils.errors import InputError
from .options import (
    Clusters,
    DataFile,
    DecimalMark,
    Encoding,
    Force,
    HeaderRow,
    Identifier,
    Missing,
    Monotone,
    OutputDirectory,
    Seed,
    Sheet,
    Strata,
    Weight,
    WeightType,
)


def run_fit(
    file: DataFile,
    latents: Annotated[str, Option(metavar="K", help="The number of latents, or a range such as 2-5.")] = "auto",
    latent_types: Annotated[
        str,
        Option(
            metavar="TYPES",
            help="auto, binary, continuous, categorical or a number of levels: one for all latents, a list, or "
            "NAME=TYPE,...",
        ),
    ] = "auto",
    gamma: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="A known Γ (Q-matrix): item names, then a 0/1 column for each latent. Blanks are learned.",
        ),
    ] = None,
    revise: Annotated[bool, Option("--revise", help="Take --gamma as a starting point, and list the changes.")] = False,
    item_model: Annotated[
        list[str] | None,
        Option(metavar="[COLUMNS=]MODEL", help="auto, dina, dino, acdm, gdina, main_effects or saturated; repeatable."),
    ] = None,
    latent_model: Annotated[
        Literal["auto", "saturated"],
        Option(metavar="MODEL", help="auto learns the latent graph; saturated leaves every profile's proportion free."),
    ] = "auto",
    prerequisites: Annotated[
        list[str] | None, Option(metavar="A,B", help="Latent B is 1 only where A is; A,B,C is a chain; repeatable.")
    ] = None,
    item_edges: Annotated[
        list[str] | None,
        Option(metavar="SOURCE,TARGET", help="An edge between items; repeatable. Or none, or auto (the default)."),
    ] = None,
    covariates: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Precede the latents; separate with commas, or repeat.")
    ] = None,
    monotone: Monotone = False,
    seed: Seed = 0,
    out: OutputDirectory = Path("blcm-output"),
    identifier: Identifier = None,
    weight: Weight = None,
    weight_type: WeightType = "auto",
    clusters: Clusters = None,
    strata: Strata = None,
    groups: Annotated[
        str | None, Option(metavar="COLUMN", help="Test differential item functioning between its groups.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Are not items; separate with commas, or repeat.")
    ] = None,
    types: Annotated[
        list[str] | None,
        Option(
            "--type",
            metavar="COLUMNS=TYPE",
            help="binary, ordered, unordered, count or continuous; * is every other item; repeatable.",
        ),
    ] = None,
    levels: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMNS=A,B,C",
            help="Labels from lowest to highest, quoted if they hold a comma; * is every other item.",
        ),
    ] = None,
    missing: Missing = None,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
    encoding: Encoding = None,
    decimal: DecimalMark = None,
    resamples: Annotated[
        int, Option(min=0, metavar="N", help="Bootstrap resamples for the report's stability section.")
    ] = 0,
    tables: Annotated[
        Literal["csv", "xlsx"] | None,
        Option(metavar="FORMAT", help="Also write the parameter and fit tables: csv or xlsx."),
    ] = None,
    force: Force = False,
) -> None:
    """Find the latents behind a table.

    Writes model.json, gamma.csv, lambda.csv, scores.csv (each row's latent scores) and report.html.
    """
    from ..data.frames import get_column
    from ..estimator.discovery import BLCMDiscovery
    from ..io.reading import read_file, read_gamma_file
    from . import inputs, structure
    from .fit_outputs import list_output_paths, report_fit
    from .outputs import check_output_paths

    check_output_paths(list_output_paths(out, tables), [file, gamma], force)
    n_latents = structure.parse_latent_count(latents)
    options = inputs.build_file_options(sheet, header_row, encoding, decimal)
    contents = read_file(file, options, text_columns=[identifier] if identifier else [])
    frame = contents.frame
    covariates = inputs.parse_names(covariates, list(frame))
    design = {"clusters": clusters, "strata": strata}
    other_columns = [*{"identifier": identifier, "sample_weight": weight, "groups": groups, **design}.items()]
    other_columns += [("ignore", name) for name in inputs.parse_names(ignore, list(frame))]
    dropped = {get_column(frame, name, parameter).name for parameter, name in other_columns if name}
    table, weights = frame.drop(columns=list(dropped - {*covariates})), inputs.read_weights(frame, weight)
    inputs.check_weight_type(weights, weight_type, table)
    missing_values = inputs.parse_missing_values(missing, contents)
    group_labels = inputs.read_groups(frame, groups, missing_values)
    if resamples == 1:
        raise InputError("Expected 0 or at least 2 resamples, not 1.", "n_resamples")
    estimator = BLCMDiscovery(
        n_latents,
        latent_types=structure.parse_latent_types(latent_types),
        item_edges=structure.parse_item_edges(item_edges),
        covariates=covariates or None,
        gamma=gamma and read_gamma_file(gamma, encoding),
        revise=revise,
        item_model=structure.parse_item_model(item_model, list(table)),
        latent_model=latent_model,
        prerequisites=structure.parse_pairs(prerequisites, "prerequisites") or None,
        monotone=monotone,
        item_types=inputs.parse_item_types(types, levels, list(table)) or None,
        missing_values=missing_values or None,
        weight_type=weight_type,
        random_state=seed,
        verbose=sys.stderr.isatty(),
    )
    labels = {parameter: get_column(frame, name) for parameter, name in design.items() if name}
    estimator.fit(table, sample_weight=weights, **labels)
    # Later analyses, also of the saved model, find the labels by these names.
    estimator.result_ = replace(estimator.result_, survey_labels={key: str(labels[key].name) for key in labels})
    if identifier is None:
        frame = inputs.restore_identifiers(frame, estimator.result_.schema, file, options)
    report_fit(estimator, frame, weights, identifier, group_labels, resamples, out, tables)
