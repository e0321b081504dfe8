"""Choose the DAG over the latents from local scores."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from .._utils.arrays import Floats, Ints, build_mask, count_bits, list_bits, list_members, unpack
from .._utils.compilation import as_int, kernel
from ..inference.posterior import Posterior, build_table_statistics, tabulate_node
from ..model.design import enumerate_cells
from ..model.forms import FORM_SIZE, PARENTS, count_cells
from ..model.model import Model
from .forms import choose_form
from .orders import select_parent_sets
from .settings import Constraints

MAX_LATENT_PARENTS = 4  # in a model of tables, besides required ones
MAX_CANDIDATES = 7  # possible parents kept for each latent, so up to K = 8 none is left out


class SubsetScorer(Protocol):
    def __call__(self, latent: int, candidates: int, forms: Ints) -> Floats:
        """Score each subset of `candidates` as the parents, in increasing order of the mask, and fill `forms`."""


@kernel
def score_table_subsets(
    posterior: Posterior, model: Model, constraints: Constraints, node: int, candidates: int, forms: Ints
) -> Floats:
    """A `SubsetScorer` for tables: -inf where a part of the subset scores as well."""
    latent_levels, latents = model.level_counts[model.n_items :], list_bits(candidates)
    joint, cells = (
        tabulate_node(posterior, model, node, candidates, as_int(0)),
        enumerate_cells(candidates, latent_levels),
    )
    values, best_within = np.full(1 << len(latents), -np.inf), np.full(1 << len(latents), -np.inf)
    required, parents, indices = constraints.required[node], 0, np.empty(cells.shape[1])
    for subset in range(len(values)):
        for bit in range(len(latents)):
            if subset >> bit & 1:
                best_within[subset] = max(best_within[subset], best_within[subset ^ 1 << bit])
        if parents & required == required and count_bits(parents & ~required) <= MAX_LATENT_PARENTS:
            counts = np.zeros((len(joint), count_cells(parents, latent_levels)))
            for cell in range(len(indices)):
                indices[cell] = 0
            for bit in range(len(latents) - 1, -1, -1):
                radix = latent_levels[latents[bit]]
                for cell in range(len(indices) * (subset >> bit & 1)):
                    indices[cell] = indices[cell] * radix + cells[bit, cell]
            for level in range(len(joint)):
                for cell in range(len(indices)):
                    counts[level, np.uint32(indices[cell])] += joint[level, cell, 0]
            forms[subset, PARENTS] = parents
            statistics = build_table_statistics(counts, parents, latent_levels)
            score = choose_form(statistics, model, constraints, node, forms[subset], best_within[subset])
            if score > best_within[subset]:
                values[subset] = best_within[subset] = score
        parents = (parents - candidates) & candidates
    return values


def select_dag(
    score_subsets: SubsetScorer, get_covariance: Callable[[], Floats], allowed: Ints, required: Ints, present: Ints
) -> Ints:
    """The latents' best forms. The masks of their `present` parents always stay candidates."""
    n_latents, candidates = len(allowed), allowed.tolist()
    if n_latents > MAX_CANDIDATES + 1:
        candidates = _choose_candidates(get_covariance() + 1e-6 * np.eye(n_latents), candidates, required, present)
    width = 1 + (1 << max(mask.bit_count() for mask in candidates))
    forms, values = np.zeros((n_latents, width, FORM_SIZE), np.int64), np.full((n_latents, width), -np.inf)
    for k, mask in enumerate(candidates):
        values[k, : 1 << mask.bit_count()] = score_subsets(k, mask, forms[k])
    values[:, -1] = -1e12
    ranks = np.arange(n_latents)[:, None], np.argsort(-values, axis=1, kind="stable")
    forms, values = forms[ranks], values[ranks]
    return forms[np.arange(n_latents), select_parent_sets(np.ascontiguousarray(forms[:, :, PARENTS]), values)]


def _choose_candidates(covariance: Floats, allowed: list[int], required: Ints, present: Ints) -> list[int]:
    """Each latent's present parents, and those with the largest marginal and partial correlations."""
    closeness = unpack(present, len(allowed)).astype(float)
    for matrix in (covariance, np.linalg.inv(covariance)):
        closeness += np.abs(matrix) / np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
    return [
        build_mask(sorted(list_members(mask), key=lambda other: -closeness[k, other])[:MAX_CANDIDATES])
        | int(required[k])
        for k, mask in enumerate(allowed)
    ]


def select_table_dag(posterior: Posterior, model: Model, constraints: Constraints, forms: Ints) -> Ints:
    """The best forms of discrete latents without covariates, given their present `forms`."""
    allowed, required = constraints.allowed[model.n_items :], constraints.required[model.n_items :]
    if (allowed == required).all() and (forms[:, PARENTS] == required).all():
        return forms
    return select_dag(
        lambda latent, candidates, forms: score_table_subsets(
            posterior, model, constraints, model.n_items + latent, candidates, forms
        ),
        lambda: np.cov(posterior.states.T, aweights=posterior.weights, bias=True),
        allowed,
        required,
        forms[:, PARENTS],
    )
