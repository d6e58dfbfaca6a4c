"""Hub datasets as sources, through the real clients and a loopback Hub."""

import hashlib
import math
import threading

import pytest

from prebake.errors import TransientError
from prebake.sources.hub.configs import choose_config, files_by_split, read_configs
from prebake.sources.layouts import parquet as parquet_layout
from prebake.store import digests
from support.sources import Scan, audio, refusal, speech_parquet, tar, write_files

REPO = "someone/speech"
SOURCE = {"hub": REPO}
FIRST, SECOND = "data/train-00000-of-00002.parquet", "data/train-00001-of-00002.parquet"
TEST = "data/test-00000-of-00001.parquet"


def card(configs):
    return f"---\nconfigs: {configs}\n---\n# Speech\n"


def fetched(hub):
    return sorted(request.path.split("/", 6)[6] for request in hub.seen("GET .*/resolve/"))


@pytest.fixture
def shards(hub, project):
    hub.seed(REPO, {FIRST: speech_parquet([0, 1, 2]), SECOND: speech_parquet([3, 4]), TEST: speech_parquet([5])})
    project.configure(sources=[SOURCE])


def test_parquet_goes_in_and_a_dataset_comes_out(hub, project, shards):
    project.configure(sources=[SOURCE | {"columns": {"media": "audio", "text": "transcription"}}])
    assert project.run()["rows"] == 6
    dataset = project.load()
    assert list(dataset["train"]["text"]) == [f"clip {n}" for n in range(5)]
    assert dataset["test"][0]["id"] == f"speech/{hashlib.sha256(audio(5)).hexdigest()}-0"
    assert hub.repo(REPO).head in (project.latest / "release.json").read_text()


def test_precompute_needs_no_hub(hub, project, shards):
    run = project.stage("download", project.recipe)["run"]
    hub.requests.clear()
    assert project.stage("precompute", project.workspace / "runs" / "test" / run.rpartition("/")[2])["computed"] == 6
    assert not hub.requests


def test_a_file_seen_before_is_neither_fetched_nor_read(hub, project, shards, monkeypatch):
    before = Scan(project, SOURCE).rows
    files = hub.repo(REPO).files
    hub.seed(REPO, {SECOND: None, "data/train-00007-of-00008.parquet": files[SECOND]})
    hub.requests.clear()
    monkeypatch.setattr(parquet_layout, "_describe", lambda _: pytest.fail("read media"))
    assert Scan(project, SOURCE).rows == before
    assert fetched(hub) == []


def test_sharding_anew_computes_nothing_and_changes_nothing(hub, project, shards):
    project.run()
    hub.seed(REPO, {FIRST: speech_parquet([0]), SECOND: speech_parquet([1, 2, 3, 4])})
    summary = project.run()
    assert (summary["rows"], summary["computed"], summary["changed"]) == (6, 0, False)


def test_a_split_or_a_preview_fetches_only_what_it_needs(hub, project, shards):
    assert list(Scan(project, SOURCE | {"split": "test"}).texts.values()) == ["clip 5"]
    assert fetched(hub) == [TEST]
    assert len(Scan(project, SOURCE | {"split": "train"}, limit=3).rows) == 3
    assert fetched(hub) == [TEST, FIRST]
    assert "Did you mean 'train'?" in refusal(project, SOURCE | {"split": "trian"})


def test_a_revision_pins_the_data(hub, project, shards):
    old = hub.repo(REPO).refs["v1"] = hub.repo(REPO).head
    hub.seed(REPO, {TEST: speech_parquet([6, 7])})
    assert [len(Scan(project, SOURCE | {"revision": each}).rows) for each in (old, "v1", "main")] == [6, 6, 7]
    assert "Correct `revision:`" in refusal(project, SOURCE | {"revision": "v2"})


def test_configs(hub, project):
    configs = "[{config_name: hi, data_files: 'hi/*'}, {config_name: en, data_dir: en}]"
    hub.seed(
        REPO, {"README.md": card(configs), "hi/a.parquet": speech_parquet([0]), "en/test.parquet": speech_parquet([1])}
    )
    assert list(Scan(project, SOURCE | {"config": "hi"}).texts.values()) == ["clip 0"]
    assert list(Scan(project, SOURCE | {"config": "en"}).splits.values()) == ["test"]
    assert "`config:`, one of: hi, en" in refusal(project, SOURCE)
    assert "no config 'de'" in refusal(project, SOURCE | {"config": "de"})


def test_an_audio_folder(hub, project, monkeypatch):
    table = "file_name,text\ntrain/a.wav,one\ntrain/gone.wav,two\ntest/b.wav,three\n../c.wav,four\n"
    clips = {"train/a.wav": audio(0), "train/extra.wav": audio(1), "test/b.wav": audio(2), "sample.wav": audio(3)}
    hub.seed(REPO, clips | {"metadata.csv": table, "train/._a.wav": b"x"})
    scan = Scan(project, SOURCE)
    assert scan.texts == {"train/a.wav": "one", "test/b.wav": "three"}
    assert scan.splits["test/b.wav"] == "test"
    assert scan.rejects == {"train/gone.wav": "missing_file", "../c.wav": "outside_source"}
    assert scan.source.skipped == {"no_row": 1, "no_split": 1}
    assert fetched(hub) == ["metadata.csv", "test/b.wav", "train/a.wav"]

    monkeypatch.setattr(digests, "_inspect", lambda path, _: pytest.fail(f"read {path}"))
    test = Scan(project, SOURCE | {"split": "test"})
    assert (test.texts, test.rejects) == ({"test/b.wav": "three"}, {})
    assert len(fetched(hub)) == 3


def test_filters_spare_the_download(hub, project):
    hub.seed(REPO, {f"{who}_{n}.wav": audio(n) for n, who in enumerate(["ann", "bo", "test", "ann"])})
    scan = Scan(project, SOURCE | {"fields": "{speaker}_{take}", "where": {"speaker": "ann"}})
    assert scan.splits == {"ann_0.wav": "train", "ann_3.wav": "train"}
    assert fetched(hub) == ["ann_0.wav", "ann_3.wav"]


def test_tables_named_for_splits(hub, project):
    tables = {"train.csv": "path,sentence\nwavs/a.wav,one\n", "dev.csv": "path,sentence\nwavs/b.wav,two\n"}
    hub.seed(REPO, tables | {"wavs/a.wav": audio(0), "wavs/b.wav": audio(1)})
    scan = Scan(project, SOURCE)
    assert (scan.splits, scan.source.skipped) == ({"wavs/a.wav": "train", "wavs/b.wav": "validation"}, {})


def test_a_table_above_each_split_s_folder(hub, project):
    tables = {f"{split}.csv": f"file_name,text\n1.wav,{split}\n" for split in ("train", "test")}
    hub.seed(REPO, tables | {"train/1.wav": audio(0), "test/1.wav": audio(1)})
    assert Scan(project, SOURCE).texts == {"train/1.wav": "train", "test/1.wav": "test"}
    test = Scan(project, SOURCE | {"split": "test"})
    assert (test.texts, test.rejects) == ({"test/1.wav": "test"}, {})


def test_a_stray_file_with_a_split_s_word_decides_nothing(hub, project):
    hub.seed(REPO, {"metadata.csv": "a|one\n", "wavs/a.wav": audio(0), "test_results.json": "{}"})
    assert Scan(project, SOURCE).texts == {"wavs/a.wav": "one"}


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"all.parquet": speech_parquet([0]), "a.wav": audio(1), "b.wav": audio(2)}, "not 1 .parquet file"),
        ({"audio/train.tar": tar({"a.wav": 0}), "text/train.tsv": "a.wav\tone\n"}, "train.tsv is not read"),
    ],
)
def test_files_that_are_passed_over_are_named(hub, project, caplog, files, warning):
    hub.seed(REPO, files)
    Scan(project, SOURCE)
    assert warning in caplog.text


def test_webdataset(hub, project):
    hub.seed(REPO, {"train/0.tar": tar({"a.wav": 0, "a.txt": "one"}), "test/0.tar": tar({"b.wav": 1, "b.txt": "two"})})
    project.configure(sources=[SOURCE]).run()
    assert {split: list(rows["text"]) for split, rows in project.load().items()} == {"train": ["one"], "test": ["two"]}


@pytest.mark.parametrize(("kind", "message"), [("private", "or it is private"), ("gated", "is gated")])
def test_closed_repos_need_the_token(hub, project, monkeypatch, kind, message):
    hub.seed(REPO, {FIRST: speech_parquet([0])}, **{kind: True})
    assert project.configure(sources=[SOURCE]).run()["rows"] == 1
    assert not any(hub.token.encode() in path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    monkeypatch.delenv("HF_TOKEN")
    assert message in (said := project.refusal())
    assert "HF_TOKEN" in said


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"speech.py": "raise SystemExit", FIRST: b""}, "needs its loading script, speech.py"),
        ({"README.md": "Nothing yet"}, "has no Parquet files"),
        ({"clips.zip": b"PK"}, "clips.zip cannot be unpacked"),
        ({"README.md": card("7"), FIRST: b""}, "`configs` in the card"),
        ({"README.md": card("[{data_files: ['../*', '/etc/*', 'hf://a/b']}]"), FIRST: b""}, "has no Parquet files"),
        ({"README.md": card("[{data_files: {a: 'data/*', b: '**'}}]"), FIRST: b""}, "is in the splits a and b"),
        ({FIRST: b"not Parquet"}, f"{REPO}/{FIRST} cannot be read as Parquet"),
    ],
)
def test_repos_that_cannot_be_read(hub, project, files, message):
    hub.seed(REPO, files)
    assert message in refusal(project, SOURCE)


def test_files_download_side_by_side(hub, project, shards):
    meeting = threading.Barrier(3, timeout=30)
    hub.fail(meeting.wait, on="GET .*/resolve/", times=3)
    assert len(Scan(project, SOURCE).rows) == 6
    assert not meeting.broken


@pytest.mark.parametrize("how", [429, 503, "cut", "cut_body"])
@pytest.mark.parametrize("on", ["/tree/", "/resolve/"])
def test_passing_trouble_is_retried(hub, project, shards, how, on):
    hub.fail(how, on=on, times=2)
    assert len(Scan(project, SOURCE).rows) == 6


def test_a_later_attempt_resumes_within_a_file(hub, project):
    hub.seed(REPO, {FIRST: (data := speech_parquet(range(20)))})
    hub.fail("cut_body", on="/resolve/")
    hub.fail(503, on="/resolve/", times=math.inf)
    with pytest.raises(TransientError):
        Scan(project, SOURCE)
    hub.faults.clear()
    hub.requests.clear()
    assert len(Scan(project, SOURCE).rows) == 20
    assert [request.downloaded for request in hub.seen("/resolve/")] == [len(data) - len(data) // 2]


def test_a_damaged_download_is_never_kept(hub, project):
    hub.seed(REPO, {FIRST: (data := speech_parquet([0]))})
    name = hashlib.sha256(data).hexdigest()
    folder = write_files(project.workspace / "hub" / name[:2], {f"{name}.partial": b"other bytes"})
    assert len(Scan(project, SOURCE).rows) == 1
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {name: data}


SPLIT_LIST = "[{split: train, path: ['a/*', b/1.parquet]}, {split: extra.set, path: 'b/**/[2-3].parquet'}]"


@pytest.mark.parametrize(
    ("names", "configs", "config"),
    [
        (f"{FIRST} {SECOND} data/extra-00000-of-00001-ab12.parquet other/test.parquet", None, None),
        ("a.parquet b/c.parquet .old/d.parquet __x/e.parquet contest.parquet Train.parquet", None, None),
        ("my_train.parquet dev0.parquet x/eval-set.parquet rest.parquet", None, None),
        ("training/a.parquet x/my-val_2/b.parquet test.parquet latest/c.parquet", None, None),
        ("train/a.wav train/x/b.wav test/train.wav loose.wav", None, None),
        ("train_1.wav test_1.wav", None, None),
        ("train-000.tar train-001.tar valid-000.tar", None, None),
        (
            "a/1.parquet a/x/2.parquet b/1.parquet b/x/3.parquet",
            f"[{{config_name: x, data_files: {SPLIT_LIST}}}]",
            None,
        ),
        (
            "a/1.parquet b/1.parquet",
            "[{config_name: a, data_files: a/*}, {config_name: b, data_dir: b, default: true}]",
            None,
        ),
        ("a/test/1.parquet b/1.parquet", "[{config_name: default, data_dir: b}, {config_name: a, data_dir: a}]", "a"),
        ("a/1.parquet a/2.parquet", "[{config_name: b}, {config_name: a, data_dir: a, data_files: [2.parquet]}]", "a"),
    ],
)
def test_files_are_resolved_as_datasets_resolves_them(hub, names, configs, config):
    import datasets

    readme = card(configs) if configs else ""
    hub.page_size = 100
    hub.seed(REPO, dict.fromkeys(names.split(), b"") | {"README.md": readme})
    theirs = datasets.load_dataset_builder(REPO, config).config.data_files
    expected = {str(split): sorted(url.split("/", 5)[5] for url in urls) for split, urls in theirs.items()}
    chosen = choose_config(read_configs(readme, "", REPO), config, names.split(), REPO)
    assert {split: sorted(each) for split, each in files_by_split(chosen, names.split(), REPO)[0].items()} == expected
