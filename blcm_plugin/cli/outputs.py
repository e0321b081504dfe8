"""Check output paths, and build the tables that the commands write."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._utils.errors import InputError
from .._utils.parallel import use_workers
from .._utils.text import format_list
from ..data.frames import get_column
from ..estimator.discovery import BLCMDiscovery
from ..inference.queries import compute_moments, list_output_columns
from ..io.writing import to_csv, unescape_formula, write_atomically
from .identifiers import select_identifiers
from .messages import remove_control_characters


def check_output_paths(paths: Sequence[Path], inputs: Sequence[Path | None], force: bool) -> None:
    """Refuse paths that cannot or must not be written, before any work is done."""
    for path in (path for path in paths if path.exists()):
        if any(source is not None and source.exists() and path.samefile(source) for source in inputs):
            raise InputError(f"{path} is an input of this command, and is never replaced.", "path")
        if path.is_dir():
            raise InputError(f"{path} is a directory; expected a file.", "path")
        if not force:
            raise InputError(f"{path} exists. Choose another path, or replace it with --force.", "path")
    directory = next(parent for parent in paths[0].absolute().parents if os.path.lexists(parent))
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory.", "path")
    if not os.access(directory, os.W_OK | os.X_OK):
        raise InputError(f"The directory {directory} is not writable.", "path")


def write_outputs(contents: Mapping[Path, str | bytes]) -> None:
    next(iter(contents)).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(contents)
    print_lines(f"Wrote {format_list(contents)}.")


def print_lines(*lines: object) -> None:
    print(*map(remove_control_characters, lines), sep="\n")


def format_matrix(matrix: Any, index_name: str, rows: Sequence[str], columns: Sequence[str]) -> str:
    frame = pd.DataFrame(matrix, rows, columns)
    return to_csv(frame.rename_axis(index_name + "_" * (index_name in columns)).reset_index())


def build_scores(estimator: BLCMDiscovery, frame: pd.DataFrame, identifier: str | None) -> pd.DataFrame:
    """The identifiers, the columns of `transform`, and the posterior standard deviation of each continuous latent."""
    result = estimator.result_
    ignored = {column.name for column in result.schema.columns if column.kind == "ignored"}
    names = result.schema.input_names
    items = pd.DataFrame({name: np.nan if name in ignored else get_column(frame, name) for name in names}, frame.index)
    with use_workers(estimator.n_jobs):
        means, variances = compute_moments(result.model, result.schema.encode(items))
    scores = pd.DataFrame(means, frame.index, result.output_names)
    for index, k in enumerate(list_output_columns(result.model.latent_levels)[0]):
        if result.model.latent_types[k] == "continuous":
            name = f"{result.latents[k]}_sd"
            scores[name + "_" * (name in scores)] = np.sqrt(variances[:, index])
    for index, name in enumerate(identifiers := select_identifiers(result.schema, frame, identifier)):
        labels = get_column(frame, name, "identifier").map(
            lambda cell: unescape_formula(cell) if isinstance(cell, str) else cell
        )
        scores.insert(index, name + "_" * (name in scores), labels)
    if not identifiers and (frame.index[-1] != len(frame) or not result.latents):  # rows were skipped
        scores.insert(0, "row" + "_" * ("row" in scores), frame.index)
    return scores
