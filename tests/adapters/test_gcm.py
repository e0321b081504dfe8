import numpy as np
import pandas as pd
import pytest
from dowhy import gcm
from scipy.special import expit, ndtri

from blcm_adapters import to_dowhy, to_gcm
from blcm_plugin import load, save
from blcm_plugin._utils.errors import InputError
from effect_studies import ORDER, simulate_class_trial, simulate_continuous_chain, simulate_items
from truths import fit_estimator, simulate_binary_items


@pytest.fixture(autouse=True)
def seed_global_generator():
    np.random.seed(0)  # noqa: NPY002


def compute_change(model, source, low, high, size=20_000):
    """The change in each numeric node's mean between two interventions."""
    before, after = (
        gcm.interventional_samples(model, {source: lambda _, value=value: value}, num_samples_to_draw=size)
        for value in (low, high)
    )
    return after.mean(numeric_only=True) - before.mean(numeric_only=True)


@pytest.mark.parametrize("order", [ORDER, ["C", "A", "B"]])
def test_gcm_agrees_with_the_formula_on_pi(chain, order):
    _, estimator = chain
    model, pi = to_gcm(estimator, order), estimator.pi_.reshape(2, 2, 2)
    drawn = gcm.draw_samples(model, 40_000)
    assert np.abs(np.bincount(drawn[ORDER].to_numpy() @ [4, 2, 1]) / 40_000 - pi.ravel()).max() < 0.01
    rate = pi[..., 1] / pi.sum(axis=2)
    expected = pi.sum(axis=(1, 2)) @ (rate[:, 1] - rate[:, 0]) if order == ORDER else 0
    assert pytest.approx(expected, abs=0.02) == compute_change(model, "B", 0, 1).C


@pytest.mark.slow
def test_items_have_their_own_units_and_labels(mixed):
    data, estimator = mixed
    model, latent = to_gcm(estimator, ["H1", "H2"]), f"H{1 + estimator.gamma_[2].argmax()}"
    drawn = gcm.interventional_samples(model, {latent: lambda _: 1}, num_samples_to_draw=4000)
    assert drawn.height.mean() == pytest.approx(185, abs=1.5)
    assert set(drawn.region) == set(data.region)
    change = gcm.average_causal_effect(
        model, "smokes", {latent: lambda _: 1}, {latent: lambda _: 0}, num_samples_to_draw=4000
    )
    assert change == pytest.approx(0.8, abs=0.05)
    assert gcm.arrow_strength(model, "height", max_num_runs=100)[latent, "height"] > 50
    assert gcm.arrow_strength(model, "region", max_num_runs=100)[latent, "region"] > 0.05


@pytest.mark.parametrize("shift", [0.5, 1.0])
def test_effect_on_a_skewed_item_is_not_understated_after_saving(shift, tmp_path):
    """Each class has the quantiles of its lognormal distribution, so the sample adds little error."""
    rng, state = np.random.default_rng(0), np.repeat([[0], [1]], [1400, 600], axis=0)
    errors = np.concatenate([rng.permutation(ndtri((np.arange(size) + 0.5) / size)) for size in (1400, 600)])
    items = simulate_binary_items(state, np.ones((6, 1), int), rng, noise=0.05)
    items["cost"] = np.exp(shift * state[:, 0] + errors)
    save(fit_estimator(items, gamma=np.ones((7, 1), int)), tmp_path / "model.json")
    mechanism = to_gcm(load(tmp_path / "model.json")).causal_mechanism("cost")
    quantiles = (np.arange(20_000) + 0.5) / 20_000
    low, high = (mechanism.evaluate(np.full((20_000, 1), level), quantiles).mean() for level in (0, 1))
    assert high - low == pytest.approx(items.cost.groupby(state[:, 0]).mean().diff()[1], rel=0.025)


def test_continuous_latents_follow_either_order():
    estimator, _ = simulate_continuous_chain()
    forward, backward = (to_gcm(estimator, order) for order in (ORDER, ORDER[::-1]))
    assert compute_change(forward, "B", 0, 1)[["A", "C"]].tolist() == pytest.approx([0, 0.5], abs=0.06)
    assert compute_change(backward, "B", 0, 1)[["A", "C"]].tolist() == pytest.approx([0.6, 0], abs=0.06)


def test_categorical_latent_accepts_only_its_levels():
    estimator, _, levels = simulate_class_trial()
    model = to_gcm(estimator)
    assert compute_change(model, "H1", levels[0], levels[2])[["q0", "q1", "q2"]].tolist() == pytest.approx(
        [-0.635, 0, 0.635], abs=0.06
    )
    with pytest.raises(InputError, match="levels 0 to 2"):
        compute_change(model, "H1", 0, 3)


def test_covariates_and_item_edges_are_nodes():
    rng = np.random.default_rng(0)
    age = rng.normal(50, 10, 4000)
    arm = rng.binomial(1, expit((age - 50) / 10))
    items = simulate_items(rng.binomial(1, 0.3 + 0.4 * arm), rng)
    items["q1"] = items.q1.where(rng.random(4000) < 0.4, items.q0)
    data = items.assign(age=age, arm=np.array(["placebo", "drug"])[arm])
    options = {"latent_types": "binary", "covariates": ["age", "arm"], "item_edges": [("q0", "q1")]}
    estimator = fit_estimator(data, n_latents=1, **options)
    with pytest.raises(InputError, match="age — arm"):
        to_gcm(estimator)
    model = to_gcm(estimator, ["age", "arm"])
    assert abs(compute_change(model, "arm", "placebo", "drug").H1) == pytest.approx(0.4, abs=0.04)
    assert abs(compute_change(model, "age", 40, 60).H1) == pytest.approx(0.4 * (expit(1) - expit(-1)), abs=0.04)
    assert compute_change(model, "q0", 0, 2).q1 == pytest.approx(1.2, abs=0.25)


def test_distribution_change_finds_the_changed_mechanism():
    rng = np.random.default_rng(0)

    def simulate_rows(prevalence):
        state = rng.binomial(1, prevalence, (1500, 1))
        items = simulate_binary_items(state, np.ones((4, 1), int), rng).assign(score=rng.normal(4 * state[:, 0]))
        return items, items.assign(H1=state)

    (items, before), (_, after) = simulate_rows(0.3), simulate_rows(0.7)
    contributions = gcm.distribution_change(
        to_gcm(fit_estimator(items, gamma=np.ones((5, 1), int))),
        before,
        after,
        "score",
        num_samples=20_000,
        difference_estimation_func=lambda old, new: new.mean() - old.mean(),
        mechanism_change_test_significance_level=1e-3,
        conditional_independence_test=lambda *_: 0.0,
        independence_test=lambda *_: 0.0,
        shapley_config=gcm.shapley.ShapleyConfig(n_jobs=1),
    )
    assert pd.Series(contributions)[["H1", "score"]].tolist() == pytest.approx([1.6, 0], abs=0.25)


@pytest.mark.slow
def test_parents_are_matched_although_dowhy_sorts_them_as_text():
    rng = np.random.default_rng(0)
    gamma = np.tile(np.eye(11, dtype=int), (4, 1))
    gamma[1, 9] = 1
    states = rng.integers(2, size=(2000, 11))
    items = simulate_binary_items(states, gamma, rng, noise=0.08)
    estimator, names = fit_estimator(items, gamma=gamma), [f"H{k + 1}" for k in range(11)]
    drawn = gcm.draw_samples(to_gcm(estimator, names), 20_000)
    assert drawn.groupby(["H2", "H10"]).q1.mean().to_numpy() == pytest.approx([0.08, 0.61, 0.39, 0.92], abs=0.06)
    model = to_dowhy(estimator, items.assign(y=states[:, 9] + rng.normal(size=2000)), "H10", "y", order=names)
    assert model.estimate_effect(model.identify_effect()).value == pytest.approx(1, abs=0.15)
