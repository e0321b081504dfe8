"""Reasons why the data do not identify an effect."""

import numpy as np

from .._utils.text import format_list
from ..identifiability.ambiguity import list_unidentified_latents
from .ordering import Adjustment
from .quantities import Quantity, compute_average
from .query import EffectQuery, Estimand
from .standardization import Standardization

MIN_PROPENSITY = 0.02
MAX_UNSUPPORTED_FRACTION = 0.02  # of the target population
MIN_RESIDUAL_FRACTION = 1e-3  # of a numeric treatment's variance, given the confounders
UNDETERMINED = (
    "The likelihood does not determine this effect: other coefficients fit equally well and give another value. "
    "See identifiability_, and check that the same rows observe the items of the latents involved and the columns."
)


def list_structural_obstacles(query: EffectQuery, adjustments: list[Adjustment]) -> list[str]:
    result, cause = query.result, query.treatment.latent
    certificate, cpdag, names = result.certificate, result.discovery.cpdag, result.latents
    queried = [v.latent for v in (query.treatment, query.outcome, *query.mediators) if v.latent is not None]
    adjusted = {k for adjustment in adjustments for latents in adjustment for k in latents}
    # Relabeling the states leaves an adjustment for all of them as it is; too few children do not.
    needed = {*queried, *(adjusted & set(certificate.underidentified_latents))}
    if cause is not None:
        needed |= set(np.flatnonzero(cpdag[cause] | cpdag[:, cause]).tolist())
        needed |= {inner for inner, outer in certificate.ambiguous_pairs if outer == cause}
    obstacles = []
    if unclear := [names[k] for k in list_unidentified_latents(certificate) if k in needed]:
        obstacles.append(
            f"The edges at {format_list(unclear)} are not identified: other models fit equally well. "
            "See identifiability_, and add items that measure one latent alone."
        )
    elif strata := [stratum for stratum in result.unmeasured_strata if stratum[0] in queried]:
        latent, other, level = strata[0]
        obstacles.append(
            f"Where {names[other]} = {level}, the items do not clearly depend on {names[latent]}, so its distribution "
            f"there is not identified. Add items that measure {names[latent]} alone."
        )
    elif pairs := [(a, b) for a in queried for b in {*queried, *adjusted} if result.unidentified[a, b]]:
        obstacles.append(
            f"The dependence of {names[pairs[0][0]]} and {names[pairs[0][1]]} is not identified. "
            "It needs rows that answer items of both, and items that measure each alone."
        )
    return obstacles


def list_positivity_obstacles(analysis: Standardization, estimand: Estimand, adjustment: Adjustment) -> list[str]:
    """Each stratum of the target population needs rows with each treatment value and an observed outcome."""
    query, data, treatment = analysis.query, analysis.data, analysis.query.treatment
    predictors = [*analysis.list_confounders(adjustment), *(query.latents[k] for k in adjustment.intermediates)]
    predictors += query.mediators
    given = f" given {format_list(variable.name for variable in predictors)}" * bool(predictors)
    values, is_observed = treatment.get_values(data.states), ~np.isnan(query.outcome.get_values(data.states))
    events = {f"{query.outcome.name} is observed": is_observed * 1.0}
    if treatment.levels and estimand.contrast:
        suffix = f" and {query.outcome.name} is observed" * (not is_observed.all())
        events = {
            f"{treatment.name} = {treatment.format_value(level)}{suffix}": is_observed * (values == level) * 1.0
            for level in estimand.contrast
        }
    else:
        residuals = Quantity(values) - analysis.fit_means(Quantity(values), predictors, False).predict_means()
        variance = data.compute_moments(treatment)[1].value ** 2
        if compute_average(residuals**2, data.weights).value < MIN_RESIDUAL_FRACTION * variance:
            return [f"Positivity is violated: {treatment.name} does not vary{given}."]
    target = Quantity(data.weights.value * analysis.indicate_target(estimand))
    if not target.value.sum():
        return [f"Positivity is violated: no row is in the population of target_units={estimand.target_units!r}."]
    obstacles = []
    for event, indicator in events.items():
        if indicator.all():
            continue
        threshold = min(MIN_PROPENSITY, compute_average(Quantity(indicator), data.weights).value / 10)
        propensities = analysis.fit_means(Quantity(indicator), predictors, True).predict_means().value
        fraction = compute_average(Quantity((propensities < threshold) | (threshold == 0)), target).value
        if fraction > MAX_UNSUPPORTED_FRACTION:
            obstacles.append(
                f"Positivity is violated, so the effect has no support: P({event}{given}) ≤ {threshold:.2g} "
                f"for {fraction:.0%} of the target population."
            )
    return obstacles
