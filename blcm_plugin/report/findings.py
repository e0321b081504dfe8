"""The result of a fit as sentences and tables, shared by the text summary and the HTML page."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from .._utils.text import format_count, format_list
from ..diagnostics.classification import compute_accuracy
from ..edge_tables import list_covariate_edges, list_item_edges, list_lambda_edges
from ..model.forms import DESIGN, GATE
from ..result import FitResult

SIGN_MARKS = {1: "+", -1: "−", 0: "±"}
STRENGTH_DEFINITION = (
    "An edge's strength is the total variation distance by which the parent changes the child's distribution "
    "(a binary parent from 0 to 1, a continuous one from −1 to +1 SD), averaged over the child's other parents; for "
    "a binary child that is the change in probability. For a continuous latent child it is the regression "
    "coefficient in SD units. ± marks an edge without a sign."
)
GATE_DEFINITION = (
    '"Jointly" is the same distance for all parents of an AND or OR item together: 1 − slip − guess for a DINA item.'
)


def _measure_gates(result: FitResult) -> dict[int, float]:
    """The distance between the two distributions of each item that is a gate of several latents."""
    model = result.model
    is_gate = (model.forms[: model.n_items, DESIGN] == GATE) & (model.gamma.sum(axis=1) > 1)
    return {j: float(np.ptp(model.compute_table(j), axis=0).sum() / 2) for j in np.flatnonzero(is_gate).tolist()}


def define_strength(result: FitResult) -> str:
    return f"{STRENGTH_DEFINITION} {GATE_DEFINITION}" if _measure_gates(result) else STRENGTH_DEFINITION


def format_strength(strength: float, sign: int) -> str:
    return f"{SIGN_MARKS[sign]}{strength:.2f}"


def format_probability(value: float) -> str:
    """Two decimals, which never round to certainty.

    >>> format_probability(0.9991), format_probability(0.5), format_probability(0.001)
    ('> 0.99', '0.50', '< 0.01')
    """
    return "> 0.99" if value > 0.99 else "< 0.01" if value < 0.01 else f"{value:.2f}"


def describe_sample(result: FitResult) -> str:
    items, size = format_count(int((result.schema.level_counts > 1).sum()), "item"), f"{result.n_rows:,.0f}"
    if result.weighting is None:
        return f"{items} and {result.row_count or result.n_rows:,.0f} rows"
    rows = "rows" if result.row_count is None else f"{result.row_count:,} rows"
    total = f"effective sample size {size}" if result.weighting == "survey" else f"{size} respondents"
    return f"{items} and {rows} with {result.weighting} weights ({total})"


def describe_latent_counts(result: FitResult) -> str:
    counts = Counter(result.model.latent_types).most_common()
    types = format_list(f"{count} {latent_type}" for latent_type, count in counts)
    return f"{types} latent{'s' * (len(result.latents) > 1)}"


def format_headline(result: FitResult) -> str:
    is_searched = len(result.settings.n_latents) > 1
    verb = "found in" if is_searched else "fitted to"
    if not result.latents:
        is_independent = is_searched and not result.model.has_observed_parents
        reason = f": {result.schema.describe_independence()}" if is_independent else ""
        return f"No latent was {verb} {describe_sample(result)}{reason}."
    styles = ""
    if len(result.styles) == 1:
        styles = " One is a response style."
    elif result.styles:
        styles = f" {len(result.styles)} are response styles."
    return f"{describe_latent_counts(result)} {verb} {describe_sample(result)}.{styles}"


def _describe_distribution(result: FitResult, k: int) -> str:
    level_count, support = result.model.latent_levels[k], result.support
    if level_count > 2:
        proportions = np.bincount(support.states[:, k].astype(int), support.weights, level_count)
        return f"categorical, class proportions {' / '.join(f'{value:.2f}' for value in proportions)}"
    return f"binary, prevalence {result.prevalence[k]:.2f}" if level_count else "continuous"


def build_latent_table(result: FitResult) -> pd.DataFrame:
    """For each latent, its distribution, its precision, and its children as text, strongest first.

    `primary` lists the items of which it is the strongest parent, and `secondary` its other children.
    """
    model, rows = result.model, []
    strength, gates = result.edges.strength[: model.n_items], _measure_gates(result)
    accuracy = compute_accuracy(result) if model.latent_levels.any() else None
    for k in range(model.n_latents):
        children = [j for j in np.argsort(-strength[:, k], kind="stable") if model.gamma[j, k]]
        groups: dict[bool, list[str]] = {True: [], False: []}
        for j in children:
            label = f"{result.items[j]} {format_strength(strength[j, k], result.signs[j, k])}"
            label += f" (jointly {gates[j]:.2f})" if j in gates else ""
            groups[bool(strength[j, k] == strength[j].max())].append(label)
        style = f" response style ({result.styles[k]})" if k in result.styles else ""
        precision = (
            f"classification accuracy {accuracy[k]:.2f}"
            if accuracy is not None and model.latent_levels[k]
            else f"reliability {result.reliabilities[k]:.2f}"
        )
        kind = _describe_distribution(result, k)
        rows.append((f"{style.strip()}, {kind}" if style else kind, precision, groups[True], groups[False]))
    return pd.DataFrame(rows, result.latents, ["distribution", "precision", "primary", "secondary"])


def format_edge(edge: Any) -> str:
    return f"{edge.source} {'→' if getattr(edge, 'directed', True) else '—'} {edge.target}"


def _describe_confidence(value: float, is_imposed: bool, is_identified: bool) -> str:
    if is_imposed or not is_identified:
        return "imposed" if is_imposed else "not identified"
    return "not computed" if np.isnan(value) else format_probability(value)


def build_graph_table(result: FitResult) -> pd.DataFrame:
    """The edges of Λ as text, strongest first."""
    rows = [
        (
            format_edge(edge),
            format_strength(edge.strength, edge.sign),
            _describe_confidence(edge.confidence, edge.imposed, edge.identified),
            _describe_confidence(edge.arrow_confidence, edge.arrow_imposed, edge.identified) if edge.directed else "",
        )
        for edge in list_lambda_edges(result).sort_values("strength", ascending=False, kind="stable").itertuples()
    ]
    return pd.DataFrame(rows, columns=["edge", "strength", "confidence", "direction"])


def describe_absent_graph(result: FitResult) -> str | None:
    """Why there are no edges between latents to show, or None if there are some."""
    if result.settings.latent_model == "saturated":
        return "Not searched: the latent distribution is saturated, so every latent may depend on every other."
    if result.discovery.cpdag.any():
        return None
    if result.unidentified.any() or result.schema.disjoint_pair_count:
        return "No edge was found, but the data cannot show every edge; see the notes."
    return "No edge was found: the latents look independent."


def group_observed_edges(result: FitResult) -> dict[str, list[str]]:
    """The edges from items and covariates as text, under a title for each kind that occurs."""
    items, covariates = list_item_edges(result), list_covariate_edges(result)
    is_fitted, is_direct = items.fitted.astype(bool), covariates.target_role == "item"
    groups = {
        "Edges between items (residual correlation)": items[is_fitted],
        "Local dependence that is not in the model (residual correlation)": items[~is_fitted],
        "Edges from covariates to latents": covariates[~is_direct],
        "Edges from covariates directly to items (differential item functioning)": covariates[is_direct],
    }
    return {
        title: [f"{format_edge(edge)} {format_strength(edge.strength, edge.sign)}" for edge in edges.itertuples()]
        for title, edges in groups.items()
        if len(edges)
    }


def describe_identifiability(result: FitResult) -> str:
    certificate = result.certificate
    if certificate.caveats and certificate.verdict == "identifiable":
        return f"identifiable, with {format_count(len(certificate.caveats), 'caveat')} in its certificate"
    return certificate.verdict
