from pathlib import Path

import pytest

from blcm_plugin import BLCMDiscovery, InputError, diagnose, save
from blcm_plugin.cli.commands import main


@pytest.mark.parametrize("path", ["data.csv", Path("data.csv")])
def test_path_in_place_of_a_table_names_the_reader(chain, path):
    for method in (BLCMDiscovery().fit, chain[1].transform):
        with pytest.raises(InputError, match=r"'data\.csv' is a path.*read_csv"):
            method(path)


@pytest.mark.parametrize(("name", "expected"), [("DINA", "dina"), ("LLM", "main_effects")])
def test_item_model_as_r_spells_it_names_the_accepted_spelling(chain, name, expected):
    with pytest.raises(InputError, match=f"Write it as '{expected}'"):
        BLCMDiscovery(item_model=name).fit(chain[0])


def test_swapped_estimator_and_data_are_named(chain):
    with pytest.raises(InputError, match=r"not DataFrame\. Pass the estimator first"):
        diagnose(*chain)


@pytest.mark.parametrize(
    ("fitted", "scored", "message"),
    [
        (["no", "yes"], [0, 1], "holds [01], [01], .*no < yes.*Replace the codes"),
        ([0, 1], ["no", "yes"], "holds '(no|yes)'.*0 < 1.*Replace the labels"),
        (["no", "yes"], ["nein", "ja"], "holds '(nein|ja)'.*Recode it"),
        ([0, 1], [3, 4], "holds 3.0, 4.0.*Recode it"),
    ],
)
def test_column_without_a_matching_cell_is_refused_with_its_remedy(chain, capsys, fitted, scored, message):
    data, other = (chain[0].assign(q0=chain[0].q0.map(levels.__getitem__)) for levels in (fitted, scored))
    estimator = BLCMDiscovery(gamma=chain[1].gamma_, random_state=0).fit(data)
    for call in (estimator.transform, lambda table: diagnose(estimator, table)):
        with pytest.raises(InputError, match=f"column 'q0'.*{message}"):
            call(other)
    save(estimator, "model.json")
    other.to_csv("data.csv", index=False)
    with pytest.raises(SystemExit, match="1"):
        main(["score", "model.json", "data.csv"])
    assert capsys.readouterr().err.startswith("Error: No cell of column 'q0'")
