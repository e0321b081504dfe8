"""The saved model's JSON, as types. Kernels do not check bounds, so everything that they index is checked here."""

from collections.abc import Iterator
from math import prod
from typing import Annotated, Literal, Self

import networkx as nx
import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from .._utils.arrays import Ints, build_mask
from ..data.column import Column
from ..data.covariates import Covariate
from ..data.dataset import SCORE_COUNT
from ..data.limits import MAX_COVARIATE_FEATURES, MAX_ITEMS, MAX_JOINT_LATENTS, MAX_LATENTS, MAX_LEVELS
from ..data.schema import Schema
from ..data.values import Label
from ..model.forms import CONTINUOUS, DESIGN_NAMES, FORM_SIZE, ITEM_PARENTS, MAX_RANK, count_coefficients
from ..search import categorical
from ..search.labeling import Style
from ..search.settings import ANY_CATEGORICAL, ITEM_DESIGNS

MAX_COEFFICIENT = 1e6
MAX_LOG_DEVIATION = 20  # of a continuous latent


def _check_item_model(name: str) -> str:
    if name not in ITEM_DESIGNS:
        raise ValueError(f"expected one of {tuple(ITEM_DESIGNS)}")
    return name


type Index = Annotated[int, Field(ge=0, lt=2**31)]
type Pair = tuple[Index, Index]
type Coefficient = Annotated[float, Field(ge=-MAX_COEFFICIENT, le=MAX_COEFFICIENT)]
type Probability = Annotated[float, Field(ge=0, le=1 + 1e-9)]
type Positive = Annotated[float, Field(gt=0)]
type Matrix[T] = list[list[T]]
type TypeCode = Annotated[int, Field(ge=ANY_CATEGORICAL, le=categorical.MAX_LEVELS)]
type ItemModel = Annotated[str, AfterValidator(_check_item_model)]
type WeightType = Literal["auto", "frequency", "survey"]


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class SavedNode(_Record):
    """A row of `Model.forms`, and the node's coefficients."""

    level_count: int = Field(ge=0, le=MAX_LEVELS)
    parents: list[Index]
    design: str
    rank: int = Field(ge=1, le=MAX_LEVELS)
    gate_cell: Index
    tabulated: bool
    covariates: list[Index]
    item_parents: list[Index] = Field(max_length=FORM_SIZE - ITEM_PARENTS)
    coefficients: list[Coefficient]

    def build_form(self) -> Ints:
        fields = [build_mask(self.parents), DESIGN_NAMES.index(self.design), self.rank, self.gate_cell, self.tabulated]
        fields += [build_mask(self.covariates), *(item + 1 for item in self.item_parents)]
        return np.pad(np.array(fields, np.int64), (0, FORM_SIZE - len(fields)))

    def is_valid(self, latent_levels: list[int], item_count: int, feature_count: int, is_item: bool) -> bool:
        limits = len(latent_levels), feature_count, item_count * is_item
        for indices, limit in zip((self.parents, self.covariates, sorted(self.item_parents)), limits, strict=True):
            if indices != sorted(set(indices)) or max(indices, default=-1) >= limit:
                return False
        parent_levels, full_rank = [latent_levels[k] for k in self.parents], max(self.level_count - 1, 1)
        if self.design == "linear":
            is_valid_design = not self.tabulated
        else:
            is_valid_design = (
                self.design in DESIGN_NAMES
                and CONTINUOUS not in (self.level_count, *parent_levels)
                and self.gate_cell < prod(parent_levels) <= 1 << MAX_JOINT_LATENTS
                and (self.design != "additive" or self.level_count == 2)
                and not (self.tabulated and (self.covariates or self.item_parents))
            )
        return (
            is_valid_design
            and (self.rank == full_rank or (is_item and self.rank <= min(MAX_RANK, full_rank)))
            and len(self.coefficients)
            == count_coefficients(self.build_form(), self.level_count, np.array(latent_levels, np.int64))
            and (self.level_count != CONTINUOUS or abs(self.coefficients[-1]) <= MAX_LOG_DEVIATION)
        )


class SavedSettings(_Record):
    """`Settings`, without `config`."""

    n_latents: Pair  # the first and the last of the range
    gamma: Matrix[Literal[0, 1] | None] | None
    revise: bool
    item_model: ItemModel | tuple[ItemModel, ...]
    latent_model: Literal["auto", "saturated"]
    monotone: bool
    latent_types: TypeCode | tuple[TypeCode, ...]
    item_edges: tuple[Pair, ...] | None
    covariate_masks: tuple[int, ...] = ()
    prerequisites: tuple[Pair, ...] = ()
    forbidden: Matrix[bool] | None = None
    required: Matrix[bool] | None = None
    dispersion: Positive = 1.0


class SavedDiscovery(_Record):
    """`Discovery`, without `model`."""

    cpdag: Matrix[Literal[0, 1]]
    edge_confidence: Matrix[Probability | None]
    arrow_confidence: Matrix[Probability | None]
    scores: dict[int, float]
    n_starts: Index
    n_best_starts: Index
    converged: bool
    revisions: tuple[tuple[Index, Index, float], ...]
    knowledge: tuple[Matrix[bool], Matrix[bool]] | None
    item_edges: tuple[tuple[Index, Index, bool, bool, float], ...] = ()
    styles: tuple[Style | None, ...] = ()
    continuity: tuple[float, ...] = ()
    extremity: float = 0.0
    unidentified_pairs: tuple[Pair, ...] = ()
    dispersion: Positive = 1.0


class SavedParameters(_Record):
    """The estimator's parameters that the settings and the schema do not determine."""

    n_latents: Literal["auto"] | Index | Pair
    latent_types: str | int | list[str | int]
    item_types: str | list[str | list[Label]] | dict[str, str | list[Label]] | None
    weight_type: WeightType


class SavedModel(_Record):
    table: Schema
    latents: list[str] = Field(max_length=MAX_LATENTS)
    nodes: list[SavedNode]  # the items, then the latents
    tail_nodes: dict[int, SavedNode] = {}  # by item, in `tail_model_`
    level_scores: Matrix[Coefficient] | None  # None in a model migrated from format 1
    discovery: SavedDiscovery
    settings: SavedSettings
    parameters: SavedParameters
    named_columns: bool
    n_rows: Positive
    seed: int = Field(ge=0)
    weighting: Literal["frequency", "survey"] | None
    weight_type: WeightType
    row_count: Index | None
    survey_labels: dict[Literal["clusters", "strata"], str | None] = {}
    design_effect: Positive = 1.0

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for check in (self._check_table, self._check_nodes, self._check_results):
            for problem, is_valid in check():
                if not is_valid:
                    raise ValueError(problem)
        return self

    def _check_table(self) -> Iterator[tuple[str, bool]]:
        """Yield each possible problem, and whether it is absent. A check may rely on the earlier ones."""
        table, members = self.table, self.table.covariates.members
        yield "the number of items is out of range", 1 <= len(table.columns) <= MAX_ITEMS
        for column in (*table.columns, *(member.column for member in members)):
            yield f"the labels, cuts and quantiles of {column.name!r} do not agree", _is_valid_column(column)
        for member in members:
            yield f"the features of {member.column.name!r} do not match its levels", _is_valid_covariate(member)
        yield "there are too many covariates", sum(len(member.means) for member in members) <= MAX_COVARIATE_FEATURES
        names = [*table.names, *table.covariates.names]
        yield "names are repeated", len(set(names)) == len(names) and len(set(self.latents)) == len(self.latents)
        positions = [member.position for member in members]
        yield "a covariate's position is out of range", len(set(positions) & set(range(len(names)))) == len(members)
        correlation, size = table.covariates.correlation, len(members)
        yield "the covariates' correlation has the wrong shape", _has_shape(correlation, size, size)
        matrix = np.reshape(correlation, (size, size))
        is_covariance = np.allclose(matrix, matrix.T) and bool((np.linalg.eigvalsh(matrix) > -1e-9).all())
        yield "the covariates' correlation is not a correlation matrix", is_covariance

    def _check_nodes(self) -> Iterator[tuple[str, bool]]:
        item_count, levels = len(self.table.columns), [node.level_count for node in self.nodes]
        yield "the nodes are not the items and the latents", len(levels) == item_count + len(self.latents)
        yield "an item's level_count is not its column's", levels[:item_count] == self.table.level_counts.tolist()
        latent_levels = levels[item_count:]
        is_supported = 1 not in latent_levels and max(latent_levels, default=0) <= categorical.MAX_LEVELS
        yield "a latent's level_count is out of range", is_supported
        feature_count = sum(self.table.covariates.masks).bit_length()
        for index, (name, node) in enumerate(zip([*self.table.names, *self.latents], self.nodes, strict=True)):
            is_valid = node.is_valid(latent_levels, item_count, feature_count, index < item_count)
            yield f"the form of {name!r} is invalid or does not match its coefficients", is_valid
        refitted = {"rank", "coefficients"}
        for item, node in self.tail_nodes.items():
            yield "a tail node is not of an item", 0 <= item < item_count
            is_same = node.model_dump(exclude=refitted) == self.nodes[item].model_dump(exclude=refitted)
            is_valid = is_same and node.is_valid(latent_levels, item_count, feature_count, True)
            yield f"the tail node of {self.table.names[item]!r} does not match its node or its coefficients", is_valid
        parents = [[*node.item_parents, *(item_count + k for k in node.parents)] for node in self.nodes]
        yield "the graph has a cycle", nx.is_directed_acyclic_graph(nx.DiGraph(dict(enumerate(parents))))
        shape = sum(levels[:item_count]), 2 * SCORE_COUNT
        yield "level_scores has the wrong shape", _has_shape(self.level_scores, *shape)

    def _check_results(self) -> Iterator[tuple[str, bool]]:
        found, settings, item_count, size = self.discovery, self.settings, len(self.table.columns), len(self.latents)
        matrices = [found.cpdag, found.edge_confidence, found.arrow_confidence, *(found.knowledge or ())]
        for matrix in (*matrices, settings.forbidden, settings.required):
            yield "a matrix over the latents has the wrong shape", _has_shape(matrix, size, size)
        yield "gamma has the wrong shape", _has_shape(settings.gamma, item_count, size)
        for values in (found.styles, found.continuity, settings.latent_types):
            yield "a list is not of the latents", not isinstance(values, tuple) or len(values) in (0, size)
        models = settings.item_model
        yield "item_model is not of the items", isinstance(models, str) or len(models) == item_count
        yield "covariate_masks are not the covariates'", settings.covariate_masks == self.table.covariates.masks
        for pairs, limits in (
            ((*settings.prerequisites, *found.unidentified_pairs), (size, size)),
            ((*(settings.item_edges or ()), *found.item_edges), (item_count, item_count)),
            (found.revisions, (item_count, size)),
        ):
            yield "an edge names no node", all(pair[0] < limits[0] and pair[1] < limits[1] for pair in pairs)
        first, last = settings.n_latents
        yield "K is not among those searched", size in found.scores and first <= size <= last <= MAX_LATENTS
        arrows = {(a, b) for b, node in enumerate(self.nodes[item_count:]) for a in node.parents}
        marks = {(a, b) for a, row in enumerate(found.cpdag) for b, mark in enumerate(row) if mark}
        # Theorem 4's other model has a complete DAG, a sparser CPDAG and no confidences.
        is_equivalent_fit = any(None in row for row in found.edge_confidence)
        is_compatible = marks <= arrows | {(b, a) for a, b in arrows} and (is_equivalent_fit or arrows <= marks)
        yield "the CPDAG is not that of the latents' parents", is_compatible


def _has_shape(matrix: object, row_count: int, column_count: int) -> bool:
    return not isinstance(matrix, list | tuple) or [len(row) for row in matrix] == [column_count] * row_count


def _is_valid_column(column: Column) -> bool:
    if column.kind == "ignored":
        is_consistent = len(column.labels) < 2 and not column.quantiles
    elif column.labels:
        is_consistent = len(set(column.labels)) == len(column.labels) > 1 and not column.quantiles
    else:
        widths = {len(row) for row in column.quantiles}
        is_consistent = len(column.quantiles) == len(column.cuts) + 1 and len(widths) == 1 and 0 not in widths
    is_sorted = list(column.cuts) == sorted(column.cuts)
    return is_consistent and is_sorted and column.n_levels <= MAX_LEVELS and 0 <= column.missing <= 1 + 1e-9


def _is_valid_covariate(member: Covariate) -> bool:
    level_count = member.column.n_levels
    feature_count = (level_count - 1 if member.column.kind == "unordered" else 1) + member.has_missing_indicator
    return (
        len(member.proportions) == level_count > 1
        and len(member.means) == len(member.scales) == feature_count
        and min(member.scales) > 0
    )
