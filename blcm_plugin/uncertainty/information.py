"""The sampling covariance of a model's coefficients, given its structure, and the delta method."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from scipy.sparse import csr_array

from .._utils.arrays import MISSING, Floats, Ints
from .._utils.errors import InputError
from ..data.dataset import EncodedDataset
from ..model.model import Model
from ..model.sampling import create_generator, draw_codes, draw_states
from .parameterization import build_directions, compute_jacobian, list_coefficients, list_parameter_nodes
from .scores import RowScorer, choose_precision, compute_row_scores
from .survey import SurveyDesign

MAX_PARAMETERS = 5000
MAX_ROWS = 20_000  # of a simple random sample; more do not change the information per row
MAX_KEPT_SCORES = 1 << 24
MIN_ROWS_PER_PARAMETER = 10  # with fewer, the inverse of an outer product of scores is far too large
MAX_SIMULATED_ROWS = 10_000
MIN_INFORMATION = 1e-10  # added to each parameter's, so that those of an impossible profile affect no others
MIN_BOUNDARY_Z = 2.0  # of the gradient in a parameter that is held by a bound
MIN_BOUNDARY_RATIO = 40.0  # z² × gradient / information: it grows with the rows at a bound, and falls elsewhere
MIN_EIGENVALUE = 1e-8  # of the information with unit diagonal; below it, a direction is undetermined
DRAW_FACTORS = (1, 8)
REPEAT_NOISE_FRACTION = 0.3  # of a direction's apparent information; above it, the draws are increased
MAX_NOISE_FRACTION = 0.6  # above it, the direction is undetermined
MAX_UNDETERMINED_RATIO = 0.25  # of a quantity's variances along the undetermined and the other directions


@dataclass(frozen=True, eq=False)
class CoefficientCovariance:
    """The covariance is `root @ meat @ root.T`, and the inverse information `root @ root.T`."""

    model: Model
    dataset: EncodedDataset
    design: SurveyDesign
    root: Floats  # (P, R)
    meat: Floats | None  # (R, R), or None for the identity
    undetermined: Floats  # (P, U): directions in which the likelihood is flat, scaled by the least resolvable variance
    scores: Floats | None  # (N, P), if they were kept

    def compute_std_errors(self, jacobian: Floats, indices: Ints | slice = slice(None)) -> Floats:
        """(Q,) from the (Q, ·) derivatives in the coefficients at `indices`; inf if undetermined."""
        whitened = jacobian @ self.root[indices]
        variances = (whitened * (whitened if self.meat is None else whitened @ self.meat)).sum(axis=1)
        flat_variances = ((jacobian @ self.undetermined[indices]) ** 2).sum(axis=1)
        is_undetermined = flat_variances > MAX_UNDETERMINED_RATIO * (whitened**2).sum(axis=1) + 1e-12
        return np.where(is_undetermined, np.inf, np.sqrt(np.maximum(variances, 0)))

    def propagate_errors(self, function: Callable[[Model], Floats], nodes: Iterable[int] | None = None) -> Floats:
        """The delta method: the standard errors of a smooth `function` of the coefficients of `nodes`."""
        indices = list_coefficients(self.model, range(len(self.model.forms)) if nodes is None else nodes)
        return self.compute_std_errors(compute_jacobian(self.model, function, indices), indices)

    def compute_influence(self, jacobian: Floats) -> Floats:
        """(N, Q): to first order, the error of quantities with this (Q, P) `jacobian` is `weights @ influence`."""
        projection = self.root @ (jacobian @ self.root).T
        return (
            compute_row_scores(self.model, self.dataset, projection)
            if self.scores is None
            else self.scores @ projection
        )


def estimate_covariance(
    model: Model, dataset: EncodedDataset, design: SurveyDesign | None = None, keep_scores: bool = False
) -> CoefficientCovariance:
    """The inverse of the outer product of the rows' scores, in a sandwich unless the `design` is simple.

    `keep_scores` spares `compute_influence` a pass over the rows, if their scores are few enough to hold.
    """
    design, rng = design or SurveyDesign(dataset.weights), create_generator(3)
    directions = build_directions(model, dataset.covariates[:, dataset.weights > 0])
    if (parameter_count := directions.shape[1]) > MAX_PARAMETERS:
        raise InputError(
            f"The model has {parameter_count} parameters; standard errors are limited to {MAX_PARAMETERS}. "
            "Use bootstrap instead."
        )
    full_dataset, total_weight, sample_design = dataset, dataset.total_weight, design
    if design.is_simple and dataset.n_rows > (row_count := max(MAX_ROWS, 4 * MIN_ROWS_PER_PARAMETER * parameter_count)):
        dataset = dataset.subsample_rows(row_count, rng)
        sample_design = SurveyDesign(dataset.weights)
    shortfall = min(MIN_ROWS_PER_PARAMETER * parameter_count - dataset.total_weight, MAX_SIMULATED_ROWS)
    simulated = simulate_rows(model, dataset, round(shortfall), rng) if shortfall >= 1 else None
    scored_count = dataset.n_rows + (0 if simulated is None else simulated.n_rows)
    shape = dataset.n_rows, len(model.coefficients)
    scores = np.zeros(shape) if keep_scores and dataset is full_dataset and prod(shape) <= MAX_KEPT_SCORES else None

    for draw_factor in DRAW_FACTORS:
        products = _ScoreProducts(RowScorer(model, dataset, choose_precision(scored_count, draw_factor)), directions)
        meat = None if design.is_simple else design.accumulate_covariance(products.add_blocks(dataset, design, scores))
        if design.is_simple:
            products.add_rows(dataset, sample_design, scores)
        if simulated is not None:
            products.add_rows(simulated, SurveyDesign(simulated.weights))
        information, noise = products.sums
        information = _add_boundary_information(information, products.gradient, list_parameter_nodes(model, directions))
        vectors, noise_fractions = _whiten_information(
            *np.array([information, noise]) * total_weight / products.total_weight
        )
        if not ((noise_fractions > REPEAT_NOISE_FRACTION) & (noise_fractions < np.inf)).any():
            break
    is_determined = noise_fractions <= MAX_NOISE_FRACTION
    root = vectors[:, is_determined] / np.sqrt(1 - noise_fractions[is_determined])
    meat = None if meat is None else root.T @ meat @ root
    return CoefficientCovariance(
        model, full_dataset, design, directions @ root, meat, directions @ vectors[:, ~is_determined], scores
    )


def simulate_rows(model: Model, dataset: EncodedDataset, row_count: int, rng: np.random.Generator) -> EncodedDataset:
    """Rows drawn from the model, with the covariates and the missing cells of random rows of `dataset`."""
    rows = rng.choice(dataset.n_rows, row_count, p=dataset.weights / dataset.total_weight)
    template = dataset.select_rows(rows, np.ones(row_count))
    codes = draw_codes(model, draw_states(model, row_count, rng, template.covariates), rng, template.covariates)
    codes[template.codes == MISSING] = MISSING
    return replace(template, codes=codes)


class _ScoreProducts:
    """Weighted sums of the outer products of the scores, and of their Monte Carlo errors."""

    def __init__(self, scorer: RowScorer, directions: csr_array) -> None:
        self.scorer, self.directions = scorer, directions
        self.sums, self.total_weight = np.zeros((2, directions.shape[1], directions.shape[1])), 0.0
        self.gradient = np.zeros(directions.shape[1])

    def add_blocks(
        self, dataset: EncodedDataset, design: SurveyDesign, out: Floats | None
    ) -> Iterator[tuple[Ints, Floats]]:
        """Add one block of rows at a time, and yield its rows and their scores. `out` gets the full scores."""
        for seed, rows in enumerate(design.split_rows(self.scorer.block_size)):
            block = dataset.select_rows(rows)
            scores = self.scorer.compute_block(block, seed).transpose(1, 0, 2)
            if out is not None:
                out[rows] = scores[0]
            parts = [part @ self.directions for part in scores]
            for total, part in zip(self.sums, parts, strict=False):
                weighted = part * np.sqrt(block.weights)[:, None]
                total += weighted.T @ weighted
            self.gradient += block.weights @ parts[0]
            self.total_weight += block.total_weight
            yield rows, parts[0]

    def add_rows(self, dataset: EncodedDataset, design: SurveyDesign, out: Floats | None = None) -> None:
        for _ in self.add_blocks(dataset, design, out):
            pass


def _add_boundary_information(information: Floats, gradient: Floats, nodes: Ints) -> Floats:
    """A probability of 0 has a score that varies only with the class, and so mimics the classes' own scores.

    Its gradient does not vanish. Adding the square gives it the information of about one event.
    """

    def compute_addition(diagonal: Floats, slopes: Floats) -> Floats:
        return slopes**2 * (
            (slopes**2 > MIN_BOUNDARY_Z**2 * diagonal) & (np.abs(slopes) ** 3 > MIN_BOUNDARY_RATIO * diagonal**2)
        )

    additions = compute_addition(np.diag(information), gradient)
    information, gradient = information + np.diag(additions), gradient * (additions == 0)
    for node in np.unique(nodes):  # under separation, the bound holds a combination of a node's coefficients
        indices = np.flatnonzero(nodes == node)
        values, vectors = np.linalg.eigh(information[np.ix_(indices, indices)])
        information[np.ix_(indices, indices)] += (
            vectors * compute_addition(values, gradient[indices] @ vectors) @ vectors.T
        )
    return information


def _whiten_information(information: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Columns of unit `information`, and the fraction of it that is `noise`: inf in its null space."""
    information = information + MIN_INFORMATION * np.eye(len(information))
    scales = np.sqrt(np.diag(information))
    values, vectors = np.linalg.eigh(information / np.outer(scales, scales))
    vectors = vectors / scales[:, None] / np.sqrt(np.maximum(values, MIN_EIGENVALUE))
    fractions = np.where(is_resolved := values > MIN_EIGENVALUE, 0, np.inf)
    if noise.any():
        resolved = vectors[:, is_resolved]
        fractions[is_resolved], rotation = np.linalg.eigh(resolved.T @ noise @ resolved)
        vectors[:, is_resolved] = resolved @ rotation
    return vectors, fractions
