"""The statistics that a report needs the data for, and its tables."""

from typing import Any, NamedTuple

import pandas as pd

from .. import edge_tables
from .._utils.errors import InputError
from ..diagnostics.diagnosis import Diagnosis, diagnose
from ..result import FitResult, FittedEstimator
from ..uncertainty.parameters import COLUMNS, ParameterEstimates, estimate_parameters


class Analysis(NamedTuple):
    diagnosis: Diagnosis
    parameters: ParameterEstimates


def analyze_fit(estimator: FittedEstimator, data: Any, *, groups: Any = None, **design: Any) -> Analysis:
    """`design` holds `sample_weight`, `clusters` and `strata`."""
    diagnosis = diagnose(estimator, data, groups=groups, **design)
    try:
        parameters = estimate_parameters(estimator, data, **design)
    except InputError as error:  # `diagnose` accepted the same arguments, so the model exceeds a limit
        empty = pd.DataFrame(columns=COLUMNS, dtype=float)
        parameters = ParameterEstimates(
            empty, empty, empty, 0, empty, empty, f"No parameter tables were computed. {error}"
        )
    return Analysis(diagnosis, parameters)


def build_tables(result: FitResult, analysis: Analysis) -> dict[str, pd.DataFrame]:
    """The same tables for every fit, by name, with their indices as leading columns. Some are empty."""
    diagnosis, parameters = analysis
    precision = {"accuracy": diagnosis.accuracy, "reliability": diagnosis.reliability}
    latents = pd.DataFrame({"type": result.model.latent_types, **precision}, result.latents)
    tables = {
        "latents": latents.rename_axis("latent"),
        "gamma_edges": edge_tables.list_gamma_edges(result),
        "lambda_edges": edge_tables.list_lambda_edges(result),
        "item_edges": edge_tables.list_item_edges(result),
        "covariate_edges": edge_tables.list_covariate_edges(result),
        "revisions": edge_tables.list_revisions(result),
        "item_parameters": parameters.items,
        "prevalence": parameters.prevalence,
        "profiles": parameters.profiles,
        "edge_parameters": parameters.edges,
        "correlations": parameters.correlations,
        "fit_indices": diagnosis.fit_indices.rename_axis("measure").to_frame("value"),
        "type_comparison": diagnosis.type_comparison.rename_axis("model"),
        "item_fit": diagnosis.item_fit,
        "dependent_pairs": diagnosis.dependent_pairs,
        "dif": pd.DataFrame(columns=["item"]) if diagnosis.dif is None else diagnosis.dif,
        "hierarchy": diagnosis.hierarchy,
    }
    return {name: table.reset_index(drop=not any(table.index.names)) for name, table in tables.items()}
