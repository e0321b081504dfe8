"""From the values of a node's parents to its conditional distribution.

Arrays have one column for each cell or draw, so that the inner loops are vectorized.
"""

import numpy as np

from .._utils.arrays import MISSING, Codes, Floats, Ints, list_bits
from .._utils.compilation import kernel
from .._utils.numerics import compute_exp
from ..data.dataset import NORMAL_SCORE
from .forms import (
    ADDITIVE,
    CONTINUOUS,
    COVARIATES,
    DESIGN,
    FORM_SIZE,
    GATE,
    GATE_CELL,
    ITEM_PARENTS,
    LINEAR,
    PARENTS,
    RANK,
    SATURATED,
    count_cells,
    count_observed_parents,
    count_terms,
    stores_table,
)

MIN_PROBABILITY = 1e-9


@kernel
def build_basis(form: Ints, level_count: int, scores: Floats) -> Floats:
    """(levels, rank), from the item's `scores`. At full rank it is the indicators of levels 1 and up."""
    basis = np.zeros((max(level_count, 1), form[RANK]))
    for level in range(len(basis)):
        for column in range(form[RANK]):
            if level_count == CONTINUOUS or form[DESIGN] == ADDITIVE:
                basis[level, column] = 1 if level == len(basis) - 1 else -1
            elif form[RANK] >= level_count - 1:
                basis[level, column] = level == column + 1
            else:
                basis[level, column] = scores[level, column + NORMAL_SCORE * (form[DESIGN] == LINEAR)]
    return basis


@kernel
def enumerate_cells(parents: int, latent_levels: Ints) -> Floats:
    """(parents, cells): the parents' levels in each cell. The first parent changes fastest."""
    latents = list_bits(parents)
    values = np.zeros((len(latents), count_cells(parents, latent_levels)))
    for cell in range(1, values.shape[1]):
        carry = 1.0
        for index, k in enumerate(latents):
            level = values[index, cell - 1] + carry
            carry = 1.0 if level == latent_levels[k] else 0.0
            values[index, cell] = level * (1 - carry)
    return values


@kernel
def gather_observed(
    form: Ints, codes: Codes, covariates: Floats, level_offsets: Ints, scores: Floats, start: int, stop: int
) -> Floats:
    """(observed parents, rows): covariate features, then items' first scores in the basis, or 0 if missing."""
    values, index = np.zeros((count_observed_parents(form), stop - start)), 0
    for feature in list_bits(form[COVARIATES]):
        for row in range(stop - start):
            values[index, row] = covariates[feature, start + row]
        index += 1
    for field in range(ITEM_PARENTS, FORM_SIZE):
        item = form[field] - 1
        if item >= 0:
            for row in range(stop - start):
                code = codes[item, start + row]
                if code != MISSING:
                    values[index, row] = scores[level_offsets[item] + code, NORMAL_SCORE * (form[DESIGN] == LINEAR)]
            index += 1
    return values


@kernel
def build_design(form: Ints, latent_levels: Ints, values: Floats) -> Floats:
    """(terms + 1, columns) from the (latent and then observed parents, columns) `values`; last is 1."""
    size, latents = values.shape[1], list_bits(form[PARENTS])
    design, term = np.zeros((count_terms(form, latent_levels) + 1, size)), 0
    is_by_cell = form[DESIGN] == SATURATED or form[DESIGN] == GATE
    if is_by_cell:
        for column in range(size):
            cell = 0
            for index in range(len(latents) - 1, -1, -1):
                cell = cell * latent_levels[latents[index]] + int(values[index, column])
            if form[DESIGN] == GATE:
                design[0, column] = cell == form[GATE_CELL]
            elif cell:
                design[cell - 1, column] = 1
        term = len(design) - 1 - (len(values) - len(latents))
    for index in range(len(latents) * is_by_cell, len(values)):
        level_count = latent_levels[latents[index]] if index < len(latents) else CONTINUOUS
        for level in range(1, max(level_count, 2)):
            for column in range(size):
                value = values[index, column]
                design[term, column] = value if level_count == CONTINUOUS else value == level
            term += 1
    for column in range(size):
        design[term, column] = 1
    return design


@kernel
def expand_slopes(coefficients: Floats, basis: Floats, term_count: int) -> Floats:
    """(terms + 1, levels): each term's effect on each level's linear predictor, then the intercepts."""
    level_count, rank = basis.shape
    effects = np.zeros((term_count + 1, level_count))
    for level in range(level_count):
        effects[term_count, level] = coefficients[term_count * rank + level]
        for term in range(term_count):
            for column in range(rank):
                effects[term, level] += coefficients[term * rank + column] * basis[level, column]
    return effects


@kernel
def apply_softmax(logits: Floats) -> None:
    """Turn each column into probabilities, in place."""
    level_count, size = logits.shape
    work = np.zeros((2, size))  # the maximum and the sum
    for level in range(level_count):
        for column in range(size):
            value, maximum = logits[level, column], work[0, column]
            work[0, column] = value if level == 0 or value > maximum else maximum
    for level in range(level_count):
        for column in range(size):
            value = compute_exp(logits[level, column] - work[0, column])
            logits[level, column] = value
            work[1, column] += value
    for column in range(size):
        work[1, column] = 1 / work[1, column]
    for level in range(level_count):
        for column in range(size):
            logits[level, column] *= work[1, column]


@kernel
def predict_response(form: Ints, level_count: int, design: Floats, effects: Floats) -> Floats:
    """(levels, columns) probabilities, or (1, columns) means of a continuous latent."""
    response = np.empty((effects.shape[1], design.shape[1]))
    for level in range(len(response)):
        intercept = effects[-1, level]
        for column in range(design.shape[1]):
            response[level, column] = intercept
        for term in range(len(design) - 1):
            effect = effects[term, level]
            for column in range(design.shape[1]):
                response[level, column] += effect * design[term, column]
    if form[DESIGN] == ADDITIVE:
        for column in range(design.shape[1]):
            response[1, column] = min(max(response[1, column], MIN_PROBABILITY), 1 - MIN_PROBABILITY)
            response[0, column] = 1 - response[1, column]
    elif level_count != CONTINUOUS:
        apply_softmax(response)
    return response


@kernel
def compute_response(
    form: Ints, level_count: int, latent_levels: Ints, scores: Floats, coefficients: Floats, values: Floats
) -> Floats:
    """`predict_response` at the parents' `values`, for any form."""
    if not stores_table(form, level_count):
        design = build_design(form, latent_levels, values)
        effects = expand_slopes(coefficients, build_basis(form, level_count, scores), len(design) - 1)
        return predict_response(form, level_count, design, effects)
    response, latents = np.empty((level_count, values.shape[1])), list_bits(form[PARENTS])
    for column in range(values.shape[1]):
        cell = 0
        for index in range(len(latents) - 1, -1, -1):
            cell = cell * latent_levels[latents[index]] + int(values[index, column])
        for level in range(level_count):
            response[level, column] = coefficients[cell * level_count + level]
    apply_softmax(response)
    return response
