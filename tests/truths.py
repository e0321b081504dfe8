"""Data with a known truth, and reference implementations."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, softmax
from scipy.stats import norm

from blcm_plugin import BLCMDiscovery
from blcm_plugin.data.dataset import NORMAL_SCORE, EncodedDataset, compute_level_scores
from blcm_plugin.model.forms import COVARIATES, DESIGN, GATE, GATE_CELL, ITEM_PARENTS, MAIN_EFFECTS, RANK, SATURATED
from blcm_plugin.model.model import build_forms, build_model
from blcm_plugin.model.sampling import draw_codes, draw_states

GAMMA = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1]] * 3 + [[1, 1, 0], [0, 1, 1], [1, 0, 1]] * 2)
GRAPHS = {"chain": [(0, 1), (1, 2)], "fork": [(0, 1), (0, 2)], "collider": [(0, 2), (1, 2)], "empty": []}


def simulate_states(edges, n_rows, rng, n_latents=3, slope=1.8):
    states = np.zeros((n_rows, n_latents), int)
    for k in range(n_latents):
        logit = sum(slope * (states[:, a] - 0.5) for a, b in edges if b == k)
        states[:, k] = rng.random(n_rows) < expit(logit)
    return states


def simulate_binary_items(states, gamma, rng, noise=0.12):
    weights = gamma * (1 + 0.7 * np.maximum(gamma.cumsum(axis=1) - 1, 0))  # unequal, for Assumption 3b
    level = states @ weights.T / np.maximum(weights.sum(axis=1), 1)
    answers = rng.random(level.shape) < noise + (1 - 2 * noise) * level
    return pd.DataFrame(answers.astype(int), columns=[f"q{j}" for j in range(len(gamma))])


def simulate_survey(graph="chain", n_rows=2000, seed=2, noise=0.12):
    rng = np.random.default_rng(seed)
    states = simulate_states(GRAPHS[graph], n_rows, rng)
    return simulate_binary_items(states, GAMMA, rng, noise), states


def simulate_mixed_survey(n_rows=1500, seed=0):
    """Two dependent latents behind columns of every type."""
    rng = np.random.default_rng(seed)
    states = simulate_states([(0, 1)], n_rows, rng, 2)
    a, b = states.T
    rating = np.searchsorted([0, 2, 4], rng.logistic(4 * b))
    frame = pd.DataFrame(
        {
            "smokes": np.where(rng.random(n_rows) < 0.1 + 0.8 * a, "yes", "no"),
            "flag": rng.random(n_rows) < 0.9 - 0.8 * b,
            "height": rng.normal(160 + 25 * a, 8),
            "income": rng.lognormal(a + 2 * b),
            "visits": rng.poisson(1 + 9 * b),
            "stars": 1 + np.searchsorted([0, 1.5, 3, 4.5], rng.logistic(3 * a + 1.5 * b)),
            "region": np.array(["west", "east", "south", "north"])[np.searchsorted([0, 2, 4], rng.logistic(4 * a))],
            "mood": pd.Categorical.from_codes(rating, ["bad", "fair", "good", "great"], ordered=True),
            "noise": rng.normal(size=n_rows),
        }
    )
    gamma = np.array([[1, 0], [0, 1], [1, 0], [1, 1], [0, 1], [1, 1], [1, 0], [0, 1], [0, 0]])
    return frame, states, gamma


def fit_estimator(data, sample_weight=None, **options):
    return BLCMDiscovery(**{"random_state": 0, **options}).fit(data, sample_weight=sample_weight)


def label_gamma(data, gamma=GAMMA, names="ABC"):
    return pd.DataFrame(gamma, data.columns, list(names))


def match_latents(found, gamma):
    """For each true latent, the fitted one with the most similar children."""
    return linear_sum_assignment((gamma[:, :, None] != found[:, None, :]).sum(axis=0))[1]


def count_wrong_entries(estimator, gamma):
    assert estimator.gamma_.shape == gamma.shape
    return (estimator.gamma_[:, match_latents(estimator.gamma_, gamma)] != gamma).sum()


def simulate_traits(loadings, correlation, n_rows, rng, thresholds=(-1.2, -0.4, 0.4, 1.2), transform=None):
    """Ordinal items that cut a normal response, and the (n_rows, K) traits behind them."""
    traits = rng.multivariate_normal(np.zeros(len(correlation)), correlation, n_rows)
    traits = traits if transform is None else transform(traits)
    responses = (traits - traits.mean(axis=0)) / traits.std(axis=0) @ loadings.T + rng.normal(
        size=(n_rows, len(loadings))
    )
    levels = 1 + np.digitize(responses / responses.std(axis=0), thresholds)
    return pd.DataFrame(levels).add_prefix("q"), traits


def compute_node_reference(model, node, states, codes=None, covariates=None):
    """(n, levels) probabilities, or the (n, 1) means of a continuous latent, from the documented formula."""
    description, form = model.get_node(node), model.forms[node]
    level_count, parents = description.variable.level_count, description.latent_parents
    values = [states[:, parent.position] for parent in parents]
    cells, cell_count = np.zeros(len(states), int), 1
    for parent, value in zip(parents, values, strict=True):
        cells, cell_count = cells + cell_count * value.astype(int), cell_count * parent.level_count
    if description.basis is None:
        return softmax(description.coefficients.reshape(-1, level_count)[cells], axis=1)
    if description.design == "saturated":
        terms = [cells == cell for cell in range(1, cell_count)]
    elif description.design == "gate":
        terms = [cells == form[GATE_CELL]]
    else:
        terms = [
            value == level if parent.level_count else value
            for parent, value in zip(parents, values, strict=True)
            for level in range(1, max(parent.level_count, 2))
        ]
    for parent in description.observed_parents:
        if parent.role == "covariate":
            terms.append(covariates[parent.position])
        else:
            scores = np.append(model.get_scores(parent.position)[:, NORMAL_SCORE * (description.design == "linear")], 0)
            terms.append(scores[np.minimum(codes[parent.position], parent.level_count)])
    size = len(terms) * description.basis.shape[1]
    slopes = description.coefficients[:size].reshape(len(terms), description.basis.shape[1])
    predictor = np.reshape(terms, (len(terms), len(states))).T @ slopes @ description.basis.T
    predictor += description.coefficients[size : size + len(description.basis)]
    return predictor if level_count == 0 or description.design == "additive" else softmax(predictor, axis=1)


def enumerate_joint(model, codes, covariates=None, grid=None):
    """P(row, state) for every state, latent 0 changing fastest. Continuous latents take the points of `grid`."""
    ranges = [range(level_count) if level_count else grid for level_count in model.latent_levels]
    columns, rows = [], np.arange(codes.shape[1])
    for reversed_state in product(*ranges[::-1]):
        states, joint = np.tile(np.array(reversed_state[::-1], float), (len(rows), 1)), np.ones(len(rows))
        for node, level_count in enumerate(model.level_counts):
            response = compute_node_reference(model, node, states, codes, covariates)
            value = codes[node] if node < model.n_items else states[:, node - model.n_items]
            if level_count:
                joint *= np.where(value == 255, 1, response[rows, np.minimum(value, level_count - 1).astype(int)])
            else:
                joint *= norm.pdf(value, response[:, 0], model.get_standard_deviation(node)) * (grid[1] - grid[0])
        columns.append(joint)
    return np.column_stack(columns)


def generate_problem(seed, latent_levels, n_items, n_rows, missing=0.2, scale=1.0, observed=False):
    """A random model of latents with these level counts, or of so many binary ones, and rows drawn from it.

    With `observed`, nodes also have a covariate and items have an earlier item as parents.
    """
    rng = np.random.default_rng(seed)
    latent_levels = np.full(latent_levels, 2) if np.isscalar(latent_levels) else np.array(latent_levels)
    item_levels, n_latents = rng.integers(2, 6, n_items), len(latent_levels)
    level_counts = np.append(item_levels, latent_levels)
    pools = [n_latents] * n_items + list(range(n_latents))
    parents = [int((1 << rng.permutation(pool)[: rng.integers(1, 4)]).sum()) for pool in pools]
    forms = build_forms(parents, level_counts, latent_levels)
    for node, form in enumerate(forms):
        if form[DESIGN] == SATURATED and parents[node].bit_count() > 1:
            form[DESIGN], form[GATE_CELL] = rng.choice([SATURATED, GATE, MAIN_EFFECTS]), 1
        if node < n_items and parents[node]:
            form[RANK] = rng.integers(1, level_counts[node])
        form[COVARIATES] = observed and rng.random() < 0.4
        form[ITEM_PARENTS] = node * (observed and node < n_items and rng.random() < 0.3)
    scores = np.vstack([compute_level_scores(np.full(size, 1 / size)) for size in item_levels])
    model = build_model(item_levels, latent_levels, forms, scores)
    model.coefficients[:] = rng.normal(0, 0.6 * scale, len(model.coefficients))
    model.coefficients[model.offsets[1:][level_counts == 0] - 1] = -0.2
    covariates = rng.normal(size=(1, n_rows)) if observed else None
    codes = draw_codes(model, draw_states(model, n_rows, rng, covariates), rng, covariates)
    codes[rng.random(codes.shape) < missing] = 255
    return model, EncodedDataset(codes, rng.uniform(0.5, 2, n_rows), item_levels, np.zeros(n_items, bool), covariates)
