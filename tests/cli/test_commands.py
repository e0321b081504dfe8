import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

from blcm_plugin import load, save
from blcm_plugin.cli.commands import main
from truths import GAMMA, label_gamma, simulate_mixed_survey, simulate_survey

CLEAN = simulate_mixed_survey(60)[0].drop(columns=["mood", "flag"]).round(2).rename(columns={"height": "größe"})
CLEAN.loc[3, "income"] = CLEAN.loc[5, "region"] = np.nan
TEXT = CLEAN.to_csv(index=False)


def run_command(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main([str(argument) for argument in arguments])
    return stopped.value.code, *capsys.readouterr()


def test_the_commands_work_from_end_to_end(capsys):
    data, states = simulate_survey()
    data = data.rename(columns={"q0": "=1+1"}).mask(np.eye(2000, 15, dtype=bool), -99)
    data.assign(person=["@me", *(f"{i:05}" for i in range(1999))], w=1.5, y=states[:, 0]).to_csv(
        "data.csv", index=False
    )
    options = "--id", "person", "--weight", "w", "--ignore", "y", "--missing", "-99", "--out", "out"

    code, printed, error = run_command(capsys, "fit", "data.csv", *options)
    assert (code, error) == (0, "")
    assert "binary (0 < 1): =1+1, q1" in printed
    assert "3 binary latents" in printed
    gamma, scores = (
        pd.read_csv("out/gamma.csv", index_col=0),
        pd.read_csv("out/scores.csv", dtype={"person": str}),
    )
    assert (gamma.index[0], *scores.person[:2]) == ("'=1+1", "'@me", "00000")
    assert sorted(gamma.to_numpy().T.tolist()) == sorted(GAMMA.T.tolist())
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "gamma.csv",
        "lambda.csv",
        "model.json",
        "report.html",
        "scores.csv",
    ]

    code, _, error = run_command(capsys, "fit", "data.csv", *options)
    assert (code, error.count("\n")) == (1, 1)
    assert "--force" in error
    assert (
        run_command(capsys, "score", "out/model.json", "data.csv", "--id", "person")[1]
        == Path("out/scores.csv").read_text()
    )
    assert "Identifiability: identifiable" in run_command(capsys, "check", "out/gamma.csv")[1]
    cause = gamma.iloc[0].idxmax()
    answer = run_command(
        capsys,
        "effect",
        "out/model.json",
        "data.csv",
        "--treatment",
        cause,
        "--outcome",
        "q3",
        "--weight",
        "w",
    )[1]
    assert "on P(q3 = 1): 0.7" in answer
    Path("out/gamma.csv").rename("gamma.csv")
    assert run_command(capsys, "fit", "data.csv", *options, "--force", "--gamma", "gamma.csv")[0] == 0


def test_simulated_files_fit_back_to_their_truth(capsys):
    run_command(capsys, "simulate", "--mixed", "--latents", 2, "--rows", 1500)
    run_command(capsys, "fit", "blcm-output/data.csv", "--latents", "1-3")
    truth, found = (
        pd.read_csv(f"blcm-output/{name}.csv", index_col=0).to_numpy().T.tolist() for name in ("true_gamma", "gamma")
    )
    assert sorted(truth) == sorted(found)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, [], "There is no file"),
        ("", [], "empty"),
        ("0,1,1\n1,0,1\n1,1,0\n", [], "Add a header"),
        ("a,a,b\n1,0,1\n0,1,1\n", [], "called 'a'"),
        (TEXT.replace("\nyes", '\n"yes', 2), [], "unmatched quote"),
        (TEXT, ["--id", "nope"], "no column 'nope'"),
        (TEXT, ["--latents", "many"], "--latents takes"),
        (TEXT, ["--weight", "income"], "'income' is blank or negative in row 4"),
        (TEXT, ["--levels", "region=north,south"], "'region' holds"),
        (TEXT, ["--encoding", "ascii"], "(Option: --encoding)"),
        (TEXT, ["--encoding", "nope"], "Unknown encoding"),
        (TEXT, ["--latents", "99"], "(Option: --latents)"),
        (TEXT, ["--latent-types", "graded"], "(Option: --latent-types)"),
        (TEXT, ["--item-edges", "smokes"], "(Option: --item-edges)"),
        (TEXT, ["--item-model", "rasch"], "(Option: --item-model)"),
        (TEXT, ["--prerequisites", "A,B"], "(Option: --prerequisites)"),
        (TEXT, ["--groups", "nope"], "(Option: --groups)"),
        (TEXT, ["--groups", "income"], "(Option: --groups)"),
        (TEXT, ["--groups", "smokes", "--missing", "smokes=no"], "groups has 1 distinct"),
        (TEXT, ["--resamples", "1"], "(Option: --resamples)"),
        (TEXT, ["--clusters", "region"], "(Option: --clusters)"),
        (TEXT, ["--missing", "nope=9"], "no column 'nope'"),
        (TEXT, ["--weight", "stars"], "(Option: --weight-type)"),
        (TEXT, ["--out", "data.csv/results"], "is not a directory"),
        ("random_state,b\n" + "1,2\n2,1\n3,1\n" * 5 + "oops,1\n", [], "Column 'random_state' holds"),
    ],
)
def test_errors_are_one_line_and_write_nothing(capsys, content, options, message):
    if content is not None:
        Path("data.csv").write_text(content, encoding="utf-8")
    code, _, error = run_command(capsys, "fit", "data.csv", *options)
    assert (code, error.count("\n")) == (1, 1)
    assert message in error
    assert not Path("blcm-output").exists()


@pytest.fixture
def model_path(chain):
    chain[0][:20].assign(person="=1+1").to_csv("data.csv", index=False)
    save(chain[1], "model.json")
    return "model.json"


@pytest.mark.parametrize("output", ["data.csv", "link.csv"])
def test_input_is_never_overwritten(capsys, model_path, output):
    before = Path("data.csv").read_bytes()
    Path("link.csv").symlink_to("data.csv")
    code, _, error = run_command(capsys, "score", model_path, "data.csv", "--out", output, "--force")
    assert (code, Path("data.csv").read_bytes()) == (1, before)
    assert "is an input" in error


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_scores_have_the_format_of_the_extension(capsys, chain, model_path, suffix):
    run_command(capsys, "score", model_path, "data.csv", "--id", "person", "--out", f"scores.{suffix}")
    readers = {
        "csv": pd.read_csv,
        "tsv": pd.read_table,
        "xlsx": lambda path: pd.read_excel(path, engine="calamine"),
        "parquet": pd.read_parquet,
    }
    scores = readers[suffix](f"scores.{suffix}")
    assert scores.pop("person")[0] == ("'=1+1" if suffix.endswith("sv") else "=1+1")
    assert_allclose(scores, chain[1].transform(chain[0][:20]))
    assert run_command(capsys, "score", model_path, "data.csv", "--out", "scores.sav")[0] == 1


@pytest.mark.parametrize(("name", "pattern"), [("id", "{:05}"), ("participant", "P-{}"), ("ResponseId", "R_{}")])
def test_detected_identifier_is_copied_verbatim_and_free_text_is_not(capsys, name, pattern):
    identifiers = [pattern.format(7 * index) for index in range(200)]
    data = simulate_survey(n_rows=200)[0][["q0", "q3", "q6"]]
    data = data.assign(**{name: identifiers}, contact=[f"user{index}@example.org" for index in range(200)])
    data.to_csv("data.csv", index=False)
    run_command(capsys, "fit", "data.csv", "--latents", 1, "--latent-types", "binary")
    scores = pd.read_csv("blcm-output/scores.csv", dtype=str)
    assert (list(scores), scores[name].tolist()) == ([name, "H1"], identifiers)
    printed = run_command(capsys, "score", "blcm-output/model.json", "data.csv")[1]
    assert printed == Path("blcm-output/scores.csv").read_text()


def test_missing_code_applies_to_a_labelled_variable(capsys):
    data = simulate_survey(n_rows=300)[0].astype(float)
    data.loc[:19, "q0"] = 2
    labels = {name: {0: "absent", 1: "present", 2: "lost in the post"} for name in data}
    pyreadstat.write_sav(data, "data.sav", variable_value_labels=labels)
    printed = run_command(capsys, "fit", "data.sav", "--latents", 1, "--missing", "q0=2")[1]
    assert "binary (absent < present): q0, q1" in printed
    assert "'lost in the post' in 20 cells" in printed
    _, scores, error = run_command(capsys, "score", "blcm-output/model.json", "data.sav")
    assert (scores, error) == (Path("blcm-output/scores.csv").read_text(), "")


def test_named_column_overrides_the_wildcard_and_labels_may_hold_commas(capsys):
    data = simulate_survey(n_rows=300)[0].map(["cold, dark", "warm"].__getitem__)
    data.assign(**{"a, b?": ["bus", "car", "van"] * 100}).to_csv("data.csv", index=False)
    options = "--levels", '*=warm,"cold, dark"', "--type", "a, b?=unordered", "--latents", 1
    printed = run_command(capsys, "fit", "data.csv", *options)[1]
    assert "binary (warm < cold, dark): q0" in printed
    assert "unordered (bus, car, van): a, b?" in printed


def test_programming_error_propagates(monkeypatch):
    monkeypatch.setattr("blcm_plugin.io.reading.read_delimited", lambda *_: int("not a number"))
    Path("data.csv").write_text(TEXT, encoding="utf-8")
    with pytest.raises(ValueError, match="invalid literal"):
        main(["fit", "data.csv"])


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "blcm_plugin", "fit", "--help"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert "--header-row" in process.stdout
    assert "numpy" not in process.stderr


def test_fit_and_score_every_latent_type_with_covariates(capsys):
    model = load(Path(__file__).parents[1] / "stored/format-2.json")
    model.sample(400)[0].assign(school=np.arange(400) // 10).to_csv("data.csv", index=False)
    model.gamma.astype(int).to_csv("gamma.csv", index_label="item")
    options = "--gamma gamma.csv --latent-types B=continuous,C=3 --covariates age,arm,site --item-edges a0,b0"
    options += " --clusters school --groups arm --tables xlsx --out out"
    code, printed, error = run_command(capsys, "fit", "data.csv", *options.split())
    assert (code, error) == (0, "")
    assert "1 binary, 1 continuous and 1 categorical latents" in printed
    fitted, scores = load("out/model.json"), pd.read_csv("out/scores.csv")
    assert (fitted.item_edges, fitted.result_.survey_labels) == ([("a0", "b0")], {"clusters": "school"})
    assert list(scores) == ["A", "B", "C=0", "C=1", "C=2", "B_sd"]
    rows = pd.read_csv("data.csv").drop(columns="school")
    assert_allclose(scores, np.column_stack([fitted.transform(rows), fitted.posterior_std(rows)[:, 1]]), atol=1e-9)
    assert run_command(capsys, "score", "out/model.json", "data.csv")[1] == Path("out/scores.csv").read_text()
    assert len(pd.read_excel("out/tables.xlsx", "dif", engine="calamine")) == 9


def test_fit_named_item_models_with_prerequisites(capsys):
    data = simulate_survey(n_rows=400)[0]
    data.to_csv("data.csv", index=False)
    label_gamma(data).to_csv("gamma.csv", index_label="item")
    options = "--gamma gamma.csv --item-model dina --item-model q9,q10=ACDM --prerequisites A,B,C --tables csv"
    assert run_command(capsys, "fit", "data.csv", *options.split())[0] == 0
    fitted = load("blcm-output/model.json")
    assert fitted.item_model[8:12] == ("dina", "acdm", "acdm", "dina")
    assert np.flatnonzero(fitted.pi_ > 1e-6).tolist() == [0b000, 0b100, 0b110, 0b111]
    assert {"guess", "slip"} <= set(pd.read_csv("blcm-output/tables-item_parameters.csv").parameter)


def test_control_characters_in_names_do_not_reach_the_terminal(capsys):
    simulate_survey(n_rows=200)[0].rename(columns={"q0": "a\x1b[2J\x0bb"}).to_parquet("data.parquet")
    printed = "".join(run_command(capsys, "fit", "data.parquet", "--latents", 1)[1:])
    assert "[2J" in printed
    assert printed.replace("\n", "").isprintable()
