"""Zips and compressed tars."""

import bz2
import gzip
import io
import zipfile

import pytest

from prebake.sources import archives
from support.project import invoke
from support.sources import Scan, audio, refusal, tar, write_files

CORPUS = {"lj/metadata.csv": "a|One.|One.\nb|Two.|Two.\n", "lj/wavs/a.wav": 0, "lj/wavs/b.wav": 1}
TEXTS = {"lj/wavs/a.wav": "One.", "lj/wavs/b.wav": "Two."}


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, audio(data) if isinstance(data, int) else data)
    return file.getvalue()


PACKED = {"lj.zip": zipped(CORPUS), "lj.tar.gz": gzip.compress(tar(CORPUS)), "lj.tar.bz2": bz2.compress(tar(CORPUS))}


@pytest.mark.parametrize("name", PACKED)
def test_an_archive_is_read_as_its_folder_and_a_damaged_one_is_named(project, name):
    write_files(project.clips, {name: PACKED[name]})
    assert Scan(project).texts == Scan(project, {"path": f"clips/{name}"}).texts == TEXTS
    write_files(project.clips, {name: PACKED[name][:-5]})
    assert f"{name} cannot be unpacked" in refusal(project)


def test_a_run_reads_a_table_beside_archives_and_gc_frees_what_is_no_longer_read(project):
    table = "file_name,text\na.wav,One.\n"
    for seed in (0, 1):
        write_files(project.clips, {"metadata.csv": table, "audio.zip": zipped({"../../a.wav": seed})})
        assert project.run()["computed"] == 1
    assert project.rows()["clips/audio/a.wav"]["text"] == "One."
    assert not list(project.root.rglob("a.wav"))
    assert invoke("gc", project.recipe, "--keep", 1, "--grace-days", 0).exit_code == 0
    assert len(list(project.workspace.glob("unpacked/*"))) == 1


@pytest.mark.parametrize("name", ["lj.zip", "lj.tar.gz"])
@pytest.mark.parametrize("limit", ["MAX_MEMBERS", "MAX_UNPACKED_BYTES"])
def test_an_archive_past_a_limit_leaves_nothing(project, monkeypatch, name, limit):
    write_files(project.clips, {name: PACKED[name]})
    monkeypatch.setattr(archives, limit, 2)
    assert "unpacks to over" in refusal(project)
    assert not list(project.workspace.glob("unpacked/*"))


def test_the_hubs_archives_keep_their_splits_and_are_fetched_once(hub, project):
    files = {f"data/{split}.zip": zipped({"a.wav": n, "a.txt": split}) for n, split in enumerate(["train", "test"])}
    hub.seed("someone/speech", files)
    scan = Scan(project, {"hub": "someone/speech"})
    assert scan.splits == scan.texts == {"data/train/a.wav": "train", "data/test/a.wav": "test"}
    for copy in project.workspace.glob("hub/??/*"):
        copy.unlink()
    assert list(Scan(project, {"hub": "someone/speech", "split": "test"}).rows) == ["data/test/a.wav"]
    assert len(hub.seen("GET .*/resolve/")) == 2
