"""Convert between a fitted estimator and the body of a saved model."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._utils.arrays import Floats, list_members
from ..data.dataset import SCORE_COUNT
from ..data.declarations import resolve_item_types
from ..data.gamma import build_default_names
from ..data.values import normalize_label
from ..estimator.discovery import BLCMDiscovery
from ..estimator.structure import TYPE_CODES
from ..estimator.tails import build_tail_scores, list_binned_items
from ..graphs.export import build_background_knowledge
from ..model.forms import COVARIATES, DESIGN, DESIGN_NAMES, GATE_CELL, ITEM_PARENTS, RANK, TABULATED
from ..model.model import Model, build_model
from ..result import FitResult, get_fit_result
from ..search.discovery import Discovery
from ..search.observed_parents import ItemEdge
from ..search.settings import Settings
from .format import SavedDiscovery, SavedModel, SavedNode, SavedSettings

_RESULT_FIELDS = (
    "latents",
    "n_rows",
    "seed",
    "weighting",
    "weight_type",
    "row_count",
    "survey_labels",
    "design_effect",
)
_MATRIX_DTYPES = {
    "cpdag": np.int64,
    "edge_confidence": float,
    "arrow_confidence": float,
    "gamma": float,
    "forbidden": bool,
    "required": bool,
    "knowledge": bool,
}


def _get_attributes(source: object, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _to_builtins(value: Any) -> Any:
    """Return `value` in the types of JSON. NaN becomes None, and a range its first and last element."""
    match value:
        case np.ndarray() | np.generic():
            return _to_builtins(value.tolist())
        case Mapping():
            return {str(key): _to_builtins(entry) for key, entry in value.items()}
        case list() | tuple():
            return [_to_builtins(entry) for entry in value]
        case range():
            return [value[0], value[-1]]
        case _ if is_dataclass(value):
            return _to_builtins(_get_attributes(value, (field.name for field in fields(value))))
    return None if value != value else value


def _export_node(model: Model, node: int) -> dict[str, Any]:
    form = model.forms[node]
    return {
        "level_count": model.level_counts[node],
        "parents": model.get_parents(node),
        "design": DESIGN_NAMES[form[DESIGN]],
        "rank": form[RANK],
        "gate_cell": form[GATE_CELL],
        "tabulated": bool(form[TABULATED]),
        "covariates": list_members(form[COVARIATES]),
        "item_parents": [field - 1 for field in form[ITEM_PARENTS:] if field],
        "coefficients": model.get_coefficients(node),
    }


def _export_parameters(estimator: BLCMDiscovery) -> dict[str, Any]:
    result, latent_types = estimator.result_, estimator.latent_types
    if not isinstance(latent_types, str | int):  # a dict's keys may be outdated by rename_latents
        type_names = {code: name for name, code in TYPE_CODES.items()}
        codes = np.broadcast_to(result.settings.latent_types, len(result.latents)).tolist()
        latent_types = [type_names.get(code, code) for code in codes]
    searched, is_auto = result.settings.n_latents, isinstance(estimator.n_latents, str)
    item_types = {
        name: kind if isinstance(kind, str) else list(map(normalize_label, kind))
        for name, kind in resolve_item_types(estimator.item_types, result.schema.input_names).items()
    }
    return {
        "n_latents": "auto" if is_auto else searched[0] if len(searched) == 1 else searched,
        "latent_types": latent_types,
        "item_types": item_types or None,
        "weight_type": estimator.weight_type,
    }


def export_estimator(estimator: BLCMDiscovery) -> dict[str, Any]:
    """Return the body that `SavedModel` describes."""
    result = get_fit_result(estimator)
    refitted = [] if estimator.tail_model_ is result.model else list_binned_items(result.model, result.schema)
    body = {
        "table": result.schema,
        "nodes": [_export_node(result.model, node) for node in range(len(result.model.forms))],
        "tail_nodes": {item: _export_node(estimator.tail_model_, item) for item in refitted},
        "level_scores": result.model.scores,
        "discovery": _get_attributes(result.discovery, SavedDiscovery.model_fields),
        "settings": _get_attributes(result.settings, SavedSettings.model_fields),
        "parameters": _export_parameters(estimator),
        "named_columns": hasattr(estimator, "feature_names_in_"),
    }
    return _to_builtins(_get_attributes(result, _RESULT_FIELDS) | body)


def _restore_arrays(record: SavedDiscovery | SavedSettings, latent_count: int) -> dict[str, Any]:
    values = dict(record)
    for name, dtype in _MATRIX_DTYPES.items():
        if values.get(name) is not None:
            array = np.array(values[name], dtype)
            values[name] = array if latent_count else array.reshape(*array.shape, 0)
    return values


def _build_model(nodes: list[SavedNode], item_count: int, scores: Floats) -> Model:
    levels, forms = np.array([node.level_count for node in nodes]), np.array([node.build_form() for node in nodes])
    coefficients = [np.array(node.coefficients) for node in nodes]
    return build_model(levels[:item_count], levels[item_count:], forms, scores, coefficients)


def _build_result(saved: SavedModel) -> FitResult:
    scores = np.array(saved.level_scores or np.zeros((saved.table.level_counts.sum(), 2 * SCORE_COUNT)))
    model = _build_model(saved.nodes, len(saved.table.columns), scores)
    found, settings = (_restore_arrays(record, model.n_latents) for record in (saved.discovery, saved.settings))
    found["item_edges"] = tuple(map(ItemEdge._make, saved.discovery.item_edges))
    found["knowledge"] = saved.discovery.knowledge and tuple(found["knowledge"])
    settings["n_latents"] = range(saved.settings.n_latents[0], saved.settings.n_latents[1] + 1)
    result = FitResult(
        saved.table, Settings(**settings), Discovery(model, **found), **_get_attributes(saved, _RESULT_FIELDS)
    )
    if saved.level_scores is None:  # tables do not depend on the scores, but diagnostics and refits do
        model = model._replace(scores=result.simulated_dataset.scores)
        result = replace(result, discovery=replace(result.discovery, model=model))
    return result


def build_estimator(saved: SavedModel) -> BLCMDiscovery:
    """Return the fitted estimator, with parameters that repeat its fit."""
    result = _build_result(saved)
    settings, schema, knowledge = result.settings, result.schema, result.discovery.knowledge
    latents = build_default_names(len(result.latents)) if settings.gamma is None else result.latents
    item_pairs = [(schema.names[parent], schema.names[child]) for parent, child in settings.item_edges or ()]
    estimator = BLCMDiscovery(
        **dict(saved.parameters),
        **_get_attributes(settings, ("revise", "item_model", "latent_model", "monotone")),
        item_edges="auto" if settings.item_edges is None else item_pairs or False,
        prerequisites=[(latents[a], latents[b]) for a, b in settings.prerequisites] or None,
        covariates=list(schema.covariates.names) or None,
        gamma=None if settings.gamma is None else pd.DataFrame(settings.gamma, schema.names, latents),
        background_knowledge=None if knowledge is None else build_background_knowledge(*knowledge, latents),
        missing_values={name: list(values) for name, values in schema.missing_values.items()} or None,
        random_state=result.seed,
    )
    estimator.result_ = result
    if saved.tail_nodes:
        nodes = [saved.tail_nodes.get(index, node) for index, node in enumerate(saved.nodes)]
        scores = build_tail_scores(result.model, saved.tail_nodes)
        estimator.tail_model_ = _build_model(nodes, result.model.n_items, scores)
    if saved.named_columns:
        estimator.feature_names_in_ = np.array(schema.input_names, object)
    return estimator
