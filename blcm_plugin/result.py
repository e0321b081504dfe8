"""Everything that a fit found, with its names. Analyses, reports and files all start from this."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ._utils.arrays import MISSING, Bools, Floats, Ints
from ._utils.errors import InputError
from .data.dataset import EncodedDataset
from .data.frames import as_frame, get_column, is_frame
from .data.gamma import NamedGamma
from .data.schema import Schema
from .data.weights import check_weights, scale_weights
from .identifiability.ambiguity import find_unidentified_pairs
from .identifiability.certificate import Certificate, certify_design
from .identifiability.nondegeneracy import add_caveats, find_unmeasured_strata
from .inference.dispatch import Precision
from .inference.queries import compute_reliabilities, list_output_columns
from .model.edges import EdgeMeasures, measure_edges
from .model.hierarchy import count_fixed_parameters
from .model.model import Model
from .model.sampling import SUPPORT_SIZE, Support, compute_support, create_generator, draw_codes, draw_states
from .search.discovery import Discovery
from .search.settings import Settings

RELIABILITY_PRECISION = Precision(1 << 28, 0, 32, 32)  # an average over rows needs few draws for each


@dataclass(frozen=True, eq=False)
class FitResult:
    schema: Schema
    settings: Settings
    discovery: Discovery
    latents: list[str]
    n_rows: float  # the sample size that the score used
    seed: int
    weighting: str | None  # "frequency" or "survey", if the rows were weighted
    fitted_weights: dict[int, Floats] = field(default_factory=dict)  # by the checksum of their rows
    weight_type: str = "auto"  # applies to the weights of later calls
    row_count: int | None = None  # of the fitted table; unknown for a model of format 1
    survey_labels: dict[str, str | None] = field(default_factory=dict)  # "clusters", "strata": a column or None
    design_effect: float = 1.0  # by which the sample size of the score was divided

    @property
    def model(self) -> Model:
        return self.discovery.model

    @cached_property
    def items(self) -> list[str]:
        """The columns' names, made distinct from the latents'."""
        taken, labels = {*self.latents, *self.schema.names}, []
        for name in self.schema.names:
            label = name
            while name in self.latents and label in taken:
                label += " (item)"
            labels.append(label)
        return labels

    @cached_property
    def output_names(self) -> list[str]:
        """The columns of `transform`: a latent's name, or "name=level" for each level of a categorical one."""
        levels = self.model.latent_levels
        columns = zip(*list_output_columns(levels), strict=True)
        return [f"{self.latents[k]}={level}" if levels[k] > 2 else self.latents[k] for k, level in columns]

    @cached_property
    def parameter_count(self) -> int:
        fixed_count = count_fixed_parameters(self.model, self.settings.prerequisites)
        return self.model.count_parameters(self.schema.is_unordered) - fixed_count

    @cached_property
    def covariate_sample(self) -> Floats | None:
        """(C, n) features of covariates drawn from their stored distribution, if the model has any."""
        covariates = self.schema.covariates
        return covariates.encode(covariates.draw(SUPPORT_SIZE, create_generator(1))) if covariates.members else None

    @cached_property
    def support(self) -> Support:
        return compute_support(self.model, self.covariate_sample)

    @cached_property
    def edges(self) -> EdgeMeasures:
        return measure_edges(self.model, self.support)

    @cached_property
    def signs(self) -> Ints:
        return self.edges.compute_signs(self.schema.is_unordered)

    @cached_property
    def prevalence(self) -> Floats:
        """(K,): P(latent = 1), or NaN if the latent is not binary."""
        return np.where(self.model.latent_levels == 2, self.support.weights @ self.support.states, np.nan)

    @cached_property
    def simulated_dataset(self) -> EncodedDataset:
        """Rows drawn from the model, with as many cells missing as the fitted rows had."""
        rng, row_count = create_generator(2), 4000 if self.model.n_latents <= 10 else 500
        covariates = None if self.covariate_sample is None else self.covariate_sample[:, :row_count]
        codes = draw_codes(self.model, draw_states(self.model, row_count, rng, covariates), rng, covariates)
        codes[rng.random(codes.shape) < np.array([column.missing for column in self.schema.columns])[:, None]] = MISSING
        return EncodedDataset(codes, np.ones(row_count), self.schema.level_counts, self.schema.is_unordered, covariates)

    @cached_property
    def reliabilities(self) -> Floats:
        return compute_reliabilities(self.model, self.simulated_dataset, RELIABILITY_PRECISION)

    @cached_property
    def styles(self) -> dict[int, str]:
        """The latents that are response styles."""
        return {k: style for k, style in enumerate(self.discovery.styles) if style}

    @cached_property
    def certificate(self) -> Certificate:
        is_unbounded = [column.kind in ("count", "continuous") for column in self.schema.columns]
        certificate = certify_design(
            NamedGamma(self.model.gamma.astype(float), self.items, self.latents),
            self.settings.monotone,
            np.where(is_unbounded, np.inf, self.schema.level_counts),
            latent_types=self.model.latent_types,
            item_edges=self.model.item_edges,
            has_empty_profiles=bool(self.settings.prerequisites),
            latent_graph=self.discovery.cpdag,
        )
        return add_caveats(certificate, self.model, self.support, self.n_rows)

    @cached_property
    def unmeasured_strata(self) -> list[tuple[int, int, int]]:
        return find_unmeasured_strata(self.model, self.support, self.n_rows)

    @cached_property
    def unidentified(self) -> Bools:
        """(K, K): pairs whose edge, or lack of one, the data do not determine."""
        is_unidentified = find_unidentified_pairs(self.model, self.certificate)
        for a, b, *_ in (*self.discovery.unidentified_pairs, *self.unmeasured_strata):
            is_unidentified[a, b] = is_unidentified[b, a] = True
        return is_unidentified

    @cached_property
    def imposed(self) -> tuple[Bools, Bools]:
        """(K, K) twice: the edges, and the arrowheads, that the user's settings dictate."""
        cpdag = self.discovery.cpdag == 1
        forbidden, required = self.discovery.knowledge or np.zeros((2, *cpdag.shape), bool)
        required = required.copy()
        for pair in self.settings.prerequisites:
            required[pair] = True
        edges = (cpdag | cpdag.T) & (required | required.T | (self.settings.latent_model == "saturated"))
        return edges, cpdag & ~cpdag.T & (required | forbidden.T)

    @cached_property
    def confidence(self) -> tuple[Floats, Floats]:
        """(K, K) twice: of each edge and of each arrowhead; NaN where it is imposed or not identified."""
        measured = self.discovery.edge_confidence, self.discovery.arrow_confidence
        edges, arrows = (
            np.where(self.unidentified | flags, np.nan, values)
            for values, flags in zip(measured, self.imposed, strict=True)
        )
        return edges, arrows

    def read_frame(self, data: Any) -> pd.DataFrame:
        """`data` as a frame; an array has the columns of the fitted table."""
        frame = as_frame(data)
        if not is_frame(data) and frame.shape[1] == len(self.schema.input_names):
            return frame.set_axis(self.schema.input_names, axis=1)
        return frame

    def encode(self, data: Any, sample_weight: Any = None) -> EncodedDataset:
        """The items and covariates of `data`, encoded and weighted. The fitted rows bring their own weights."""
        frame = self.read_frame(data)
        if not len(frame):
            raise InputError("The table has no rows.")
        table = self.schema.encode(frame)
        if isinstance(sample_weight, str):
            sample_weight = get_column(frame, sample_weight, "sample_weight")
        weights, _ = scale_weights(self.get_weights(table, sample_weight, required=True), self.weight_type, frame)
        return replace(table, weights=weights)

    def get_weights(self, table: EncodedDataset, sample_weight: Any, required: bool) -> Floats:
        """Return `sample_weight`, or else the fitted weights if `table` holds the fitted rows.

        If `required`, a weighted model refuses other rows without weights.
        """
        if sample_weight is None and self.fitted_weights:
            sample_weight = self.fitted_weights.get(compute_checksum(table))
        if sample_weight is None and self.weighting is not None and required:
            raise InputError(
                "The model was fitted with weights. Pass sample_weight for these rows too; "
                "weights of 1 give an unweighted result.",
                "sample_weight",
            )
        return check_weights(sample_weight, table.n_rows)


def compute_checksum(table: EncodedDataset) -> int:
    return zlib.crc32(table.codes.data)


class FittedEstimator(Protocol):
    """A fitted `BLCMDiscovery`, as the packages below it see it."""

    result_: FitResult


def get_fit_result(estimator: FittedEstimator) -> FitResult:
    if not hasattr(type(estimator), "result_"):
        raise InputError(
            f"estimator must be a fitted BLCMDiscovery, not {type(estimator).__name__}. "
            "Pass the estimator first, and then the data or the path.",
            "estimator",
        )
    check_is_fitted(estimator)
    return estimator.result_
