"""A fit as text."""

import textwrap
from collections.abc import Iterable, Sequence

import pandas as pd

from .._utils.text import LINE_WIDTH, format_bullets, format_html
from ..data.values import normalize_text
from ..diagnostics.diagnosis import Diagnosis
from ..edge_tables import list_lambda_edges, list_revisions
from ..result import FitResult
from . import findings
from .notes import list_notes, list_warnings

MAX_PRIMARY_ITEMS = 20  # listed for each latent
MAX_SECONDARY_ITEMS = 5
MAX_EDGES = 20  # listed in each section
_NO_BREAK = "\x00"  # stands for the spaces within an entry while wrapping; no normalized text holds it


class Summary(str):
    """Text that is displayed verbatim in a terminal, and with its tables in a notebook."""

    tables: tuple[pd.DataFrame, ...] = ()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return format_html(self, self.tables)


def truncate_entries(entries: Sequence[str], max_count: int) -> list[str]:
    """The first `max_count` entries, and then the count of the others."""
    return [*entries[:max_count], f"and {len(entries) - max_count} more"] if entries[max_count + 1 :] else [*entries]


def _wrap_entries(entries: Sequence[str], max_count: int, indent: int, prefix: str = "") -> list[str]:
    text = ", ".join(normalize_text(entry).replace(" ", _NO_BREAK) for entry in truncate_entries(entries, max_count))
    lines = textwrap.wrap(text and prefix + text, LINE_WIDTH - indent, break_long_words=False, break_on_hyphens=False)
    return [" " * indent + line.replace(_NO_BREAK, " ") for line in lines]


def _align_columns(rows: Iterable[Sequence[str]]) -> list[str]:
    """The first MAX_EDGES rows after the header, as an indented table."""
    cells = [list(map(normalize_text, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells[: MAX_EDGES + 2], strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]
    return [f"  {line}" for line in truncate_entries(lines, MAX_EDGES + 1)]


def _format_latents(result: FitResult) -> list[str]:
    lines = []
    for row in findings.build_latent_table(result).itertuples():
        lines.append(f"  {normalize_text(row.Index)}: {row.distribution}, {row.precision}")
        lines += _wrap_entries(row.primary, MAX_PRIMARY_ITEMS, 6)
        lines += _wrap_entries(row.secondary, MAX_SECONDARY_ITEMS, 6, "secondary: ")
    return lines


def _format_graph(result: FitResult) -> list[str]:
    if reason := findings.describe_absent_graph(result):
        return [f"  {reason}"]
    table = findings.build_graph_table(result)
    table = table.loc[:, (table != "").any()]
    return _align_columns([list(table), *table.to_numpy()])


def _format_revisions(result: FitResult) -> list[str]:
    revisions = list_revisions(result).itertuples()
    rows = [(f"{row.change} {row.latent} → {row.item}", f"{row.evidence:.1f}") for row in revisions]
    return _align_columns([("change", "gain in penalized log-likelihood"), *rows]) if rows else []


def build_summary(result: FitResult, diagnosis: Diagnosis | None) -> Summary:
    observed_edges = findings.group_observed_edges(result)
    notes = [
        *list_warnings(result, diagnosis),
        *list_notes(result),
        *[findings.define_strength(result)] * bool(result.latents),
    ]
    sections = {
        "Latents and their items (signed edge strength)": _format_latents(result),
        "Latent graph (— is an edge whose direction the data do not determine)": (
            _format_graph(result) if len(result.latents) > 1 else []
        ),
        **{title: _wrap_entries(edges, MAX_EDGES, 2) for title, edges in observed_edges.items()},
        "Changes to the given Γ": _format_revisions(result),
        "Fit": format_bullets(map(normalize_text, [] if diagnosis is None else diagnosis.list_sentences())),
        "Notes": format_bullets(map(normalize_text, notes)),
    }
    blocks = [findings.format_headline(result)]
    if result.latents:
        blocks[0] += f"\nIdentifiability: {findings.describe_identifiability(result)}."
    blocks += ["\n".join([title, *lines]) for title, lines in sections.items() if lines]
    summary = Summary("\n\n".join(blocks))
    summary.tables = (list_lambda_edges(result),)
    return summary
