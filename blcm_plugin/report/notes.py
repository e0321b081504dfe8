"""What a reader should know before relying on a fit. The wording names no function or option."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from .._utils.text import format_count, format_list
from ..data.notes import describe_blanked_cells
from ..data.values import get_label_key
from ..diagnostics.diagnosis import Diagnosis
from ..effects.ordering import MIN_ARROW_CONFIDENCE
from ..identifiability.ambiguity import list_unidentified_latents
from ..result import FitResult
from ..search.settings import ANY_TYPE
from ..uncertainty.quantities import compute_correlations, compute_latent_correlations

MIN_OMITTED_CONFIDENCE = 0.1  # of an absent edge, to be mentioned
SCORE_TOLERANCE = 5.0  # in log-likelihood; another K this close is mentioned
MIN_OVERLAP = 0.6  # of two discrete latents' children and effects, to suggest one continuous latent
MIN_COLLINEARITY = 0.85  # the customary limit of discriminant validity
MIN_DISPERSION = 1.05  # to be mentioned


def _is_overlapping(result: FitResult, a: int, b: int) -> bool:
    children, shifts = result.model.gamma[:, [a, b]].T, result.edges.shift[: len(result.items), [a, b]].T
    return bool(
        result.model.latent_levels[[a, b]].all()
        and children[0] @ children[1] >= MIN_OVERLAP * max(3, int(children.sum(axis=1).min()))
        and abs(shifts[0] @ shifts[1]) > MIN_OVERLAP * np.linalg.norm(shifts, axis=1).prod()
    )


def _describe_continuity(result: FitResult) -> Iterator[str]:
    found, names = result.discovery, result.latents
    threshold = result.settings.config.min_continuity
    if continuous := [
        f"{name} (z = {z:.1f})" for name, z in zip(names, found.continuity, strict=False) if z > threshold
    ]:
        yield (
            f"Another latent type may fit better: the items still covary within the classes of "
            f"{format_list(continuous)}. Compare with a fit of continuous latents."
        )
    if found.continuity or result.settings.latent_types == ANY_TYPE:  # the types were tested or selected
        return
    pairs = combinations(range(len(names)), 2)
    if overlapping := [f"({names[a]}, {names[b]})" for a, b in pairs if _is_overlapping(result, a, b)]:
        yield (
            f"Some discrete latents affect mostly the same items in the same direction: {format_list(overlapping, 4)}. "
            "They may be thresholds of one continuous latent, and an edge between them is then not causal."
        )


def _describe_unidentified(result: FitResult) -> Iterator[str]:
    found, names = result.discovery, result.latents
    if unclear := [names[k] for k in list_unidentified_latents(result.certificate)]:
        yield (
            f"The data do not identify {format_list(unclear)}, so neither the presence nor the absence of "
            "an edge there is identified."
        )
    if unobserved := [f"({names[a]}, {names[b]})" for a, b in found.unidentified_pairs]:
        yield f"No row measures both latents of {format_list(unobserved)}, so their dependence is not identified."


def _describe_collinearity(result: FitResult) -> Iterator[str]:
    correlations, names = compute_correlations(result.support), result.latents
    is_ordered = result.model.latent_levels <= 2
    is_collinear = (np.abs(correlations) > MIN_COLLINEARITY) & np.outer(is_ordered, is_ordered) & ~result.unidentified
    if pairs := np.argwhere(np.triu(is_collinear, 1)).tolist():
        correlations = compute_latent_correlations(result)  # as the tables give them
        listed = format_list(f"{names[a]} and {names[b]} (r = {correlations[a, b]:.2f})" for a, b in pairs)
        yield (
            f"Some latents are nearly collinear: {listed}. They may measure one construct. Their separate edges to "
            "other latents are uncertain, and so is an effect of one that is adjusted for the other."
        )


def _describe_precision(result: FitResult) -> Iterator[str]:
    cpdag, arrows = result.discovery.cpdag, result.confidence[1]
    if count := int(((cpdag > cpdag.T) & (arrows < MIN_ARROW_CONFIDENCE)).sum()):
        yield (
            f"The direction of {format_count(count, 'arrow')} has a probability below {MIN_ARROW_CONFIDENCE}. "
            "Read such an edge as undirected, as the effects do."
        )
    parameter_count = result.model.count_parameters(result.schema.is_unordered)
    if result.latents and parameter_count > result.n_rows:
        yield (
            f"The model has more parameters ({parameter_count:,}) than rows ({result.n_rows:,.0f}). "
            "Its structure and standard errors are unreliable; the bootstrap shows what is stable."
        )


def _describe_search(result: FitResult) -> Iterator[str]:
    found, names, searched = result.discovery, result.latents, result.settings.n_latents
    size, confidence = len(names), result.confidence[0]
    omitted = np.argwhere(np.triu((confidence > MIN_OMITTED_CONFIDENCE) & (found.cpdag + found.cpdag.T == 0), 1))
    if edges := sorted(omitted.tolist(), key=lambda pair: -confidence[*pair]):
        listed = format_list(f"{names[a]} — {names[b]} ({confidence[a, b]:.2f})" for a, b in edges)
        yield f"Edges that are not in the graph but have some support (confidence): {listed}."
    threshold = found.scores[size] - SCORE_TOLERANCE
    if rivals := [k for k, score in found.scores.items() if k != size and k in searched and score > threshold]:
        yield f"K = {format_list(rivals)} has a penalized log-likelihood within {SCORE_TOLERANCE:.0f} of the best."
    if size > 1 and len(searched) > 1 and size == searched[-1]:
        yield f"K = {size} is the largest number that was allowed, so there may be more latents."
    if size > 1 and found.n_starts > 1 and found.n_best_starts < 2 and result.settings.gamma is None:
        yield (
            f"The objective has several local optima: {found.n_best_starts} of {found.n_starts} independent starts "
            "reached the best. Another seed may give another model; the bootstrap shows what is stable."
        )
    if found.extremity > 0:
        yield (
            f"Extreme responding was detected across scales (mean residual correlation {found.extremity:.2f} between "
            "extreme answers to unrelated items). It is not modelled as a latent."
        )
    if found.dispersion > MIN_DISPERSION:
        yield (
            f"The model is approximate, so the penalties were scaled by a dispersion of {found.dispersion:.1f}: "
            "edges and latents that are small compared with the misfit are left out."
        )
    if result.survey_labels:
        yield f"The design effect of the {format_list(result.survey_labels)} is {result.design_effect:.2f}."
    if not found.converged:
        yield "EM had not converged when it stopped."


def _describe_columns(result: FitResult) -> Iterator[str]:
    columns, parent_counts = result.schema.columns, result.model.gamma.sum(axis=1)
    groups = {
        "Ignored": [f"{c.name} ({c.note})" if c.note else c.name for c in columns if c.kind == "ignored"],
        "Items with no latent parent": [
            c.name
            for c, parent_count in zip(columns, parent_counts, strict=True)
            if not parent_count and c.kind != "ignored" and result.latents
        ],
        "Signs count the second label as high": [
            f"{c.name} ({c.labels[0]} < {c.labels[1]})"
            for c in (*columns, *(member.column for member in result.schema.covariates.members))
            if c.kind == "binary" and c.labels and get_label_key(c.labels[1]) not in ("1", "yes", "y", "checked")
        ],
        "Read as unordered, so without a sign (an order can be declared)": [
            c.name for c in columns if c.kind == "unordered"
        ],
    }
    yield from (f"{title}: {format_list(names)}." for title, names in groups.items() if names)


def list_warnings(result: FitResult, diagnosis: Diagnosis | None) -> list[str]:
    """The notes that bear on the meaning of the latents. A refit with other types supersedes the screening test."""
    is_compared = diagnosis is not None and len(diagnosis.type_comparison) > 1
    return [
        *([] if is_compared else _describe_continuity(result)),
        *_describe_unidentified(result),
        *_describe_collinearity(result),
        *_describe_precision(result),
    ]


def list_notes(result: FitResult) -> list[str]:
    return [
        *_describe_search(result),
        *result.schema.notes,
        *_describe_columns(result),
        *describe_blanked_cells(result.schema.columns),
    ]
