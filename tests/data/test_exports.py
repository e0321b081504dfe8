"""Survey exports are encoded like the clean table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from blcm_plugin import DataWarning, InputError
from blcm_plugin.data.rows import find_non_respondent_rows
from blcm_plugin.data.table import read_table
from blcm_plugin.data.variables import describe_variable
from blcm_plugin.data.weights import infer_weight_type
from blcm_plugin.effects.api import estimate_effect
from truths import GAMMA, fit_estimator, simulate_survey

AGREEMENT = ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"]


def simulate_ratings(row_count=400, seed=0, shift=2.2, item_count=12):
    rng = np.random.default_rng(seed)
    states = rng.integers(2, size=(row_count, 3))[:, np.arange(item_count) % 3]
    ratings = np.rint(shift + 1.6 * states + rng.normal(0, 0.9, states.shape)).clip(1, 5)
    return pd.DataFrame(ratings.astype(int)).add_prefix("q")


RATINGS = simulate_ratings()
WORDED = RATINGS.map(lambda rating: AGREEMENT[rating - 1])


def read_frame(frame, item_types=None, missing_values=None):
    return read_table(frame, np.ones(len(frame)), item_types, missing_values)


@pytest.mark.parametrize("lowest", [0, 1])
@pytest.mark.parametrize("code", [-1, -9, -99, 7, 8, 9, 77, 98, 999])
def test_code_beside_a_scale_is_missing(code, lowest):
    clean = RATINGS - 1 + lowest
    with pytest.warns(DataWarning, match=f"code {code} in 3 cells") as caught:
        schema, table = read_frame(clean.assign(q0=clean.q0.mask(clean.index < 3, code)))
    assert caught[0].message.parameter == "missing_values"
    assert table.codes[0].tolist() == [255] * 3 + (RATINGS.q0[3:] - 1).tolist()
    assert schema.encode(clean.assign(q0=code)).codes[0, 0] == 255


@pytest.mark.parametrize(
    "levels",
    [(1, 3, 5, 7, 9), (-2, -1, 0, 1, 2), (-3, -2, -1, 1, 2), (-5, -4, -3, -2, -1), (0, 25, 50, 75, 100)],
)
def test_levels_of_other_scales_are_kept(levels):
    assert_array_equal(read_frame(RATINGS.map(lambda rating: levels[rating - 1]))[1].codes.T, RATINGS - 1)


@pytest.mark.parametrize("level", [3, 8, -1])
def test_unseen_level_is_missing_with_warning(level):
    schema, _ = read_frame(RATINGS.replace({3: 4}))
    with pytest.warns(DataWarning, match=f"'q0' holds {level}"):
        assert schema.encode(RATINGS.replace({3: 4}).assign(q0=level)[:4]).codes[0, 0] == 255


@pytest.mark.parametrize("shift", [-1, 1])
def test_shifted_coding_is_refused(shift):
    with pytest.raises(ValueError, match=r"'q0' holds .* shifted"):
        read_frame(RATINGS)[0].encode(RATINGS + shift)


@pytest.mark.parametrize("label", ["Don't know", "Prefer not to say", "I don\u2019t know / not sure", "N/A"])
@pytest.mark.parametrize("clean", [RATINGS, WORDED], ids=["numbers", "words"])
def test_nonresponse_label_is_missing(clean, label):
    frame = clean.astype(object)
    frame.iloc[0] = label
    schema, table = read_frame(frame)
    assert (table.codes[:, 0] == 255).all()
    assert_array_equal(table.codes.T[1:], RATINGS[1:] - 1)
    assert schema.columns[0].blanked == (("nonresponse labels", 1),)


def test_rare_label_is_missing_unless_another_column_uses_it():
    frame = RATINGS.map(" abcde".__getitem__).assign(q0=["e", *"ab" * 199, "a"])
    frame.iloc[7] = "zzz"
    with pytest.warns(DataWarning, match="rare labels in 12 cells"):
        schema, table = read_frame(frame)
    assert (table.codes[:, 7] == 255).all()
    assert schema.columns[0].labels == ("a", "b", "e")


@pytest.mark.parametrize(
    "scale",
    [
        ["Very dissatisfied", "Somewhat dissatisfied", "Neutral", "Somewhat satisfied", "Very satisfied"],
        ["Never", "Rarely", "Sometimes", "Often", "Always"],
        ["Not at all important", "Slightly important", "Moderately important", "Very important"],
        ["Not at all", "Several days", "More than half the days", "Nearly every day"],
        ["Poor", "Fair", "Good", "Very good", "Excellent"],
        ["1 - Not at all", "2", "3", "4 - Completely"],
        ["Unchecked", "Checked"],
    ],
)
def test_common_wordings_are_ordered(scale):
    assert read_frame(pd.DataFrame({"q": scale[::-1] * 9}))[0].columns[0].labels == tuple(scale)


def test_header_rows_and_metadata_of_a_frame_are_skipped():
    export = WORDED.assign(StartDate="2026-01-01", IPAddress="192.0.2.1", ResponseId="R_1", Progress=RATINGS.q0)
    headers = pd.DataFrame([[f"About {name}?" for name in export], list(export)], columns=export.columns)
    frame = pd.concat([headers[:1], export[:200], headers[1:], export[200:]], ignore_index=True)
    with pytest.warns(DataWarning, match="header rows.*row 0 and 201|'Progress' is survey metadata"):
        estimator = fit_estimator(frame, gamma=np.eye(3)[np.arange(12) % 3])
    posteriors = np.delete(estimator.transform(frame), [0, 201], axis=0)
    assert_allclose(posteriors, fit_estimator(RATINGS, gamma=estimator.gamma).transform(RATINGS), atol=1e-3)


def test_unusual_first_and_last_respondents_are_kept():
    names = ["first", *(f"p{i}" for i in range(398)), "Max"]
    frame = pd.concat([pd.Series(names, name="name"), RATINGS], axis=1)
    frame = frame.assign(job=["pilot", *["cook"] * 399], comment=["hello", *[None] * 399])
    assert not find_non_respondent_rows(frame).any()


def test_blank_checkbox_is_not_selected():
    clean = simulate_survey(n_rows=200)[0]
    with pytest.warns(DataWarning, match="not selected"):
        assert_array_equal(read_frame(clean.map([None, "x"].__getitem__))[1].codes.T, clean)


def test_total_and_subscale_scores_are_ignored():
    scores = {"all": RATINGS.sum(axis=1), "part": RATINGS.iloc[:, :3].mean(axis=1).round(2)}
    scores["reversed"] = RATINGS.q4 + RATINGS.q5 + 6 - RATINGS.q6
    with pytest.warns(DataWarning, match="'part' is a sum or mean of q0, q1 and q2"):
        schema, _ = read_frame(pd.concat([pd.DataFrame(scores), RATINGS], axis=1))
    assert [column.name for column in schema.columns if column.kind == "ignored"] == list(scores)


def test_long_format_is_refused_with_the_pivot():
    with pytest.raises(InputError, match=r"pivot\(index='index', columns='variable', values='value'\)"):
        read_frame(RATINGS.reset_index().melt("index"))


@pytest.mark.parametrize("copy_count", [20, 400])
def test_duplicated_respondents_are_reported(copy_count):
    with pytest.warns(DataWarning, match=f"^{copy_count} of .* rows duplicate"):
        read_frame(pd.concat([RATINGS, RATINGS[:copy_count]]))


def test_straight_lining_is_reported():
    frame = RATINGS.copy()
    frame.iloc[:20] = 3
    with pytest.warns(DataWarning, match="5.0% of the rows give the same answer"):
        read_frame(frame)


@pytest.mark.parametrize("row_count", [100, 1000, 20_000])
def test_valid_tables_give_no_report(row_count):
    binary = simulate_survey(n_rows=row_count, noise=0.03)[0]
    floor_effect = simulate_ratings(row_count, shift=0.3, item_count=9)
    for frame in (binary, binary.iloc[:, :7], floor_effect, simulate_ratings(row_count, item_count=6)):
        assert read_frame(frame)[0].notes == ()
        assert not find_non_respondent_rows(frame).any()


def test_pairs_without_common_rows_are_not_called_independent():
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 4))).add_prefix("q").astype(float)
    frame.iloc[:100, :2] = frame.iloc[100:, 2:] = np.nan
    summary = fit_estimator(frame, n_latents=0).summary()
    assert "share no row: 4" in summary
    assert "independent" not in summary


def test_variable_keeps_the_order_and_positions_of_categories():
    arm = pd.Series(pd.Categorical(["drug", "usual care"] * 9, ["usual care", "drug"]))
    assert describe_variable(arm, "arm").read_numbers(arm)[:2].tolist() == [1, 0]
    mood = pd.Series(pd.Categorical(["a", "d", "Refused", "?"], [*"abcd", "Refused", "?"], ordered=True))
    assert_allclose(describe_variable(mood, "mood", ["?"]).read_numbers(mood), [0, 3, np.nan, np.nan])


def test_missing_code_in_an_outcome_does_not_change_the_effect(chain):
    data, estimator = chain
    outcome = (2 + 2 * data.q0 + data.q3).mask(data.index % 9 == 0)
    expected = estimate_effect(estimator, data.assign(y=outcome), "A", "y", order=list("ABC"))
    with pytest.warns(DataWarning, match="code -1"):
        actual = estimate_effect(estimator, data.assign(y=outcome.fillna(-1)), "A", "y", order=list("ABC"))
    assert actual.value == pytest.approx(expected.value)


@pytest.mark.parametrize(("low", "high"), [(5, 13), (1, 6)])
def test_whole_survey_weights_are_not_frequencies(low, high):
    weights = np.random.default_rng(0).integers(low, high, len(RATINGS)).astype(float)
    assert infer_weight_type(weights, RATINGS) is None
    with pytest.warns(DataWarning, match="read as survey weights"):
        summary = fit_estimator(RATINGS, weights, n_latents=0).summary()
    size = weights.sum() ** 2 / (weights @ weights)
    assert f"400 rows with survey weights (effective sample size {size:.0f})" in summary


def test_fitted_rows_keep_their_weights():
    data = simulate_survey(n_rows=600)[0]
    weights = np.r_[0, np.random.default_rng(0).uniform(0.5, 2, 599)]
    estimator = fit_estimator(data, weights, gamma=GAMMA)
    assert estimator.score(data) == pytest.approx(np.average(estimator.score_samples(data), weights=weights))
    assert estimator.bic(data) == estimator.bic(data, weights) != estimator.bic(data, np.ones(600))


def test_masked_cells_are_missing(chain):
    masked = np.ma.masked_array(chain[0].to_numpy(), np.eye(2000, 15))
    estimator = fit_estimator(masked, gamma=GAMMA)
    assert_allclose(estimator.transform(masked), estimator.transform(masked.astype(float).filled(np.nan)))
