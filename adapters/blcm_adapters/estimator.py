"""The corrected estimate as a DoWhy estimator, which DoWhy's refuters can rerun."""

import zlib
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from dowhy.causal_estimator import CausalEstimate, CausalEstimator
from dowhy.causal_identifier import EstimandType

from blcm_plugin._utils.errors import InputError
from blcm_plugin._utils.text import format_list
from blcm_plugin.effects.api import build_analysis
from blcm_plugin.effects.effect import Effect
from blcm_plugin.effects.query import EffectKind
from blcm_plugin.result import get_fit_result

ESTIMATOR_PATH = "blcm_adapters.estimator.LatentEffectEstimator"
NATURAL_EFFECTS: dict[Any, EffectKind] = {
    EstimandType.NONPARAMETRIC_NDE: "direct",
    EstimandType.NONPARAMETRIC_NIE: "indirect",
}
TARGET_COLUMN = "target_units"
QUERY_OPTIONS = ("outcome_value", "column_types", "sample_weight", "clusters", "strata")


class LatentEffectEstimator(CausalEstimator):
    """Estimates from the items in the rows it is given, never from the latents' own columns.

    It adjusts for the variables of DoWhy's estimand. Its `method_params` are `estimator`, a fitted
    `BLCMDiscovery`, and optionally further `covariates`, the causal `graph`, and `order`, `outcome_value`,
    `column_types`, `sample_weight`, `clusters` and `strata` as in `estimate_effect`; the last three name columns.
    """

    def __init__(
        self,
        identified_estimand: Any,
        estimator: Any = None,
        order: Sequence[Any] | None = None,
        covariates: Sequence[str] = (),
        graph: nx.DiGraph | None = None,
        **kwargs: Any,
    ) -> None:
        self.options = {name: kwargs.pop(name, None) for name in QUERY_OPTIONS}
        super().__init__(identified_estimand, **kwargs)
        if estimator is None:
            raise InputError("Pass method_params={'estimator': fitted}, or build the model with to_dowhy.", "estimator")
        if kwargs.get("evaluate_effect_strength"):
            raise InputError("evaluate_effect_strength would treat the latents as observed. Leave it out.")
        for name in kwargs:
            if "weight" in name and name != "weighting_scheme":
                raise InputError(f"{name!r} would be ignored. Pass the weights to to_dowhy as sample_weight.", name)
        for name in ("sample_weight", "clusters", "strata"):
            if not isinstance(self.options[name], str | None):
                raise InputError(f"{name} must name a column, since DoWhy's refuters select rows.", name)
        self.result, self.estimator = get_fit_result(estimator), copy(estimator)  # safe from a later fit
        self.order, self.covariates = order, list(covariates)
        self.treatment = _get_single_name(identified_estimand.treatment_variable, "treatment")
        self.kind = NATURAL_EFFECTS.get(identified_estimand.estimand_type, "total")
        expected = "backdoor" if self.kind == "total" else "mediation"
        if (method := identified_estimand.identifier_method or expected) != expected:
            raise InputError(f"This estimand needs the method {expected!r}, not {method!r}.", "method_name")
        if self.kind != "total":
            self.covariates += self._list_mediator_confounders(identified_estimand, graph)

    def _list_mediator_confounders(self, estimand: Any, graph: nx.DiGraph | None) -> list[str]:
        if not estimand.mediator_variables or (backdoor := estimand.backdoor_variables.get("backdoor")) is None:
            raise InputError("The graph has no mediator, or no valid adjustment set, for a natural effect.", "graph")
        estimand.backdoor_variables["mediation"], estimand.default_backdoor_id = backdoor, "mediation"  # for refuters
        stages = estimand.mediation_first_stage_confounders, estimand.mediation_second_stage_confounders
        if any(stage.get("backdoor") is None for stage in stages):
            raise InputError("The graph has an unobserved confounder of the mediator.", "graph")
        names = sorted({name for stage in stages for name in stage["backdoor"]} - {self.treatment, *backdoor})
        if affected := [name for name in names if graph is None or nx.has_path(graph, self.treatment, name)]:
            raise InputError(
                f"{format_list(affected)} confounds the mediator and the outcome, and natural effects are identified "
                f"only if {self.treatment} does not affect it. Show that with method_params={{'graph': graph}}, "
                "or use estimate_mediation with several mediators.",
                "graph",
            )
        return names

    def get_new_estimator_object(self, identified_estimand: Any, *args: Any, **kwargs: Any) -> Self:
        """A shallow copy: DoWhy's deep one would repeat the data for every refutation."""
        clone = copy(self)
        clone._target_estimand, clone._bootstrap_estimates = identified_estimand, None
        return clone

    def fit(self, data: pd.DataFrame, effect_modifier_names: list[str] | None = None, **_: Any) -> Self:
        names = list(effect_modifier_names or [])
        if len(names) > 1 or {*names} & {*self.result.latents}:
            raise InputError(
                f"effect_modifiers must be empty or name one discrete column that is not a latent, but is {names}.",
                "effect_modifiers",
            )
        self._effect_modifier_names, self._effect_modifiers = names, None
        return self

    def _build_effect(self, data: pd.DataFrame, control_value: Any, treatment_value: Any, target_units: Any) -> Effect:
        estimand, latents, options = self._target_estimand, self.result.latents, dict(self.options)
        (treatment,), outcome = estimand.treatment_variable, _get_single_name(estimand.outcome_variable, "outcome")
        if treatment != self.treatment:
            data = data.assign(**{treatment: _permute_treatment(data[self.treatment], data[treatment])})
            types: Mapping[str, Any] = options["column_types"] or {}
            options["column_types"] = {
                **types,
                **({treatment: types[self.treatment]} if self.treatment in types else {}),
            }
        data, by = data.drop(columns=latents, errors="ignore"), next(iter(self._effect_modifier_names), None)
        if is_selected := callable(target_units):
            if by is not None:
                raise InputError("A function as target_units cannot be combined with effect_modifiers.", "target_units")
            data, by, target_units = _mark_target_rows(data, target_units), TARGET_COLUMN, "ate"
        adjusted = list(dict.fromkeys([*self.covariates, *estimand.get_backdoor_variables()]))
        analysis = build_analysis(
            self.estimator,
            data,
            treatment,
            outcome,
            [name for name in adjusted if name not in latents],
            self.order,
            mediator=None if self.kind == "total" else estimand.mediator_variables,
            control_value=control_value,
            treatment_value=treatment_value,
            target_units=target_units,
            by=by,
            adjusted_latents=[name for name in adjusted if name in latents],
            **options,
        )
        effect = Effect(analysis, analysis.query.estimand._replace(kind=self.kind))
        return effect.subgroup_effects["1"] if is_selected else effect

    def estimate_effect(
        self,
        data: pd.DataFrame,
        treatment_value: Any = 1,
        control_value: Any = 0,
        target_units: Any = "ate",
        **_: Any,
    ) -> CausalEstimate:
        self.update_input(treatment_value, control_value, target_units)
        self.effect = effect = self._build_effect(data, control_value, treatment_value, target_units)
        if effect.obstacles:
            raise InputError(f"{effect.format_headline()} is not identified. {' '.join(effect.obstacles)}")
        estimand = self._target_estimand
        adjusted = format_list(effect.adjusted_for, 30) or "nothing"
        estimate = CausalEstimate(
            data,
            estimand.treatment_variable,
            estimand.outcome_variable,
            effect.value,
            estimand,
            f"{effect.format_headline()}, adjusted for {adjusted} and corrected for measurement error in the latents",
            control_value,
            treatment_value,
            effect.by_group["value"] if self._effect_modifier_names else None,
        )
        estimate.add_estimator(self)
        return estimate

    def estimate_conditional_effects(self, *args: Any, **kwargs: Any) -> Any:
        raise InputError(
            "Pass effect_modifiers to estimate_effect, and read conditional_estimates.", "effect_modifiers"
        )

    def _estimate_confidence_intervals(self, confidence_level: float | None = None, **_: Any) -> tuple[float, float]:
        return self.effect.interval_at(confidence_level or self.confidence_level)

    def _estimate_std_error(self, *args: Any, **_: Any) -> float:
        return self.effect.standard_error

    def _test_significance(self, *args: Any, **_: Any) -> dict[str, float]:
        return {"p_value": self.effect.p_value}


def _get_single_name(names: list[str], parameter: str) -> str:
    if len(names) != 1:
        raise InputError(f"{parameter} must be one variable, not {names}.", parameter)
    return names[0]


def _permute_treatment(treatment: pd.Series[Any], placebo: pd.Series[Any]) -> Any:
    """DoWhy's placebo may lack the contrast's values, and is constant for floats, so it only seeds a permutation."""
    if placebo.nunique() == 1:
        seed = np.random.randint(1 << 31)  # noqa: NPY002 (DoWhy seeds the global generator)
    else:
        seed = zlib.crc32(pd.factorize(placebo, sort=True)[0].data)
    return treatment.array.take(np.random.default_rng(seed).permutation(len(treatment)))


def _mark_target_rows(data: pd.DataFrame, select: Any) -> pd.DataFrame:
    try:
        is_target = np.asarray(select(data))
    except (KeyError, AttributeError) as error:
        raise InputError(f"target_units may read the columns but not the latents: {error}", "target_units") from error
    if is_target.dtype != bool or is_target.shape != (len(data),) or is_target.all() or not is_target.any():
        raise InputError("target_units must return a boolean for each row, true for some but not all.", "target_units")
    return data.assign(**{TARGET_COLUMN: is_target.astype(int)})
