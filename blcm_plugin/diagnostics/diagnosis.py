"""Whether the model fits the data."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from .._utils.parallel import use_workers
from .._utils.text import Summarizable, format_bullets
from ..model.sampling import create_generator
from ..result import FittedEstimator, get_fit_result
from ..search.structural_em import StructuralEM
from ..uncertainty.design_effect import estimate_design_effect
from ..uncertainty.survey import read_labels, read_sample, sample_respondents
from . import wording
from .classification import compute_accuracy
from .comparison import compute_criteria
from .dif import check_groups, measure_dif
from .hierarchy import find_hierarchy
from .latent_types import compare_latent_types
from .m2 import compute_m2
from .moments import build_support, compute_srmsr
from .pairs import find_dependent_pairs
from .residuals import draw_residuals, measure_item_fit

MAX_TEST_ROWS = 10_000  # a larger table is sampled for the tests of pairs, items, DIF and prerequisites


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Summarizable):
    """How well a model fits a table. Print it for a summary. Each table's p-values of items or pairs are adjusted.

    Attributes
    ----------
    fit_indices : Series
        `n_parameters`, `log_likelihood`, `aic`, `bic`, `entropy`, `srmsr`; `m2` with its `df`, `p_value` and
        `m2_item_count`; and `rmsea` with its 90% limits `rmsea_low` and `rmsea_high`. NaN where undefined.
    dependent_pairs : DataFrame
        Items (`item_a`, `item_b`) that are significantly dependent given the model, with their residual
        `correlation` and `p_value`.
    tested_pair_count, untested_pair_count : int
        A pair is tested if at least 20 rows observe both items.
    item_fit : DataFrame
        For each item, a score test (`statistic`, `df`, `p_value`) of the latents, interactions and squares that
        its regression omits, and the root mean square `rmsd` of their effect, in standard deviations of the item.
    dif : DataFrame or None
        If `groups` was given, a score test for each item of a difference between groups at equal latents.
        `effect` is the largest log odds ratio of adjacent levels between two groups, in favor of `highest_group`.
    hierarchy : DataFrame
        Pairs of binary latents for which the `proportion` with `dependent` but not `prerequisite` is small, with
        a likelihood-ratio test that it is 0. `is_supported` says whether BIC prefers that it is.
    accuracy : Series
        For each discrete latent, the probability that its most probable level is the true one.
    reliability : Series
        For each latent, the fraction of its variance that its posterior mean has.
    type_comparison : DataFrame
        Refits with other latent types, on a sample of `n_rows` rows. A negative `delta_bic` favors the refit.
    looks_continuous : bool
        Whether the best of those models has continuous latents only.
    """

    fit_indices: pd.Series[float]
    dependent_pairs: pd.DataFrame
    tested_pair_count: int
    untested_pair_count: int
    item_fit: pd.DataFrame
    dif: pd.DataFrame | None
    hierarchy: pd.DataFrame
    accuracy: pd.Series[float]
    reliability: pd.Series[float]
    type_comparison: pd.DataFrame

    @property
    def srmsr(self) -> float:
        """The root mean square of the observed minus the fitted correlations between items."""
        return float(self.fit_indices.srmsr)

    @property
    def looks_continuous(self) -> bool:
        if self.type_comparison.empty:
            return False
        best = self.type_comparison.delta_bic.idxmin()
        return bool(best == "continuous" or (best == "fitted" and self.accuracy.empty))

    def list_sentences(self) -> list[str]:
        return [
            *wording.describe_latent_types(self.type_comparison),
            *wording.describe_fit_indices(self.fit_indices, len(self.item_fit)),
            *wording.describe_pairs(self.dependent_pairs, self.tested_pair_count, self.untested_pair_count),
            *wording.describe_item_tests(self.item_fit, "Item misfit"),
            *([] if self.dif is None else wording.describe_item_tests(self.dif, "Differential item functioning")),
            *wording.describe_hierarchy(self.hierarchy),
            *wording.describe_measurement(self.accuracy, self.reliability),
        ]

    def summary(self) -> str:
        return "\n".join(format_bullets(self.list_sentences()))

    def _get_notebook_content(self) -> tuple[str, list[object]]:
        latents = pd.concat([self.reliability, self.accuracy], axis=1)
        frames = [self.fit_indices.to_frame(), latents, self.dependent_pairs, self.item_fit, self.dif, self.hierarchy]
        return self.summary(), [frame for frame in frames if frame is not None]


def diagnose(
    estimator: FittedEstimator,
    data: Any,
    sample_weight: Any = None,
    *,
    clusters: Any = None,
    strata: Any = None,
    groups: Any = None,
) -> Diagnosis:
    """Check a fitted `BLCMDiscovery` against a table that holds its items.

    Parameters
    ----------
    clusters, strata : column name or array of labels, optional
        The survey design, for which the tests are corrected.
    groups : column name or array of labels, optional
        The groups between which to test for differential item functioning. Rows without a label are left out.
    """
    result = get_fit_result(estimator)
    model, names, rng = result.model, result.schema.names, create_generator(result.seed)
    dataset, design = read_sample(result, data, sample_weight, clusters, strata)
    rows, sample_design = sample_respondents(dataset, design, MAX_TEST_ROWS, rng)
    sample = dataset.select_rows(rows, sample_design.weights)
    labels = None if groups is None else read_labels(result.read_frame(data), groups, "groups").iloc[rows]
    if labels is not None:
        check_groups(labels, len(dataset.covariates))

    with use_workers(getattr(estimator, "n_jobs", None)):
        support, residuals = build_support(model, dataset), draw_residuals(model, sample, rng)
        indices = compute_criteria(result, dataset) | {"srmsr": compute_srmsr(model, dataset, support)}
        effective = sample.replace_weights(sample.weights / estimate_design_effect(sample, sample_design))
        return Diagnosis(
            pd.Series(indices | compute_m2(model, dataset, design, support)._asdict(), dtype=float, name="value"),
            *find_dependent_pairs(residuals, sample_design, names),
            measure_item_fit(residuals, sample_design, names),
            None if labels is None else measure_dif(model, sample, sample_design, labels, names),
            find_hierarchy(
                StructuralEM(effective, result.settings, model.n_latents, True), model, support, result.latents
            ),
            pd.Series(compute_accuracy(result), result.latents, name="accuracy").dropna(),
            pd.Series(result.reliabilities, result.latents, name="reliability"),
            compare_latent_types(model, effective, rng),
        )
