"""The `blcm` command. Each subcommand imports the library itself, so that `--help` loads none of it."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .._utils.errors import InputError
from .effects import run_effect
from .fit import run_fit
from .messages import format_message, remove_control_characters
from .options import (
    DataFile,
    DecimalMark,
    Encoding,
    Force,
    HeaderRow,
    Identifier,
    Missing,
    ModelFile,
    Monotone,
    OutputDirectory,
    Seed,
    Sheet,
)

app = typer.Typer(
    help="Find the latent causes behind a table, and their causal graph.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


app.command("fit")(run_fit)


@app.command()
def score(
    model: ModelFile,
    file: DataFile,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .csv, .tsv, .xlsx or .parquet file; by default stdout.")
    ] = None,
    identifier: Identifier = None,
    missing: Missing = None,
    sheet: Sheet = None,
    header_row: HeaderRow = None,
    encoding: Encoding = None,
    decimal: DecimalMark = None,
    force: Force = False,
) -> None:
    """Compute each row's latent scores. The fit's missing values still apply.

    A discrete latent has its posterior probabilities, and a continuous one its posterior mean and SD.
    """
    from ..io.writing import get_serializer, to_csv
    from . import inputs, outputs

    serialize = to_csv if out is None else get_serializer(out)
    if out is not None:
        outputs.check_output_paths([out], [model, file], force)
    options = inputs.build_file_options(sheet, header_row, encoding, decimal)
    estimator, frame = inputs.load_model_and_table(model, file, options, missing, identifier, keep_blank_rows=True)
    scores = outputs.build_scores(estimator, frame, identifier)
    if out is None:
        text = to_csv(scores).replace("\r\n", "\n")
        print(remove_control_characters(text) if sys.stdout.isatty() else text, end="")
    else:
        outputs.write_outputs({out: serialize(scores)})


@app.command()
def check(
    gamma: Annotated[Path, Argument(metavar="GAMMA", help="Item names, then a 0/1 column for each latent.")],
    monotone: Monotone = False,
    encoding: Encoding = None,
) -> None:
    """Check whether a design of binary items is identifiable, and list the items to add if it is not."""
    from ..identifiability.certificate import check_identifiability
    from ..identifiability.repair import repair
    from ..io.reading import read_gamma_file
    from .inputs import build_file_options
    from .outputs import print_lines

    design = read_gamma_file(gamma, build_file_options(None, None, encoding, None).encoding)
    print_lines(check_identifiability(design, monotone), "", repair(design, monotone))


app.command("effect")(run_effect)


@app.command()
def simulate(
    design: Annotated[
        str, Option(metavar="NAME", help="random, or the paper's linear, collider or dependent.")
    ] = "random",
    rows: Annotated[int, Option(min=1, metavar="N")] = 2000,
    latents: Annotated[int, Option(min=1, metavar="K", help="For the random design.")] = 3,
    items: Annotated[
        int | None, Option(min=1, metavar="J", help="For the random design; by default six for each latent.")
    ] = None,
    mixed: Annotated[bool, Option("--mixed", help="Mix the item types of the random design.")] = False,
    seed: Seed = 0,
    out: OutputDirectory = Path("blcm-output"),
    force: Force = False,
) -> None:
    """Simulate a table from a known model: data.csv, true_gamma.csv, true_dag.csv and true_states.csv."""
    import pandas as pd

    from .. import datasets
    from ..data.gamma import build_default_names
    from ..io.writing import to_csv
    from .outputs import check_output_paths, format_matrix, write_outputs

    paths = [out / name for name in ("data.csv", "true_gamma.csv", "true_dag.csv", "true_states.csv")]
    check_output_paths(paths, [], force)
    if design == "random":
        kinds = datasets.MIXED if mixed else ("binary",)
        truth = datasets.simulate_random(latents, items or 6 * latents, rows, kinds=kinds, random_state=seed)
    else:
        truth = datasets.simulate_paper(design, rows, seed)
    names = build_default_names(len(truth.dag))
    contents = (
        to_csv(truth.data),
        format_matrix(truth.gamma, "item", list(truth.data), names),
        format_matrix(truth.dag, "from", names, names),
        to_csv(pd.DataFrame(truth.states, columns=names)),
    )
    write_outputs(dict(zip(paths, contents, strict=True)))


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Invalid input gives one line and exit code 1; any other error keeps its traceback."""
    for stream in (sys.stdout, sys.stderr):  # redirected output has the locale's encoding, which may lack Γ
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8")
    with warnings.catch_warnings(action="default", category=UserWarning):
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {format_message(message)}", file=sys.stderr)
        try:
            app(arguments, prog_name="blcm")
        except (InputError, OSError, MemoryError) as error:
            print(f"Error: {format_message(error) or 'out of memory'}", file=sys.stderr)
            sys.exit(1)
