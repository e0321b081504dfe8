"""From an encoded dataset to a labeled model: the outline of a fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._utils.arrays import Bools, Floats, Ints
from ..data.dataset import EncodedDataset
from ..data.layout import Layout, canonicalize_layout
from ..model.forms import PARENTS
from ..model.hierarchy import Prerequisites
from ..model.labels import permute_latents, restore_layout
from ..model.model import Model
from .completion import select_latent_graph
from .confidence import compute_confidence
from .gaussian_dag import GaussianScores
from .labeling import Style, find_rating_items, label_latents, measure_extremity
from .linkage import find_unobserved_pairs
from .measurement import search_measurement_model, shift_scores
from .named_models import impose_named_structure
from .neighbors import compute_latent_cpdag
from .observed_parents import ItemEdge, describe_item_edge, nominate_item_edges
from .refinement import Neighborhood, toggle_entry
from .residuals import Residuals
from .settings import Settings
from .structural_em import StructuralEM


@dataclass(frozen=True, eq=False)
class Discovery:
    model: Model
    cpdag: Ints
    edge_confidence: Floats
    arrow_confidence: Floats
    scores: dict[int, float]  # the best score for each K tried with the model's types
    n_starts: int  # independent starts with the chosen K
    n_best_starts: int
    converged: bool
    revisions: tuple[tuple[int, int, float], ...] = ()  # item, latent, and the score that the change gains
    knowledge: tuple[Bools, Bools] | None = None  # the forbidden and the required latent edges
    item_edges: tuple[ItemEdge, ...] = ()
    styles: tuple[Style | None, ...] = ()  # for each latent, or empty
    continuity: tuple[float, ...] = ()  # for each latent of a given gamma, the z-score of its being continuous
    extremity: float = 0.0  # see `measure_extremity`
    unidentified_pairs: tuple[tuple[int, int], ...] = ()  # of latents, whose dependence no row shows
    dispersion: float = 1.0  # by which the penalties were scaled


def discover(
    dataset: EncodedDataset,
    settings: Settings,
    rng: np.random.Generator,
    get_knowledge: Callable[[int], tuple[Bools, Bools]] | None = None,
    report: Callable[[int], None] = lambda _: None,
) -> Discovery:
    """`get_knowledge` gives the forbidden and the required edges among K latents in their final order."""
    canonical, layout = canonicalize_layout(dataset)
    search_settings = _apply_layout(settings, layout)
    refined, scores, start_counts = search_measurement_model(
        canonical, search_settings, layout.directions * find_rating_items(canonical), rng, report
    )
    restored = restore_layout(refined.fit.model, layout)
    order, level_orders, styles = label_latents(restored, dataset, settings, refined.em.settings.monotone)

    knowledge = None if get_knowledge is None else get_knowledge(len(order))
    prerequisites = [(int(order[a]), int(order[b])) for a, b in settings.prerequisites]
    constraints = _constrain_latent_graph(knowledge, order, styles, prerequisites)
    measured = refined
    if refined.rivals is None or constraints:
        refined = select_latent_graph(
            refined.em.replace_settings(**constraints), refined.fit, refined.rivals is not None
        )
    if prerequisites or {"dina", "dino"} & {*settings.list_item_models(dataset.n_items)}:
        refined, level_orders = (
            impose_named_structure(refined, level_orders, prerequisites),
            [*map(np.sort, level_orders)],
        )
    em, fit, rivals = refined
    restored = restored if refined is measured else restore_layout(fit.model, layout)

    latent_forms = fit.model.forms[dataset.n_items :]
    cpdag = compute_latent_cpdag(latent_forms, em.settings)
    local_scores = GaussianScores(em, measured.fit) if measured.rivals is None else Neighborhood(em, fit)
    edge_confidence, arrow_confidence = compute_confidence(
        em, latent_forms[:, PARENTS], cpdag, rivals or [], local_scores
    )
    residuals = Residuals.from_model(fit.model, canonical, settings.config.residual_rows, rng)
    given = search_settings.gamma if settings.revise else None
    changed = [] if given is None else np.argwhere(np.abs(given - fit.model.gamma) == 1).tolist()
    is_screened = settings.gamma is not None and fit.model.is_binary
    return Discovery(
        permute_latents(restored, order, [level_orders[k] for k in order]),
        cpdag[order][:, order],
        edge_confidence[order][:, order],
        arrow_confidence[order][:, order],
        shift_scores(scores, fit.model.n_latents, fit.score),
        *start_counts,
        fit.converged,
        revisions=tuple((int(layout.items[j]), k, fit.score - toggle_entry(em, fit, j, k).score) for j, k in changed),
        knowledge=knowledge,
        item_edges=_list_item_edges(em, residuals, layout),
        styles=tuple(styles[k] for k in order),
        continuity=tuple(residuals.measure_continuity(residuals.compute_loadings()).tolist()) if is_screened else (),
        extremity=measure_extremity(residuals),
        unidentified_pairs=find_unobserved_pairs(canonical, fit.model.gamma[:, order]),
        dispersion=em.settings.dispersion,
    )


def _apply_layout(settings: Settings, layout: Layout) -> Settings:
    """The settings for the search: in the canonical layout, and without what needs the latents' labels."""
    indices = np.argsort(layout.items).tolist()
    return replace(
        settings,
        gamma=None if settings.gamma is None else settings.gamma[layout.items],
        item_model=settings.item_model
        if isinstance(settings.item_model, str)
        else tuple(settings.item_model[j] for j in layout.items),
        item_edges=settings.item_edges
        and tuple((indices[parent], indices[child]) for parent, child in settings.item_edges),
        prerequisites=(),
    )


def _constrain_latent_graph(
    knowledge: tuple[Bools, Bools] | None, order: Ints, styles: list[Style | None], prerequisites: Prerequisites
) -> dict[str, Bools]:
    """The settings for the user's knowledge and prerequisites, with response styles kept out of the graph."""
    is_style, indices = (
        np.array([style is not None for style in styles], bool),
        np.ix_(order.argsort(), order.argsort()),
    )
    if knowledge is None and not is_style.any() and not prerequisites:
        return {}
    forbidden, required = (
        np.zeros((2, len(order), len(order)), bool) if knowledge is None else (edges[indices] for edges in knowledge)
    )
    for pair in prerequisites:
        required[pair] = True
    return {"forbidden": (forbidden | is_style | is_style[:, None]) & ~required, "required": required}


def _list_item_edges(em: StructuralEM, residuals: Residuals, layout: Layout) -> tuple[ItemEdge, ...]:
    """The model's item edges. Where gamma rules them out, those that the residuals show."""
    settings, edges = em.settings, residuals.model.item_edges
    is_fitted = settings.item_edges is not None or settings.learns_item_edges
    described = [
        describe_item_edge(residuals, *pair, settings, is_fitted)
        for pair in (edges if is_fitted else nominate_item_edges(em, residuals, settings.dispersion, 1.0))
    ]
    signs = layout.directions.tolist()
    return tuple(
        edge._replace(
            parent=int(layout.items[edge.parent]),
            child=int(layout.items[edge.child]),
            correlation=edge.correlation * signs[edge.parent] * signs[edge.child],
        )
        for edge in sorted(described, key=lambda edge: -abs(edge.correlation))
    )
