"""The items' residuals at posterior draws, and tests of what the model leaves unexplained in each item."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from .._utils.arrays import MISSING, Floats, Numbers
from ..data.dataset import EncodedDataset
from ..inference.dispatch import Precision, compute_posterior
from ..inference.posterior import expand_features
from ..inference.queries import draw_posterior
from ..model.design import build_design
from ..model.forms import CONTINUOUS, COVARIATES, DESIGN, SATURATED
from ..model.model import Model
from ..search.residuals import DRAW_COUNT, Residuals
from ..uncertainty.survey import SurveyDesign
from .score_tests import adjust_p_values, remove_projection, run_score_test

RESIDUAL_COUNT = 250_000  # for all rows, items and draws together
MIN_WEIGHTED_DRAWS, MAX_DRAWS = 16, 64
MIN_ITEM_VARIANCE = 5.0  # of a tested moment; rarer combinations of latents give no normal statistic


@dataclass(frozen=True, eq=False)
class WeightedResiduals(Residuals):
    """Residuals at any even number of weighted draws for each row. The dataset's rows are tiled to hold them."""

    probabilities: Floats  # (draws, rows)

    @cached_property
    def weights(self) -> Floats:
        return (self.probabilities.ravel() * np.tile(self.dataset.weights, DRAW_COUNT)).astype(np.float32)

    @cached_property
    def states(self) -> Floats:
        """(points, K), in the order of `values`."""
        return self.draws.transpose(1, 0, 2).reshape(self.probabilities.size, self.model.n_latents).astype(float)

    def average_draws(self, values: Numbers) -> Floats:
        """(rows, Q) posterior means of (points, Q) `values`."""
        return np.einsum("dn,dnq->nq", self.probabilities, values.reshape(*self.probabilities.shape, values.shape[1]))


def draw_residuals(model: Model, dataset: EncodedDataset, rng: np.random.Generator) -> WeightedResiduals:
    """A small table gets more draws, since their noise would take the power of its tests."""
    draw_count = Precision(0, RESIDUAL_COUNT, DRAW_COUNT, MAX_DRAWS).count_draws(dataset.codes.size)
    if model.is_discrete or draw_count < MIN_WEIGHTED_DRAWS:
        draws = draw_posterior(model, dataset, rng, draw_count)
        probabilities = np.full(draws.shape[:2], 1 / draw_count)
    else:  # the weighted lattice has far less noise than draws from it
        unweighted, precision = (
            dataset.replace_weights(np.ones(dataset.n_rows)),
            Precision(0, 0, draw_count, draw_count),
        )
        posterior = compute_posterior(model, unweighted, precision, per_row=True)
        probabilities = posterior.weights.reshape(dataset.n_rows, draw_count)
        draws = posterior.states.reshape(*probabilities.shape, model.n_latents)
    tiled = dataset.select_rows(np.tile(np.arange(dataset.n_rows), draw_count // DRAW_COUNT))
    draws = draws.transpose(1, 0, 2).reshape(DRAW_COUNT, tiled.n_rows, model.n_latents).transpose(1, 0, 2)
    return WeightedResiduals(model, tiled, draws, 1.0, np.ascontiguousarray(probabilities.T))


def measure_item_fit(residuals: WeightedResiduals, design: SurveyDesign, names: list[str]) -> pd.DataFrame:
    """Score tests of the terms that each item's regression omits: other latents, interactions and curvature."""
    model, dataset = residuals.model, residuals.dataset
    states = residuals.states
    features, latents = expand_features(states, model.latent_levels)
    rows = {}
    for j in np.flatnonzero(dataset.level_counts > 1).tolist():
        weights = residuals.weights * np.resize(dataset.codes[j] != MISSING, len(states))
        parents = model.get_parents(j)
        own = np.flatnonzero(np.isin(latents, parents))
        pairs = combinations(own, 2) if model.forms[j, DESIGN] != SATURATED else ()
        terms = np.column_stack(
            [
                features,
                *(features[:, a] * features[:, b] for a, b in pairs),
                *(states[:, k] ** 2 for k in parents if model.latent_levels[k] == CONTINUOUS),
            ]
        )
        values = residuals.values[j].astype(float)
        # In the metric of the residual variance, the terms are orthogonal to the item's own scores.
        terms = remove_projection(terms, build_item_terms(model, j, states), weights * values**2)
        test = run_score_test(residuals.average_draws(terms * values[:, None]), design, MIN_ITEM_VARIANCE)
        explained = values - remove_projection(values[:, None], terms, weights)[:, 0]
        rows[names[j]] = np.sqrt(weights @ explained**2 / (weights.sum() + 1e-300)), *test
    frame = pd.DataFrame([*rows.values()], pd.Index(rows, name="item"), ["rmsd", "statistic", "df", "p_value"])
    return frame.assign(p_value=adjust_p_values(frame.p_value.to_numpy(float)))


def build_item_terms(model: Model, item: int, states: Floats) -> Floats:
    """(points, terms): the item's design for its latent parents, with the constant."""
    form = model.forms[item].copy()
    form[COVARIATES:] = 0
    return build_design(form, model.latent_levels, np.ascontiguousarray(states[:, model.get_parents(item)].T)).T
