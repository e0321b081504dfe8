"""Array types, and sets of latents as bit masks: bit k stands for latent k."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compilation import kernel

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Numbers = NDArray[Any]
type Codes = NDArray[np.uint8]
type Index = int | np.integer[Any]

MISSING = 255


def are_integers(values: Floats) -> bool:
    return bool((values == np.floor(values)).all())


def unpack(masks: Ints, n_latents: int) -> Ints:
    """Expand bit masks into a last axis of 0/1."""
    return masks[..., None] >> np.arange(n_latents) & 1


def pack(indicators: Numbers) -> Ints:
    """Pack a last axis of 0/1 into bit masks."""
    return indicators.astype(np.int64, copy=False) @ (1 << np.arange(indicators.shape[-1]))


def enumerate_states(level_counts: Iterable[int]) -> Ints:
    """Every combination of levels as a row. The first variable changes fastest.

    >>> enumerate_states([2, 2]).tolist()
    [[0, 0], [1, 0], [0, 1], [1, 1]]
    """
    radices = np.array([*level_counts], np.int64)
    return np.arange(radices.prod())[:, None] // (radices.cumprod() // radices) % radices


def enumerate_binary_states(n_latents: int) -> Ints:
    return enumerate_states([2] * n_latents)


def encode_states(states: Numbers, level_counts: Ints) -> Ints:
    """The row index in `enumerate_states(level_counts)` of each state along the last axis."""
    return (states @ (level_counts.cumprod() // level_counts).astype(float)).astype(np.int64)  # BLAS has no integers


def compute_paper_order(level_counts: Ints) -> Ints:
    """The permutation of `enumerate_states` under which the first latent changes slowest."""
    return encode_states(enumerate_states(level_counts[::-1])[:, ::-1], level_counts)


def list_members(mask: Index) -> list[int]:
    mask = int(mask)
    return [k for k in range(mask.bit_length()) if mask >> k & 1]


def build_mask(members: Iterable[Index]) -> int:
    return sum(1 << int(k) for k in set(members))


@kernel
def count_bits(mask: int) -> int:
    count = 0
    while mask:
        mask &= mask - 1
        count += 1
    return count


@kernel
def list_bits(mask: int) -> Ints:
    """`list_members` for kernels."""
    bits = np.empty(count_bits(mask), np.int64)
    for index in range(len(bits)):
        bits[index] = count_bits((mask & -mask) - 1)
        mask &= mask - 1
    return bits
