"""Fields from names, filters, splits, and one schema for several sources."""

import pytest

from prebake.sources.splits import Splitter
from prebake.store import digests
from support.project import invoke
from support.sources import Scan, json_lines, refusal, write_files

RAVDESS = "{modality}-{channel}-{emotion}-{intensity}-{statement}-{repetition}-{actor}"
TABLE = "file_name,speaker,age,lang\na.wav,01,8,hi\nb.wav,2,30,en\nc.wav,ann,,hi\n"


@pytest.fixture
def table(project):
    write_files(project.clips, {"metadata.csv": TABLE, "a.wav": 0, "b.wav": 1, "c.wav": 2})
    return project


def clips(**settings):
    return {"path": "clips", **settings}


def test_ravdess(project, shared_data):
    splits = {"train": {"actor": {"min": 1, "max": 18}}, "test": {"actor": {"min": 19, "max": 24}}}
    source = {"path": shared_data / "speech" / "ravdess", "fields": RAVDESS, "where": {"channel": 1}, "splits": splits}
    scan = Scan(project, source)
    assert (len(scan.rows), scan.source.skipped) == (30, {"where": 8})
    for name, row in scan.rows.items():
        assert name.endswith("/" + RAVDESS.format(**row) + ".wav")
        assert scan.splits[name] == ("train" if int(row["actor"]) <= 18 else "test")


def test_fields_from_folders_and_a_name_that_does_not_fit(project):
    write_files(project.clips, {"x/ann/7_a_b.wav": 0, "stray.wav": 1})
    scan = Scan(project, clips(fields="{speaker}/{}_{take}.wav"))
    assert (scan.rows, scan.rejects) == (
        {"x/ann/7_a_b.wav": {"speaker": "ann", "take": "a_b"}},
        {"stray.wav": "name_mismatch"},
    )


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ({"lang": "hi"}, "ac"),
        ({"speaker": [1, "02"]}, "ab"),
        ({"Age": {"min": "08", "max": 29.5}}, "a"),
        ({"age": {"min": 8}, "lang": "en"}, "b"),
        ({"age": None}, "c"),
        ({"file_name": "b.wav"}, "b"),
    ],
)
def test_where_runs_before_hashing(table, monkeypatch, where, kept):
    hashed, inspect = [], digests._inspect
    monkeypatch.setattr(digests, "_inspect", lambda path, measure: hashed.append(path) or inspect(path, measure))
    scan = Scan(table, clips(where=where))
    assert list(scan.rows) == [f"{name}.wav" for name in kept]
    assert (len(hashed), scan.source.skipped) == (len(kept), {"where": 3 - len(kept)})


def test_a_range_does_not_guess_at_a_decimal_comma(table):
    write_files(table.clips, {"metadata.csv": "file_name;score\na.wav;n/a\nb.wav;1,5\n"})
    assert "line 3: 'score' is '1,5'" in refusal(table, clips(where={"score": {"min": 1}}))


def test_filters_assign_splits(table):
    held_out = {"held-out": {"speaker": "ann"}}
    assert list(Scan(table, clips(splits=held_out)).splits.values()) == ["train", "train", "held_out"]
    scan = Scan(table, clips(splits=held_out | {"train": {"lang": "en"}}))
    assert (list(scan.rows), scan.source.skipped) == (["b.wav", "c.wav"], {"no_split": 1})


def test_a_split_column_is_kept_under_names_that_datasets_loads(table):
    write_files(table.clips, {"metadata.csv": "file_name,Split\na.wav,dev-clean\nb.wav,all\nc.wav,\n"})
    table.run()
    assert {split: len(rows) for split, rows in table.load().items()} == {"train": 1, "dev_clean": 1, "all_": 1}
    scan = Scan(table, clips(split="dev-clean"))
    assert (scan.rows, scan.source.skipped) == ({"a.wav": {}}, {"other_split": 2})


def test_a_hash_gives_each_split_its_share_and_never_changes():
    splitter = Splitter({"by": "speaker", "validation": 0.02, "test": 0.1})
    splits = [splitter.assign(lambda _, n=n: n, "train", "") for n in range(10_000)]
    assert splits.count("validation") == pytest.approx(200, abs=45)
    assert splits.count("test") == pytest.approx(1000, abs=90)
    assert [n for n in range(60) if splits[n] == "test"] == [9, 39, 49, 51, 55]


def test_a_speaker_has_one_split_in_every_source_however_they_grow(project):
    write_files(project.root / "one", {f"{n:02d}_a.wav": n for n in range(20)})
    rows = [{"file_name": f"{n}.wav", "speaker_id": n} for n in range(10, 30)]
    write_files(
        project.root / "two", {f"{n}.wav": 50 + n for n in range(10, 30)} | {"metadata.jsonl": json_lines(*rows)}
    )
    one, splits = {"path": "one", "fields": "{speaker}_{take}"}, {"by": "speaker", "test": 0.5}
    before = Scan(project, one | {"splits": splits}).splits
    after = Scan(project, one, {"path": "two"}, splits=splits).splits
    assert after.items() >= before.items()
    assert [after[f"{n}_a.wav"] for n in range(10, 20)] == [after[f"{n}.wav"] for n in range(10, 20)]
    project.configure(sources=[one], splits=splits).run()
    assert len(project.load()["test"]) == list(before.values()).count("test") > 0


def test_identical_media_in_two_splits_is_reported(project):
    write_files(project.clips, {"train/a.wav": 0, "train/b.wav": 1, "train/c.wav": 1, "test/d.wav": 0})
    assert (
        "1 case, such as clips/test/d.wav (test) and clips/train/a.wav (train)" in invoke("run", project.recipe).stderr
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"where": {"langg": "hi"}}, "Did you mean 'lang'?"),
        ({"where": {"lang": "de"}}, "leave out all 3"),
        ({"where": {"age": "> 5"}}, "leave out all 3"),
        ({"where": {"age": {"mn": 5}}}, "Did you mean 'min'?"),
        ({"where": {"age": {"min": 9, "max": 5}}}, "with `min` the lower"),
        ({"where": {"age": []}}, "give a value, a list"),
        ({"fields": "{a}{b}"}, "some text between them"),
        ({"fields": "{a.__class__}"}, "a name of its own"),
        ({"fields": "{a}-{b}"}, "no file's name fits"),
        ({"split": "test"}, "has no split 'test'"),
        ({"splits": {"test": 0.1}}, "give `by`"),
        ({"splits": {"by": "speaker", "a": 0.6, "b": 0.6}}, "add up to 1"),
        ({"splits": {"by": "actor", "test": 0.1}}, "has no column 'actor'"),
        ({"splits": {"a": {"lang": "hi"}, "b": {"age": 8}}}, "line 2 fits the splits a and b"),
        ({"hub": "a/b"}, "a `hub` or a `path`"),
    ],
)
def test_settings_that_need_a_person(table, settings, message):
    assert message in refusal(table, clips(**settings))


def test_sources_merge_into_one_schema(table):
    row = {"file_name": "d.wav", "text": "four", "age": 1.5, "speaker": "bo"}
    write_files(table.root / "more", {"d.wav": 3, "metadata.jsonl": json_lines(row)})
    scan = Scan(table, clips(where={"lang": "en"}), {"path": "more"})
    assert scan.rows == {
        "b.wav": {"text": None, "speaker": "2", "age": 30.0, "lang": "en"},
        "d.wav": {"text": "four", "speaker": "bo", "age": 1.5, "lang": None},
    }
    message = refusal(table, clips(), {"path": "more", "constants": {"lang": 7}})
    assert "'lang' is string in the source 'clips' and int64 in 'more'" in message


def test_librispeech_s_subsets_are_splits(project):
    write_files(project.clips, {"dev-clean/a.wav": 0, "train-other-500/b.wav": 1, "test-drive/c.wav": 2})
    assert list(Scan(project).splits.values()) == ["dev_clean", "train", "train_other_500"]
    write_files(project.clips, {"train.csv": "b.wav,one\n", "test_other.csv": "c.wav,two\n"})
    assert Scan(project).splits == {"test-drive/c.wav": "test_other", "train-other-500/b.wav": "train"}


def test_a_split_column_comes_before_a_clip_s_folder(project):
    table = "file_name,split\ntrain/a.wav,Train\ntrain/b.wav,validation\ntest/c.wav,\n"
    write_files(project.clips, {"metadata.csv": table, "train/a.wav": 0, "train/b.wav": 1, "test/c.wav": 2})
    assert list(Scan(project).splits.values()) == ["train", "validation", "test"]


def test_a_column_is_one_column_in_any_case(table):
    write_files(table.root / "more", {"d.wav": 3, "metadata.jsonl": json_lines({"file_name": "d.wav", "Lang": "de"})})
    scan = Scan(table, clips(), {"path": "more"})
    assert (scan.schema.names, scan.rows["d.wav"]["lang"]) == (["id", "speaker", "age", "lang"], "de")
