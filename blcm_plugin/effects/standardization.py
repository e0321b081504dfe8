"""The g-formula, by iterated regressions on completed data. It needs no model of a mediator's distribution."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import networkx as nx
import numpy as np

from .._utils.arrays import MISSING, Floats
from ..data.limits import MIN_GROUP_SIZE
from .completion import CompletedData, complete_data
from .ordering import Adjustment
from .quantities import Quantity, compute_average
from .query import EffectQuery, Estimand
from .regression import Regression, fit_regression
from .terms import ROWS_PER_FEATURE, select_terms
from .variables import Variable

DERIVATIVE_STEP = 0.01  # in standard deviations of a numeric treatment


def complete_query(query: EffectQuery) -> CompletedData:
    """Condition on every column but the outcome, which must not redefine the latents.

    Whether the outcome is missing may depend on the latents, so that indicator is one more column.
    """
    columns = [v for v in (query.treatment, *query.mediators, *query.covariates) if v.latent is None]
    is_missing = np.isnan(query.outcome.values)
    if is_missing.any():  # a row without items does not show how the indicator depends on the latents
        is_missing &= (query.dataset.codes != MISSING).any(axis=0)
    if is_missing.sum() >= MIN_GROUP_SIZE * max(query.result.model.n_latents, 1):  # it has a slope for each latent
        columns.append(Variable(f"{query.outcome.name} is missing", None, is_missing.astype(float), ("0", "1")))
    masked_items: list[int] = []
    if (item := query.outcome_item) is not None:  # an item that shares an edge with it shares its error
        graph = nx.Graph([(item, item), *query.result.model.item_edges])
        masked_items = sorted(nx.node_connected_component(graph, item))
    modifiers = [*query.mediators, *filter(None, [query.subgroup])]
    return complete_data(query.result, query.dataset, query.design, columns, query.treatment, modifiers, masked_items)


@dataclass(frozen=True, eq=False)
class Standardization:
    query: EffectQuery
    data: CompletedData
    _regressions: dict[object, Regression] = field(default_factory=dict)
    _outcomes: dict[int | None, Quantity] = field(default_factory=dict)

    def estimate_effect(self, estimand: Estimand, adjustment: Adjustment) -> Quantity:
        """In the outcome's units, or its marginal standard deviations if it is a continuous latent."""
        query = self.query
        if query.is_zero(adjustment):
            return Quantity(0.0)
        low, high = self.estimate_means(estimand, adjustment)
        effect = high - low
        if estimand.contrast is None:
            effect *= Quantity(1 / (DERIVATIVE_STEP * query.treatment.scale))
            if query.treatment.is_continuous_latent:
                effect *= self.data.compute_moments(query.treatment)[1]
        if query.outcome.is_continuous_latent:
            return effect * self.data.compute_moments(query.outcome)[1] ** -1
        return effect * Quantity(query.outcome.unit if estimand.outcome_level is None else 1.0)

    def estimate_means(self, estimand: Estimand, adjustment: Adjustment) -> tuple[Quantity, Quantity]:
        """The means of the two potential outcomes whose difference is the effect."""
        shift = DERIVATIVE_STEP * self.query.treatment.scale / 2
        control, treated = estimand.contrast or (-shift, shift)
        # The treatment as the outcome sees it, and as the mediators see it
        low, high = {
            "direct": ((control, control), (treated, control)),
            "indirect": ((treated, control), (treated, treated)),
        }.get(estimand.kind, ((control, control), (treated, treated)))
        weights = self.data.weights * Quantity(self.indicate_target(estimand))
        return (
            compute_average(self._predict_potential_outcome(estimand, adjustment, *low), weights),
            compute_average(self._predict_potential_outcome(estimand, adjustment, *high), weights),
        )

    def indicate_target(self, estimand: Estimand) -> Floats:
        """The points over which the effect is averaged."""
        query, is_target = self.query, np.ones((self.query.dataset.n_rows, 1))
        if estimand.target_units != "ate" and estimand.contrast is not None:
            level = estimand.contrast[estimand.target_units == "att"]
            is_target = is_target * (query.treatment.get_values(self.data.states) == level)
        if estimand.subgroup_level is not None and query.subgroup is not None:
            is_target = is_target * (query.subgroup.get_values(self.data.states) == estimand.subgroup_level)
        return is_target

    def list_confounders(self, adjustment: Adjustment) -> list[Variable]:
        return [*self.query.covariates, *(self.query.latents[k] for k in adjustment.confounders)]

    def get_outcome(self, level: int | None) -> Quantity:
        """The outcome's values, or the indicator of its `level`; NaN where it is missing."""
        if level not in self._outcomes:
            values = self.query.outcome.get_values(self.data.states)
            self._outcomes[level] = Quantity(
                values if level is None else np.where(np.isnan(values), np.nan, values == level)
            )
        return self._outcomes[level]

    def get_regression_target(self, level: int | None, predictors: Sequence[Variable]) -> Quantity:
        """The outcome itself if the completed data hold it jointly with `predictors`; else its fitted mean."""
        outcome = self.query.outcome
        is_conditioned_on = outcome.latent is not None or outcome.name in self.query.result.schema.covariates.names
        is_observed = all(variable.latent is None for variable in predictors) and not np.isnan(outcome.values).any()
        if is_conditioned_on or is_observed:
            return self.get_outcome(level)
        return self._fit_outcome_model(level).predict_means()

    def fit_means(
        self, target: Quantity, predictors: Sequence[Variable], is_logistic: bool, is_external: bool = False
    ) -> Regression:
        query, weights = self.query, self.data.weights.value * ~np.isnan(target.value)
        row_count = weights.sum()
        if is_logistic:  # a rare outcome supports fewer terms
            proportion = np.nansum(weights * target.value) / weights.sum()
            row_count *= 4 * proportion * (1 - proportion)
        modifiers = [*query.mediators, *filter(None, [query.subgroup])]
        terms = select_terms(predictors, query.treatment, modifiers, row_count / ROWS_PER_FEATURE)
        return fit_regression(self.data, terms, target, is_logistic, is_external)

    @cached_property
    def _all_predictors(self) -> list[Variable]:
        query = self.query
        return list(dict.fromkeys([query.treatment, *query.mediators, *query.covariates, *query.latents]))

    def _fit_outcome_model(self, level: int | None) -> Regression:
        """On every latent, since the items inform about an outcome through each of them."""
        if level not in self._regressions:
            is_logistic = bool(self.query.outcome.levels)
            self._regressions[level] = self.fit_means(self.get_outcome(level), self._all_predictors, is_logistic, True)
        return self._regressions[level]

    def regress_outcome(self, level: int | None, predictors: Sequence[Variable]) -> Regression:
        if (key := (level, frozenset(predictors))) not in self._regressions:
            target = self.get_regression_target(level, predictors)
            if target.inputs and set(predictors) == set(self._all_predictors):
                return self._fit_outcome_model(level)
            self._regressions[key] = self.fit_means(target, predictors, bool(self.query.outcome.levels))
        return self._regressions[key]

    def _predict_potential_outcome(
        self, estimand: Estimand, adjustment: Adjustment, direct: float, indirect: float
    ) -> Quantity:
        """E[Y | confounders] when the mediators respond to the treatment `indirect`, and all else to `direct`."""
        query, treatment = self.query, self.query.treatment
        outer = [treatment, *self.list_confounders(adjustment)]
        middle = [*outer, *(query.latents[k] for k in adjustment.intermediates)]
        fixed = {
            mediator: self._build_setting(mediator, value)
            for mediator, value in zip(query.mediators, estimand.mediator_values, strict=False)
        }
        # Each further regression averages over the variables that it leaves out.
        stages = [([*middle, *query.mediators], direct)]
        stages += [(middle, indirect)] * bool(query.mediators and not fixed)
        stages += [(outer, direct)] * bool(adjustment.intermediates)
        means = None
        for (predictors, value), (_, next_value) in pairwise([*stages, ([], 0.0)]):
            if estimand.contrast is None:  # a shift, to which the next stage adds its own
                setting = Quantity(treatment.get_values(self.data.states) + value - next_value)
            else:
                setting = self._build_setting(treatment, value)
            if means is None:
                regression = self.regress_outcome(estimand.outcome_level, predictors)
            else:
                regression = self.fit_means(means, predictors, bool(query.outcome.levels))
            means = regression.predict_means({treatment: setting, **fixed})
        assert means is not None
        return means

    def _build_setting(self, variable: Variable, value: float) -> Quantity:
        """A continuous latent's value is in marginal standard deviations from its mean."""
        if not variable.is_continuous_latent:
            return Quantity(value)
        mean, deviation = self.data.compute_moments(variable)
        return mean + deviation * Quantity(value)
