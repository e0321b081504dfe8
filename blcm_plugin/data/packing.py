"""Adjacent items packed into blocks, whose response patterns index the lookup tables of the exact E-step."""

from typing import NamedTuple

import numpy as np

from .._utils.arrays import MISSING, Codes, Ints
from .._utils.simd import WIDTH

MAX_BLOCK_PATTERNS = 64
MIN_ROWS_PER_PATTERN = 16  # that repay its tabulation


class Packing(NamedTuple):
    """Response patterns as a tree: pattern 0 is empty, and each other adds one level to its prefix.

    Every value is an index of a pattern or a level, times `WIDTH`.
    """

    patterns: Ints  # (N, blocks)
    prefixes: Ints
    added_levels: Ints


def pack_items(codes: Codes, level_offsets: Ints) -> Packing:
    row_count, level_counts = codes.shape[1], np.diff(level_offsets).tolist()
    widths = (np.diff(level_offsets) + (codes.max(axis=1) == MISSING)).tolist()
    capacity, blocks, size = min(MAX_BLOCK_PATTERNS, row_count // MIN_ROWS_PER_PATTERN), [[0]], widths[0]
    for item, width in enumerate(widths[1:], 1):
        if (size := size * width) > capacity:
            blocks.append([])
            size = width
        blocks[-1].append(item)

    patterns = np.empty((row_count, len(blocks)), np.uint32)
    prefixes, levels = [0], [0]
    for index, block in enumerate(blocks):
        leaves, positions = [0], np.zeros(row_count, np.uint8)
        for item in block:
            level_count, parents, leaves = level_counts[item], leaves, []
            for parent in parents:  # a missing response adds no level
                leaves += [*range(len(prefixes), len(prefixes) + level_count), parent][: widths[item]]
                prefixes += [parent] * level_count
                levels += range(level_offsets[item], level_offsets[item + 1])
            positions = positions * widths[item] + np.minimum(codes[item], level_count)
        patterns[:, index] = np.array(leaves, np.uint32).take(positions)
    return Packing(patterns * WIDTH, np.array(prefixes) * WIDTH, np.array(levels) * WIDTH)
