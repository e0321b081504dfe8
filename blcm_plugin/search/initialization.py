"""Proposals of binary latents that do not depend on an earlier fit."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from .._utils.arrays import Floats, Ints, pack
from ..linear.factoring import find_sparsest_basis, rotate_varimax
from .spectrum import FeatureSpectrum

type WarmUp = Literal["dense", "gates", "fixed"] | None


class Proposal(NamedTuple):
    """A guess at every row's latents. Every initialization and every operator gives one."""

    states: Ints  # (N, K)
    parents: Ints | None = None  # (J,) masks at which the items' search begins
    warm_up: WarmUp = None  # a constrained model to fit first
    is_independent: bool = False  # of any earlier fit


def initialize_spectral(
    spectrum: FeatureSpectrum, k: int, rng: np.random.Generator, softness: float | None, is_dense: bool
) -> Proposal:
    """Factors rotated by varimax or, given a `softness`, to the sparsest basis."""
    loadings = spectrum.get_loadings(k)
    pattern = (
        rotate_varimax(loadings)
        if softness is None
        else find_sparsest_basis(loadings, spectrum.feature_items, softness, rng)
    )
    scoring = np.hstack([np.linalg.pinv(pattern).T, rng.normal(size=(len(pattern), k - pattern.shape[1]))])
    return Proposal(spectrum.draw_states(scoring, rng), None, "dense" if is_dense else None, True)


def initialize_random(spectrum: FeatureSpectrum, k: int, rng: np.random.Generator, warm_up: WarmUp) -> Proposal:
    """Each latent begins as the sum of a random third of the items, all keyed the same way."""
    keys = spectrum.keys[:, None]
    is_chosen = rng.random((len(keys), k)) < 0.35
    is_chosen[rng.integers(len(keys), size=k), np.arange(k)] = True
    return Proposal(spectrum.draw_states(keys * is_chosen, rng, sharpness=2.0), None, warm_up, True)


def initialize_from_gamma(spectrum: FeatureSpectrum, gamma: Floats, rng: np.random.Generator, noise: float) -> Proposal:
    """Each latent begins as the common part of its known children, favoring those with few parents."""
    is_known = (gamma == 1)[spectrum.feature_items]
    weights = is_known / np.maximum(is_known.sum(axis=1, keepdims=True), 1) * rng.lognormal(0, noise, is_known.shape)
    scoring = rng.normal(0, 0.01, is_known.shape)
    for k, column in enumerate(weights.T):
        if (children := np.flatnonzero(column)).size:
            scale = np.sqrt(column[children])
            block = spectrum.covariance[np.ix_(children, children)] * np.outer(scale, scale)
            scoring[children, k] += np.linalg.eigh(block)[1][:, -1] * scale
    return Proposal(spectrum.draw_states(scoring, rng), pack(gamma == 1), None, True)


def align_to_gamma(proposal: Proposal, spectrum: FeatureSpectrum, gamma: Floats) -> Proposal:
    """The proposal with its latents in the order that best agrees with the known entries of `gamma`."""
    covariances = np.abs(spectrum.features @ (proposal.states - proposal.states.mean(axis=0)))
    agreement = np.nan_to_num(2 * gamma - 1)[spectrum.feature_items].T @ (covariances - covariances.mean(axis=0))
    return Proposal(proposal.states[:, linear_sum_assignment(-agreement)[1]], pack(gamma == 1), None, True)
