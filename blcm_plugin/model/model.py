"""A latent causal model: typed variables, and for each a node with parents and coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .._utils.arrays import Bools, Codes, Floats, Index, Ints, Numbers, list_members, unpack
from .._utils.compilation import inner_kernel, kernel
from .design import MIN_PROBABILITY, build_basis, compute_response, enumerate_cells, gather_observed
from .forms import (
    CONTINUOUS,
    COVARIATES,
    DESIGN,
    DESIGN_NAMES,
    FORM_SIZE,
    ITEM_PARENTS,
    LINEAR,
    MAIN_EFFECTS,
    PARENTS,
    RANK,
    SATURATED,
    count_cells,
    count_coefficients,
    count_effect_parameters,
    count_observed_parents,
    is_tabular,
    stores_table,
)

type Domain = Literal["binary", "categorical", "continuous"]


class Variable(NamedTuple):
    role: Literal["item", "latent", "covariate"]
    position: int  # among the variables of its role; for a covariate, among the features
    level_count: int  # CONTINUOUS for a continuous latent or a covariate feature

    @property
    def domain(self) -> Domain:
        return "continuous" if self.level_count == CONTINUOUS else "binary" if self.level_count == 2 else "categorical"


@dataclass(frozen=True, eq=False)
class Node:
    """One variable's conditional distribution. `model.forms` describes the layout of `coefficients`."""

    variable: Variable
    latent_parents: tuple[Variable, ...]
    observed_parents: tuple[Variable, ...]  # covariate features, then items
    design: str
    basis: Floats | None  # (levels, rank), or None if the coefficients are a table of logits
    coefficients: Floats


class Model(NamedTuple):
    """The nodes, J items and then K latents, as flat arrays that kernels read. Never modified once built."""

    n_items: int
    level_counts: Ints  # (J + K,)
    forms: Ints  # (J + K, FORM_SIZE)
    offsets: Ints  # (J + K + 1,) into `coefficients`
    coefficients: Floats
    level_offsets: Ints  # (J + 1,) into `scores`
    scores: Floats  # as `EncodedDataset.scores`

    @property
    def n_latents(self) -> int:
        return len(self.level_counts) - self.n_items

    @property
    def latent_levels(self) -> Ints:
        return self.level_counts[self.n_items :]

    @property
    def latent_types(self) -> list[Domain]:
        return [self.get_variable(self.n_items + k).domain for k in range(self.n_latents)]

    @property
    def is_discrete(self) -> bool:
        return CONTINUOUS not in self.latent_levels.tolist()

    @property
    def is_binary(self) -> bool:
        return set(self.latent_levels.tolist()) <= {2}

    @property
    def has_observed_parents(self) -> bool:
        return bool(np.count_nonzero(self.forms[:, COVARIATES:]))

    @property
    def gamma(self) -> Ints:
        """(J, K); [j, k] = 1 means that latent k is a parent of item j."""
        return unpack(self.forms[: self.n_items, PARENTS], self.n_latents)

    @property
    def dag(self) -> tuple[int, ...]:
        """The bit mask of each latent's latent parents."""
        return tuple(self.forms[self.n_items :, PARENTS].tolist())

    @property
    def item_edges(self) -> list[tuple[int, int]]:
        """Pairs (parent item, child item)."""
        fields = self.forms[:, ITEM_PARENTS:]
        return [(int(fields[child, index]) - 1, child) for child, index in np.argwhere(fields).tolist()]

    def get_parents(self, node: Index) -> list[int]:
        return list_members(self.forms[node, PARENTS])

    def get_coefficients(self, node: Index) -> Floats:
        return self.coefficients[self.offsets[node] : self.offsets[node + 1]]

    def get_scores(self, node: Index) -> Floats:
        """(levels, ·) for an item; empty for a latent."""
        return self.scores[
            self.level_offsets[min(node, self.n_items)] : self.level_offsets[min(node + 1, self.n_items)]
        ]

    def get_variable(self, node: Index) -> Variable:
        level_count = int(self.level_counts[node])
        if node < self.n_items:
            return Variable("item", int(node), level_count)
        return Variable("latent", int(node) - self.n_items, level_count)

    def get_node(self, node: Index) -> Node:
        form, level_count = self.forms[node], self.level_counts[node]
        covariates = [Variable("covariate", feature, CONTINUOUS) for feature in list_members(form[COVARIATES])]
        return Node(
            self.get_variable(node),
            tuple(self.get_variable(self.n_items + k) for k in self.get_parents(node)),
            (*covariates, *(self.get_variable(field - 1) for field in form[ITEM_PARENTS:] if field)),
            DESIGN_NAMES[form[DESIGN]],
            None if stores_table(form, level_count) else build_basis(form, level_count, self.get_scores(node)),
            self.get_coefficients(node),
        )

    def gather_values(
        self, node: Index, states: Numbers, codes: Codes | None = None, covariates: Floats | None = None
    ) -> Floats:
        """(parents, n): the node's parents in n rows. Observed parents that are not given are at their mean.

        `states` has shape (n, K), `codes` (J, n) and `covariates` (C, n).
        """
        form, values = (self.forms[node].copy(), np.array(states[:, self.get_parents(node)].T, float, order="C"))
        if not (observed_count := count_observed_parents(form)):
            return values
        observed, feature_count = np.zeros((observed_count, len(states))), int(form[COVARIATES]).bit_count()
        if covariates is not None:
            observed[:feature_count] = covariates[list_members(form[COVARIATES])]
        if codes is not None:
            form[COVARIATES] = 0
            observed[feature_count:] = gather_observed(
                form, np.ascontiguousarray(codes), observed, self.level_offsets, self.scores, 0, len(states)
            )
        return np.vstack([values, observed])

    def predict_node(self, node: Index, values: Floats) -> Floats:
        """(n, levels) probabilities, or (n, 1) means of a continuous latent, from `gather_values`."""
        arguments = self.forms[node], self.level_counts[node], self.latent_levels, self.get_scores(node)
        return compute_response(*arguments, self.get_coefficients(node), np.ascontiguousarray(values)).T

    def compute_distribution(
        self, node: Index, states: Numbers, codes: Codes | None = None, covariates: Floats | None = None
    ) -> Floats:
        """`predict_node` at `gather_values`."""
        return self.predict_node(node, self.gather_values(node, states, codes, covariates))

    def get_standard_deviation(self, node: Index) -> float:
        """Of a continuous latent's node, given its parents."""
        return float(np.exp(self.get_coefficients(node)[-1]))

    def compute_table(self, node: Index) -> Floats:
        """(cells, levels) for a discrete node with discrete latent parents; observed parents are at their mean."""
        cells = enumerate_cells(self.forms[node, PARENTS], self.latent_levels)
        observed = np.zeros((count_observed_parents(self.forms[node]), cells.shape[1]))
        return self.predict_node(node, np.vstack([cells, observed]))

    def count_parameters(self, is_unordered: Bools) -> int:
        flags = [*is_unordered.tolist(), *[False] * self.n_latents]
        return sum(
            max(level_count - 1, 0) + count_effect_parameters(form, level_count, self.latent_levels, flag)
            for form, level_count, flag in zip(self.forms, self.level_counts.tolist(), flags, strict=True)
        )


@kernel
def _compute_offsets(forms: Ints, level_counts: Ints, n_items: int) -> Ints:
    offsets = np.zeros(len(forms) + 1, np.int64)
    for node in range(len(forms)):
        offsets[node + 1] = offsets[node] + count_coefficients(forms[node], level_counts[node], level_counts[n_items:])
    return offsets


def build_model(
    item_levels: Ints, latent_levels: Ints, forms: Ints, scores: Floats, coefficients: Sequence[Floats] | None = None
) -> Model:
    """A model with each node's `coefficients`, or with zeros."""
    level_counts = np.concatenate([item_levels, latent_levels]).astype(np.int64)
    level_offsets = np.append(0, np.cumsum(item_levels)).astype(np.int64)
    model = Model(len(item_levels), level_counts, forms, level_offsets, np.empty(0), level_offsets, scores)
    model = replace_forms(model, forms)
    if coefficients is not None:
        model.coefficients[:] = np.concatenate([np.ravel(block) for block in coefficients])
    return model


def replace_forms(model: Model, forms: Ints) -> Model:
    """The same variables with other forms and zero coefficients."""
    forms = np.ascontiguousarray(forms, np.int64)
    offsets = _compute_offsets(forms, model.level_counts, model.n_items)
    return model._replace(forms=forms, offsets=offsets, coefficients=np.zeros(offsets[-1]))


def build_forms(parents: Ints | Sequence[int], level_counts: Ints | int, latent_levels: Ints) -> Ints:
    """The default forms for these parent masks: unconstrained tables, or linear where anything is continuous."""
    forms = np.zeros((len(parents), FORM_SIZE), np.int64)
    forms[:, PARENTS], forms[:, RANK] = parents, np.maximum(level_counts - 1, 1)
    continuous_mask = (latent_levels == CONTINUOUS) @ (1 << np.arange(len(latent_levels)))
    forms[(forms[:, PARENTS] & continuous_mask != 0) | (level_counts == CONTINUOUS), DESIGN] = LINEAR
    return forms


def build_complete_dag(n_latents: int) -> Ints:
    return (1 << np.arange(n_latents)) - 1


def build_latent_forms(latent_levels: Ints, parents: Ints, covariates: Ints | int = 0) -> Ints:
    """The latents' forms for main effects of their latent `parents` and of the `covariates`, both as masks."""
    forms = build_forms(parents, latent_levels, latent_levels)
    forms[:, COVARIATES] = covariates
    forms[(forms[:, DESIGN] == SATURATED) & (np.bitwise_count(parents) > 1), DESIGN] = MAIN_EFFECTS
    return forms


class Tables(NamedTuple):
    """The (cells, levels) probabilities of every tabular node, flattened."""

    offsets: Ints
    probabilities: Floats


@inner_kernel
def get_node_arrays(model: Model, node: int) -> tuple[Floats, Floats]:
    """The node's scores and coefficients, for kernels."""
    start = model.level_offsets[min(node, model.n_items)]
    return model.scores[start:], model.coefficients[model.offsets[node] : model.offsets[node + 1]]


@inner_kernel
def evaluate_node(model: Model, node: int, values: Floats) -> Floats:
    """`compute_response` of a node of the model, for kernels."""
    scores, coefficients = get_node_arrays(model, node)
    latent_levels = model.level_counts[model.n_items :]
    return compute_response(model.forms[node], model.level_counts[node], latent_levels, scores, coefficients, values)


@kernel
def compute_tables(model: Model) -> Tables:
    node_count, latent_levels = len(model.forms), model.level_counts[model.n_items :]
    offsets = np.zeros(node_count + 1, np.int64)
    for node in range(node_count):
        size = count_cells(model.forms[node, PARENTS], latent_levels) if is_tabular(model.forms[node]) else 0
        offsets[node + 1] = offsets[node] + size * model.level_counts[node]
    probabilities = np.empty(offsets[-1])
    for node in range(node_count):
        if offsets[node + 1] > offsets[node]:
            table = evaluate_node(model, node, enumerate_cells(model.forms[node, PARENTS], latent_levels))
            for cell in range(table.shape[1]):
                for level in range(len(table)):
                    probabilities[offsets[node] + cell * len(table) + level] = max(table[level, cell], MIN_PROBABILITY)
    return Tables(offsets, probabilities)
