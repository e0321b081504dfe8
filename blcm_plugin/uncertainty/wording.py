"""The sentences of the bootstrap and of the parameter tables."""

import numpy as np
import pandas as pd

from .._utils.arrays import are_integers
from .._utils.text import format_count, format_list
from .survey import SurveyDesign

MIN_STABLE_FREQUENCY = 0.9


def describe_latent_counts(frequencies: pd.Series[float], resample_count: int) -> list[str]:
    if frequencies.empty:
        return [f"The search was repeated on {resample_count} resamples, with K given."]
    counts = (f"K = {k} in {frequency:.0%}" for k, frequency in frequencies.sort_values(ascending=False).items())
    return [f"Of {resample_count} resamples: {format_list(counts)}."]


def describe_gamma(frequencies: pd.DataFrame) -> list[str]:
    values = frequencies.to_numpy()
    if np.isnan(values).all():
        return ["Γ was given, so its stability is not measured."] if values.size else []
    stable_count = int((values >= MIN_STABLE_FREQUENCY).sum())
    unstable_count = int(((values > 1 - MIN_STABLE_FREQUENCY) & (values < MIN_STABLE_FREQUENCY)).sum())
    return [
        f"Learned edges from latents to items: {stable_count} in at least {MIN_STABLE_FREQUENCY:.0%} of resamples, "
        f"and {unstable_count} in {1 - MIN_STABLE_FREQUENCY:.0%} to {MIN_STABLE_FREQUENCY:.0%}."
    ]


def describe_recovery(frequencies: pd.Series[float]) -> list[str]:
    names = [f"{name} ({value:.0%})" for name, value in frequencies.items() if value < MIN_STABLE_FREQUENCY]
    return [f"Latents found in under {MIN_STABLE_FREQUENCY:.0%} of resamples: {format_list(names)}."] if names else []


def describe_latent_edges(frequencies: pd.DataFrame) -> list[str]:
    pairs = frequencies.where(np.triu(frequencies > 1 - MIN_STABLE_FREQUENCY)).stack().dropna()
    names = [f"{a} – {b} in {value:.0%}" for (a, b), value in pairs.sort_values(ascending=False).items()]
    return [f"Edges between latents: {format_list(names, 12)}."] if names else []


def describe_method(design: SurveyDesign) -> str:
    source = "Standard errors are from the outer product of the rows' scores"
    if not design.is_simple:
        parts = [] if are_integers(design.weights) else ["survey weights"]
        if design.clusters is not None:
            parts.append(format_count(len(design.unit_strata), "cluster"))
        if design.strata is not None:
            parts.append(f"{len(design.stratum_sizes)} strata")
        source += f", in a sandwich estimator for {format_list(parts)}"
    return f"{source}. They and the 95% intervals take the latents, the graphs and the item forms as given."


def describe_undetermined(tables: list[pd.DataFrame]) -> list[str]:
    count = sum(int(np.isinf(table.std_error).sum()) for table in tables)
    return (
        [f"The data do not determine {format_count(count, 'estimate')}, shown with std_error = inf."] if count else []
    )
