"""Which file has a name's DAG, when several may mean that name."""

import pytest

from prebake_airflow.catalogue import read_catalogue

DEMO = "name: demo  # ours\nsources:\n- path: clips\nfeatures:\n- kind: loudness\npublish:\n- path: out\n"
TYPOS = [
    ("sources", "sorces"),
    ("features:", "features: ["),
    ("name:", "nmae:"),
    ("name:", "name"),
    ("name:", "  name:"),
    ("name: demo ", 'name: "demo'),
    ("name: demo  # ours", "name: demo\nschedule: nightly"),
]


def owners(folder, **texts):
    for stem, text in texts.items():
        (folder / f"{stem.replace('_', ' ')}.yaml").write_text(text)
    return {recipe.name: path.stem for path, recipe in read_catalogue(folder).recipes.items()}


@pytest.mark.parametrize("typo", [*TYPOS, ("demo", "dmeo"), (DEMO, "")])
def test_a_typo_never_hands_the_dag_to_a_copy_and_one_in_the_copy_costs_nothing(tmp_path, typo):
    assert "demo" not in owners(tmp_path, demo=DEMO.replace(*typo), demo_copy=DEMO)
    place, cause = (0, "publishes to the same place") if typo == ("demo", "dmeo") else (-1, "is")
    assert f"demo copy.yaml: name: demo.yaml {cause}" in read_catalogue(tmp_path).errors[place]
    assert owners(tmp_path, demo=DEMO, demo_copy=DEMO.replace(*typo))["demo"] == "demo"


@pytest.mark.parametrize("typo", [*TYPOS, ("", "")])
def test_of_two_files_that_are_not_named_after_the_recipe_neither_has_it_until_one_is(tmp_path, typo):
    assert owners(tmp_path, nightly=DEMO.replace(*typo), v2=DEMO) == {}
    assert "Call the right file demo.yaml" in read_catalogue(tmp_path).errors[-1]
    (tmp_path / "v2.yaml").rename(tmp_path / "demo.yaml")
    assert owners(tmp_path) == {"demo": "demo"}


def test_a_misspelt_name_gives_the_dag_to_no_copy_whatever_the_files_are_called(tmp_path):
    assert owners(tmp_path, tts=DEMO.replace("demo", "dmeo"), tts_copy=DEMO) == {}
    assert "publishes to the same place" in read_catalogue(tmp_path).errors[0]


def test_a_file_s_name_need_not_be_its_recipe_s(tmp_path):
    other = DEMO.replace("demo", "other").replace("out", "elsewhere")
    broken = DEMO.replace("demo", "third").replace("clips", "demo").replace("sources", "sorces")
    assert owners(tmp_path, old=DEMO, demo=other, broken=broken) == {"demo": "old", "other": "demo"}
