import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from blcm_adapters import estimate_effect
from effect_studies import (
    ORDER,
    PURE_GAMMA,
    simulate_class_trial,
    simulate_confounded_study,
    simulate_continuous_chain,
    simulate_items,
    simulate_small_study,
    simulate_trial,
)
from truths import fit_estimator, label_gamma, simulate_binary_items


def compute_arm_difference(values, data):
    return values[data.arm == 1].mean() - values[data.arm == 0].mean()


@pytest.mark.parametrize("truth", [0.0, 0.2])
@pytest.mark.parametrize(
    ("treatment", "outcome", "scale"), [("B", "C", 1), ("B", "q2", 0.6), ("B", "y", 1), ("dose", "z", 1)]
)
def test_confounded_effect_is_recovered(truth, treatment, outcome, scale):
    effect = estimate_effect(*simulate_confounded_study(truth), treatment, outcome, order=[*ORDER, "dose"])
    assert effect.value == pytest.approx(truth * scale, abs=0.045 if outcome == "z" else 0.025)
    assert 0.015 < np.ptp(effect.interval) < 0.12
    assert "Adjusted for A" in str(effect)


@pytest.mark.parametrize("is_covariate", [False, True])
@pytest.mark.parametrize("latent_type", ["binary", "continuous"])
def test_biased_items_do_not_enter_the_effect_on_a_latent(latent_type, is_covariate):
    estimator, data, latent = simulate_trial(latent_type, has_dif=True, is_covariate=is_covariate)
    effect = estimate_effect(estimator, data, "arm", "M", order=None if is_covariate else ["arm", "M"])
    scale, tolerance = (1, 0.015) if latent_type == "binary" else (latent.std(), 0.04)
    assert effect.value == pytest.approx(compute_arm_difference(latent, data) / scale, abs=tolerance)
    assert "affect q0 and q1 directly" in " ".join(effect.list_assumptions())


def test_continuous_latents_are_in_standard_deviations():
    estimator, data = simulate_continuous_chain()
    assert estimate_effect(estimator, data, "A", "C", order=ORDER).value == pytest.approx(0.3, abs=0.05)
    per_unit = estimate_effect(estimator, data, "B", "y", order=ORDER)
    assert per_unit.value == pytest.approx(1, abs=0.1)
    contrast = estimate_effect(estimator, data, "B", "y", order=ORDER, control_value=-1, treatment_value=1)
    assert contrast.interval == pytest.approx(2 * np.array(per_unit.interval), rel=1e-3)


def test_levels_of_a_categorical_latent_are_contrasted():
    estimator, data, levels = simulate_class_trial()
    on_classes = estimate_effect(estimator, data, "arm", "H1", order=["arm", "H1"]).by_level
    assert on_classes.value.to_numpy()[levels] == pytest.approx([-0.2, 0, 0.2], abs=0.04)
    named = estimate_effect(estimator, data, "arm", f"H1={levels[0]}", order=["arm", "H1"])
    assert named.value == on_classes.value.iloc[levels[0]]
    of_classes = estimate_effect(estimator, data, "H1", "y", control_value=levels[0]).by_level.value
    assert [of_classes[str(level), ""] for level in levels[1:]] == pytest.approx([3, 1], abs=0.15)


def test_covariates_and_weights_remove_their_own_bias():
    rng = np.random.default_rng(0)
    age = rng.normal(size=12_000)
    states = rng.binomial(1, expit(np.c_[0 * age, 1.5 * age, 0 * age]))
    items = simulate_binary_items(states, PURE_GAMMA, rng, noise=0.2)
    data = items.assign(age=age, y=age + states[:, 1] * (0.5 + states[:, 0]) + rng.normal(size=len(age)))
    estimator = fit_estimator(items, gamma=label_gamma(items, PURE_GAMMA))
    assert estimate_effect(estimator, data, "B", "y", order=ORDER).value > 1.7
    assert estimate_effect(estimator, data, "B", "y", ["age"], ORDER).value == pytest.approx(1, abs=0.08)

    probabilities = np.where(states[:, 0], 0.25, 1.0)  # a survey that samples few rows with A
    is_sampled = rng.random(len(age)) < probabilities
    weighted = fit_estimator(items[is_sampled], 1.5 / probabilities[is_sampled], gamma=label_gamma(items, PURE_GAMMA))
    assert estimate_effect(weighted, data[is_sampled], "B", "y", ["age"], ORDER).value == pytest.approx(1, abs=0.12)


def test_fitted_covariates_are_adjusted_for_unless_they_follow_the_treatment():
    rng = np.random.default_rng(0)
    age = rng.normal(size=3000)
    arm = rng.binomial(1, expit(1.5 * age))
    data = simulate_items(rng.binomial(1, expit(1.5 * age)), rng).assign(arm=arm, age=age)
    estimator = fit_estimator(data, n_latents=1, latent_types="binary", covariates=["arm", "age"])
    effect = estimate_effect(estimator, data, "arm", "H1")
    assert (effect.value, effect.adjusted_for) == (pytest.approx(0, abs=0.05), ["age"])
    assert abs(estimate_effect(estimator, data, "arm", "H1", order=["arm", "age"]).value) > 0.2


def test_effects_on_the_treated_and_the_controls():
    estimator, data = simulate_confounded_study(0.2)  # the effect is 0.4 A, and P(A | dose) is 0.8 or 0.2
    values = [
        estimate_effect(estimator, data, "dose", "z", order=[..., "dose"], target_units=units).value
        for units in ("att", "atc")
    ]
    assert values == pytest.approx([0.32, 0.08], abs=0.06)


@pytest.mark.parametrize("treatment", ["arm", "A"])
def test_subgroup_effects_on_a_latent_are_not_shrunk(treatment):
    rng = np.random.default_rng(0)
    group, cause = rng.integers(2, size=(2, 6000))
    states, gamma = np.c_[cause, rng.binomial(1, 0.3 + 0.4 * cause * group)], np.tile(np.eye(2, dtype=int), (3, 1))
    items = simulate_binary_items(states, gamma, rng, noise=0.2)
    data = items.assign(site=np.array(["north", "south"])[group], arm=cause)
    if treatment == "arm":
        items, gamma = items.iloc[:, 1::2], gamma[1::2, 1:]
    estimator = fit_estimator(items, gamma=label_gamma(items, gamma, "AB"[-gamma.shape[1] :]))
    effect = estimate_effect(estimator, data, treatment, "B", order=[treatment, "B"], by="site")
    assert effect.by_group.value.to_dict() == pytest.approx({"north": 0, "south": 0.4}, abs=0.06)
    assert effect.heterogeneity_p_value < 1e-6
    unrelated = data.assign(site=rng.integers(3, size=len(data)))
    assert (
        estimate_effect(estimator, unrelated, treatment, "B", [], [treatment, "B"], by="site").heterogeneity_p_value
        > 0.01
    )


def test_outcome_may_be_missing_at_random_given_the_latent():
    rng = np.random.default_rng(0)
    state = rng.integers(2, size=(20_000, 1))
    items = simulate_binary_items(state, gamma := np.ones((4, 1), int), rng, noise=0.25)
    outcome = pd.Series(rng.normal(2 * state[:, 0])).where(rng.random(len(state)) < 0.3 + 0.6 * state[:, 0])
    assert estimate_effect(
        fit_estimator(items, gamma=gamma), items.assign(y=outcome), "H1", "y"
    ).value == pytest.approx(2, abs=0.08)


def test_item_outcome_is_not_informed_by_its_partner():
    rng = np.random.default_rng(0)
    state = rng.integers(2, size=(6000, 1))
    items = simulate_binary_items(state, gamma := np.ones((6, 1), int), rng, noise=0.2)
    items["q1"] = items.q1.where(rng.random(len(items)) < 0.3, items.q0)
    estimator = fit_estimator(items, gamma=gamma, item_edges=[("q0", "q1")])
    assert estimate_effect(estimator, items, "H1", "q0").value == pytest.approx(0.6, abs=0.03)


@pytest.mark.slow
def test_sampled_states_leave_no_confounding():
    rng = np.random.default_rng(0)
    states, gamma = rng.integers(2, size=(6000, 8)), np.tile(np.eye(8, dtype=int), (3, 1))
    items = simulate_binary_items(states, gamma, rng, noise=0.2)
    data = items.assign(t=rng.binomial(1, expit(2 * states[:, 0] - 1)), y=rng.normal(5 * states[:, 0], 0.3))
    low, high = estimate_effect(fit_estimator(items, gamma=gamma), data, "t", "y", order=[..., "t"]).interval
    assert -0.5 < low < 0 < high < 0.5  # the unadjusted difference is 2.3


def test_numeric_contrast_follows_a_curved_response():
    estimator, data = simulate_small_study()
    rng = np.random.default_rng(0)
    dose = rng.uniform(0, 10, len(data))
    data = data.assign(dose=dose, z=rng.normal(-0.2 * (dose - 5) ** 2, 0.5))
    values = [
        estimate_effect(estimator, data, "dose", "z", order=["dose", ...], control_value=1, treatment_value=high).value
        for high in (5, 9)
    ]
    assert values == pytest.approx([3.2, 0], abs=0.15)


def test_rows_without_items_or_outcome_leave_the_effect_identified():
    rng = np.random.default_rng(0)
    arm = rng.integers(2, size=1000)
    state = rng.binomial(1, 0.3 + 0.4 * arm)
    items = simulate_binary_items(state[:, None], gamma := np.ones((6, 1), int), rng)
    data = items.assign(y=rng.normal(state)).mask(pd.Series(np.arange(1000) < 8), axis=0).assign(arm=arm)
    effect = estimate_effect(fit_estimator(items, gamma=gamma), data, "arm", "y", order=["arm", "H1"])
    assert effect.value == pytest.approx(data.groupby("arm").y.mean().diff()[1], abs=0.02)
