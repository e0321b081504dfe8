import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from blcm_plugin import DataWarning, compare, datasets
from blcm_plugin._utils.arrays import enumerate_binary_states
from blcm_plugin.inference.posterior import tabulate_cells
from blcm_plugin.search.renaming import find_simpler_orders
from truths import (
    GAMMA,
    count_wrong_entries,
    fit_estimator,
    label_gamma,
    match_latents,
    simulate_binary_items,
    simulate_mixed_survey,
    simulate_states,
    simulate_survey,
)


def test_mixed_item_types_are_recovered(mixed):
    data, estimator = mixed
    _, states, gamma = simulate_mixed_survey()
    assert count_wrong_entries(estimator, gamma) == 0
    order = match_latents(estimator.gamma_, gamma)
    assert (estimator.predict(data)[:, order] == states).mean() > 0.97  # so "1" is where the children rise
    assert estimator.lambda_.tolist() == [[0, 1], [1, 0]]
    assert estimator.gamma_sign_[:, order].T.tolist() == [
        [1, 0, 1, 1, 0, 1, 0, 0, 0],
        [0, -1, 0, 1, 1, 1, 0, 1, 0],
    ]
    assert estimator.gamma_strength_[0, order[0]] == pytest.approx(0.8, abs=0.04)
    assert max(estimator.scores_, key=estimator.scores_.get) == 2
    assert estimator.converged_
    assert 2 <= estimator.n_best_starts_ <= estimator.n_starts_


def test_layout_affects_only_labels(mixed):
    data, estimator = mixed
    changed = (
        data.assign(
            height=-data.height,
            income=np.log(data.income),
            stars=6 - data.stars,
            region=data.region.map({"west": "a", "east": "d", "south": "b", "north": "c"}),
        )
        .sample(frac=1, random_state=1)
        .iloc[:, ::-1]
    )
    other = fit_estimator(changed)
    order = match_latents(other.gamma_[::-1], estimator.gamma_)
    assert (other.gamma_[::-1, order] == estimator.gamma_).all()
    assert other.score(changed) == pytest.approx(estimator.score(data), abs=1e-6)
    assert_allclose(
        np.abs(other.transform(changed.sort_index())[:, order] - 0.5),
        np.abs(estimator.transform(data) - 0.5),
        atol=1e-4,
    )


def test_booklet_design_without_complete_rows_is_recovered():
    data, _ = simulate_survey(n_rows=6000)
    booklet = np.arange(len(data))[:, None] % 3
    estimator = fit_estimator(data.mask(np.arange(15) // 5 == booklet))
    assert count_wrong_entries(estimator, GAMMA) == 0


def test_independent_columns_give_no_latent_with_warning():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 12)))
    with pytest.warns(DataWarning, match="No latent was found.*Set n_latents"):
        estimator = fit_estimator(data)
    assert estimator.transform(data).shape == (1000, 0)
    assert estimator.pi_.tolist() == [1]
    assert "No latent" in estimator.summary(data)


@pytest.mark.parametrize("form", ["and", "or", "noisy_or", "arbitrary"])
def test_hard_item_forms_are_recovered(form):
    truth = datasets.simulate_random(4, 24, 3000, forms=[form], random_state=1)
    assert count_wrong_entries(fit_estimator(truth.data), truth.gamma) <= 1


def test_strongly_dependent_latents_are_separated():
    rng = np.random.default_rng(0)
    gamma = datasets.generate_gamma(4, 24, rng)
    data = simulate_binary_items(simulate_states([(0, 1), (1, 2), (2, 3)], 4000, rng, 4, slope=2.4), gamma, rng)
    assert count_wrong_entries(fit_estimator(data), gamma) <= 2


def test_xor_between_latents_is_found_but_not_oriented():
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=(4000, 3))
    states[:, 2] = states[:, 0] ^ states[:, 1] ^ (rng.random(4000) < 0.15)
    estimator = fit_estimator(simulate_binary_items(states, GAMMA, rng))
    assert count_wrong_entries(estimator, GAMMA) == 0
    assert estimator.pi_.max() / estimator.pi_.min() > 4
    assert estimator.arrow_confidence_.max() < 0.9  # each of the three could be the effect


@pytest.mark.parametrize("seed", [1081, 1095])
def test_merged_classes_are_split_into_empty_state(seed):
    truth = datasets.simulate_random(2, 12, 2000, kinds=["binary", "normal", "likert"], random_state=seed)
    assert count_wrong_entries(fit_estimator(truth.data, n_latents=2), truth.gamma) == 0


@pytest.mark.parametrize("seed", range(5))
def test_renaming_undoes_permuted_states(seed):
    truth = datasets.simulate_random(3, 15, 3000, kinds=["spread"], random_state=seed)
    table = fit_estimator(truth.data, gamma=truth.gamma).result_.encode(truth.data)
    scrambled = np.array([3, 5, 7, 6, 1, 0, 2, 4])[truth.states @ [1, 2, 4]]
    orders = find_simpler_orders(tabulate_cells(table, scrambled, np.full(3, 2)).counts, table)
    named = [enumerate_binary_states(3)[np.argsort(order)[scrambled]] for order in orders]
    matches = [np.abs(np.corrcoef(truth.states.T, states.T)[:3, 3:]).max(axis=1).min() for states in named]
    assert max(matches) == pytest.approx(1)


@pytest.mark.slow
def test_repeated_rows_add_no_latent():
    truth = datasets.simulate_random(4, 24, 300_000, random_state=1000)
    assert compare(fit_estimator(truth.data), truth)[:2] == (True, 0)


@pytest.mark.slow
def test_sampled_search_recovers_many_latents():
    truth = datasets.simulate_random(14, 70, 2500, kinds=["likert", "count", "binary"], random_state=0)
    estimator = fit_estimator(truth.data)
    assert count_wrong_entries(estimator, truth.gamma) <= 3
    assert compare(estimator, truth).lambda_errors <= 3
    agreement = (
        estimator.predict(truth.data[:300])[:, match_latents(estimator.gamma_, truth.gamma)] == truth.states[:300]
    )
    assert np.abs(agreement.mean(axis=0) - 0.5).min() > 0.4


def test_joint_attributes_raise_beyond_limit():
    rng = np.random.default_rng(0)
    gamma = np.tile(np.eye(21, dtype=int), (3, 1))
    data = simulate_binary_items(rng.integers(2, size=(400, 21)), gamma, rng, noise=0.05)
    estimator = fit_estimator(data, gamma=gamma)
    assert estimator.transform(data[:5]).shape == (5, 21)
    assert estimator.identifiability_.verdict == "identifiable"
    with pytest.raises(ValueError, match="limit is that of 20"):
        estimator.joint_posterior(data)
    assert not hasattr(estimator, "pi_")


@pytest.mark.parametrize(("requested", "expected"), [(2, 2), (range(1, 3), 2), ((2, 5), 3)])
def test_latent_count_stays_in_requested_range(requested, expected):
    assert fit_estimator(simulate_survey()[0], n_latents=requested).n_latents_ == expected


def test_monotone_fits_are_monotone_and_fix_nested_latents():
    rng = np.random.default_rng(0)
    gamma, states = np.array([[1, 0], [1, 1]] * 5), rng.integers(2, size=(3000, 2))
    data = simulate_binary_items(states, gamma, rng)
    data["q1"] = 1 - data.q1  # reverse-keyed, which condition (5) allows
    estimator = fit_estimator(data, monotone=True)
    assert estimator.identifiability_.verdict == "identifiable"
    assert (estimator.predict(data)[:, match_latents(estimator.gamma_, gamma)] == states).mean() > 0.9

    arbitrary = datasets.simulate_random(3, 15, 2000, forms=["arbitrary"], random_state=0).data
    model = fit_estimator(arbitrary, monotone=True, n_latents=3).model_
    for item in range(15):
        cube = model.compute_table(item)[:, 1].reshape((2,) * len(model.get_parents(item)))
        steps = np.concatenate([[0], *(np.diff(cube, axis=axis).ravel() for axis in range(cube.ndim))])
        assert steps.min() >= -1e-9 or steps.max() <= 1e-9


def test_unknown_entries_of_gamma_are_learned_and_known_ones_kept():
    data, _ = simulate_survey()
    partial = label_gamma(data).astype(float)
    partial.iloc[3:], partial.iloc[0, 1] = np.nan, 1
    estimator = fit_estimator(data, gamma=partial[::-1])
    assert list(estimator.get_feature_names_out()) == ["A", "B", "C"]
    assert np.argwhere(estimator.gamma_ != GAMMA).tolist() == [[0, 1]]


def test_revision_corrects_gamma_and_reports_evidence():
    data, _ = simulate_survey()
    damaged = label_gamma(data).copy()
    damaged.loc["q0", "B"], damaged.loc["q9", "B"] = 1, 0
    estimator = fit_estimator(data, gamma=damaged, revise=True)
    assert (estimator.gamma_ == GAMMA).all()
    revisions = estimator.revisions_
    assert revisions[["item", "latent", "change"]].to_numpy().tolist() == [
        ["q9", "B", "add"],
        ["q0", "B", "remove"],
    ]
    assert revisions.evidence[0] > 50 > revisions.evidence[1] > 2
    assert "add B → q9" in estimator.summary()


@pytest.mark.parametrize("design", datasets.PAPER_DESIGNS)
def test_paper_designs_are_recovered(design):
    truth = datasets.simulate_paper(design, 10_000, 0)
    assert compare(fit_estimator(truth.data), truth)[:4] == (True, 0, 0, 0)


def test_items_that_share_no_row_stay_on_separate_latents():
    rng = np.random.default_rng(0)
    gamma = np.repeat(np.eye(3, dtype=int), 4, axis=0)
    data = simulate_binary_items(simulate_states([(0, 1), (1, 2)], 2000, rng, slope=2.2), gamma, rng, 0.15).astype(
        float
    )
    data.iloc[:1000, :4] = data.iloc[1000:, 8:] = np.nan
    estimator = fit_estimator(data)
    assert (estimator.gamma_ == gamma).all()
    assert np.argwhere(np.isnan(estimator.lambda_confidence_)).tolist() == [[0, 2], [2, 0]]


def test_item_edges_of_one_factor_do_not_hide_binary_latents():
    truth = datasets.simulate_paper("collider", 5000, 1)
    estimator = fit_estimator(truth.data)
    assert estimator.latent_types_ == ["binary"] * 3
    assert compare(estimator, truth).gamma_errors == 0


@pytest.mark.parametrize("seed", range(3))
def test_filter_question_measures_the_latent_whose_items_it_skips(seed):
    rng = np.random.default_rng(seed)
    gamma = np.repeat(np.eye(3, dtype=int), 4, axis=0)
    data = simulate_binary_items(simulate_states([(0, 1), (1, 2)], 2000, rng, slope=2.2), gamma, rng, 0.15)
    data = data.astype(float)
    data.loc[data.q4 == 0, ["q5", "q6", "q7"]] = np.nan
    assert (fit_estimator(data).gamma_ == gamma).all()
