import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

from blcm_plugin import BLCMDiscovery, DataWarning, InputError, load, save
from blcm_plugin.io import storage, writing
from blcm_plugin.io.format import SavedDiscovery, SavedModel, SavedSettings
from blcm_plugin.result import FitResult
from blcm_plugin.search.discovery import Discovery
from blcm_plugin.search.settings import Settings
from truths import GAMMA, fit_estimator, label_gamma, simulate_survey

STORED = Path(__file__).parents[1] / "stored"


def fit_every_role():
    """A table, and a fit with each latent type, an item edge and three kinds of covariate."""
    rng = np.random.default_rng(0)
    age, arm = rng.normal(40, 10, 400), rng.integers(2, size=400)
    states = [rng.random(400) < 0.3 + 0.4 * arm, rng.normal((age - 40) / 15), rng.integers(3, size=400)]
    items = {f"a{j}": (states[0] ^ (rng.random(400) < 0.1)).astype(int) for j in range(3)}
    items |= {f"b{j}": np.searchsorted([-1, 0, 1], rng.normal(states[1], 0.7)) for j in range(3)}
    items |= {f"c{j}": np.where(rng.random(400) < 0.8, states[2], rng.integers(3, size=400)) for j in range(3)}
    data = pd.DataFrame({"age": age, **items, "arm": arm, "site": rng.choice(["north", "south", "west"], 400)})
    data.loc[:9, "age"] = np.nan
    options = {
        "gamma": pd.DataFrame(np.eye(3, dtype=int).repeat(3, axis=0), list(items), list("ABC")),
        "latent_types": {"B": "continuous", "C": 3},
        "item_edges": [("a0", "b0")],
        "covariates": ["age", "arm", "site"],
        "item_types": {"arm": "binary"},
    }
    return data, fit_estimator(data, **options)


@pytest.fixture(scope="module")
def every_role():
    return fit_every_role()


@pytest.mark.parametrize("fixture_name", ["mixed", "every_role"])
def test_save_and_load_round_trip(fixture_name, request):
    data, estimator = request.getfixturevalue(fixture_name)
    save(estimator, "model.json")
    loaded = load("model.json")
    assert (loaded.transform(data) == estimator.transform(data)).all()
    assert loaded.summary() == estimator.summary()
    assert loaded.sample(50)[0].equals(estimator.sample(50)[0])
    assert storage.to_json(loaded) == Path("model.json").read_text()
    if estimator.gamma is None:
        assert loaded.get_params() == estimator.get_params()
    else:
        assert (clone(loaded).fit(data).transform(data) == estimator.transform(data)).all()


def test_format_covers_every_field_of_the_fit():
    assert {field.name for field in fields(Discovery)} == {"model", *SavedDiscovery.model_fields}
    assert {field.name for field in fields(Settings)} == {"config", *SavedSettings.model_fields}
    assert {field.name for field in fields(FitResult)} - {*SavedModel.model_fields} == {"schema", "fitted_weights"}


def test_named_models_prerequisites_and_clusters_round_trip():
    data = simulate_survey(n_rows=400)[0]
    options = {"item_model": {"q9": "dino", "*": "dina"}, "prerequisites": [("A", "B")], "random_state": 0}
    estimator = BLCMDiscovery(gamma=label_gamma(data), **options)
    data = data.assign(school=data.index // 20)
    save(estimator.fit(data, clusters="school").rename_latents({"A": "adds"}), "model.json")
    loaded = load("model.json")
    assert (loaded.prerequisites, loaded.result_.survey_labels) == ([("adds", "B")], {"clusters": "school"})
    assert (loaded.n_parameters_, loaded.summary()) == (estimator.n_parameters_, estimator.summary())
    assert_allclose(clone(loaded).fit(data, clusters="school").pi_, estimator.pi_)


def test_model_without_latents_round_trips():
    data = simulate_survey(n_rows=200)[0]
    save(fit_estimator(data, n_latents=0), "model.json")
    loaded = load("model.json")
    assert (loaded.lambda_.shape, loaded.transform(data).shape) == ((0, 0), (200, 0))


def test_a_loaded_estimator_can_repeat_its_fit():
    data, _ = simulate_survey()
    gamma = label_gamma(data).astype(float)
    gamma.iloc[4] = np.nan
    estimator = fit_estimator(
        data, gamma=gamma, monotone=True, revise=True, item_types={"q0": [0, 1]}, random_state=None
    )
    save(estimator, "model.json")
    assert (clone(load("model.json")).fit(data).transform(data) == estimator.transform(data)).all()


def test_format_1_sample_loads():
    expected = pd.read_csv(STORED / "format-1-rows.csv")
    estimator = load(STORED / "format-1.json")
    assert_allclose(estimator.transform(expected.iloc[:, :-2]), expected[["H1", "H2"]], atol=1e-12)
    assert estimator.lambda_.tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:500], "not JSON"),
        (lambda text: "[1]", "not a saved"),
        (lambda text: text.replace('"version": 1', '"version": 3'), "newer release"),
        (lambda text: text.replace('"smokes"', '"smokez"'), "checksum"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_error(damage, message):
    Path("model.json").write_text(damage((STORED / "format-1.json").read_text()))
    with pytest.raises(InputError, match=message):
        load("model.json")


@pytest.mark.parametrize("name", ["format-1.json", "format-2.json"])
@settings(max_examples=80)
@given(
    st.lists(st.integers(0, 1000), min_size=1, max_size=6),
    st.sampled_from([None, -1, 0, 1, 7, 10**30, 0.5, "x", [], [0], [[1]], {}, True]),
)
@pytest.mark.filterwarnings("ignore::blcm_plugin.DataWarning")
def test_an_altered_model_is_refused_or_works_even_with_a_matching_checksum(name, steps, value):
    document = json.loads((STORED / name).read_text())
    parent, key = document, "model"
    for step in steps:
        if isinstance(node := parent[key], dict | list) and node:
            parent, key = node, sorted(node)[step % len(node)] if isinstance(node, dict) else step % len(node)
    parent[key] = value
    Path("model.json").write_text(json.dumps(document | {"sha256": storage._compute_digest(document["model"])}))
    try:
        estimator = load("model.json")
    except InputError as error:
        assert "model.json is damaged" in str(error)  # noqa: PT017
    else:
        rows = estimator.sample(5)[0]
        assert np.isfinite(estimator.transform(rows)).all()
        assert "latent" in estimator.summary()


def test_a_failed_write_leaves_the_old_files_intact():
    Path("a").write_text("old")
    with pytest.raises(UnicodeEncodeError):
        writing.write_atomically({Path("a"): "new", Path("b"): "\ud800"})
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"a": "old"}


@pytest.mark.parametrize("name", ["format-1-mixed", "format-1-revised", "format-1-equivalent"])
def test_format_1_migrates_with_the_same_posteriors(name):
    expected, migrated = pd.read_csv(STORED / f"{name}.csv"), load(STORED / f"{name}.json")
    save(migrated, "model.json")
    assert json.loads(Path("model.json").read_text())["version"] == 2
    for estimator in (migrated, load("model.json")):
        posteriors = estimator.transform(expected[estimator.feature_names_in_])
        assert_allclose(posteriors, expected.iloc[:, estimator.n_features_in_ : -2], atol=1e-12)
        assert (estimator.latent_types, estimator.item_edges) == ("binary", False)
        assert_allclose(estimator.score_samples(expected[estimator.feature_names_in_]), expected.log_probability)
        assert estimator.n_parameters_ == expected.parameter_count[0]
        stored = json.loads((STORED / f"{name}.json").read_text())["model"]["items"]
        forms = {item["name"]: item["design"] for item in stored if item["parents"]}
        assert dict(estimator.gamma_edges_[["item", "form"]].to_numpy()) == forms


def test_format_2_sample_loads():
    expected, estimator = pd.read_csv(STORED / "format-2.csv"), load(STORED / "format-2.json")
    assert estimator.latent_types_ == ["binary", "continuous", "categorical"]
    posteriors = estimator.transform(expected[estimator.feature_names_in_])
    assert_allclose(posteriors, expected[estimator.get_feature_names_out()], atol=0.04)  # the Monte Carlo error of both


@pytest.mark.parametrize(
    ("node", "field", "value"),
    [
        (0, "parents", [3]),
        (0, "item_parents", [3]),  # closes a cycle
        (3, "item_parents", [9]),
        (3, "tabulated", True),
        (3, "design", "main_effects"),  # of a continuous parent
        (3, "rank", 5),
        (9, "covariates", [5]),
        (10, "coefficients", []),
        (11, "level_count", 9),
        (11, "rank", 1),
    ],
)
def test_node_that_a_kernel_would_misread_is_refused(node, field, value):
    document = json.loads((STORED / "format-2.json").read_text())
    document["model"]["nodes"][node][field] = value
    Path("model.json").write_text(json.dumps(document | {"sha256": storage._compute_digest(document["model"])}))
    with pytest.raises(InputError, match="is damaged at model"):
        load("model.json")


def test_missing_codes_of_format_1_apply_in_the_library():
    document = json.loads((STORED / "format-1.json").read_text())
    document["model"]["missing_codes"] = ["-99"]
    Path("model.json").write_text(json.dumps(document | {"sha256": storage._compute_digest(document["model"])}))
    estimator, rows = load("model.json"), pd.read_csv(STORED / "format-1-rows.csv").iloc[:, :-2]
    assert_allclose(estimator.transform(rows.assign(height=-99)), estimator.transform(rows.assign(height=np.nan)))


def test_saved_model_remembers_missing_values():
    data = simulate_survey(n_rows=400)[0]
    coded = data.assign(q0=data.q0.mask(data.index < 30, 2), q1=data.q1.mask(data.index > 380, -9))
    with pytest.warns(DataWarning, match="code -9 in 19 cells"):
        estimator = fit_estimator(coded, gamma=GAMMA, missing_values={"q0": 2})
    save(estimator, "model.json")
    assert_allclose(load("model.json").transform(coded), estimator.transform(coded.mask(coded != data)))
    assert "declared value 2 in 30 cells" in load("model.json").summary()


@pytest.mark.parametrize("answer_count", [3, 12, 40, 200])
def test_saved_model_holds_no_individual_value(answer_count):
    rng, data = np.random.default_rng(0), simulate_survey(n_rows=200)[0]
    incomes = rng.lognormal(10, 1, answer_count).round(2)
    private = data.assign(
        income=pd.Series(incomes),
        contact=pd.Series([f"person{i}@example.invalid" for i in range(answer_count)]),
        job=["private job title", *rng.choice(["nurse", "clerk", "cook"], 199)],
    )
    with pytest.warns(DataWarning, match="free text|rare labels"):
        text = storage.to_json(fit_estimator(private, n_latents=0))
    assert "example.invalid" not in text
    assert "private job" not in text
    item = json.loads(text)["model"]["table"]["columns"][15]
    assert not np.isclose(incomes[:, None], [*np.ravel(item["quantiles"]), *item["cuts"]], rtol=1e-9).any()


def test_saved_model_holds_no_individual_value_of_a_covariate(every_role):
    data, estimator = every_role
    numbers = []
    json.loads(storage.to_json(estimator), parse_float=lambda text: numbers.append(float(text)))
    assert not np.isclose(data.age.dropna().to_numpy()[:, None], numbers, rtol=1e-10, atol=0).any()
