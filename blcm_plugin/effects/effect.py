"""The results of causal queries."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc, stdtr

from .._utils.arrays import Floats
from .._utils.errors import InputError, UndefinedAttributeError
from .._utils.text import Summarizable, format_bullets, format_list
from . import wording
from .estimates import Analysis, Estimates
from .query import EffectQuery, Estimand
from .sensitivity import compute_bias_scale, compute_max_bias, compute_robustness_value

MAX_PRINTED_DAGS = 16


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Summarizable):
    """An average causal effect. Print it for its assumptions.

    Attributes
    ----------
    value : float
        NaN if the possible DAGs disagree, or if the effect is not identified.
    interval : pair of floats
        95%, given the learned structure. It spans the intervals of all possible DAGs.
    adjusted_for : list of str
        The latents and columns that `value` is adjusted for; if it is NaN, those that every DAG adjusts for.
    by_dag : DataFrame
        `value`, `low` and `high` for each way in which the possible DAGs differ on this query, with the
        latents `adjusted_for`.
    by_level : DataFrame
        Each level of the treatment against the control, on each level of an unordered outcome.
    by_group : DataFrame
        With `by`, the effect in each subgroup. `heterogeneity_p_value` tests their equality.
    obstacles : list of str
        Why the effect is not identified, if it is not.
    """

    analysis: Analysis
    estimand: Estimand

    @property
    def query(self) -> EffectQuery:
        return self.analysis.query

    @cached_property
    def estimates(self) -> Estimates:
        return self.analysis.compute_estimates(self.estimand)

    @property
    def obstacles(self) -> list[str]:
        return self.estimates.obstacles

    @property
    def value(self) -> float:
        return self._get_reported(self.estimates.values)

    @property
    def standard_error(self) -> float:
        return self._get_reported(self.estimates.std_errors)

    def _get_reported(self, numbers: Floats) -> float:
        return float(numbers[self.estimates.reported]) if self.estimates.is_agreed else np.nan

    @property
    def p_value(self) -> float:
        """Of no effect, two-sided; the largest among the possible DAGs."""
        statistic = (np.abs(self.estimates.values) / (self.estimates.std_errors + 1e-300)).min()
        return (
            float(2 * stdtr(self.query.design.degrees_of_freedom, -statistic)) if self.estimates.is_agreed else np.nan
        )

    def _compute_bounds(self, level: float) -> tuple[Floats, Floats]:
        if not 0 < level < 1:
            raise InputError(f"level must be between 0 and 1, not {level!r}.", "level")
        margins = self.query.design.get_critical_value(level) * self.estimates.std_errors
        return self.estimates.values - margins, self.estimates.values + margins

    def interval_at(self, level: float) -> tuple[float, float]:
        low, high = self._compute_bounds(level)
        return float(low.min()), float(high.max())

    @property
    def interval(self) -> tuple[float, float]:
        return self.interval_at(0.95)

    @property
    def adjusted_for(self) -> list[str]:
        lists = [wording.list_adjusted_names(self.query, adjustment) for adjustment in self.estimates.adjustments]
        if self.estimates.is_agreed:
            return lists[self.estimates.reported]
        return [name for name in lists[0] if all(name in names for names in lists)]

    @property
    def by_dag(self) -> pd.DataFrame:
        names, adjustments = self.query.result.latents, self.estimates.adjustments
        low, high = self._compute_bounds(0.95)
        adjusted = [tuple(names[k] for latents in adjustment for k in latents) for adjustment in adjustments]
        return pd.DataFrame({"adjusted_for": adjusted, "value": self.estimates.values, "low": low, "high": high})

    @cached_property
    def by_level(self) -> pd.DataFrame:
        treatment, outcome, estimand = self.query.treatment, self.query.outcome, self.estimand
        contrasts = {"": estimand.contrast}
        if treatment.levels and estimand.contrast:
            control = estimand.contrast[0]
            contrasts = {name: (control, float(i)) for i, name in enumerate(treatment.levels) if i != control}
        levels: dict[str, int | None] = {"": estimand.outcome_level}
        if len(outcome.levels) > 2:
            levels = {name: index for index, name in enumerate(outcome.levels)}
        effects = {
            (treated, name): Effect(self.analysis, estimand._replace(contrast=contrast, outcome_level=level))
            for treated, contrast in contrasts.items()
            for name, level in levels.items()
        }
        return _tabulate_effects(effects).rename_axis(["treatment_value", "outcome_value"])

    @cached_property
    def subgroup_effects(self) -> dict[str, Effect]:
        """The model has no product of a latent and a column, so a latent treatment gets a refit in each subgroup."""
        query, effects = self.query, {}
        if (subgroup := query.subgroup) is None:
            raise UndefinedAttributeError("Pass by=, the name of a column, for effects by subgroup.", "by")
        for level in np.unique(subgroup.values).astype(int).tolist():
            analysis = self.analysis
            if query.treatment.latent is not None:
                subset = query.select_rows(subgroup.values == level)
                covariates = tuple(variable for variable in subset.covariates if variable != subgroup)
                analysis = replace(analysis, query=replace(subset, covariates=covariates))
            effects[subgroup.levels[level]] = Effect(analysis, self.estimand._replace(subgroup_level=level))
        return effects

    @property
    def by_group(self) -> pd.DataFrame:
        return _tabulate_effects(self.subgroup_effects).rename_axis(self.query.subgroup and self.query.subgroup.name)

    @property
    def heterogeneity_p_value(self) -> float:
        """The Wald test that the effect is the same in every subgroup."""
        effects, design = list(self.subgroup_effects.values()), self.query.design
        values, influence = np.array([e.value for e in effects]), np.zeros((len(design.weights), len(effects)))
        if np.isnan(values).any() or len(values) < 2:
            return np.nan
        for column, effect in zip(influence.T, effects, strict=True):
            column[effect.query.is_kept[self.query.is_kept]] = effect.estimates.influence[:, effect.estimates.reported]
        differences, covariance = np.diff(values), design.compute_covariance(np.diff(influence))
        statistic = differences @ np.linalg.pinv(covariance) @ differences / len(differences)
        return float(fdtrc(len(differences), min(design.degrees_of_freedom, 1e9), statistic))

    @cached_property
    def _bias_scale(self) -> float:
        if self.query.mediators:
            raise UndefinedAttributeError(
                "The sensitivity analysis is for the result of estimate_effect, not for a mediation.", "mediator"
            )
        if self.obstacles:
            return np.nan
        analysis = self.analysis.standardization
        return max(compute_bias_scale(analysis, self.estimand, adjustment) for adjustment in self.estimates.adjustments)

    @property
    def robustness_value(self) -> float:
        """The partial R², with both treatment and outcome, that a confounder needs to explain the whole effect."""
        return compute_robustness_value(self.value, self._bias_scale)

    def analyze_sensitivity(
        self, treatment_r2: Any = (0.01, 0.02, 0.05, 0.1, 0.2), outcome_r2: Any = None
    ) -> pd.DataFrame:
        """The largest bias from an unobserved confounder, and the 95% interval widened by it.

        The confounder explains these fractions of the variance that the adjustment leaves in the treatment and in
        the outcome. Each is a number or a list; `outcome_r2` is `treatment_r2` by default.
        """
        try:
            given = treatment_r2, treatment_r2 if outcome_r2 is None else outcome_r2
            first, second = np.broadcast_arrays(*(np.ravel(values).astype(float) for values in given))
        except ValueError as error:
            raise InputError(
                f"treatment_r2 and outcome_r2 must be numbers of equal count: {error}", "treatment_r2"
            ) from None
        if not ((first >= 0) & (first < 1) & (second >= 0) & (second <= 1)).all():
            raise InputError("treatment_r2 must be in [0, 1) and outcome_r2 in [0, 1].", "treatment_r2")
        bias, (low, high) = compute_max_bias(self._bias_scale, first, second), self.interval
        return pd.DataFrame(
            {"treatment_r2": first, "outcome_r2": second, "max_bias": bias, "low": low - bias, "high": high + bias}
        )

    def format_headline(self) -> str:
        return wording.format_headline(self.query, self.estimand)

    def list_assumptions(self) -> list[str]:
        return wording.list_assumptions(self.analysis, self.estimates)

    def format_estimate(self) -> list[str]:
        """The lines of the summary before the assumptions."""
        (low, high), values, query = self.interval, self.estimates.values, self.query
        if self.obstacles:
            remedy = [wording.format_order_help(query)] * (len(values) > 1)  # only some DAGs may have the obstacle
            return [f"{self.format_headline()}: not identified.", *format_bullets(self.obstacles), *remedy]
        lines = [f"{self.format_headline()}: {self.value:.3g}, 95% interval {low:.3g} to {high:.3g}."]
        if not self.estimates.is_agreed:
            lines = [
                f"{self.format_headline()}: no single value. The DAGs that fit equally well give {values.min():.3g} "
                f"to {values.max():.3g} (95% intervals span {low:.3g} to {high:.3g}).",
                *(
                    f"  {value:9.3g}  adjusted for {format_list(names) or 'no latent'}"
                    for names, value in self.by_dag[["adjusted_for", "value"]].to_numpy()[:MAX_PRINTED_DAGS]
                ),
                wording.format_order_help(query),
            ]
        if max(len(query.treatment.levels), len(query.outcome.levels)) > 2:
            lines.append(self.by_level.to_string(float_format="{:.3g}".format))
        if query.subgroup is not None:
            lines.append(self.by_group.to_string(float_format="{:.3g}".format))
            lines.append(f"Test of equal effects in all subgroups: p = {self.heterogeneity_p_value:.2g}.")
            if query.treatment.latent is not None and not query.result.model.is_discrete:
                lines.append("A continuous latent is in standard deviations within each subgroup.")
        return lines

    def format_sensitivity(self) -> list[str]:
        return [
            "Sensitivity to an unobserved confounder, by its partial R² with the treatment and the outcome",
            self.analyze_sensitivity().to_string(index=False, float_format="{:.3g}".format),
            f"It would explain the whole estimate at a partial R² of {self.robustness_value:.3g} with both.",
        ]

    def format_assumptions(self) -> list[str]:
        adjusted = format_list(self.adjusted_for, 30) or "nothing"
        return [f"Adjusted for {adjusted}.", "Assumptions", *format_bullets(self.list_assumptions())]

    def summary(self) -> str:
        return "\n".join([*self.format_estimate(), *self.format_assumptions()])

    def _get_notebook_content(self) -> tuple[str, list[object]]:
        return self.summary(), [self.by_dag]


def _tabulate_effects(effects: Mapping[Any, Effect]) -> pd.DataFrame:
    rows = [(e.value, e.standard_error, *e.interval, e.p_value) for e in effects.values()]
    return pd.DataFrame(rows, pd.Index(list(effects)), ["value", "standard_error", "low", "high", "p_value"])


@dataclass(frozen=True, eq=False, repr=False)
class Mediation(Summarizable):
    """A total effect, as the sum of a natural direct and a natural indirect effect.

    Attributes
    ----------
    direct : Effect
        Of the treatment, with the mediator as it would be under the control.
    indirect : Effect
        Of the treatment's change in the mediator, with the treatment given.
    total : Effect
    controlled : Effect or None
        With `mediator_value`, the direct effect when the mediator is set to it.
    """

    direct: Effect
    indirect: Effect
    total: Effect
    controlled: Effect | None

    def summary(self) -> str:
        effects = filter(None, [self.total, self.direct, self.indirect, self.controlled])
        return "\n".join([*(line for e in effects for line in e.format_estimate()), *self.direct.format_assumptions()])
