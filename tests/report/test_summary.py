import re
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from causallearn.graph.GraphNode import GraphNode
from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge

import blcm_plugin as blcm
from blcm_plugin.search.observed_parents import ItemEdge
from blcm_plugin.search.settings import ANY_TYPE
from truths import GAMMA, fit_estimator, label_gamma, simulate_binary_items, simulate_survey


def summarize_with(estimator, **changes):
    """The summary, on one line, after these changes to the fields of `Discovery`."""
    changed = copy(estimator)
    changed.result_ = replace(estimator.result_, discovery=replace(estimator.result_.discovery, **changes))
    return " ".join(changed.summary().split())


def test_summary_describes_each_type_and_each_kind_of_edge(every_type):
    estimator = every_type[1]
    summary = estimator.summary()
    assert summary.startswith("1 binary, 1 continuous and 1 categorical latents fitted to 9 items and 400 rows.")
    assert f"A: binary, prevalence {estimator.prevalence_[0]:.2f}, classification accuracy" in summary
    assert f"B: continuous, reliability {estimator.reliability_[1]:.2f}" in summary
    assert re.search(r"C: categorical, class proportions 0\.3\d / 0\.3\d / 0\.[23]\d", summary)
    assert re.search("Edges between items.*\n  a0 [—→] b0", summary)
    assert "arm → A +0.3" in summary


def test_accuracy_is_the_same_in_summary_diagnosis_and_report(chain):
    data, estimator = chain
    blcm.write_report(estimator, data, "report.html")
    expected = [f"{value:.2f}" for value in blcm.diagnose(estimator, data).accuracy]
    for text in (estimator.summary(), estimator.summary(data), Path("report.html").read_text("utf-8")):
        assert re.findall(r"classification accuracy (\d\.\d+)", text) == expected


def test_imposed_and_unidentified_edges_have_no_confidence(chain):
    knowledge = BackgroundKnowledge().add_required_by_node(GraphNode("B"), GraphNode("A"))
    summary = fit_estimator(chain[0], gamma=label_gamma(chain[0]), background_knowledge=knowledge).summary()
    assert re.search(r"B → A +\+0\.\d+ +imposed +imposed", summary)
    assert re.search(r"B [—→] C +\+0\.\d+ +> 0\.99", summary)
    assert re.search(r"A — B \+0\.\d+ not identified", summarize_with(chain[1], unidentified_pairs=((0, 1),)))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"extremity": 0.08}, "not modelled as a latent"),
        ({"continuity": (2.5, 6.0, 0.0)}, "within the classes of B (z = 6.0)."),
        ({"styles": (None, None, "acquiescence")}, "C: response style (acquiescence)"),
        ({"dispersion": 2.5}, "dispersion of 2.5"),
        ({"item_edges": (ItemEdge(0, 1, False, False, -0.2),)}, "not in the model"),
    ],
)
def test_findings_of_the_search_are_reported(chain, changes, expected):
    assert expected not in summarize_with(chain[1])
    assert expected in summarize_with(chain[1], **changes)


def test_overlapping_latents_are_flagged_only_if_their_type_was_not_tested():
    rng, gamma = np.random.default_rng(0), np.array([[1, 0], [0, 1]] + [[1, 1]] * 12)
    estimator = fit_estimator(simulate_binary_items(rng.integers(2, size=(1000, 2)), gamma, rng), gamma=gamma)
    assert "thresholds of one" not in summarize_with(estimator)
    assert "thresholds of one" in summarize_with(estimator, continuity=())
    estimator.result_ = replace(estimator.result_, settings=replace(estimator.result_.settings, latent_types=ANY_TYPE))
    assert "thresholds of one" not in summarize_with(estimator, continuity=())


def test_nearly_collinear_latents_are_flagged(chain):
    rng, gamma = np.random.default_rng(0), np.eye(2).repeat(6, axis=0)
    states = (rng.random((1000, 1)) < 0.5) ^ (rng.random((1000, 2)) < [0, 0.04])
    estimator = fit_estimator(simulate_binary_items(states, gamma, rng), gamma=gamma)
    assert f"nearly collinear: H1 and H2 (r = {estimator.latent_correlation_[0, 1]:.2f})" in summarize_with(estimator)
    assert "collinear" not in summarize_with(chain[1])


def test_summary_defines_strength_and_gives_a_dina_item_its_discrimination():
    rng = np.random.default_rng(0)
    is_mastered = (rng.random((2000, 3)) < 0.5) @ GAMMA.T == GAMMA.sum(axis=1)
    data = pd.DataFrame(is_mastered ^ (rng.random(is_mastered.shape) < 0.1)).add_prefix("q")
    estimator = fit_estimator(data, gamma=GAMMA, item_model="dina")
    summary, items = summarize_with(estimator), blcm.estimate_parameters(estimator, data).items.estimate["q9"]
    assert re.search(rf"q9 \+0\.[34]\d \(jointly {1 - items['guess'].item() - items['slip'].item():.2f}\)", summary)
    assert "strength is the total variation distance" in summary


def test_truncated_list_counts_the_omitted_entries():
    rng, gamma = np.random.default_rng(0), np.ones((30, 1), int)
    summary = fit_estimator(simulate_binary_items(rng.integers(2, size=(300, 1)), gamma, rng), gamma=gamma).summary()
    assert (len(re.findall(r"q\d+ \+0", summary)), "and 10 more" in summary) == (20, True)


def test_control_characters_do_not_reach_the_terminal(markup):
    summary = markup[1].summary(markup[0])
    assert "red [31m text" in summary
    assert summary.replace("\n", "").isprintable()


def test_independence_is_claimed_only_if_it_was_tested():
    data = simulate_survey(n_rows=300)[0]
    assert fit_estimator(data, n_latents=0).summary().startswith("No latent was fitted to 15 items and 300 rows.")
    with pytest.warns(blcm.DataWarning, match="No latent"):
        estimator = fit_estimator(data.apply(np.random.default_rng(0).permutation))
    assert "the items look independent" in estimator.summary()
