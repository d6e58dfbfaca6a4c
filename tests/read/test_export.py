"""`prebake export`: shards that torch loads safely, in place of an earlier export and of nothing else."""

import json
import shutil

import pytest
import torch

from prebake.read import export as exporting
from support.project import Project, invoke
from support.releases import CODES, STATES, add_test_split, publish, python_without_torch, same_numbers

SMALL = ("--shard-mb", 0.001)


@pytest.fixture(scope="module")
def baked(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("baked"))
    add_test_split(project)
    return publish(project, [6, 5])


def export(project, folder, *flags):
    result = invoke("export", project.latest, folder, *flags)
    assert result.exit_code == 0, result.stderr
    return folder


def refusal(release, folder, *flags):
    result = invoke("export", release, folder, *flags)
    assert result.exit_code == 65, result.output
    return result.stderr


def load(folder):
    return [item for path in sorted(folder.glob("*.pt")) for item in torch.load(path, weights_only=True)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"}


def test_shards_hold_each_row_once_in_a_storage_of_its_own(baked, tmp_path):
    items, stored = load(export(baked, tmp_path, *SMALL) / "train"), baked.rows()
    assert len(list(tmp_path.glob("train/shard_*.pt"))) == 3
    assert [item["file"] for item in items] == [f"{n:02d}.wav" for n in range(11)]
    assert [item["file"] for item in load(tmp_path / "test")] == ["t0.wav", "t1.wav"]
    for item in items:
        assert list(item) == ["states", "probs", "inten", "file"]
        for name in ("states", "probs", "inten"):
            assert same_numbers(item[name], stored[f"clips/{item['file']}"][name], torch.float16)
            assert item[name].untyped_storage().nbytes() == item[name].nbytes


def test_file_is_the_base_of_file_name_where_a_row_has_one(project, tmp_path):
    shutil.copytree(publish(project, [1]).clips, project.root / "named")
    sources = [{"path": "clips"}, {"path": "named", "constants": {"file_name": r"C:\takes/take 1.flac"}}]
    items = load(export(publish(project, [0], sources=sources), tmp_path / "pt") / "train")
    assert sorted(item["file"] for item in items) == ["00.wav", "take 1.flac"]


def test_choosing_among_features(project, tmp_path):
    publish(project, [1], [STATES, STATES | {"prefix": "bare_", "head": False}, CODES])
    assert "--feature" in refusal(project.latest, tmp_path)
    assert "Did you mean 'plain_codes'" in refusal(project.latest, tmp_path, "--feature", "codes")
    for feature, name in {"bare_plain_states": "states", "plain_codes": "codes"}.items():
        [item] = load(export(project, tmp_path / name, "--feature", feature) / "train")
        assert list(item) == [name, "file"]
    assert "holds plain_codes" in refusal(project.latest, tmp_path / "codes", "--feature", "plain_states")


def test_a_new_export_leaves_no_stale_shard_or_split(project, tmp_path):
    add_test_split(project)
    folder = export(publish(project, [11]), tmp_path / "pt", *SMALL)
    (folder / "notes.txt").write_text("mine")
    shutil.copytree(folder / "train", folder / "backup")
    export(project, folder, "--split", "train")
    assert len(load(folder / "test")) == 2
    shutil.rmtree(project.clips / "test")
    project.run()
    export(project, folder)
    assert sorted(path.name for path in folder.glob("[!.]*")) == ["backup", "notes.txt", "train"]
    assert [path.name for path in folder.glob("train/*.pt")] == ["shard_00000.pt"]
    assert len(load(folder / "train")) == 11


@pytest.mark.parametrize("name", ["shard_00000.pt", "notes.txt"])
@pytest.mark.parametrize("exported_before", [False, True])
def test_nothing_foreign_is_overwritten(baked, tmp_path, name, exported_before):
    if exported_before:
        export(baked, tmp_path)
    (tmp_path / "test").mkdir(exist_ok=True)
    (tmp_path / "test" / name).write_text("mine")
    before = contents(tmp_path)
    assert name in refusal(baked.latest, tmp_path)
    assert contents(tmp_path) == before


def test_a_failure_leaves_the_earlier_export_whole(baked, tmp_path, monkeypatch):
    before, save = contents(export(baked, tmp_path)), exporting._save

    def fill_the_disk(shard, path):
        if path.parent.name == "test":
            raise OSError(28, "No space left on device")
        return save(shard, path)

    monkeypatch.setattr(exporting, "_save", fill_the_disk)
    assert invoke("export", baked.latest, tmp_path, *SMALL).exit_code == 75
    assert contents(tmp_path) == before


def test_bad_targets_and_split_names(baked, tmp_path):
    assert "not a writable folder" in refusal(baked.latest, baked.recipe / "pt")
    release = shutil.copytree(baked.latest, tmp_path / "copy")
    assert "is a release" in refusal(release, release / "pt")
    assert not (release / "pt").exists()
    record = json.loads((release / "release.json").read_text())
    record["parts"][0]["split"] = "../elsewhere"
    (release / "release.json").write_text(json.dumps(record))
    assert "cannot be a folder's name" in refusal(release, tmp_path / "pt")


def test_without_torch_it_gives_the_install_command(baked, tmp_path):
    result = python_without_torch("from prebake.cli import main; main()", "export", baked.latest, tmp_path)
    assert (result.returncode, 'pip install ".[read]"' in result.stderr) == (65, True)
