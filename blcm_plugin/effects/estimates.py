"""An estimand's value and standard error under each adjustment that is possible."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .._utils.arrays import Floats
from .._utils.parallel import map_tasks, use_workers
from ..data.limits import MIN_GROUP_SIZE
from ..model.sampling import create_generator
from .obstacles import UNDETERMINED, list_positivity_obstacles, list_structural_obstacles
from .ordering import Adjustment
from .query import EffectQuery, Estimand
from .standardization import Standardization, complete_query

MAX_ENUMERATED_CHOICES = 4
RESAMPLE_COUNT = 60
AGREEMENT_Z = 2.58  # two adjustments whose estimates differ by fewer standard errors agree


@dataclass(frozen=True, eq=False)
class Estimates:
    adjustments: list[Adjustment]
    values: Floats  # (Q,)
    std_errors: Floats  # (Q,)
    influence: Floats  # (N, Q)
    reported: int  # the index of the least precise; for a mediation, of the largest adjustment
    is_agreed: bool
    is_resampled: bool
    obstacles: list[str]


@dataclass(frozen=True, eq=False)
class Analysis:
    """One query's completed data and regressions, which all its estimands share."""

    query: EffectQuery
    seed: int
    n_jobs: int | None = None

    @cached_property
    def standardization(self) -> Standardization:
        with use_workers(self.n_jobs):
            return Standardization(self.query, complete_query(self.query))

    def compute_estimates(self, estimand: Estimand) -> Estimates:
        query, standardization = self.query, self.standardization
        with use_workers(self.n_jobs):
            adjustments = self._list_adjustments(estimand)
            obstacles = list_structural_obstacles(query, adjustments)
            if nonzero := [adjustment for adjustment in adjustments if not query.is_zero(adjustment)]:
                largest = max(nonzero, key=lambda adjustment: sum(map(len, adjustment)))
                obstacles += list_positivity_obstacles(standardization, estimand, largest)
            if obstacles:
                undefined = np.full(len(adjustments), np.nan)
                influence = undefined * np.ones((query.dataset.n_rows, 1))
                return Estimates(adjustments, undefined, undefined, influence, 0, False, False, obstacles)
            effects = [standardization.estimate_effect(estimand, adjustment) for adjustment in adjustments]
            values, influence = np.array([e.value for e in effects]), standardization.data.compute_influence(effects)
            std_errors = np.sqrt(query.design.compute_variances(influence))
            if np.isnan(std_errors).any():
                return Estimates(
                    adjustments, values * np.nan, values * np.nan, influence, 0, False, False, [UNDETERMINED]
                )
            reported = int(std_errors.argmax())
            if query.mediators:  # direct and indirect effects add up only under one adjustment
                reported = adjustments.index(max(adjustments, key=lambda chosen: (sum(map(len, chosen)), chosen)))
            if is_resampled := self._is_on_boundary(estimand, adjustments[reported], std_errors[reported]):
                task = partial(_estimate_replicate, standardization, estimand, adjustments)
                replicates = list(map_tasks(task, create_generator(self.seed).spawn(RESAMPLE_COUNT)))
                std_errors = np.maximum(std_errors, np.std(replicates, axis=0, ddof=1))
        tolerances = std_errors.min()
        if query.treatment.latent is None or query.outcome.latent is None:  # else the fit has found their edge
            difference_errors = np.sqrt(query.design.compute_variances(influence - influence[:, [reported]]))
            tolerances = np.maximum(tolerances, AGREEMENT_Z * difference_errors)
        is_agreed = bool((np.abs(values - values[reported]) <= tolerances).all())
        return Estimates(adjustments, values, std_errors, influence, reported, is_agreed, is_resampled, [])

    def _list_adjustments(self, estimand: Estimand) -> list[Adjustment]:
        """All of them if they are few. Otherwise none, all, and the two that move the estimate furthest."""
        space = self.query.space
        if self.query.adjustment is not None:
            return [self.query.adjustment]
        if len(choices := space.list_choices()) <= MAX_ENUMERATED_CHOICES:
            return space.list_adjustments()
        free = [choice for choice in choices if not self.query.is_zero(space.build_adjustment([choice]))]
        base, *singles = (
            self.standardization.estimate_effect(estimand, space.build_adjustment(chosen)).value
            for chosen in ([], *([choice] for choice in free))
        )
        raising = [choice for choice, value in zip(free, singles, strict=True) if value > base]
        lowering = [choice for choice in free if choice not in raising]
        extremes = [[free[index]] for index in (np.argmin(singles), np.argmax(singles))] if free else []
        return list(dict.fromkeys(map(space.build_adjustment, ([], *extremes, raising, lowering, free, choices))))

    def _is_on_boundary(self, estimand: Estimand, adjustment: Adjustment, std_error: float) -> bool:
        """Whether a potential outcome's probability is so near 0 or 1 that the delta method understates its error."""
        query = self.query
        if not query.outcome.levels or query.is_zero(adjustment):
            return False
        means = np.array([mean.value for mean in self.standardization.estimate_means(estimand, adjustment)])
        threshold = std_error / query.outcome.unit * (estimand.contrast is not None)
        return bool(np.minimum(means, 1 - means).min() < max(threshold, MIN_GROUP_SIZE / query.dataset.total_weight))


def _estimate_replicate(
    original: Standardization, estimand: Estimand, adjustments: list[Adjustment], rng: np.random.Generator
) -> list[float]:
    replicate = Standardization(original.query, original.data.resample_rows(rng))
    return [replicate.estimate_effect(estimand, adjustment).value for adjustment in adjustments]
