"""Compare a fit with refits whose latents have another type."""

from dataclasses import replace

import numpy as np
import pandas as pd

from .._utils.arrays import MISSING, Floats, Ints
from ..data.dataset import EncodedDataset
from ..inference.queries import draw_posterior
from ..model.forms import CONTINUOUS
from ..model.model import Model
from ..search.config import SEARCH_PRECISION, SearchConfig
from ..search.latent_types import FactorScores, propose_linear_structure
from ..search.selection import compare_score
from ..search.settings import Settings
from ..search.structural_em import Fit, StructuralEM

SAMPLE_LEVELS = 60_000  # of the observed cells of the rows that are refitted
MIN_ROWS, MAX_ROWS = 500, 2000
MAX_LATENTS = 12  # beyond, the refits take longer than the fit
MAX_CYCLES = 4
TOLERANCE = 1.0
CONFIG = SearchConfig(search_precision=SEARCH_PRECISION._replace(point_count=4000))
COLUMNS = ["n_rows", "n_latents", "delta_bic"]


def compare_latent_types(model: Model, dataset: EncodedDataset, rng: np.random.Generator) -> pd.DataFrame:
    """Rows "fitted", and "binary" or "continuous" unless the fit has that type throughout.

    There are none without latents, or with more than `MAX_LATENTS`.
    Each is refitted with the same gamma and item edges, to the items that have an edge, without covariates.
    Several binary latents can slice one trait, so "continuous" is the better of that refit and a search for at
    most as many latents. `delta_bic` is -2 times the difference in the search's score from "fitted".
    """
    is_linked = model.gamma.any(axis=1)
    is_linked[np.array(model.item_edges, int)] = True
    if not 0 < model.n_latents <= MAX_LATENTS or is_linked.sum() < 2:
        return pd.DataFrame(columns=COLUMNS, dtype=float)
    row_levels = dataset.level_counts[is_linked] @ (dataset.codes[is_linked] != MISSING).mean(axis=1)
    row_count = np.clip(SAMPLE_LEVELS / row_levels, MIN_ROWS, MAX_ROWS)
    dataset = dataset.select_rows(np.sort(rng.permutation(dataset.n_rows)[: int(row_count)]))
    draws, gamma, indices = draw_posterior(model, dataset, rng, 2), model.gamma[is_linked], is_linked.cumsum() - 1
    edges = tuple((int(indices[parent]), int(indices[child])) for parent, child in model.item_edges)
    dataset = replace(dataset.select_items(np.flatnonzero(is_linked)), covariate_features=None)
    size, levels = model.n_latents, model.latent_levels
    em = StructuralEM(
        dataset, Settings(range(size, size + 1), gamma.astype(float), item_edges=edges, config=CONFIG), size
    )

    def refit_types(new_levels: Ints) -> Fit:
        return _finish_fit(em, em.fit_draws(_convert_draws(draws, levels, new_levels, rng), new_levels, gamma, edges))

    fits = {"fitted": refit_types(levels)}
    if not model.is_discrete:
        fits["binary"] = refit_types(np.full(size, 2))
    if levels.any():
        settings = Settings(range(1, size + 1), latent_types=CONTINUOUS, item_edges=edges, config=CONFIG)
        structure = propose_linear_structure(dataset, settings, np.zeros(dataset.n_items, np.int64), rng)
        factors = FactorScores(structure, dataset, settings, rng)
        rivals = refit_types(np.full(size, CONTINUOUS)), _finish_fit(factors.em, factors.fit_continuous())
        fits["continuous"] = max(rivals, key=lambda fit: compare_score(em, fit))
    reference = compare_score(em, fits["fitted"])
    rows = [(dataset.n_rows, fit.model.n_latents, 2 * (reference - compare_score(em, fit))) for fit in fits.values()]
    return pd.DataFrame(rows, pd.Index(fits, name="latent_types"), COLUMNS)


def _finish_fit(em: StructuralEM, fit: Fit) -> Fit:
    return em.score(fit if fit.converged else em.optimize(fit.model, MAX_CYCLES, TOLERANCE, fit.posterior))


def _convert_draws(draws: Floats, levels: Ints, new_levels: Ints, rng: np.random.Generator) -> Floats:
    """A start for latents of other types: discrete draws with added noise, or continuous ones cut at their mean."""
    standardized = (draws - draws.mean(axis=(0, 1))) / (draws.std(axis=(0, 1)) + 1e-9)
    continuous = 0.8 * standardized + 0.6 * rng.normal(size=draws.shape)
    return np.select([new_levels == levels, new_levels == CONTINUOUS], [draws, continuous], standardized > 0)
