"""How stable a result is: search again on resampled rows."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from tqdm import tqdm

from .._utils.arrays import Floats
from .._utils.errors import InputError
from .._utils.parallel import map_tasks, use_workers
from .._utils.text import Summarizable, format_bullets
from ..inference.queries import compute_moments
from ..model.sampling import create_generator
from ..result import FitResult, FittedEstimator, get_fit_result
from ..search.settings import ANY_TYPE
from . import wording
from .design_effect import estimate_design_effect
from .labels import list_cell_labels
from .replicates import MATCH_PRECISION, Replicate, Resampler, list_tabulated_items
from .survey import read_sample

MATCH_ROWS = 2000
LATENT_TYPES = ("binary", "categorical", "continuous")


@dataclass(frozen=True, eq=False, repr=False)
class Stability(Summarizable):
    """How often each part of a fit recurs in resamples. A latent that does not recur has no edges there.

    Whatever the estimator's settings impose has the frequency NaN.

    Attributes
    ----------
    gamma : DataFrame of shape (n_items, n_latents)
        The frequency of each edge of Γ.
    edges, arrows : DataFrame of shape (n_latents, n_latents)
        The frequency with which two latents are adjacent, and with which the CPDAG has row → column.
    item_edges : DataFrame
        The `frequency` of each learned edge between two items (`source`, `target`), in either direction.
    n_latents : Series
        The frequency of each K; empty if K was given.
    recovered : Series
        The frequency with which each latent recurred.
    latent_types : DataFrame of shape (n_latents, 3)
        The frequency with which it recurred with each type.
    prevalence, item_probabilities : DataFrame
        The fit's `estimate` with a 95% interval (`low`, `high`): for each binary latent, and for each level of
        an item with discrete parents in each of their states.
    """

    gamma: pd.DataFrame
    edges: pd.DataFrame
    arrows: pd.DataFrame
    item_edges: pd.DataFrame
    n_latents: pd.Series[float]
    recovered: pd.Series[float]
    latent_types: pd.DataFrame
    prevalence: pd.DataFrame
    item_probabilities: pd.DataFrame
    n_resamples: int

    @property
    def is_n_latents_given(self) -> bool:
        return self.n_latents.empty

    def rename_latents(self, latents: list[str]) -> Self:
        """The same figures under other names of the latents."""
        names = dict(zip(self.edges, latents, strict=True))
        frames = {part: getattr(self, part).rename(names) for part in ("recovered", "latent_types", "prevalence")}
        frames |= {part: getattr(self, part).rename(index=names, columns=names) for part in ("edges", "arrows")}
        return replace(self, gamma=self.gamma.rename(columns=names), **frames)

    def list_sentences(self) -> list[str]:
        return [
            *wording.describe_latent_counts(self.n_latents, self.n_resamples),
            *wording.describe_gamma(self.gamma),
            *wording.describe_recovery(self.recovered),
            *wording.describe_latent_edges(self.edges),
        ]

    def summary(self) -> str:
        return "\n".join(format_bullets(self.list_sentences()))

    def _get_notebook_content(self) -> tuple[str, list[object]]:
        return self.summary(), [self.prevalence, self.edges, self.gamma, self.item_edges]


def bootstrap(
    estimator: FittedEstimator,
    data: Any,
    n_resamples: int = 100,
    *,
    sample_weight: Any = None,
    clusters: Any = None,
    strata: Any = None,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
    verbose: bool | None = None,
) -> Stability:
    """Repeat the whole search on resampled rows, with the estimator's settings, and align the results.

    Parameters
    ----------
    clusters, strata : column name or array of labels, optional
        Whole clusters are resampled, within strata.
    random_state : int, Generator or RandomState, optional
        By default, the fit's own seed.
    verbose : bool, optional
        Whether to show a progress bar. By default, only on a terminal.
    """
    result = get_fit_result(estimator)
    if not isinstance(n_resamples, int | np.integer) or n_resamples < 2:
        raise InputError(f"n_resamples must be an integer of at least 2, not {n_resamples!r}.", "n_resamples")
    rng = create_generator(result.seed if random_state is None else _draw_seed(random_state))
    dataset, design = read_sample(result, data, sample_weight, clusters, strata)
    with use_workers(getattr(estimator, "n_jobs", None)):
        probe = dataset.select_rows(dataset.weights > 0).subsample_rows(MATCH_ROWS, rng)
        reference = compute_moments(result.model, probe, MATCH_PRECISION)[0]
        resampler = Resampler(result, dataset, design, estimate_design_effect(dataset, design), probe, reference)
        replicates = map_tasks(resampler.fit_replicate, rng.spawn(n_resamples))
        progress = tqdm(replicates, "Resampling", n_resamples, disable=None if verbose is None else not verbose)
        return _summarize_replicates(result, list(progress))


def _draw_seed(random_state: Any) -> int:
    try:
        return int(np.random.default_rng(random_state).integers(2**31))
    except (TypeError, ValueError) as error:
        message = f"random_state must be a non-negative integer, a Generator or a RandomState, not {random_state!r}."
        raise InputError(message, "random_state") from error


def _build_intervals(estimates: Floats, replicates: Floats, index: pd.Index) -> pd.DataFrame:
    # Weibull's plotting positions keep the coverage when resamples are few.
    is_seen, bounds = ~np.isnan(replicates).all(axis=0), np.full((2, len(estimates)), np.nan)
    if is_seen.any():
        bounds[:, is_seen] = np.nanquantile(replicates[:, is_seen], [0.025, 0.975], axis=0, method="weibull")
    return pd.DataFrame({"estimate": estimates, "low": bounds[0], "high": bounds[1]}, index)


def _summarize_replicates(result: FitResult, replicates: list[Replicate]) -> Stability:
    model, settings, names = result.model, result.settings, result.latents
    stacked = {name: np.array([getattr(one, name) for one in replicates]) for name in Replicate._fields[:-1]}
    cpdags, mirrored, types = stacked["cpdag"], stacked["cpdag"].transpose(0, 2, 1), stacked["latent_types"]

    is_gamma_given = settings.gamma is not None and not settings.revise
    is_entry_given = ~np.isnan(settings.gamma) if settings.gamma is not None and is_gamma_given else False
    forbidden, required = result.discovery.knowledge or np.zeros((2, len(names), len(names)), bool)
    is_edge_given = result.imposed[0] | (forbidden & forbidden.T)
    is_arrow_given = required | required.T | forbidden | forbidden.T
    is_type_given = np.broadcast_to(np.array(settings.latent_types) != ANY_TYPE, len(names))[:, None]

    pair_counts = Counter(pair for one in replicates for pair in one.item_edges if settings.item_edges is None)
    items, is_binary = list_tabulated_items(model), model.latent_levels == 2
    cells = [
        (result.schema.names[j], cell, level)
        for j in items
        for cell in list_cell_labels(result, model.get_parents(j))
        for level in result.schema.columns[j].level_names
    ]
    sizes = pd.Series(stacked["n_latents"]).value_counts(normalize=True).sort_index()
    return Stability(
        pd.DataFrame(np.where(is_entry_given, np.nan, stacked["gamma"].mean(axis=0)), result.schema.names, names),
        pd.DataFrame(np.maximum(cpdags, mirrored).mean(axis=0), names, names).mask(is_edge_given),
        pd.DataFrame((cpdags > mirrored).mean(axis=0), names, names).mask(is_arrow_given),
        pd.DataFrame(
            [
                (result.items[a], result.items[b], count / len(replicates))
                for (a, b), count in pair_counts.most_common()
            ],
            columns=["source", "target", "frequency"],
        ),
        sizes.iloc[:0] if len(settings.n_latents) == 1 else sizes,
        pd.Series(np.nan if is_gamma_given else (types != "").mean(axis=0), names, dtype=float),
        pd.DataFrame(
            np.where(is_type_given, np.nan, (types[..., None] == LATENT_TYPES).mean(axis=0)), names, list(LATENT_TYPES)
        ),
        _build_intervals(result.prevalence[is_binary], stacked["prevalence"][:, is_binary], pd.Index(names)[is_binary]),
        _build_intervals(
            np.concatenate([[], *(model.compute_table(j).ravel() for j in items)]),
            stacked["item_probabilities"],
            pd.MultiIndex.from_tuples(cells, names=["item", "parents", "level"]),
        ),
        len(replicates),
    )
