"""Tables of parameter estimates with standard errors and confidence intervals."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from .._utils.arrays import Floats
from .._utils.parallel import use_workers
from .._utils.text import Summarizable, format_bullets
from ..model.sampling import Support
from ..result import FitResult, FittedEstimator, get_fit_result
from . import wording
from .information import CoefficientCovariance, estimate_covariance
from .labels import list_terms
from .quantities import (
    CORRELATION_DRAWS,
    Quantities,
    build_correlation_quantities,
    build_edge_quantities,
    build_latent_quantities,
    list_item_quantities,
    reduce_support,
)
from .survey import read_sample

MAX_STD_ERROR = 1e4  # a larger one reflects only the floor on the information
PARAMETERS = ["guess", "slip", "probability", "loading", "threshold", "slope", "intercept"]
COLUMNS = ["estimate", "std_error", "low", "high"]


@dataclass(frozen=True, eq=False, repr=False)
class ParameterEstimates(Summarizable):
    """Each table has `estimate`, `std_error` and a 95% interval (`low`, `high`), given the fitted structure.

    An estimate that the data do not determine has `std_error` inf.

    Attributes
    ----------
    items : DataFrame
        Indexed by item, parameter, parents and level. An item with discrete parents has the `probability` of its
        levels, and `guess` and `slip` if all is binary. One with a continuous parent has a standardized `loading`
        and `threshold`, and a `slope` and `intercept` in logits. Each observed parent has a `slope`.
    prevalence : DataFrame
        One row for each binary latent, and for each level of a categorical one.
    profiles : DataFrame
        The proportions of the 256 most probable joint states of the discrete latents.
    profile_count : int
        The number of all such states.
    edges : DataFrame
        Indexed by source, target and scale: the change in a latent's `mean`, or in its `probability` and
        `log_odds`, for one unit of a parent in the fitted DAG, averaged over its other parents. Among binary latents
        the average is that of `lambda_edges_.strength`.
    correlations : DataFrame
        Indexed by latent_a and latent_b: the entries of `latent_correlation_`.
    method : str
        How the standard errors were computed.
    """

    items: pd.DataFrame
    prevalence: pd.DataFrame
    profiles: pd.DataFrame
    profile_count: int
    edges: pd.DataFrame
    correlations: pd.DataFrame
    method: str

    def list_sentences(self) -> list[str]:
        return [
            self.method,
            *wording.describe_undetermined([self.items, self.prevalence, self.profiles, self.edges, self.correlations]),
        ]

    def summary(self) -> str:
        tables = (table for table in (self.prevalence, self.edges, self.correlations, self.items) if len(table))
        texts = (
            table.to_string(float_format="{:.3f}".format, max_rows=60, show_dimensions="truncate") for table in tables
        )
        return "\n\n".join(["\n".join(format_bullets(self.list_sentences())), *texts])

    def _get_notebook_content(self) -> tuple[str, list[object]]:
        tables: list[object] = [self.prevalence, self.edges, self.correlations, self.items, self.profiles]
        return "\n".join(format_bullets(self.list_sentences())), tables


def estimate_parameters(
    estimator: FittedEstimator, data: Any, *, sample_weight: Any = None, clusters: Any = None, strata: Any = None
) -> ParameterEstimates:
    """The parameters of a fitted `BLCMDiscovery`, with standard errors.

    Parameters
    ----------
    data : DataFrame or array
        The table that was fitted.
    clusters, strata : column name or array of labels, optional
        The survey design. With them or with survey weights, the standard errors are sandwich estimates.
    """
    result = get_fit_result(estimator)
    model, (dataset, design) = result.model, read_sample(result, data, sample_weight, clusters, strata)
    with use_workers(getattr(estimator, "n_jobs", None)):
        covariance, support = estimate_covariance(model, dataset, design), reduce_support(model, result.support)
        items = np.flatnonzero(dataset.level_counts > 1).tolist()
        item_quantities = [one for item in items for one in list_item_quantities(result, item, support)]
        edge_quantities = [build_edge_quantities(result, k, support) for k in range(model.n_latents)]
        latent_quantities, prevalence_count = build_latent_quantities(result)
        # A sampled support adds its own error to a proportion.
        is_sampled = result.support.covariates is not None or len(result.support.weights) != model.latent_levels.prod(
            dtype=float
        )
        proportions = _tabulate_quantities(
            [latent_quantities], ["latent"], covariance, is_sampled / len(result.support.weights)
        )
        proportions = proportions.set_axis(proportions.index.get_level_values(0))
        return ParameterEstimates(
            _tabulate_quantities(item_quantities, ["item", "parameter", "parents", "level"], covariance),
            proportions.iloc[:prevalence_count],
            proportions.iloc[prevalence_count:].rename_axis("profile"),
            prod(filter(None, model.latent_levels.tolist())) * bool(prevalence_count),
            _mark_unidentified(
                result, _tabulate_quantities(edge_quantities, ["source", "target", "scale"], covariance)
            ),
            _tabulate_correlations(result, covariance, support, is_sampled),
            wording.describe_method(design),
        )


def _tabulate_quantities(
    groups: list[Quantities], names: list[str], covariance: CoefficientCovariance, relative_variance: float = 0.0
) -> pd.DataFrame:
    """`relative_variance` times p (1 - p) is added to the variance of each probability p."""
    blocks, critical_value = [np.empty((0, len(COLUMNS)))], covariance.design.get_critical_value()
    for labels, function, nodes, is_probability in groups:
        if not labels:
            continue
        estimates, std_errors = np.ravel(function(covariance.model)), covariance.propagate_errors(function, nodes)
        if is_probability:
            estimates = np.clip(estimates, 0, 1)
            std_errors = np.sqrt(std_errors**2 + relative_variance * estimates * (1 - estimates))
            std_errors[std_errors > 1] = np.inf
            limits = _compute_wilson_limits(estimates, std_errors, critical_value)
        else:
            std_errors[std_errors > MAX_STD_ERROR] = np.inf
            limits = estimates + np.outer([-1, 1], critical_value * std_errors)
        blocks.append(np.column_stack([estimates, std_errors, *limits]))
    labels = [label for group in groups for label in group.labels]
    return pd.DataFrame(np.vstack(blocks), _build_index(labels, names), COLUMNS)


def _tabulate_correlations(
    result: FitResult, covariance: CoefficientCovariance, support: Support, is_sampled: bool
) -> pd.DataFrame:
    """The intervals are on Fisher's scale. Without an edge, a correlation follows from Λ and has none."""
    table = _tabulate_quantities([build_correlation_quantities(result, support)], ["latent_a", "latent_b"], covariance)
    estimates = table.estimate.clip(-1 + 1e-9, 1 - 1e-9).to_numpy()
    errors = np.sqrt((table.std_error.to_numpy() / (1 - estimates**2)) ** 2 + is_sampled / CORRELATION_DRAWS)
    errors[np.array([result.unidentified[*map(result.latents.index, pair)] for pair in table.index], bool)] = np.inf
    is_adjacent = result.discovery.cpdag + result.discovery.cpdag.T > 0
    is_implied = np.array([not is_adjacent[*map(result.latents.index, pair)] for pair in table.index], bool)
    errors[is_implied & np.isfinite(errors)] = np.nan
    low, high = np.tanh(np.arctanh(estimates) + np.outer([-1, 1], covariance.design.get_critical_value() * errors))
    return table.assign(std_error=errors * (1 - estimates**2), low=low, high=high)


def _build_index(labels: list[tuple[str, ...]], names: list[str]) -> pd.MultiIndex:
    """Its levels are in the order of the rows, so that pandas selects by the first two without a warning."""
    columns = pd.DataFrame(labels, columns=names)
    levels = [pd.Index(PARAMETERS if name == "parameter" else columns[name].unique()) for name in names]
    return pd.MultiIndex(
        levels, [level.get_indexer(columns[name]) for level, name in zip(levels, names, strict=True)], names=names
    )


def _compute_wilson_limits(estimates: Floats, std_errors: Floats, critical_value: float) -> Floats:
    """Wilson's interval, for the sample size that gives the standard error; at 0 or 1, for that of one event."""
    errors = np.minimum(std_errors, 1)
    shrinkage = (critical_value * errors) ** 2 / np.maximum(estimates * (1 - estimates), errors + 1e-300)
    radius = np.sqrt((critical_value * errors) ** 2 + shrinkage**2 / 4)
    limits = (estimates + shrinkage / 2 + np.outer([-1, 1], radius)) / (1 + shrinkage)
    return np.where(np.isinf(std_errors), [[0], [1]], np.clip(limits, 0, 1))


def _mark_unidentified(result: FitResult, edges: pd.DataFrame) -> pd.DataFrame:
    """The likelihood may have curvature in an edge that differs in a distant model with the same likelihood."""
    model, flags = result.model, []
    for k in range(model.n_latents):
        parents, row_count = model.get_parents(model.n_items + k), max(2 * (model.latent_levels[k] - 1), 1)
        for term in list_terms(result, model.n_items + k):
            flags += [term.row < len(parents) and result.unidentified[parents[term.row], k]] * row_count
    edges.iloc[np.flatnonzero(flags), 1:] = np.inf, -np.inf, np.inf
    return edges.iloc[np.lexsort(edges.index.codes[::-1])]
