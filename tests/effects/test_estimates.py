import numpy as np
import pandas as pd
import pytest

from blcm_adapters import estimate_effect, estimate_mediation
from blcm_plugin.effects.standardization import Standardization
from effect_studies import ORDER, PURE_GAMMA, simulate_confounded_study, simulate_small_study, simulate_trial
from truths import fit_estimator, label_gamma, simulate_binary_items


def compute_bootstrap_error(effect, resample_count=60):
    original, (adjustment,) = effect.analysis.standardization, effect.estimates.adjustments
    replicates = (original.data.resample_rows(rng) for rng in np.random.default_rng(0).spawn(resample_count))
    values = [
        Standardization(effect.query, data).estimate_effect(effect.estimand, adjustment).value for data in replicates
    ]
    return np.std(values, ddof=1)


@pytest.mark.parametrize("names", [("B", "C"), ("B", "y"), pytest.param(("dose", "z"), marks=pytest.mark.slow)])
def test_standard_error_matches_refitting_resamples(names):
    effect = estimate_effect(*simulate_small_study(), *names, order=[*ORDER, "dose"])
    assert effect.standard_error == pytest.approx(compute_bootstrap_error(effect), rel=0.25)


@pytest.mark.slow
def test_standard_error_of_a_continuous_mediation_matches_refitting_resamples():
    estimator, data, _ = simulate_trial("continuous", 1000)
    effect = estimate_mediation(estimator, data, "arm", "M", "y").direct
    assert effect.standard_error == pytest.approx(compute_bootstrap_error(effect), rel=0.25)


@pytest.mark.slow
def test_intervals_cover():
    effects = (
        estimate_effect(*simulate_confounded_study(0.2, 1000, seed), "B", "C", order=ORDER) for seed in range(20)
    )
    assert sum(effect.interval[0] < 0.2 < effect.interval[1] for effect in effects) >= 17


def test_randomized_effect_on_a_column_is_the_difference_of_means():
    estimator, data, _ = simulate_trial("binary")
    effect, arms = estimate_effect(estimator, data, "arm", "y", order=["arm", ...]), data.groupby("arm").y
    assert effect.value == pytest.approx(arms.mean().diff()[1], rel=1e-3)
    assert effect.standard_error == pytest.approx(np.sqrt((arms.sem() ** 2).sum()), rel=1e-2)


def test_clusters_of_duplicated_rows_give_the_original_standard_error():
    estimator, data = simulate_small_study()
    repeated = pd.concat([data.assign(school=data.index)] * 4)
    original, naive, clustered = (
        estimate_effect(estimator, frame, "B", "y", order=ORDER, clusters=clusters).standard_error
        for frame, clusters in ((data, None), (repeated, None), (repeated, "school"))
    )
    assert (naive, clustered) == pytest.approx((original / 2, original), rel=0.03)


def test_weight_type_decides_the_standard_error():
    _, data = simulate_small_study()
    items, weights = data.iloc[:, :12], np.full(len(data), 9)
    survey, frequency = (
        estimate_effect(
            fit_estimator(items, gamma=label_gamma(items, PURE_GAMMA), weight_type=kind),
            data,
            "A",
            "B",
            [],
            ORDER,
            sample_weight=weights,
        ).standard_error
        for kind in ("survey", "frequency")
    )
    assert survey == pytest.approx(3 * frequency, rel=0.03)


def test_only_a_boundary_estimate_is_resampled():
    rng = np.random.default_rng(0)
    states = np.cumprod(rng.random((1000, 2)) < 0.6, axis=1)  # B is 0 wherever A is
    items = simulate_binary_items(states, gamma := np.tile(np.eye(2, dtype=int), (4, 1)), rng)
    effect = estimate_effect(
        fit_estimator(items, gamma=label_gamma(items, gamma, "AB")), items, "A", "B", order=["A", "B"]
    )
    assert "resamples" in str(effect)
    assert effect.interval[0] < 0.6 < effect.interval[1] < 0.7
    assert "resamples" not in str(estimate_effect(*simulate_small_study(), "A", "B", order=ORDER))
