"""What `make up` and `make join` work out before they start anything."""

import os

import pytest

from prebake.errors import TerminalError
from prebake.recipe import load_recipe
from prebake_airflow.stack import compose, host, state

NO_TOOLKIT = 'could not select device driver "" with capabilities: [[gpu]]'
OLD_DRIVER = "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=13.0, please update your driver"


@pytest.mark.parametrize(
    ("programs", "gpus", "words"),
    [
        ({}, [], "CPU: it has no NVIDIA GPU"),
        (
            {"nvidia-smi": "echo 0; echo 1", "docker": f"echo '{NO_TOOLKIT}' >&2; exit 125"},
            [],
            f"{NO_TOOLKIT}\nInstall NVIDIA's container toolkit",
        ),
        (
            {"nvidia-smi": "echo 0", "docker": f"echo '{OLD_DRIVER}' >&2; exit 125"},
            [],
            f"{OLD_DRIVER}\nNVIDIA's driver is too old",
        ),
        ({"nvidia-smi": "echo 0", "docker": "echo no space >&2; exit 125"}, [], "GPU 0. It says:\nno space\nMend that"),
        ({"nvidia-smi": "echo 0; echo 1", "docker": "exit 0"}, ["0", "1"], "GPUs, one on each: 0, 1"),
    ],
)
def test_it_says_whether_shards_get_gpus(programs, gpus, words, tmp_path, monkeypatch):
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    found, sentence = host.usable_gpus()
    assert (found, words in sentence) == (gpus, True)


def test_a_setting_is_remembered_until_it_is_given_empty(tmp_path, monkeypatch):
    saved = {"COMPOSE_PROJECT_NAME": "prebake-1", "PREBAKE_RECIPES": "/a team's $HOME #1", "PREBAKE_PORT": "9"}
    state.write_variables(tmp_path / "env", saved)
    assert state.recall(tmp_path / "env") == saved
    monkeypatch.setenv("PREBAKE_PORT", "")
    assert saved.keys() - state.recall(tmp_path / "env").keys() == {"PREBAKE_PORT"}


def test_workers_read_a_source_through_its_link_and_write_beside_a_destination(project, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    project.clips.symlink_to(corpus)
    mounts = host.worker_folders([load_recipe(project.recipe)], [], [])
    assert mounts == {corpus: True, project.root: False}


def test_workers_read_the_tables_of_exclusions_and_corrections(project, tmp_path):
    tables = [tmp_path / "bad.txt", tmp_path / "mended.csv"]
    for table in tables:
        table.touch()
    project.configure(sources=[{"path": "clips", "exclude": tables[0]}], corrections=tables[1], publish=[])
    assert host.worker_folders([load_recipe(project.recipe)], [], []) == dict.fromkeys(tables, True)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("PREBAKE_SHARE", "0.0.0.0", "the IPv4 address at which other hosts reach this one"),
        ("PREBAKE_PORT", "eighty", "Set it to a port number"),
        ("PREBAKE_RECIPES", os.devnull, "is not a folder"),
    ],
)
def test_a_bad_setting_is_named_and_not_remembered(name, value, words, project, monkeypatch):
    monkeypatch.setenv("PREBAKE_RECIPES", str(project.root))
    monkeypatch.setenv(name, value)
    with pytest.raises(TerminalError, match=words):
        compose.up(project.root / "stack")
    assert not (project.root / "stack").exists()


def test_joining_takes_a_ticket(project):
    with pytest.raises(TerminalError, match="is not a ticket"):
        compose.join(project.root / "stack", project.recipe)
