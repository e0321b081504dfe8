import copy
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from blcm_plugin import InputError, diagnose
from blcm_plugin.diagnostics.comparison import compare_fits
from truths import GAMMA, fit_estimator, label_gamma, simulate_binary_items, simulate_survey

TWO_SCALES = np.eye(2).repeat(6, axis=0)


def simulate_traits(cuts, row_count=2000):
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(row_count, 2)).repeat(6, axis=1)
    return pd.DataFrame(np.searchsorted(cuts, 1.2 * traits + rng.normal(size=traits.shape))).add_prefix("q")


def test_true_model_passes_all_checks(chain):
    data, estimator = chain
    diagnosis = diagnose(estimator, data)
    assert diagnosis.dependent_pairs.empty
    assert diagnosis.hierarchy.empty
    assert diagnosis.item_fit.p_value.min() > 0.05
    assert diagnosis.fit_indices.p_value > 0.05
    assert diagnosis.fit_indices.bic == pytest.approx(estimator.bic(data))
    assert not diagnosis.looks_continuous
    assert_allclose(
        diagnosis.accuracy, (estimator.transform(data).round() == simulate_survey()[1]).mean(axis=0), atol=0.02
    )


def test_srmsr_equals_distance_from_simulated_correlations(chain):
    data, estimator = chain
    gap = (data.corr() - estimator.sample(400_000)[0].corr()).to_numpy()[np.triu_indices(15, 1)]
    assert diagnose(estimator, data).srmsr == pytest.approx(np.sqrt((gap**2).mean()), abs=0.001)


def test_direct_link_between_two_items_is_found():
    data, _ = simulate_survey()
    data["q1"] = data.q1.mask(np.arange(len(data)) % 4 == 0, data.q0)
    estimator = fit_estimator(data, gamma=GAMMA)
    assert diagnose(estimator, data).dependent_pairs.loc[0, ["item_a", "item_b"]].tolist() == ["q0", "q1"]
    assert "q0 with q1" in " ".join(estimator.summary(data).split())


@pytest.mark.parametrize(("correlation", "expected"), [(0, []), (0.45, [["q6", "q7"]])])
def test_dependence_that_a_latent_of_three_items_absorbs_is_found(correlation, expected):
    rng, gamma = np.random.default_rng(0), np.eye(3).repeat(3, axis=0)
    traits, errors = rng.multivariate_normal(np.zeros(3), 0.7 + 0.3 * np.eye(3), 1000), rng.normal(size=(1000, 9))
    errors[:, 7] = correlation * errors[:, 6] + np.sqrt(1 - correlation**2) * errors[:, 7]
    data = pd.DataFrame(traits @ gamma.T + errors).add_prefix("q")
    estimator = fit_estimator(data, gamma=gamma, latent_types="continuous", latent_model="saturated")
    assert diagnose(estimator, data).dependent_pairs[["item_a", "item_b"]][:1].to_numpy().tolist() == expected


def test_single_latent_gets_no_advice_on_a_graph():
    data = simulate_traits([-1, 0, 1], 600).iloc[:, :6]
    advice = diagnose(fit_estimator(data, gamma=np.ones((6, 1))), data).list_sentences()[0]
    assert ("continuum" in advice, "graph" in advice) == (True, False)


def test_fitted_weights_apply_to_fitted_rows_only():
    data, _ = simulate_survey()
    weights = 1.5 + data.q0
    estimator = fit_estimator(data, weights, gamma=label_gamma(data))
    assert (
        diagnose(estimator, data).srmsr
        == diagnose(estimator, data, weights).srmsr
        < diagnose(estimator, data, np.ones(2000)).srmsr
    )
    with pytest.raises(ValueError, match="fitted with weights"):
        diagnose(estimator, data[:500])


def test_renamed_latents_reach_every_output(chain):
    data, estimator = chain
    renamed = copy.deepcopy(estimator).rename_latents({"A": "<b>anxiety</b>"}).set_output(transform="pandas")
    outputs = [
        renamed.summary(),
        renamed.graph_,
        renamed.lambda_edges_,
        renamed.gamma_edges_,
        renamed.transform(data),
        diagnose(renamed, data).accuracy,
    ]
    assert all("<b>anxiety</b>" in str(output) for output in outputs)
    assert renamed.identifiability_.latents[0] == "<b>anxiety</b>"
    for shown in (renamed.summary(), diagnose(renamed, data)):
        assert "<table" in shown._repr_html_()
        assert "<b>" not in shown._repr_html_()
    with pytest.raises(ValueError, match="different names"):
        renamed.rename_latents({"B": "C"})


def test_fitted_item_edge_leaves_no_residual():
    data, _ = simulate_survey()
    data["q1"] = data.q1.mask(np.arange(len(data)) % 3 == 0, data.q0)
    estimator = fit_estimator(data, gamma=GAMMA, item_edges=[("q0", "q1")])
    diagnosis = diagnose(estimator, data)
    residuals = (data.corr() - estimator.sample(200_000)[0].corr()).to_numpy()[np.triu_indices(15, 1)]
    assert diagnosis.dependent_pairs.empty
    assert diagnosis.srmsr == pytest.approx(np.sqrt((residuals**2).mean()), abs=0.001)
    assert diagnosis.fit_indices.m2_item_count == 14


@pytest.mark.parametrize("cuts", [[0], [-1.5, -0.5, 0.5, 1.5]])
def test_binary_latents_that_slice_traits_look_continuous(cuts):
    data = simulate_traits(cuts)
    estimator = fit_estimator(data, gamma=TWO_SCALES[:, [0, 0, 1]] * (np.arange(12)[:, None] != [0, 1, 12]))
    diagnosis = diagnose(estimator, data)
    assert (diagnosis.looks_continuous, diagnosis.type_comparison.n_latents["continuous"]) == (True, 2)
    assert "continuum" in estimator.summary(data)


def test_continuous_fit_is_compared_with_binary_latents(chain):
    data = simulate_traits([0])
    assert diagnose(fit_estimator(data, gamma=TWO_SCALES, latent_types="continuous"), data).looks_continuous
    assert not diagnose(fit_estimator(chain[0], gamma=GAMMA, latent_types="continuous"), chain[0]).looks_continuous


def test_unrelated_column_of_200_labels_changes_neither_verdict_nor_memory():
    data, deltas, peaks = simulate_traits([0], 4000), [], []
    labeled = data.assign(region=np.random.default_rng(1).integers(200, size=4000).astype(str) + "r")
    for table, gamma, types in (
        (data, TWO_SCALES, None),
        (labeled, np.r_[TWO_SCALES, [[0, 0]]], {"region": "unordered"}),
    ):
        estimator = fit_estimator(table, gamma=gamma, item_types=types)
        diagnose(estimator, table)  # loads the kernels
        tracemalloc.start()
        deltas.append(diagnose(estimator, table).type_comparison.delta_bic["continuous"])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert deltas[0] < 0
    assert deltas[1] == pytest.approx(deltas[0], rel=0.05)
    assert peaks[1] < peaks[0] + 30e6


def test_pairs_without_common_rows_are_untested(chain):
    data = chain[0].astype(float)
    data.loc[:999, "q0"] = data.loc[1000:, "q3"] = np.nan
    diagnosis = diagnose(chain[1], data)
    assert (diagnosis.tested_pair_count, diagnosis.untested_pair_count) == (104, 1)
    assert "1 item pair had too few rows" in " ".join(diagnosis.list_sentences())
    assert diagnosis.fit_indices.p_value > 0.01


def test_frequency_weights_equal_repeated_rows(chain):
    data, estimator = chain
    counts = data.value_counts()
    indices = diagnose(estimator, counts.index.to_frame(index=False), counts.to_numpy()).fit_indices
    assert_allclose(indices, diagnose(estimator, data).fit_indices, rtol=1e-5)


def test_missing_gamma_entry_is_rejected_by_m2_and_item_fit(chain):
    gamma = GAMMA.copy()
    gamma[9, 0] = 0
    diagnosis = diagnose(fit_estimator(chain[0], gamma=gamma), chain[0])
    assert diagnosis.item_fit.statistic.idxmax() == diagnosis.item_fit.rmsd.idxmax() == "q9"
    assert diagnosis.item_fit.p_value["q9"] < 0.001
    assert diagnosis.fit_indices.p_value < 0.001
    assert 0 < diagnosis.fit_indices.rmsea_low < diagnosis.fit_indices.rmsea < diagnosis.fit_indices.rmsea_high


def test_clusters_of_repeated_rows_do_not_pass_as_misfit(chain):
    data, estimator = chain
    repeated = data.loc[data.index.repeat(4)]
    assert diagnose(estimator, repeated).fit_indices.p_value < 0.001
    diagnosis = diagnose(estimator, repeated, clusters=repeated.index)
    assert diagnosis.fit_indices.m2 == pytest.approx(diagnose(estimator, data).fit_indices.m2, rel=0.1)
    assert diagnosis.dependent_pairs.empty
    assert diagnosis.item_fit.p_value.min() > 0.05


def test_dif_is_separated_from_group_difference_in_latent():
    rng = np.random.default_rng(0)
    is_treated = rng.random(3000) < 0.5
    logits = 1.3 * (rng.normal(size=3000) + is_treated - 0.5)[:, None] + 0.8 * np.outer(is_treated, np.arange(8) == 2)
    data = pd.DataFrame(rng.logistic(size=logits.shape) < logits).add_prefix("q")
    estimator = fit_estimator(data, gamma=np.ones((8, 1)), latent_types="continuous")
    dif = diagnose(estimator, data, groups=np.where(is_treated, "treated", "control")).dif
    assert dif.index[dif.p_value < 0.05].tolist() == ["q2"]
    assert (dif.effect["q2"], dif.highest_group["q2"]) == (pytest.approx(0.8, abs=0.25), "treated")
    with pytest.raises(InputError, match="3000 distinct"):
        diagnose(estimator, data, groups=np.arange(3000))


@pytest.mark.parametrize(("exception_rate", "is_supported"), [(0, True), (0.1, False)])
def test_prerequisite_is_supported_only_if_profile_is_empty(exception_rate, is_supported):
    rng = np.random.default_rng(0)
    states = rng.random((3000, 3)) < 0.55
    states[:, 1] = rng.random(3000) < np.where(states[:, 0], 0.8, exception_rate)
    data = simulate_binary_items(states, GAMMA, rng)
    hierarchy = diagnose(fit_estimator(data, gamma=label_gamma(data)), data).hierarchy.set_index(
        ["prerequisite", "dependent"]
    )
    assert hierarchy.index[hierarchy.is_supported].tolist() == [("A", "B")] * is_supported
    assert (hierarchy.p_value["A", "B"] > 0.01) == is_supported
    imposed = fit_estimator(data, gamma=label_gamma(data), prerequisites=[("A", "B")])
    assert "A" not in diagnose(imposed, data).hierarchy.prerequisite.tolist()


def test_fit_without_latents_is_rejected(chain):
    diagnosis = diagnose(fit_estimator(chain[0], n_latents=0, item_edges=False), chain[0], groups=np.arange(2000) % 2)
    assert diagnosis.fit_indices.df == 105
    assert diagnosis.fit_indices.p_value < 0.001
    assert not diagnosis.looks_continuous


def test_comparison_prefers_true_model_and_refuses_other_items(chain):
    data, estimator = chain
    table = compare_fits({"true": estimator, "one": fit_estimator(data, n_latents=1, latent_types="binary")}, data)
    assert table.delta_bic["true"] == table.delta_aic["true"] == 0 < table.delta_bic["one"]
    assert table.aic["true"] == pytest.approx(2 * estimator.n_parameters_ - 2 * estimator.score_samples(data).sum())
    posterior = estimator.transform(data)
    entropy = -(posterior * np.log2(posterior) + (1 - posterior) * np.log2(1 - posterior)).mean()
    assert table.entropy["true"] == pytest.approx(1 - entropy, abs=1e-4)
    with pytest.raises(InputError, match="'q0'"):
        compare_fits([estimator, fit_estimator(data.drop(columns="q0"), gamma=GAMMA[1:])], data)
