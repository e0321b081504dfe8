"""Choose between exact and approximate inference, and run it over slices of rows."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import numpy as np

from .._utils.arrays import Floats, Ints, Numbers
from .._utils.parallel import map_slices
from ..data.dataset import EncodedDataset
from ..model.forms import CONTINUOUS
from ..model.model import Model
from .density import CHUNK_SIZE, Target, build_target, compute_log_joint
from .enumeration import GRID_SIZE, build_grid, compute_log_factors, enumerate_rows
from .gibbs import BURN_IN, run_chains
from .importance import build_points, draw_proposals, normalize_weights
from .posterior import Posterior, build_from_counts, build_from_draws

type Method = Literal["packed", "enumeration", "importance", "gibbs"]

MAX_STATES = 1 << 14  # that are ever enumerated
MIN_STATES = 1 << 8  # that are always enumerated, if no node has an observed parent
MAX_GRID_STATES = 8 * GRID_SIZE
MAX_SLICE_POINTS = 1 << 20  # states or draws that a thread holds at once
MIN_SLICE_WORK = 1 << 21  # multiplications that repay the hand-over to a thread


class Precision(NamedTuple):
    """How much work an E-step may take."""

    max_work: int  # of an exact E-step with up to 32 items; see `estimate_enumeration_work`
    point_count: int  # draws for all rows together, within the next two limits for each row
    min_draws: int
    max_draws: int
    dtype: type[np.floating] = np.float64  # of an exact E-step; single precision is twice as fast

    def count_draws(self, row_count: int) -> int:
        draw_count = 1 << max(self.point_count // row_count, 1).bit_length() - 1
        return min(max(draw_count, self.min_draws), self.max_draws)

    def scale_to(self, dataset: EncodedDataset) -> Self:
        """More draws for a short test, whose posteriors are wide, and for merged duplicates, which share theirs."""
        point_count = max(self.point_count, self.min_draws * dataset.total_weight)
        return self._replace(point_count=int(min(point_count * max(1, (20 / dataset.n_items) ** 2), MAX_SLICE_POINTS)))

    def can_enumerate(self, dataset: EncodedDataset, state_count: int) -> bool:
        """The limit on the work grows with the items, as the work of sampling does."""
        max_work = self.max_work * max(1, dataset.n_items / 32)
        return state_count <= MIN_STATES or (
            state_count <= MAX_STATES and estimate_enumeration_work(dataset, state_count) <= max_work
        )


# For results that users see. It does not depend on the number of rows, so neither does a row's result.
QUERY_PRECISION = Precision(1 << 62, 0, 128, 128)


class RowPosterior(NamedTuple):
    """Each row's posterior as weighted states."""

    states: Floats  # (rows, M, K), or (1, M, K) if the rows share them
    probabilities: Floats  # (rows, M)
    log_likelihoods: Floats  # (rows,); NaN for Gibbs draws
    variances: Floats  # (rows,), of the estimates of the log-likelihoods
    marginals: Floats | None = None  # (rows, K, levels) of Gibbs draws, with less noise than their mean

    def compute_mean(self, values: Numbers) -> Floats:
        """Each row's posterior mean of `values`, which are shaped like `states` but for the last axis."""
        if len(values) == 1:
            return self.probabilities @ values[0]
        return (self.probabilities[:, None] @ values)[:, 0]


def count_states(latent_levels: Ints) -> int:
    count = 1
    for level_count in latent_levels.tolist():
        count *= level_count or GRID_SIZE
    return count


def estimate_enumeration_work(dataset: EncodedDataset, state_count: int) -> int:
    """The vectorized additions in one packed E-step, roughly. A level's table takes as long as 40 rows."""
    block_count, level_count = dataset.packing.patterns.shape[1], int(dataset.level_offsets[-1])
    return (dataset.n_rows * (block_count + 2) + 40 * level_count) * max(16, state_count)


def choose_method(model: Model, dataset: EncodedDataset, precision: Precision, per_row: bool = False) -> Method:
    """With `per_row`, the posterior must have states for each row, as observed parents need."""
    state_count, per_row = count_states(model.latent_levels), per_row or model.has_observed_parents
    if not model.is_discrete:
        return "packed" if state_count <= MAX_GRID_STATES and not per_row else "importance"
    if per_row:
        is_affordable = state_count <= 2 * max(precision.count_draws(dataset.n_rows), 16)
        return "enumeration" if is_affordable else "importance"
    return "packed" if precision.can_enumerate(dataset, state_count) else "gibbs"


def compute_posterior(
    model: Model,
    dataset: EncodedDataset,
    precision: Precision,
    previous: Posterior | None = None,
    per_row: bool = False,
) -> Posterior:
    """The E-step. An approximate one continues the chains of `previous`."""
    method = choose_method(model, dataset, precision, per_row)
    if method == "packed":
        return _count_packed(model, dataset, precision)
    chain_states, is_cold = _initialize_chains(model, dataset, previous and previous.chain_states)
    iteration = 0 if previous is None else previous.iteration + 1
    target = build_target(model, dataset, iteration if method == "gibbs" else 0)
    sample, draw_count = _build_sampler(method, target, precision.count_draws(dataset.n_rows), chain_states, is_cold)
    slice_count = 2 * (1 + dataset.n_rows * draw_count // MAX_SLICE_POINTS) if dataset.n_rows > CHUNK_SIZE else 1
    draws = np.empty((dataset.n_rows, draw_count, model.n_latents), np.float32)
    probabilities, (log_likelihoods, variances) = np.empty(draws.shape[:2]), np.empty((2, dataset.n_rows))

    def fill(rows: slice) -> None:
        draws[rows], probabilities[rows], log_likelihoods[rows], variances[rows], _ = sample(rows)

    list(map_slices(fill, dataset.n_rows, slice_count))
    return build_from_draws(dataset, draws, probabilities)._replace(
        log_likelihood=float(dataset.weights @ log_likelihoods),
        log_likelihood_error=float(np.sqrt(dataset.weights**2 @ variances)),
        chain_states=chain_states,
        iteration=iteration,
    )


def reduce_rows(
    model: Model,
    dataset: EncodedDataset,
    reduce: Callable[[RowPosterior, slice], Numbers],
    precision: Precision = QUERY_PRECISION,
    seed: int | None = None,
    method: Method | None = None,
    chain_states: Floats | None = None,
) -> Numbers:
    """Apply `reduce` to the posterior of one slice of rows at a time, and concatenate the results."""
    method = method or choose_method(model, dataset, precision)
    if method == "packed":
        sample, size = _build_packed_sampler(model, dataset, precision), count_states(model.latent_levels)
    else:
        target, draw_count = build_target(model, dataset, seed), precision.count_draws(dataset.n_rows)
        draw_count *= 2 if method == "gibbs" else 1  # successive sweeps are correlated
        sample, size = _build_sampler(method, target, draw_count, *_initialize_chains(model, dataset, chain_states))
    slice_count = 1 + dataset.n_rows // max(MAX_SLICE_POINTS // size // (1 if method == "packed" else 8), CHUNK_SIZE)
    return np.concatenate(list(map_slices(lambda rows: reduce(sample(rows), rows), dataset.n_rows, slice_count)))


def estimate_log_likelihoods(
    model: Model,
    dataset: EncodedDataset,
    precision: Precision = QUERY_PRECISION,
    seed: int | None = None,
    chain_states: Floats | None = None,
) -> Floats:
    """(2, N): each row's log-likelihood, and the variance of its estimate."""
    method = choose_method(model, dataset, precision)
    if method == "packed":
        return np.array([_run_packed(model, dataset, precision, False)[0], np.zeros(dataset.n_rows)])

    def get_estimates(posterior: RowPosterior, _: slice) -> Floats:
        return np.column_stack([posterior.log_likelihoods, posterior.variances])

    if method == "gibbs":  # a proposal of independent latents needs more draws than a chain does
        method, precision = ("importance", precision._replace(min_draws=8 * precision.min_draws, max_draws=1 << 20))
    return reduce_rows(model, dataset, get_estimates, precision, seed, method, chain_states).T


def reweight_posterior(
    base: Posterior, base_model: Model, dataset: EncodedDataset, nodes: Ints
) -> Callable[[Model], Posterior]:
    """An E-step for models that differ from `base_model` at `nodes` alone. It reuses the draws of `base`.

    Common draws make the difference between two log-likelihoods far more precise than either.
    """

    def evaluate_nodes(model: Model) -> Floats:
        log_joint = np.zeros((dataset.n_rows, base.draw_count))
        compute_log_joint(build_target(model, dataset, 0), nodes, 0, base.states, log_joint)
        return log_joint

    probabilities = base.weights.reshape(dataset.n_rows, -1) / (dataset.weights[:, None] + 1e-300)
    offsets = np.log(probabilities + 1e-300) - evaluate_nodes(base_model)

    def reweight(model: Model) -> Posterior:
        probabilities, log_ratios, _ = normalize_weights(offsets + evaluate_nodes(model), False)
        log_likelihood = base.log_likelihood + float(dataset.weights @ log_ratios)
        return base._replace(weights=(dataset.weights[:, None] * probabilities).ravel(), log_likelihood=log_likelihood)

    return reweight


def _initialize_chains(model: Model, dataset: EncodedDataset, states: Floats | None) -> tuple[Floats, bool]:
    """A copy of `states` if they are of these rows and latents, or zeros; and whether the start is cold."""
    shape = dataset.n_rows, model.n_latents
    return (np.zeros(shape, np.float32), True) if states is None or states.shape != shape else (states.copy(), False)


def _run_packed(
    model: Model, dataset: EncodedDataset, precision: Precision, is_counting: bool
) -> tuple[Floats, Floats]:
    states, log_likelihoods = build_grid(tuple(model.latent_levels.tolist())), np.empty(dataset.n_rows)
    factors, packing = compute_log_factors(model, states).astype(precision.dtype), dataset.packing

    def count(rows: slice) -> Floats:
        counts = np.zeros(((dataset.level_offsets[-1] + 1) * is_counting, len(states)))
        enumerate_rows(factors, packing, rows.start, dataset.weights[rows], log_likelihoods[rows], counts, True)
        return counts

    is_small = packing.patterns.size * len(states) < MIN_SLICE_WORK
    counts, *others = map_slices(count, dataset.n_rows, 1 if is_small else 2 * min(8, 1 + dataset.n_rows // 50_000))
    return log_likelihoods, sum(others, counts)


def _count_packed(model: Model, dataset: EncodedDataset, precision: Precision) -> Posterior:
    log_likelihoods, counts = _run_packed(model, dataset, precision, True)
    states = build_grid(tuple(model.latent_levels.tolist()))
    return build_from_counts(dataset, states, counts, float(log_likelihoods @ dataset.weights))


def _build_packed_sampler(
    model: Model, dataset: EncodedDataset, precision: Precision
) -> Callable[[slice], RowPosterior]:
    states = build_grid(tuple(model.latent_levels.tolist()))
    factors, packing = compute_log_factors(model, states).astype(precision.dtype), dataset.packing

    def sample(rows: slice) -> RowPosterior:
        joint, log_likelihoods = np.empty((rows.stop - rows.start, len(states))), np.empty(rows.stop - rows.start)
        enumerate_rows(factors, packing, rows.start, dataset.weights[rows], log_likelihoods, joint, False)
        return RowPosterior(states[None], joint, log_likelihoods, np.zeros(len(joint)))

    return sample


def _build_sampler(
    method: Method, target: Target, draw_count: int, chain_states: Floats, is_cold: bool
) -> tuple[Callable[[slice], RowPosterior], int]:
    """A function from a slice of rows to their posterior, and the number of draws that it gives each row."""
    model, nodes = target.model, np.arange(len(target.model.forms))
    if method == "enumeration":
        draw_count = count_states(model.latent_levels)
    elif method == "importance":  # discrete latents make the weights vary more
        draw_count = max(draw_count, 4 if (model.latent_levels == CONTINUOUS).all() else 16)

    def sample(rows: slice) -> RowPosterior:
        shape = rows.stop - rows.start, draw_count
        draws, log_weights = np.empty((*shape, model.n_latents), np.float32), np.zeros(shape)
        points = draws.reshape(log_weights.size, model.n_latents)
        if method == "gibbs":
            marginals = np.zeros((shape[0] * is_cold, model.n_latents, model.latent_levels.max()))
            run_chains(target, rows.start, BURN_IN * is_cold, chain_states[rows], points, marginals)
            unknown = np.full(shape[0], np.nan)
            return RowPosterior(draws, log_weights + 1 / draw_count, unknown, unknown, marginals)
        if method == "enumeration":
            draws[:] = build_grid(tuple(model.latent_levels.tolist()))
        else:
            lattice = build_points(draw_count, model.n_latents)
            draw_proposals(target, lattice, rows.start, is_cold, chain_states[rows], points, log_weights)
        compute_log_joint(target, nodes, rows.start, points, log_weights)
        return RowPosterior(draws, *normalize_weights(log_weights, method == "importance"))

    return sample, draw_count
