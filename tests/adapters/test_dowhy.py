import dowhy
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from blcm_adapters import estimate_effect, estimate_mediation, to_dowhy
from blcm_plugin._utils.errors import InputError
from effect_studies import (
    ORDER,
    simulate_confounded_study,
    simulate_continuous_chain,
    simulate_small_study,
    simulate_trial,
)

ESTIMATOR_PATH = "blcm_adapters.estimator.LatentEffectEstimator"
DOSE_LAST = [*ORDER, "dose"]
QUERIES = [("B", "C"), ("B", "y"), ("dose", "z")]


@pytest.mark.parametrize("truth", [pytest.param(0.0, marks=pytest.mark.slow), 0.2])
@pytest.mark.parametrize(("treatment", "outcome"), QUERIES)
def test_usual_steps_give_the_corrected_effect(truth, treatment, outcome):
    estimator, data = simulate_confounded_study(truth)
    original = data.copy()
    model = to_dowhy(estimator, data, treatment, outcome, order=DOSE_LAST)
    estimate = model.estimate_effect(model.identify_effect(), method_name="backdoor.linear_regression")
    assert estimate.value == pytest.approx(estimate_effect(estimator, data, treatment, outcome, order=DOSE_LAST).value)
    drawn = model._data  # whoever takes the frame elsewhere gets joint draws, given the outcome too
    slopes = np.linalg.lstsq(drawn[[treatment, "A"]].assign(one=1), drawn[outcome])[0]
    assert slopes[0] == pytest.approx(truth, abs=0.06 if outcome == "z" else 0.03)
    pd.testing.assert_frame_equal(data, original)


@pytest.mark.parametrize("names", QUERIES)
def test_refuters_recompute_the_estimate(names):
    model = to_dowhy(*simulate_small_study(), *names, order=DOSE_LAST)
    estimand = model.identify_effect()
    estimate = model.estimate_effect(estimand, method_name="backdoor.propensity_score_matching")
    low, high = estimate.get_confidence_intervals()
    assert low < estimate.value < high
    assert estimate.test_stat_significance()["p_value"] < 0.05

    def run_refuter(name):
        return model.refute_estimate(estimand, estimate, name, num_simulations=4, random_state=np.random.RandomState(0))

    assert abs(run_refuter("placebo_treatment_refuter").new_effect) < 0.05
    for name in ("random_common_cause", "data_subset_refuter"):
        assert 0 < abs(run_refuter(name).new_effect - estimate.value) < 0.05


@pytest.mark.parametrize("placebo_type", ["permute", "Random Data"])
@pytest.mark.parametrize("dtype", ["Int64", "boolean", "float32", "str", "category"])
def test_placebo_refuter_accepts_any_dtype(dtype, placebo_type):
    estimator, data, _ = simulate_trial("binary")
    arm = data.arm.map({0: "placebo", 1: "drug"}) if dtype in ("str", "category") else data.arm
    model = to_dowhy(estimator, data.assign(arm=arm.astype(dtype))[:1000], "arm", "y", order=["arm", "M"])
    estimand = model.identify_effect()
    estimate = model.estimate_effect(estimand)
    np.random.seed(0)  # noqa: NPY002 (DoWhy draws a random placebo from the global generator)
    options = {"num_simulations": 3, "placebo_type": placebo_type, "random_state": np.random.RandomState(0)}
    assert abs(model.refute_estimate(estimand, estimate, "placebo_treatment_refuter", **options).new_effect) < 0.15
    assert abs(estimate.value) > 0.9


def test_no_directed_path_is_zero_and_can_be_refuted():
    model = to_dowhy(*simulate_small_study(), "C", "A", order=ORDER)
    estimand = model.identify_effect()
    estimate = model.estimate_effect(estimand, method_name="backdoor.linear_regression")
    assert (estimate.value, estimate.get_confidence_intervals()) == (0, (0, 0))
    assert model.refute_estimate(estimand, estimate, "random_common_cause", num_simulations=2).new_effect == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method_params": {"weights": [1]}}, "ignored"),
        ({"target_units": pd.DataFrame({"z": [1]})}, "target_units must be one of"),
        ({"target_units": lambda frame: frame.A == 1}, "not the latents"),
        ({"effect_modifiers": ["A"]}, "not a latent"),
        ({"treatment_value": 2}, "not a level"),
        ({"method_name": "frontdoor.two_stage_regression"}, "observed"),
    ],
)
def test_unsupported_option_is_refused(options, message):
    model = to_dowhy(*simulate_small_study(), "B", "y", order=ORDER)
    with pytest.raises(InputError, match=message):
        model.estimate_effect(model.identify_effect(), **options)


def test_labels_keep_their_meaning():
    estimator, data = simulate_small_study()
    labeled = data.assign(arm=pd.Categorical.from_codes(1 - data.dose.astype(int), ["drug", "placebo"]))
    model = to_dowhy(estimator, labeled, ["arm"], ["z"], order=[..., "arm"])
    estimate = model.estimate_effect(model.identify_effect(), control_value="placebo", treatment_value="drug")
    expected = estimate_effect(estimator, data, "dose", "z", order=DOSE_LAST).value
    assert estimate.value == pytest.approx(expected, abs=1e-3)
    assert "drug → placebo" in str(model.estimate_effect(model.identify_effect()))


def test_target_units_and_effect_modifiers_are_honored():
    estimator, data, _ = simulate_trial("binary")
    site = np.arange(len(data)) % 2
    data = data.assign(site=site, y=data.y + 2 * site * data.arm)
    model = to_dowhy(estimator, data, "arm", "y", order=["arm", "M"])
    estimand, means = model.identify_effect(), data.groupby(["site", "arm"]).y.mean()
    expected = [means[level, 1] - means[level, 0] for level in (0, 1)]
    estimate = model.estimate_effect(estimand, effect_modifiers=["site"])
    assert estimate.conditional_estimates.tolist() == pytest.approx(expected, rel=1e-3)
    selected = model.estimate_effect(estimand, target_units=lambda frame: frame.site == 1)
    assert selected.value == pytest.approx(expected[1], rel=1e-3)

    estimator, data = simulate_small_study()
    model = to_dowhy(estimator, data, "dose", "z", order=DOSE_LAST)
    on_treated = estimate_effect(estimator, data, "dose", "z", order=DOSE_LAST, target_units="att")
    assert model.estimate_effect(model.identify_effect(), target_units="att").value == pytest.approx(on_treated.value)


@pytest.mark.parametrize(("estimand_type", "name"), [("cde", "direct"), ("nde", "direct"), ("nie", "indirect")])
def test_estimand_type_is_honored(estimand_type, name):
    estimator, data, _ = simulate_trial("binary")
    model = to_dowhy(estimator, data, "arm", "y", order=["arm", "M"])
    estimand = model.identify_effect(estimand_type=f"nonparametric-{estimand_type}")
    expected = getattr(estimate_mediation(estimator, data, "arm", "M", "y"), name).value
    estimate = model.estimate_effect(estimand)
    assert estimate.value == pytest.approx(expected, abs=0.02 if estimand_type == "cde" else 1e-6)
    refutation = model.refute_estimate(estimand, estimate, "random_common_cause", num_simulations=2)
    assert refutation.new_effect == pytest.approx(estimate.value, abs=0.02)


@pytest.mark.parametrize(("edge", "expected"), [(("arm", "M"), 1.1), (("M", "arm"), 0.5)])
def test_own_graph_decides_the_adjustment_set(edge, expected):
    estimator, data, _ = simulate_trial("binary")
    model = dowhy.CausalModel(data.assign(M=0), "arm", "y", graph=nx.DiGraph([edge, ("M", "y"), ("arm", "y")]))
    options = {"effect_modifiers": [], "method_params": {"estimator": estimator}}
    estimate = model.estimate_effect(model.identify_effect(), f"backdoor.{ESTIMATOR_PATH}", **options)
    assert estimate.value == pytest.approx(expected, abs=0.1)


def test_continuous_latent_is_contrasted_in_standard_deviations():
    model = to_dowhy(*simulate_continuous_chain(), "B", "y", order=ORDER)
    estimate = model.estimate_effect(model.identify_effect(), control_value=-1, treatment_value=1)
    assert estimate.value == pytest.approx(2, abs=0.2)
