"""The fitted model as a DoWhy graphical causal model."""

import warnings
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np
from dowhy import gcm
from dowhy.gcm.causal_models import PARENTS_DURING_FIT
from dowhy.gcm.fitting_sampling import fit_causal_model_of_target

from blcm_plugin._utils.arrays import build_mask
from blcm_plugin._utils.errors import DataWarning, InputError
from blcm_plugin._utils.text import format_list
from blcm_plugin.data.dataset import EncodedDataset
from blcm_plugin.effects.ordering import ORDER_HELP, Precedence, build_ordered_graph, build_precedence, parse_order
from blcm_plugin.estimation.maximization import change_forms
from blcm_plugin.inference.posterior import build_from_draws
from blcm_plugin.model.forms import COVARIATES, DESIGN, LINEAR, PARENTS, SATURATED, count_cells
from blcm_plugin.model.model import Model, build_latent_forms
from blcm_plugin.model.sampling import compute_support, create_generator, draw_codes, draw_states
from blcm_plugin.result import FitResult

from .mechanisms import CALIBRATION_ROWS, DiscreteCovariateMechanism, build_mechanism

SUPPORT_SIZE = 1 << 17
COVARIATE_ROWS = 20_000
MAX_SATURATED_CELLS = 32
MIN_CORRELATION_Z = 3.0  # of two covariates, for an edge between them


def build_gcm(result: FitResult, model: Model, order: Sequence[Any] | None) -> gcm.StructuralCausalModel:
    precedence = build_precedence(result, parse_order(result, order, result.schema.covariates.names))
    model, rng = _reorient_model(result, model, build_ordered_graph(precedence)), create_generator(result.seed)
    _warn_about_edges(result)
    causal_model = _build_covariate_model(precedence, rng)
    features = None if result.covariate_sample is None else result.covariate_sample[:, :CALIBRATION_ROWS]
    states = draw_states(model, CALIBRATION_ROWS, rng, features)
    codes = draw_codes(model, states, rng, features)
    causal_model.graph.add_nodes_from([*result.latents, *result.items])
    for node, name in enumerate([*result.items, *result.latents]):
        mechanism = build_mechanism(result, model, node)
        mechanism.calibrate_bins(states.astype(float), codes, features)
        causal_model.graph.add_edges_from((parent, name) for parent in mechanism.parent_names)
        causal_model.set_causal_mechanism(name, mechanism)
        causal_model.graph.nodes[name][PARENTS_DURING_FIT] = mechanism.parent_names
    return causal_model


def _warn_about_edges(result: FitResult) -> None:
    if unclear := [name for name, row in zip(result.latents, result.unidentified, strict=True) if row.any()]:
        message = f"Edges at {format_list(unclear)} are not identified, nor are interventions that pass them."
        warnings.warn(DataWarning(message), stacklevel=4)
    edges = [edge for edge in result.discovery.item_edges if edge.is_fitted and not edge.is_directed]
    if edges and result.settings.item_edges is None:
        arrows = format_list(f"{result.items[edge.parent]} → {result.items[edge.child]}" for edge in edges)
        message = (
            f"The data leave the direction of {arrows} open, so interventions on these items are not identified. "
            "Interventions on latents are not affected. Fit with item_edges to set the directions."
        )
        warnings.warn(DataWarning(message, "item_edges"), stacklevel=4)


def _reorient_model(result: FitResult, model: Model, graph: nx.DiGraph) -> Model:
    """The model with the latent parents of `graph`, refitted to its own distribution where they differ."""
    latents, covariates = result.latents, result.schema.covariates
    masks = dict(zip(covariates.names, covariates.masks, strict=True))
    parents = np.array(
        [build_mask(latents.index(p) for p in graph.pred[name] if p in latents) for name in latents], int
    )
    features = np.array([sum(masks.get(p, 0) for p in graph.pred[name]) for name in latents], int)
    forms, reoriented = model.forms.copy(), build_latent_forms(model.latent_levels, parents, features)
    for old, new in zip(forms[model.n_items :], reoriented, strict=True):
        if (old[[PARENTS, COVARIATES]] != new[[PARENTS, COVARIATES]]).any():
            is_small = not new[COVARIATES] or count_cells(new[PARENTS], model.latent_levels) <= MAX_SATURATED_CELLS
            old[:] = new
            old[DESIGN] = SATURATED if new[DESIGN] != LINEAR and is_small else new[DESIGN]
    if (forms == model.forms).all():
        return model
    states, weights, sample = compute_support(model, result.covariate_sample, SUPPORT_SIZE)
    codes, schema = np.zeros((model.n_items, len(states)), np.uint8), result.schema
    dataset = EncodedDataset(codes, SUPPORT_SIZE * weights, schema.level_counts, schema.is_unordered, sample)
    return change_forms(model, forms, build_from_draws(dataset, states[:, None]), refit_all=False)


def _build_covariate_model(precedence: Precedence, rng: np.random.Generator) -> gcm.StructuralCausalModel:
    """gcm's own mechanisms, fitted to a sample of the covariates' stored distribution."""
    result, covariates = precedence.result, precedence.result.schema.covariates
    graph, sample = nx.DiGraph({name: [] for name in covariates.names}), covariates.draw(COVARIATE_ROWS, rng)
    for (i, a), (j, b) in combinations(enumerate(covariates.names), 2):
        if precedence.precedes(a, b) or precedence.precedes(b, a):
            graph.add_edge(*((a, b) if precedence.precedes(a, b) else (b, a)))
        elif abs(covariates.correlation[i][j]) * np.sqrt(result.n_rows) > MIN_CORRELATION_Z:
            raise InputError(f"The data leave the direction of {a} — {b} open. {ORDER_HELP}", "order")
    causal_model = gcm.StructuralCausalModel(graph)
    for name, member in zip(covariates.names, covariates.members, strict=True):
        mechanism: Any = gcm.EmpiricalDistribution()
        if graph.pred[name] and member.column.kind in ("count", "continuous"):
            mechanism = gcm.AdditiveNoiseModel(gcm.ml.create_linear_regressor())
        elif graph.pred[name]:
            mechanism = DiscreteCovariateMechanism(member.column)
        causal_model.set_causal_mechanism(name, mechanism)
        fit_causal_model_of_target(causal_model, name, sample)
    return causal_model
