"""One self-contained HTML page about a fit."""

import base64
import io
import warnings
from collections.abc import Callable
from importlib.metadata import version
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from .._utils.errors import InputError
from ..data.values import normalize_text
from ..model.forms import COVARIATES
from ..result import FittedEstimator, get_fit_result
from ..uncertainty.bootstrap import Stability
from . import findings
from .analysis import Analysis, build_tables
from .display import format_table
from .methods import describe_methods, format_call
from .notes import list_notes, list_warnings
from .plots.full_graph import plot_graph
from .plots.latent_graph import plot_lambda
from .plots.matrices import plot_gamma, plot_stability
from .plots.scores import plot_scores
from .summary import truncate_entries

ROWS_PER_FIGURE = 50  # of a matrix: one printed page
MAX_DRAWN_ITEMS = 300
MAX_OVERVIEW_EDGES = 30  # a much denser Λ is first drawn with its strongest edges alone


class Figures(NamedTuple):
    """The data URLs of each figure's parts."""

    latent_graph: list[str]
    full_graph: list[str]
    gamma: list[str]
    scores: list[str]
    stability: list[str]


def _render_figure(plot: Callable[..., Any], subject: Any, **options: Any) -> str:
    """A data URL. As an image, the SVG can run nothing; its text is left to the browser's fonts."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure, svg = Figure(layout="constrained"), io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "blcm"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plot(subject, figure, **options)
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None}, bbox_inches="tight")
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _render_matrix(plot: Callable[..., Any], subject: Any, row_count: int) -> list[str]:
    parts = np.array_split(range(row_count), ceil(row_count / ROWS_PER_FIGURE))
    return [_render_figure(plot, subject, rows=slice(part[0], part[-1] + 1)) for part in parts]


def _render_figures(estimator: FittedEstimator, stability: Stability | None) -> Figures:
    result = estimator.result_
    n_items, n_latents = len(result.items), len(result.latents)
    has_matrices = n_latents and n_items <= MAX_DRAWN_ITEMS
    has_latent_edges = findings.describe_absent_graph(result) is None or result.model.forms[n_items:, COVARIATES].any()
    edge_limits = (
        [MAX_OVERVIEW_EDGES, None] if sum(map(int.bit_count, result.model.dag)) > 1.5 * MAX_OVERVIEW_EDGES else [None]
    )
    return Figures(
        [_render_figure(plot_lambda, estimator, max_edges=limit) for limit in edge_limits if has_latent_edges],
        [_render_figure(plot_graph, estimator)] if n_latents and n_items <= ROWS_PER_FIGURE else [],
        _render_matrix(plot_gamma, estimator, n_items) if has_matrices else [],
        [_render_figure(plot_scores, estimator)] if len(result.discovery.scores) > 1 else [],
        _render_matrix(plot_stability, stability, n_items + n_latents) if has_matrices and stability else [],
    )


def render_page(estimator: FittedEstimator, analysis: Analysis, stability: Stability | None) -> str:
    import jinja2

    result = get_fit_result(estimator)
    if stability is not None and stability.gamma.shape != result.model.gamma.shape:
        raise InputError("stability belongs to another fit. Pass the result of bootstrap for this one.", "stability")
    stability = stability and stability.rename_latents(result.latents)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("blcm_plugin.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = environment.get_template("page.html").render(
        result=result,
        findings=findings,
        truncate_entries=truncate_entries,
        warnings=list_warnings(result, analysis.diagnosis),
        notes=list_notes(result),
        diagnosis=analysis.diagnosis,
        parameters=analysis.parameters,
        tables={
            name: format_table(name, table) for name, table in build_tables(result, analysis).items() if len(table)
        },
        stability=stability,
        figures=_render_figures(estimator, stability),
        methods=describe_methods(result, analysis.parameters.method),
        call=format_call(estimator),
        versions=", ".join(f"{name} {version(name)}" for name in ("blcm-plugin", "numpy", "numba", "scipy")),
    )
    return "".join(f"{line}\n" for line in map(normalize_text, page.split("\n")) if line)
