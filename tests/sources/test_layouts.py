"""Each local layout is recognised with no settings."""

import csv
import json
import os

import pytest

from prebake.recipe import load_recipe
from support.project import invoke
from support.sources import Scan, json_lines, refusal, tar, write_files


def test_ljspeech(project, shared_data):
    folder = shared_data / "speech" / "ljspeech"
    lines = [line.split("|") for line in (folder / "metadata.csv").read_text().splitlines()]
    scan = Scan(project, {"path": folder})
    assert scan.source.layout == "LJSpeech"
    assert scan.rows == {f"wavs/{key}.wav": {"text": text, "normalized_text": plain} for key, text, plain in lines}
    assert '"forty-two line Bible" of about 1455' in scan.texts["wavs/LJ001-0007.wav"]


def test_ljspeech_rows_keep_their_ids_when_their_files_go(project):
    write_files(project.clips, {"metadata.csv": "a|one|one\nb|two|two\nc|three|three\n", "wavs/b.wav": 0})
    assert Scan(project).rejects == {"wavs/a.wav": "missing_file", "wavs/c.wav": "missing_file"}


def test_librispeech(project, shared_data):
    folder = shared_data / "speech" / "librispeech"
    expected = {
        f"{path.parent.relative_to(folder)}/{name}.flac": text
        for path in folder.rglob("*.trans.txt")
        for name, text in (line.split(" ", 1) for line in path.read_text().splitlines())
    }
    scan = Scan(project, {"path": folder})
    assert (scan.source.layout, scan.texts, len(expected)) == ("LibriSpeech", expected, 11)
    assert scan.rows["test-clean/61/70968/61-70968-0000.flac"]["speaker"] == 61
    assert set(scan.splits.values()) == {"dev_clean", "test_clean", "train_clean_360"}
    assert set(Scan(project, {"path": folder / "dev-clean"}).splits.values()) == {"dev_clean"}


def test_common_voice(project, shared_data):
    folder = shared_data / "speech" / "commonvoice"
    expected = {
        f"{path.parent.name}/clips/{row['path']}": row["sentence"]
        for path in folder.glob("*/validated.tsv")
        for row in csv.DictReader(path.read_text().splitlines(), delimiter="\t")
    }
    scan = Scan(project, {"path": folder})
    assert (scan.source.layout, scan.texts, len(expected)) == ("Common Voice", expected, 30)
    assert len(Scan(project, {"path": folder / "hi"}).rows) == 12


def test_common_voice_s_splits_come_before_its_pool(project):
    lists = {"train": "a", "dev": "b", "validated": "abc", "invalidated": "d"}
    tables = {
        f"{name}.tsv": "client_id\tpath\tsentence\n" + "".join(f"{n}\t{n}.wav\twords\n" for n in names)
        for name, names in lists.items()
    }
    write_files(project.clips, tables | {f"clips/{name}.wav": seed for seed, name in enumerate("abcd")})
    scan = Scan(project)
    assert (scan.splits, scan.source.skipped) == (
        {"clips/a.wav": "train", "clips/b.wav": "validation"},
        {"no_row": 2, "other_file": 2},
    )
    assert len(Scan(project, {"path": "clips/validated.tsv"}).rows) == 3


def test_an_audio_folder(project, shared_data):
    scan = Scan(project, {"path": shared_data / "manifests" / "audiofolder"})
    assert scan.rows == {"1.wav": {"text": "big cat", "age": 8}, "2.wav": {"text": "small cat", "age": 3}}


def test_a_table_in_each_split_s_folder(project):
    for seed, split in enumerate(["train", "Test"]):
        write_files(project.clips / split, {"a.wav": seed, "metadata.csv": f"file_name,text\na.wav,{split}\n"})
    scan = Scan(project)
    assert scan.texts == {"train/a.wav": "train", "Test/a.wav": "Test"}
    assert scan.splits == {"train/a.wav": "train", "Test/a.wav": "test"}


def test_a_nemo_manifest_from_another_machine(project, shared_data):
    manifest = shared_data / "manifests" / "nemo" / "librispeech_manifest_test.json"
    lines = [json.loads(line) for line in manifest.read_text().splitlines()]
    source = {"path": manifest, "root": shared_data / "speech" / "librispeech"}
    scan = Scan(project, source)
    assert scan.texts == {
        line["audio_filepath"].split("/librispeech/")[1][:-3] + "flac": line["text"] for line in lines
    }
    assert (scan.source.layout, set(scan.splits.values())) == ("NeMo manifest", {"train"})
    assert load_recipe(project.configure(sources=[source]).recipe).sources[0].local_paths == [
        manifest.parent,
        source["root"],
    ]


def test_a_table_s_folder_is_mounted_even_where_it_cannot_be_seen(project):
    recipe = load_recipe(project.configure(sources=[{"path": "far/train.jsonl"}]).recipe)
    assert recipe.sources[0].local_paths == [project.root / "far"]


def test_a_nemo_manifest_with_no_audio_says_how_to_find_it(project, shared_data):
    message = refusal(project, {"path": shared_data / "manifests" / "nemo" / "an4_test_manifest.json"})
    assert "an406-fcaw-b.wav" in message
    assert "`root:`" in message


def test_a_folder_of_manifests_beside_the_audio(project):
    manifests = {
        f"lists/{name}_manifest.json": json_lines({"audio_filepath": f"../audio/{name}.wav"})
        for name in ("train", "val")
    }
    write_files(project.clips, manifests | {"audio/train.wav": 0, "audio/val.wav": 1})
    assert Scan(project).splits == {"audio/train.wav": "train", "audio/val.wav": "validation"}
    assert Scan(project, {"path": "clips/lists", "root": "clips/audio"}).splits["val.wav"] == "validation"


def test_a_transcript_beside_each_file(project):
    texts = {"a.txt": "\ufeffNA\r\n", "b.flac.TXT": "two\nlines", "gone.txt": "three", "README.txt": "About"}
    write_files(project.clips, texts | {"a.wav": 0, "b.flac": 1, "c.wav": 2})
    scan = Scan(project)
    assert scan.texts == {"a.wav": "NA", "b.flac": "two\nlines"}
    assert (scan.rejects, scan.source.skipped) == ({"gone.wav": "missing_file"}, {"no_row": 1, "other_file": 1})


def test_bare_files_and_what_is_not_a_sample(project):
    clutter = {"._a.wav": b"x", ".DS_Store": b"x", ".git/b.wav": 0, "notes.txt": "a.WAV", "config.json": "{"}
    write_files(project.clips, clutter | {"a.WAV": 0, "test-1.wav": 1, "my_train_set/b.Flac": 2})
    os.mkfifo(project.clips / "pipe.wav")
    assert Scan(project).splits == dict.fromkeys(["a.WAV", "my_train_set/b.Flac", "test-1.wav"], "train")


def test_links_are_followed_and_do_not_loop(project):
    write_files(project.root, {"clips/a.wav": 0, "elsewhere/b.wav": 1})
    for name, target in {"more": "../elsewhere", "again": ".", "up": "..", "broken.wav": "x", "o.wav": "o.wav"}.items():
        (project.clips / name).symlink_to(target)
    scan = Scan(project)
    assert list(scan.rows) == ["a.wav", "more/b.wav"]
    assert scan.rejects == {"broken.wav": "missing_file", "o.wav": "missing_file"}


def test_names_in_other_spellings_and_encodings(project):
    write_files(project.clips, {os.fsdecode(b"caf\xe9.wav"): 0, "e\u0301.wav": 1})
    assert project.run()["rows"] == 2
    assert set(project.rows()) == {"clips/caf\\xe9.wav", "clips/é.wav"}


def test_a_workspace_and_a_destination_inside_the_source_are_not_read(project):
    project.add_clips(2)
    project.configure(sources=[{"path": "."}])
    project.run("--workspace", project.root / "work")
    write_files(project.root / "work", {"models/sample.wav": 0})
    summary = project.run("--workspace", project.root / "work")
    assert (summary["samples"], summary["changed"]) == (2, False)


def test_the_log_names_the_layout_and_what_was_skipped(project):
    write_files(project.clips, {"a.wav": 0, "b.wav": 1, "metadata.csv": "file_name,text\na.wav,one\n"})
    result = invoke("run", project.recipe, "--json")
    assert "Source clips: audio folder with metadata.csv, 1 sample, 1 skipped (no_row)" in result.stderr
    assert json.loads(result.stdout)["skipped"] == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [({}, "does not exist"), ({"._a.wav": b""}, "holds no audio"), ({"all.7z": b""}, "Unpack all.7z")],
)
def test_a_missing_or_empty_source_stops_the_run(project, files, message):
    write_files(project.clips, files)
    assert message in project.refusal()


@pytest.mark.parametrize(
    ("table", "prefix", "namesake"),
    [
        ("bo/metadata.csv", "", "1.wav"),
        ("metadata.csv", "/old/bo/", "1.wav"),
        ("bo.csv", "", "ann/1.wav"),
        ("bo/lists/metadata.csv", "../", "bo/lists/1.wav"),
    ],
)
def test_a_row_whose_file_is_gone_takes_no_namesake(project, table, prefix, namesake):
    write_files(project.clips, {table: f"{prefix}1.wav|one\n{prefix}2.wav|two\n", "bo/2.wav": 0, namesake: 1})
    scan = Scan(project)
    assert (scan.texts, scan.rejects) == ({"bo/2.wav": "two"}, {"bo/1.wav": "missing_file"})


def test_each_split_s_table_is_read_whatever_the_clips_are_called(project):
    tables = {"train.tsv": "a.wav\tone\n", "valid.tsv": "a.wav\ttwo\n", "test.tsv": "test.wav\tthree\n"}
    write_files(project.clips, tables | {"train/a.wav": 0, "valid/a.wav": 1, "test.wav": 2})
    assert Scan(project).texts == {"train/a.wav": "one", "valid/a.wav": "two", "test.wav": "three"}


@pytest.mark.parametrize(
    "files",
    [
        {"filelist.txt": "a.wav|one\n"},
        {"filelist.txt": "a.wav\n", "a.txt": "one"},
        {"metadata.csv": "file_name,speaker\na.wav,ann\n", "a.txt": "one"},
    ],
)
def test_transcripts_are_found_in_the_list_or_beside_it(project, files):
    write_files(project.clips, files | {"a.wav": 0})
    assert Scan(project).texts == {"a.wav": "one"}


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"wav/a.wav": 0, "said/a.txt": "one", "README.txt": "About"}, "a.txt is not read"),
        ({"0.tar": tar({"a.wav": 0}), "manifest.json": "{}"}, "manifest.json is not read"),
        ({"a.wav": 0, "metadata.csv": "file_name,satz\na.wav,guten Tag\n"}, "`columns: {text: satz}`"),
    ],
)
def test_transcripts_are_not_left_out_in_silence(project, files, warning):
    write_files(project.clips, files)
    assert warning in invoke("run", project.recipe).stderr
