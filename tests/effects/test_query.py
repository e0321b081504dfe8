from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from blcm_adapters import estimate_effect, estimate_mediation
from blcm_plugin._utils.errors import DataWarning, InputError
from effect_studies import ORDER, simulate_small_study, simulate_trial
from truths import fit_estimator

FIRST = ["arm", "M"]


@pytest.mark.parametrize(
    ("names", "options", "message", "parameter"),
    [
        (("q0", "y"), {}, "'q0' is an item", "treatment"),
        (("B", "nope"), {}, "'nope' is neither", "outcome"),
        (("B", "B"), {}, "different", None),
        ((["A", "B"], "y"), {}, "one name", "treatment"),
        (("B", "y", ["A"]), {}, "'A' is a latent", "covariates"),
        (("B", "y"), {"order": ["B", "nope"]}, "'nope'", "order"),
        (("B", "y", ["dose"]), {"order": ["B", "dose"]}, "after the treatment", "order"),
        (("dose", "y"), {"treatment_value": 2}, "not a level", "treatment_value"),
        (("dose", "y"), {"control_value": 1, "treatment_value": 1}, "both", "treatment_value"),
        (("z", "y"), {"control_value": 1}, "both control_value and", "treatment_value"),
        (("z", "y"), {"control_value": 1, "treatment_value": 99}, "outside the observed range", "treatment_value"),
        (("z", "y"), {"target_units": "att"}, "needs a treatment with levels", "target_units"),
        (("B", "z"), {"outcome_value": 1}, "numeric", "outcome_value"),
        (("B", "y"), {"by": "z"}, "at most", "by"),
        (("B", "y"), {"column_types": {"y": "nominal"}}, "Unknown type", "column_types"),
        (("B", "y"), {"clusters": "nope"}, "no column", "clusters"),
    ],
)
def test_invalid_query_names_its_parameter(names, options, message, parameter):
    with pytest.raises(InputError, match=message) as caught:
        estimate_effect(*simulate_small_study(), *names, **options)
    assert caught.value.parameter == parameter


def test_response_style_is_no_cause_and_is_not_adjusted_for():
    _, data = simulate_small_study()
    estimator = fit_estimator(data.iloc[:, :12], gamma=simulate_small_study()[0].gamma).rename_latents(ORDER)
    discovery = replace(estimator.result_.discovery, styles=(None, None, "acquiescence"))
    estimator.result_ = replace(estimator.result_, discovery=discovery)
    with pytest.raises(InputError, match="response style"):
        estimate_mediation(estimator, data, "A", "C", "y")
    assert estimate_effect(estimator, data, "dose", "z", order=[..., "dose"]).adjusted_for == ["A", "B"]


def test_first_category_is_the_control_and_any_labels_can_be_contrasted():
    estimator, data, _ = simulate_trial("binary")
    rng = np.random.default_rng(1)
    codes = rng.integers(3, size=len(data))
    data = data.assign(
        arm=pd.Categorical.from_codes(codes, ["placebo", "low", "high"]), y=rng.normal(np.array([0, 3, 1])[codes], 0.1)
    )
    effect = estimate_effect(estimator, data, "arm", "y", order=FIRST)
    assert "arm (placebo → high)" in effect.format_headline()
    assert effect.by_level.value.tolist() == pytest.approx([3, 1], abs=0.02)
    contrast = estimate_effect(estimator, data, "arm", "y", order=FIRST, control_value="low", treatment_value="high")
    assert contrast.value == pytest.approx(-2, abs=0.02)


def test_outcome_labels_keep_their_declared_positions():
    estimator, data, _ = simulate_trial("binary")
    labels, text = ["u", "v", "w", "x"], np.where(data.arm, "x", np.where(data.q0 > 0, "u", "v"))
    expected = 3 - (text[data.arm == 0] == "v").mean()
    unused = data.assign(y=pd.Categorical(text, labels, ordered=True))
    assert estimate_effect(estimator, unused, "arm", "y", order=FIRST).value == pytest.approx(expected, abs=1e-3)
    declared = estimate_effect(estimator, data.assign(y=text), "arm", "y", order=FIRST, column_types={"y": labels})
    assert declared.value == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InputError, match="outcome_value"):
        estimate_effect(estimator, data.assign(y=text), "arm", "y", order=FIRST)
    level = estimate_effect(estimator, data.assign(y=text), "arm", "y", order=FIRST, outcome_value="v")
    assert level.value == pytest.approx(expected - 3, abs=0.01)


def test_missing_code_in_an_outcome_item_is_not_a_number():
    estimator, data, _ = simulate_trial("binary")
    is_missing = data.index % 10 == 0
    with pytest.warns(DataWarning, match="99"):
        coded = estimate_effect(estimator, data.assign(q0=data.q0.mask(is_missing, 99)), "M", "q0")
    assert coded.value == estimate_effect(estimator, data.assign(q0=data.q0.mask(is_missing)), "M", "q0").value


def test_model_without_latents_gives_the_plain_regression():
    _, data, _ = simulate_trial("binary")
    effect = estimate_effect(fit_estimator(data.iloc[:, :8], n_latents=0, item_edges=False), data, "arm", "y")
    assert effect.value == pytest.approx(data.groupby("arm").y.mean().diff()[1], rel=1e-3)
