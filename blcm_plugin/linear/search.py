"""Choose the number of factors, their children and the edges between items."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Bools, Floats, Ints
from .acquiescence import isolate_acquiescence
from .factoring import MIN_UNIQUENESS, compute_leading_eigenpairs, find_sparsest_basis, fit_factors, rotate_geomin
from .model import LinearModel
from .moments import Moments
from .selection import MAX_LATENT_PARENTS, MIN_CHILDREN, EdgeSelection, LinearFit

PILOT_ROW_COUNT = 1000  # the pilot fit, whose residuals measure the dispersion, acts on at most this many rows
MIN_EFFECTIVE_ROWS = 500  # the dispersion never reduces the rows below this
MAX_RELATIVE_SQUARE = 20  # of the median, or 3 standard deviations; a larger residual is an item edge
MAX_EIGENVALUE_MARGIN = 0.18
TOLERATED_OVERFIT = 0.04  # of a uniqueness; the margin of the eigenvalues covers it
MIN_INITIAL_LOADING = 0.2
MAX_EXACT_DISPERSION = 2.5
MIN_DENSE_PARENTS = 1.4  # of the average item; with fewer, geomin has pure children enough
SOFTNESS_GRID = (0.003, 0.03)
MIN_ROTATION_GAIN = 8.0  # in the score, so that noise does not decide between rotations
MAX_FACTOR_CORRELATION = 0.95  # above it, two factors are one
MIN_DOUBLET_CORRELATION = 0.2  # below it, a factor with two children is an edge between them


class LinearStructure(NamedTuple):
    items: Ints  # the dataset's index of each of the model's items
    model: LinearModel
    misfit: float  # what each row adds to the dispersion

    def compute_dispersion(self, row_count: float) -> float:
        return 1 + self.misfit * row_count


class Spectrum:
    """The eigenvalues of the correlation matrix in units of each item's unexplained variance."""

    def __init__(self, moments: Moments) -> None:
        self.moments = moments
        self.uniqueness = self._estimate_uniqueness()
        self.values = np.linalg.eigvalsh(moments.correlation / np.sqrt(np.outer(self.uniqueness, self.uniqueness)))
        # The margin narrows as the noise eigenvalues become more numerous and so more concentrated.
        self.margin = 1 + min(MAX_EIGENVALUE_MARGIN, 1.2 / np.sqrt(len(self.values)))

    def _estimate_uniqueness(self) -> Floats:
        """The residual variance of each item given the others.

        The regression overfits it by the ratio of items to rows. Principal components supply that part.
        """
        values, vectors = np.linalg.eigh(self.moments.correlation)
        unexplained = vectors**2 @ (values * (values < self.compute_edge(1)))
        ratio = np.clip(len(values) / self.moments.row_count - TOLERATED_OVERFIT, 0, 1)
        return np.maximum(1 / (vectors**2 @ (1 / values)) + ratio * unexplained, MIN_UNIQUENESS)

    def compute_edge(self, dispersion: float) -> float:
        """The limit of the largest eigenvalue of noise, by the Marchenko-Pastur law."""
        return float((1 + np.sqrt(len(self.moments.items) * dispersion / self.moments.row_count)) ** 2)

    def count_factors(self, dispersion: float, allowed: range) -> int:
        """The eigenvalues clearly above those of noise.

        Eigenvalues are smooth in the data, so the count is more stable than a comparison of sparse fits.
        """
        count = (self.values > self.compute_edge(dispersion) * self.margin).sum()
        return int(np.clip(count, allowed[0], min(allowed[-1], len(self.values))))

    def fit_loadings(self, factor_count: int) -> Floats:
        if not factor_count:
            return np.zeros((len(self.values), 0))
        return fit_factors(self.moments.correlation, self.uniqueness, factor_count)

    def measure_dispersion(self) -> float:
        """The chi-square per degree of freedom of the residual correlations of a pilot fit.

        No model is exact on real data, so plain BIC adds minor factors and edges as the rows grow. As in
        quasi-likelihood, the penalties are scaled by this dispersion. Its excess over 1 is doubled, since the
        pilot's free loadings absorb much of the misfit of a sparse model.
        """
        moments, size = self.moments, len(self.values)
        pair_count = moments.row_count * moments.attenuation**2
        count = min(int((self.values > self.compute_edge(1)).sum()), size // 2)
        if count and self.values[-count] < self.margin * self.values[-count - 1]:  # no gap from the noise
            count = self.count_factors(1 + pair_count / PILOT_ROW_COUNT, range(size // 2 + 1))
        loadings = self.fit_loadings(count)
        residuals = (moments.correlation - loadings @ loadings.T) * moments.is_observed
        uniqueness = np.maximum(1 - (loadings**2).sum(axis=1), 0.2)
        squares = moments.row_count * residuals**2 / np.outer(uniqueness, uniqueness)
        typical = np.median(squares[moments.is_observed > 0]) if moments.is_observed.any() else 0
        chi_square = np.minimum(squares, MAX_RELATIVE_SQUARE * typical).sum() / 2
        freedom = moments.is_observed.sum() / 2 - size * count + count * (count - 1) / 2
        return float(max(1, min(2 * chi_square / freedom - 1, pair_count / MIN_EFFECTIVE_ROWS))) if freedom > 0 else 1.0


def search_linear_structure(selection: EdgeSelection, factor_counts: range, directions: Ints) -> LinearStructure:
    """`directions` is 1 or -1 for each rating item, as its scores rise or fall with the user's scale; else 0."""
    moments, spectrum = selection.moments, Spectrum(selection.moments)
    selection = replace(selection, dispersion=spectrum.measure_dispersion())
    if selection.gamma is not None:
        fit = selection.select(selection.fit(_initialize_from_gamma(selection, selection.gamma)))
        model = selection.orient_item_edges(fit).model
    else:
        fit = _fit_rotations(
            selection, spectrum.fit_loadings(spectrum.count_factors(selection.dispersion, factor_counts))
        )
        fit = selection.orient_item_edges(_drop_redundant_factors(selection, fit, factor_counts[0]))
        model = isolate_acquiescence(fit.model, directions)
    return LinearStructure(moments.items, model, (selection.dispersion - 1) / moments.row_count)


def _fit_rotations(selection: EdgeSelection, loadings: Floats) -> LinearFit:
    """Geomin turns a factor towards a cluster of items, which is wrong if they all have two parents. Where the
    model is nearly exact, the rotation with the most zeros competes, as it needs no pure children."""
    scale, size = np.sqrt(selection.moments.attenuation), loadings.shape[1]
    loadings = loadings / scale

    def fit_pattern(pattern: Floats, factor_correlation: Floats, threshold: float) -> LinearFit:
        model = _build_model(selection, scale * pattern, _threshold_pattern(pattern, threshold), factor_correlation)
        return selection.select(selection.fit(model))

    pattern, factor_correlation = rotate_geomin(loadings) if size else (loadings, np.eye(0))
    best = fit_pattern(pattern, factor_correlation, MIN_INITIAL_LOADING)
    if (
        size < 2
        or selection.dispersion > MAX_EXACT_DISPERSION
        or best.model.gamma.sum(axis=1).mean() < MIN_DENSE_PARENTS
    ):
        return best
    threshold = selection.compute_score(best) + MIN_ROTATION_GAIN * selection.dispersion
    for softness in SOFTNESS_GRID:
        pattern = find_sparsest_basis(loadings, np.arange(len(loadings)), softness, np.random.default_rng(0))
        if pattern.shape[1] == size:
            transform = np.linalg.lstsq(pattern, loadings)[0]
            norms = np.linalg.norm(transform, axis=1)
            fit = fit_pattern(
                pattern * norms, transform @ transform.T / np.outer(norms, norms), MIN_INITIAL_LOADING / 2
            )
            if (score := selection.compute_score(fit)) > threshold:
                best, threshold = fit, score
    return best


def _threshold_pattern(pattern: Floats, threshold: float) -> Bools:
    sizes = np.abs(pattern)
    item_ranks, factor_ranks = (np.argsort(np.argsort(-sizes, axis), axis) for axis in (0, 1))
    is_large = ((sizes > threshold) | (factor_ranks == 0)) & (factor_ranks < MAX_LATENT_PARENTS)
    return is_large | (item_ranks <= MIN_CHILDREN)


def _initialize_from_gamma(selection: EdgeSelection, gamma: Floats) -> LinearModel:
    """Each factor starts as the first principal axis of its known children."""
    correlation, loadings = selection.moments.correlation, np.zeros(gamma.shape)
    pattern = (gamma == 1) | (np.isnan(gamma) & ~(gamma == 1).any(axis=0))
    for k, children in enumerate(pattern.T):
        value, vector = compute_leading_eigenpairs(correlation[np.ix_(children, children)], 1)
        loadings[children, k] = 0.8 * np.sqrt(value) * vector[:, 0] / np.sqrt(pattern[children].sum(axis=1))
    return _build_model(selection, loadings, pattern, np.eye(gamma.shape[1]))


def _build_model(selection: EdgeSelection, loadings: Floats, gamma: Bools, factor_correlation: Floats) -> LinearModel:
    pattern = np.hstack([gamma, selection.required_item_edges])
    slopes = np.pad(loadings * gamma, ((0, 0), (0, len(gamma))))
    uniqueness = np.clip(1 - ((loadings @ factor_correlation) * loadings).sum(axis=1), 0.1, 1)
    return LinearModel(pattern, slopes, uniqueness, 0.98 * factor_correlation + 0.02 * np.eye(gamma.shape[1]))


def _drop_redundant_factors(selection: EdgeSelection, fit: LinearFit, min_count: int) -> LinearFit:
    """Drop factors that repeat another or stand for an item edge, and the narrowest if one item edge scores better."""
    while fit.model.n_factors > min_count:
        model, size = fit.model, fit.model.n_factors
        correlation = np.abs(model.factor_correlation - np.eye(size)).max(axis=0)
        primary_counts = np.bincount(np.abs(model.loadings).argmax(axis=1)[model.gamma.any(axis=1)], minlength=size)
        # Among hundreds of items, many noise factors can pass the count. One refit for each would take minutes.
        empty = np.flatnonzero((primary_counts == 0) & (model.gamma.sum(axis=0) <= MIN_CHILDREN + 1))[
            : size - min_count
        ]
        if len(empty) > 1:
            fit = selection.select(selection.fit(model.drop_factors(empty)))
            continue
        is_doublet = model.gamma.sum(axis=0) <= MIN_CHILDREN
        is_redundant = (correlation > MAX_FACTOR_CORRELATION) | (
            is_doublet & ((correlation < MIN_DOUBLET_CORRELATION) | (primary_counts < MIN_CHILDREN))
        )
        information = np.sort(model.loadings**2 / model.uniqueness[:, None], axis=0)
        narrowest = int(
            np.where(is_redundant, -1, information[:-MIN_CHILDREN].sum(axis=0) / information.sum(axis=0)).argmin()
        )
        if (
            not is_redundant[narrowest]
            and information[:-MIN_CHILDREN, narrowest].sum() > 0.3 * information[:, narrowest].sum()
        ):
            break
        trial = selection.select(selection.fit(model.drop_factors([narrowest])))
        is_one_edge = trial.model.item_pattern.sum() <= model.item_pattern.sum() + 1
        if not (
            is_redundant[narrowest] or (is_one_edge and selection.compute_score(trial) > selection.compute_score(fit))
        ):
            break
        fit = trial
    return fit
