"""Differential item functioning: whether groups answer an item differently at the same latent values."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from .._utils.arrays import MISSING, Floats
from .._utils.errors import InputError
from ..data.dataset import NORMAL_SCORE, EncodedDataset
from ..estimation.em import run_em
from ..estimation.maximization import change_forms
from ..inference.dispatch import Precision, RowPosterior, compute_posterior, reduce_rows
from ..inference.posterior import Posterior
from ..model.forms import (
    COVARIATES,
    DESIGN,
    MAIN_EFFECTS,
    MAX_SATURATED_CELLS,
    PARENTS,
    SATURATED,
    TABULATED,
    count_cells,
)
from ..model.model import Model
from ..uncertainty.parameterization import list_coefficients
from ..uncertainty.scores import average_scores
from ..uncertainty.survey import SurveyDesign
from .score_tests import ALPHA, adjust_p_values, remove_projection, run_score_test

MAX_GROUPS = 20
MAX_FEATURES = 62  # bits of a covariate mask
MAX_CYCLES = 10
FIT_PRECISION = Precision(0, 20_000, 4, 32)
SCORE_PRECISION = Precision(0, 0, 16, 16)
BLOCK_SIZE = 1024
MIN_VARIANCE = 2.0  # of a group's summed residuals; a smaller group gives no normal statistic


def check_groups(labels: pd.Series[object], feature_count: int) -> None:
    limit = min(MAX_GROUPS, MAX_FEATURES + 1 - feature_count)
    if not 2 <= labels.nunique() <= limit:
        raise InputError(
            f"groups has {labels.nunique()} distinct label(s); expected 2 to {limit}. "
            "Merge rare labels, or bin a numeric column.",
            "groups",
        )


def measure_dif(
    model: Model, dataset: EncodedDataset, design: SurveyDesign, labels: pd.Series[object], names: list[str]
) -> pd.DataFrame:
    """Score tests of a uniform shift in each item, in a refit in which every latent depends on the group.

    The most significant item is freed and the others are tested again, so that it does not bias them.
    """
    codes, groups = pd.factorize(labels)
    dataset, design = dataset.select_rows(codes >= 0), design.select_rows(codes >= 0)
    indicators = codes[codes >= 0, None] == np.arange(1, len(groups))
    features = indicators - np.average(indicators, axis=0, weights=dataset.weights)
    model, dataset = _refit_with_groups(model, dataset, features)
    blocks = (dataset.select_rows(slice(start, start + BLOCK_SIZE)) for start in range(0, dataset.n_rows, BLOCK_SIZE))
    residuals, scores = np.hsplit(
        np.vstack([_score_rows(model, *block[::-1]) for block in enumerate(blocks)]), [model.n_items]
    )

    shared, contributions = scores[:, model.offsets[model.n_items] :], {}
    for j in np.flatnonzero(dataset.level_counts > 1).tolist():
        nuisance = np.hstack([shared, scores[:, list_coefficients(model, [j])]])
        contributions[j] = remove_projection(residuals[:, [j]] * features, nuisance, dataset.weights)
    rows, item_count = {}, len(contributions)
    while contributions:
        tests = {j: run_score_test(values, design, MIN_VARIANCE) for j, values in contributions.items()}
        for j, values in contributions.items():
            rows[j] = *_estimate_effect(model, j, values, dataset.weights, groups), *tests[j]
        worst = min(tests, key=lambda j: (np.nan_to_num(tests[j].p_value, nan=1), -tests[j].statistic))
        if not tests[worst].p_value * len(tests) < ALPHA or 2 * len(tests) <= item_count:
            break
        freed = contributions.pop(worst)
        contributions = {j: remove_projection(values, freed, dataset.weights) for j, values in contributions.items()}
    index = pd.Index([names[j] for j in rows], name="item")
    frame = pd.DataFrame([*rows.values()], index, ["effect", "highest_group", "statistic", "df", "p_value"])
    return frame.assign(p_value=adjust_p_values(frame.p_value.to_numpy(float)))


def _refit_with_groups(model: Model, dataset: EncodedDataset, features: Floats) -> tuple[Model, EncodedDataset]:
    mask, forms = (1 << features.shape[1]) - 1 << len(dataset.covariates), model.forms.copy()
    dataset = replace(dataset, covariate_features=np.vstack([dataset.covariates, features.T]))
    for form in forms[model.n_items :]:
        form[COVARIATES], form[TABULATED] = form[COVARIATES] | mask, 0
        if form[DESIGN] == SATURATED and count_cells(form[PARENTS], model.latent_levels) > MAX_SATURATED_CELLS:
            form[DESIGN] = MAIN_EFFECTS
    posterior = compute_posterior(model, dataset, FIT_PRECISION, per_row=True)
    expect = partial(_run_e_step, dataset)
    return run_em(change_forms(model, forms, posterior), expect, MAX_CYCLES, 0.5, posterior).model, dataset


def _run_e_step(dataset: EncodedDataset, model: Model, previous: Posterior | None) -> Posterior:
    return compute_posterior(model, dataset, FIT_PRECISION, previous)


def _score_rows(model: Model, block: EncodedDataset, seed: int) -> Floats:
    """(rows, J + P): the posterior mean of each item's residual normal score, and then the row's score."""

    def reduce_posterior(posterior: RowPosterior, rows: slice) -> Floats:
        part, (row_count, point_count) = block.select_rows(rows), posterior.probabilities.shape
        states = np.broadcast_to(posterior.states, (row_count, point_count, model.n_latents))
        points = states.reshape(row_count * point_count, model.n_latents)
        observed = part.codes.repeat(point_count, axis=1), part.covariates.repeat(point_count, axis=1)
        residuals = np.empty((row_count, model.n_items))
        for j in range(model.n_items):
            values = model.get_scores(j)[:, NORMAL_SCORE]
            means = (model.compute_distribution(j, points, *observed) @ values).reshape(row_count, point_count)
            expected = (means * posterior.probabilities).sum(axis=1)
            residuals[:, j] = (part.map_levels(j, values) - expected) * (part.codes[j] != MISSING)
        return np.hstack([residuals, average_scores(model, part, states, posterior.probabilities[:, None])[:, 0]])

    return reduce_rows(model, block, reduce_posterior, SCORE_PRECISION, seed)


def _estimate_effect(
    model: Model, item: int, values: Floats, weights: Floats, groups: pd.Index
) -> tuple[float, object]:
    """The one-step estimate of the range over groups of the log odds of adjacent levels, and the highest group."""
    shifts = np.append(0, np.linalg.pinv(values.T * weights @ values, hermitian=True) @ (weights @ values))
    scores = model.get_scores(item)[:, NORMAL_SCORE]
    return float(np.ptp(shifts) * np.ptp(scores) / (len(scores) - 1)), groups[shifts.argmax()]
