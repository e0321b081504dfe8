"""Irregular tables give the correct fit, or an error that names the column."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from blcm_plugin import BLCMDiscovery, DataWarning, InputError
from blcm_plugin.data.kinds import describe_column
from blcm_plugin.data.values import as_numbers
from truths import GAMMA, count_wrong_entries, fit_estimator, label_gamma, simulate_survey

DATA, _ = simulate_survey(n_rows=1500)
ROWS = np.arange(len(DATA))


@pytest.mark.parametrize(
    ("column", "note"),
    [
        (1, "is constant"),
        (np.nan, "is empty"),
        (ROWS, "identifier"),
        ([f"P{i}" for i in ROWS], "identifiers or free text"),
        (pd.date_range("2020-01-01", periods=len(ROWS)), "dates"),
        ([f"2020-01-{1 + i % 9:02}" for i in ROWS], "dates"),
        (DATA.sum(axis=1), "sum or mean of q0"),
        (DATA.q3, "copy of 'q3'"),
        (DATA.q3.map({0: "y", 1: "n"}), "copy of 'q3'"),
    ],
)
def test_uninformative_column_is_ignored_with_warning(column, note):
    with pytest.warns(DataWarning, match=f"'odd'.*{note}"):
        estimator = fit_estimator(DATA.assign(odd=column))
    assert count_wrong_entries(estimator, np.vstack([GAMMA, [0, 0, 0]])) == 0
    assert "Ignored: odd" in estimator.summary()


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["oops", *(ROWS[1:] % 5)], "also 'oops'"),
        (["oops", *map(str, ROWS[1:] % 5)], "also 'oops'"),
        (np.where(ROWS == 3, np.inf, ROWS % 5), "infinity"),
        (np.where(ROWS % 50 == 0, -999, 20 + ROWS % 61 / 2), "holds -999, far from"),
        (np.where(ROWS < 2, 999, 10 + ROWS % 55), "holds 999, far from"),
        (np.where(ROWS < 2, -999, 1000.0 * (1 + ROWS % 90)), "holds -999, far from"),
        (np.where(ROWS < 20, -1, 18 + ROWS % 60), "holds -1, far from"),
        (np.array([1, 2, 3, 7, 8, 9])[ROWS % 6], r"holds \[7, 8, 9\] in 50%"),
        ([f"1,{100 + i % 7}" for i in ROWS], "decimals or thousands"),
        ([f"label {i % 300}" for i in ROWS], "the limit is 200"),
    ],
)
def test_ambiguous_column_is_refused(column, message):
    with pytest.raises(InputError, match=f"'odd'.*{message}"):
        fit_estimator(DATA.assign(odd=column))


def test_declared_type_disables_code_detection():
    assert (
        fit_estimator(DATA.assign(odd=np.where(ROWS == 3, 99, ROWS % 5)), item_types={"odd": "count"}).item_types_[
            "odd"
        ]
        == "count"
    )


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "2,25", None], [1.5, 2.25, np.nan]),
        (["1.234,5", "7"], [1234.5, 7]),
        (["1,234.5", " -2e1 "], [1234.5, -20]),
        (["0,512", "1,234"], [0.512, 1.234]),
    ],
)
def test_numbers_written_as_text_are_read(cells, numbers):
    assert_allclose(as_numbers(pd.Series(cells), "x"), numbers)


@given(st.integers(0, 1000), st.integers(2, 3000), st.sampled_from([3, 20, 10**6]))
def test_bins_are_invariant_to_monotone_transformations(seed, n_rows, value_range):
    values = pd.Series(np.random.default_rng(seed).integers(value_range, size=n_rows) + 0.5)

    def codes(column):
        return describe_column(column, "x", np.ones(n_rows), None).encode(column).astype(int)

    assert (codes(np.log(values)) == codes(values)).all()
    assert (codes(-values) == codes(values).max() - codes(values)).all()


def test_spellings_of_one_label_are_merged_but_genotypes_are_not():
    spelled = pd.Series(["Yes", " yes.", "YES ", "no", "No", ""])
    assert describe_column(spelled, "x", np.ones(6), None).encode(spelled).tolist() == [1, 1, 1, 0, 0, 255]
    assert describe_column(pd.Series(["AA", "Aa", "aa"]), "x", np.ones(3), None).n_levels == 3


def test_unknown_wording_is_unordered_until_declared(mixed):
    data = mixed[0].assign(mood=mixed[0].mood.astype(str))
    guessed = fit_estimator(data)
    assert (guessed.gamma_ == mixed[1].gamma_).all()
    assert "mood" in guessed.summary().partition("Read as unordered")[2]
    assert fit_estimator(data, item_types={"mood": ["great", "good", "fair", "bad"]}).gamma_sign_[7].sum() == -1
    with pytest.raises(InputError, match=r"'mood'.*list its labels"):
        fit_estimator(data, item_types={"mood": "ordered"})
    with pytest.raises(InputError, match="'mood' holds 'fair'"):
        fit_estimator(data, item_types={"mood": ["bad", "good", "great"]})


def test_every_spelling_of_missing_is_the_same():
    incomplete = DATA.mask(np.random.default_rng(0).random(DATA.shape) < 0.1)
    estimator = fit_estimator(incomplete)
    nulls = pl.from_pandas(incomplete)
    for other in (
        incomplete.astype("Int64"),
        incomplete.astype(object).where(incomplete.notna(), None),
        incomplete.astype("boolean"),
        nulls,
        nulls.fill_null(np.nan),
    ):
        assert_allclose(fit_estimator(other).transform(other), estimator.transform(incomplete))
        assert_allclose(estimator.transform(other), estimator.transform(incomplete))


def test_items_without_common_rows_are_fitted():
    assert (
        count_wrong_entries(
            fit_estimator(DATA.assign(q0=DATA.q0.mask(ROWS % 2 == 0), q3=DATA.q3.mask(ROWS % 2 == 1))), GAMMA
        )
        == 0
    )


def test_new_rows_of_every_kind_are_scored(mixed):
    data, estimator = mixed
    expected = estimator.transform(data)
    assert_allclose(estimator.transform(data[5:6]), expected[5:6])
    assert_allclose(estimator.transform(data[data.region == "west"]), expected[data.region == "west"])
    assert_allclose(estimator.transform(pd.DataFrame(np.nan, [0], data.columns))[0], estimator.prevalence_)
    assert_allclose(
        estimator.transform(data.assign(height=1e9)),
        estimator.transform(data.assign(height=data.height.max())),
    )
    for name, value in (("region", "atlantis"), ("stars", -99)):
        with pytest.warns(DataWarning, match=f"'{name}' holds .*{value}"):
            unseen = estimator.transform(data[:3].assign(**{name: value}))
        assert_allclose(unseen, estimator.transform(data[:3].assign(**{name: None})))
    with pytest.raises(InputError, match="'noise' stands where 'smokes' did"):
        estimator.transform(data.iloc[:, ::-1])
    with pytest.raises(InputError, match="'height' holds infinity"):
        estimator.transform(data.assign(height=np.inf))


def test_numbered_columns_are_matched_by_name_and_repeated_ones_refused():
    numbered = DATA.set_axis(range(15), axis=1)
    estimator = fit_estimator(numbered)
    assert_allclose(estimator.transform(numbered.iloc[:, ::-1]), estimator.transform(numbered))
    with pytest.raises(InputError, match="More than one column is called 'q0'"):
        fit_estimator(DATA.rename(columns={"q1": "q0"}))


def test_more_items_than_rows():
    rng = np.random.default_rng(0)
    state = rng.integers(2, size=(80, 1))
    data = rng.normal(2 * state * np.ones(400))
    estimator = fit_estimator(data)
    assert (estimator.predict(data) == state).all()


@pytest.mark.parametrize("scale", [1e-3, 1e5])
def test_survey_weights_work_on_any_scale(scale):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(DATA))
    scaled = fit_estimator(DATA, scale * weights)
    assert count_wrong_entries(scaled, GAMMA) == 0
    assert_allclose(scaled.transform(DATA), fit_estimator(DATA, weights).transform(DATA), atol=1e-4)


def test_rounded_population_weights_are_survey_weights():
    weights = np.random.default_rng(0).integers(500, 2000, len(DATA))
    with pytest.warns(DataWarning, match="survey weights"):
        assert fit_estimator(DATA, weights).scores_ == pytest.approx(fit_estimator(DATA, weights / 777).scores_)


def test_pattern_counts_are_frequency_weights():
    few = DATA[["q0", "q3", "q6"]]
    patterns = few.value_counts().reset_index()
    assert fit_estimator(patterns[few.columns], patterns["count"]).scores_ == pytest.approx(fit_estimator(few).scores_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": GAMMA.T}, "transposed"),
        ({"gamma": label_gamma(DATA).T}, "transposed"),
        ({"gamma": 2 * GAMMA}, "holds 2 for item 'q0' and latent 'H1'"),
        ({"gamma": label_gamma(DATA).assign(D=0)}, "'D' no usable item"),
        ({"gamma": label_gamma(DATA).rename(index={"q4": "zz"})}, "'zz'"),
        ({"gamma": label_gamma(DATA)[1:]}, "no row for the column 'q0'"),
        ({"gamma": GAMMA, "n_latents": 2}, "gamma has 3 latents"),
        ({"n_latents": 51}, "the limit is 50"),
        ({"n_latents": 2.5}, "n_latents must be"),
        ({"n_latents": 13, "latent_model": "saturated"}, "the limit is 12"),
        ({"item_model": "rasch"}, "item_model must be one of"),
        ({"item_types": {"nope": "count"}}, "'nope', which is not a column"),
        ({"item_types": {"q0": "real"}}, "Unknown type 'real'"),
        ({"revise": True}, "needs a gamma"),
        ({"sample_weight": -np.ones(1500)}, "in row 0"),
    ],
)
def test_invalid_parameter_is_named(options, message):
    with pytest.raises(InputError, match=message) as raised:
        fit_estimator(DATA, **options)
    assert raised.value.parameter in {*options, "gamma"}


def test_too_wide_a_table_is_refused():
    with pytest.raises(InputError, match="5,001 columns; the limit is 5,000"):
        fit_estimator(np.zeros((3, 5001)))


def test_failed_fit_keeps_the_previous_fit():
    estimator = BLCMDiscovery(random_state=0).fit(DATA)
    before = estimator.transform(DATA)
    with pytest.raises(InputError, match="infinity"):
        estimator.fit(pd.DataFrame({"other": [1, np.inf]}))
    assert (estimator.transform(DATA) == before).all()


def test_population_weights_on_few_binary_items_do_not_turn_noise_into_latents():
    rng = np.random.default_rng(1)
    with pytest.warns(DataWarning, match=r"survey weights|No latent"):
        assert fit_estimator(rng.integers(2, size=(1000, 10)), rng.integers(200, 3000, 1000)).n_latents_ == 0


def test_a_copy_with_a_blank_or_a_declared_type_is_still_a_copy(mixed):
    data = mixed[0].assign(again=np.log(mixed[0].income).round(3).mask(mixed[0].index < 5))
    with pytest.warns(DataWarning, match="'again' is a copy of 'income'"):
        assert fit_estimator(data, item_types={"again": "continuous"}).n_latents_ == 2
