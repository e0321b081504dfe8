"""Operators on a fit of binary latents. Each turns a draw from its posterior into a proposal."""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import MISSING, Floats, Ints, pack, unpack
from ..inference.dispatch import MIN_STATES, QUERY_PRECISION, compute_posterior
from ..inference.queries import draw_posterior
from ..model.edges import compute_latent_strengths
from ..model.model import build_forms, build_model
from .initialization import Proposal
from .renaming import find_simpler_orders
from .spectrum import FeatureSpectrum
from .structural_em import Fit

MAX_SPLIT_LATENTS = 3  # among more, the other states still reveal each latent
MAX_EMPTY_FRACTION = 0.01
MIN_ROWS_PER_CLASS = 100
UNCONSTRAINED_ITERATIONS = 6


class Completion(NamedTuple):
    """A fit with one draw of every row's latents."""

    fit: Fit
    spectrum: FeatureSpectrum
    states: Ints  # (N, K)
    strengths: Floats  # (K,)

    @property
    def n_latents(self) -> int:
        return self.states.shape[1]

    @property
    def weakest(self) -> list[int]:
        return np.argsort(self.strengths).tolist()


def complete_fit(fit: Fit, spectrum: FeatureSpectrum, rng: np.random.Generator) -> Completion:
    states = draw_posterior(fit.model, spectrum.dataset, rng)[:, 0] if fit.is_exact else fit.posterior.chain_states
    return Completion(fit, spectrum, states.astype(np.int64), compute_latent_strengths(fit.model))


def drop_latents(completion: Completion, latents: list[int]) -> Proposal:
    kept = np.delete(np.arange(completion.n_latents), latents)
    return Proposal(completion.states[:, kept], pack(completion.fit.model.gamma[:, kept]))


def add_latent(completion: Completion, rng: np.random.Generator) -> Proposal:
    states = np.column_stack([completion.states, _draw_residual_latent(completion, rng)])
    return Proposal(states, pack(completion.fit.model.gamma))


def replace_latent(completion: Completion, latent: int, rng: np.random.Generator) -> Proposal:
    states = completion.states.copy()
    states[:, latent] = _draw_residual_latent(completion, rng, latent)
    return Proposal(states, pack(completion.fit.model.gamma) & ~(1 << latent))


def relax_edges(completion: Completion) -> Proposal:
    """The same latents with every edge allowed for a while, in which they can rotate."""
    return Proposal(completion.states, None, "dense")


def attach_filters(completion: Completion, rng: np.random.Generator) -> list[Proposal]:
    """Make a filter question a child of the latent whose items it skips, with either state likely in the skipped rows.

    The filter is constant wherever those items are observed, so no local step can find that edge.
    """
    gamma, proposals = completion.fit.model.gamma, []
    for item, is_skipped, skipped_items in completion.spectrum.filters:
        k = int(gamma[skipped_items].sum(axis=0).argmax())
        for probability in (0.2, 0.8) if gamma[item].tolist() != np.eye(completion.n_latents)[k].tolist() else ():
            states, parents = completion.states.copy(), pack(gamma)
            states[is_skipped, k], parents[item] = rng.random(is_skipped.sum()) < probability, 1 << k
            proposals.append(Proposal(states, parents, "fixed"))
    return proposals


def perturb_latents(completion: Completion, rng: np.random.Generator) -> Proposal:
    """Replace a few latents by noisy copies of others."""
    states, size = completion.states.copy(), completion.n_latents
    for k in rng.choice(size, rng.integers(1, size // 2 + 2), replace=False):
        other = completion.states[:, rng.integers(size)]
        states[:, k] = np.where(rng.random(len(states)) < 0.5, other, rng.integers(2, size=len(states)))
    return Proposal(states, pack(completion.fit.model.gamma))


def split_classes(completion: Completion, rng: np.random.Generator) -> list[Proposal]:
    """With few latents, an empty state may mean that two classes share another: split each large one."""
    size, cells = completion.n_latents, pack(completion.states)
    if not 2 <= size <= MAX_SPLIT_LATENTS:
        return []
    fractions = np.bincount(cells, minlength=1 << size) / len(cells)
    if fractions.min() > MAX_EMPTY_FRACTION:
        return []
    is_moved = _draw_residual_latent(completion, rng) == 1
    return [
        Proposal(unpack(np.where(is_moved & (cells == cell), fractions.argmin(), cells), size))
        for cell in np.flatnonzero(fractions > fractions.mean())
    ]


def rename_classes(completion: Completion) -> list[Proposal]:
    """The same classes of rows, assigned to states so that the items become simpler."""
    size = completion.n_latents
    if not (size >= 2 and 1 << size <= MIN_STATES):
        return []
    orders = find_simpler_orders(_count_unconstrained(completion), completion.spectrum.dataset)
    return [Proposal(unpack(np.argsort(order)[pack(completion.states)], size)) for order in orders]


def _count_unconstrained(completion: Completion) -> Floats:
    """Expected counts after a few updates with every class free, which shows what the parents hide."""
    model, counts, dataset = (completion.fit.model, completion.fit.posterior.counts, completion.spectrum.dataset)
    forms, prior = model.forms.copy(), model.coefficients[model.offsets[model.n_items] :]
    forms[: model.n_items] = build_forms(
        [counts.shape[1] - 1] * model.n_items, dataset.level_counts, model.latent_levels
    )
    for _ in range(UNCONSTRAINED_ITERATIONS * (MIN_ROWS_PER_CLASS * counts.shape[1] <= dataset.total_weight)):
        tables = np.split(np.log(counts + np.concatenate(dataset.proportions)[:, None]), dataset.level_offsets[1:-1])
        free = build_model(
            dataset.level_counts, model.latent_levels, forms, model.scores, [*(t.T for t in tables), prior]
        )
        counts = compute_posterior(free, dataset, QUERY_PRECISION).counts
    return counts


def _draw_residual_latent(completion: Completion, rng: np.random.Generator, without: int | None = None) -> Ints:
    """(N,): a latent along the leading direction in which the items still covary, ignoring `without`."""
    residual = compute_residual_spectrum(completion, without)
    return residual.draw_states(residual.get_loadings(1), rng)[:, 0]


def compute_residual_spectrum(completion: Completion, without: int | None = None) -> FeatureSpectrum:
    """Of the features, less their means given the items' parents other than `without`."""
    spectrum, dataset = completion.spectrum, completion.spectrum.dataset
    expected, states = np.empty_like(spectrum.features), np.ascontiguousarray(completion.states.T)
    for item in np.unique(spectrum.feature_items):
        cells = np.zeros(dataset.n_rows, np.int64)
        for k in set(completion.fit.model.get_parents(item)) - {without}:
            cells = 2 * cells + states[k]
        weights = dataset.weights * (dataset.codes[item] != MISSING)
        for feature in np.flatnonzero(spectrum.feature_items == item):
            means = np.bincount(cells, spectrum.features[feature] * weights) / (np.bincount(cells, weights) + 1e-9)
            expected[feature] = means[cells]
    return spectrum.subtract(expected)
