"""Corpora whose metadata is no plain table, or lies apart from the media."""

import gzip
import json

import pytest

from support.pictures import picture, saved
from support.sources import Scan, audio, json_lines, refusal, write_files

FRAMES = {"features": [{"kind": "frames"}]}
PICTURES = {"a.png": saved(picture(0)), "b.png": saved(picture(1))}
COCO = {
    "images": [{"id": 1, "file_name": "a.png"}, {"id": 2, "file_name": "b.png"}],
    "annotations": [{"image_id": n, "caption": text} for n, text in [(1, "a cat"), (2, "a dog"), (1, "a pet")]],
}


def recording(name, seconds):
    sources = [{"type": "file", "channels": [0], "source": f"/corpus/audio/{name}.wav"}]
    return {"id": name, "sources": sources, "duration": seconds}


def supervision(name, start, duration, text):
    return {"id": text, "recording_id": name, "start": start, "duration": duration, "channel": 0, "text": text}


@pytest.mark.parametrize(
    ("files", "texts"),
    [
        (
            {
                "wav.scp": "u1 /old/wav/a.wav\nu2 /old/wav/b.wav\n",
                "text": "u2 Two, too\nu1 One\n",
                "wav/a.wav": 0,
                "wav/b.wav": 1,
            },
            {"wav/a.wav": "One", "wav/b.wav": "Two, too"},
        ),
        (
            {
                "transcript/aishell_transcript_v0.8.txt": "BAC01 水 烧 开\nBAC02 好\n",
                "wav/S1/BAC01.wav": 0,
                "wav/S1/BAC02.wav": 1,
            },
            {"wav/S1/BAC01.wav": "水 烧 开", "wav/S1/BAC02.wav": "好"},
        ),
        ({"text": "a One, two\nb Three\n", "a.wav": 0, "b.wav": 1}, {"a.wav": "One, two", "b.wav": "Three"}),
        (
            {"txt/p225/p225_001.txt": "One.\n", "wav48/p225/p225_001_mic1.wav": 0, "wav48/p315/p315_001_mic1.wav": 1},
            {"wav48/p225/p225_001_mic1.wav": "One."},
        ),
        ({"a.json": '{"id": "a", "text": "One.", "speaker": "S0"}', "a.wav": 0}, {"a.wav": "One."}),
        (
            {"metadata.json": '{\n "a.wav": "One.",\n "b": "Two."\n}', "a.wav": 0, "b.wav": 1},
            {"a.wav": "One.", "b.wav": "Two."},
        ),
        ({"etc/txt.done.data": '( a "One, two." )\n', "wav/a.wav": 0}, {"wav/a.wav": "One, two."}),
        ({"transcript_utf8.txt": "B_01:水をください。\n", "wav/B_01.wav": 0}, {"wav/B_01.wav": "水をください。"}),
        ({"transcripts/a.txt": "One.", "a.wav": 0}, {"a.wav": "One."}),
    ],
    ids=["Kaldi", "AISHELL", "id and text", "VCTK", "Emilia", "keyed JSON", "Festival", "JSUT", "texts below"],
)
def test_speech_gets_its_text(project, files, texts):
    write_files(project.clips, files)
    scan = Scan(project)
    assert (scan.texts, scan.rejects) == (texts, {})
    assert sum(scan.source.skipped.values()) == sum(isinstance(each, int) for each in files.values()) - len(texts)


def test_kaldis_segments_are_spans_with_speakers_and_splits(project):
    files = {
        "wav.scp": "r1 /old/machine/r1.wav\n",
        "segments": "u1 r1 0.00 1.90\nu2 r1 1.9 -1\n",
        "text": "u1 One\nu2 Two\nu3 Lost\n",
        "utt2spk": "u1 anna\nu2 bo\n",
    }
    write_files(project.clips, {"audio/r1.wav": audio(seconds=2)} | {f"data/dev/{k}": v for k, v in files.items()})
    for source in ({"path": "clips"}, {"path": "clips/data/dev", "root": "clips"}):
        scan = Scan(project, source)
        assert scan.texts == {"audio/r1.wav#0.0-1.9": "One", "audio/r1.wav#1.9-end": "Two"}
        assert [row["speaker"] for row in scan.rows.values()] == ["anna", "bo"]
        assert list(scan.rejects.values()) == ["missing_file"]
    assert set(Scan(project).splits.values()) == {"validation"}


def test_a_command_in_kaldis_list_is_refused(project):
    write_files(project.clips, {"a.wav": 0, "wav.scp": f"u1 a.wav\nu2 touch {project.root}/ran |\n"})
    assert "wav.scp, line 2" in (message := refusal(project))
    assert "runs no command" in message
    assert not (project.root / "ran").exists()


def test_a_table_in_a_folder_of_its_own_is_found(project):
    write_files(project.clips, {"meta/esc50.csv": "filename,fold,category\n1-0.wav,1,dog\n", "audio/1-0.wav": 0})
    scan = Scan(project)
    assert scan.rows == {"audio/1-0.wav": {"fold": 1, "category": "dog"}}
    assert "esc50.csv" in scan.guesses


@pytest.mark.parametrize("as_cuts", [False, True])
def test_lhotses_supervisions_are_samples(project, as_cuts):
    recordings = [recording("a", 2), recording("b", 1)]
    parts = [supervision("a", 0.5, 1, "One"), supervision("b", 0, 1, "Two")]
    cuts = [
        {"start": part["start"], "recording": each, "supervisions": [part | {"start": 0}], "type": "MonoCut"}
        for each, part in zip(recordings, parts, strict=True)
    ]
    tables = {"cuts": cuts} if as_cuts else {"recordings": recordings, "supervisions": parts}
    files = {f"manifests/x_{k}_test.jsonl.gz": gzip.compress(json_lines(*v).encode()) for k, v in tables.items()}
    write_files(project.clips, files | {"audio/a.wav": audio(0, 2), "audio/b.wav": audio(1, 1)})
    scan = Scan(project)
    assert scan.texts == {"audio/a.wav#0.5-1.0": "One", "audio/b.wav": "Two"}
    assert (set(scan.splits.values()), scan.source.skipped) == ({"test"}, {})


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("captions.json", json.dumps({"a.png": ["a cat", "a pet"], "b.png": ["a dog"]}, indent=2)),
        ("annotations/captions_val2017.json", json.dumps(COCO)),
        ("captions.txt", "image,caption\na.png,a cat\na.png,a pet\nb.png,a dog\n"),
        ("Flickr8k.token.txt", "a.png#0\ta cat\na.png#1\ta pet\nb.png#0\ta dog\n"),
        (
            "metadata.jsonl",
            json_lines({"file_name": "a.png", "text": ["a cat", "a pet"]}, {"file_name": "b.png", "text": "a dog"}),
        ),
    ],
    ids=lambda value: value[:14],
)
def test_a_picture_with_several_captions_is_one_sample(project, name, data):
    write_files(project.clips, {name: data} | {f"images/{k}": v for k, v in PICTURES.items()})
    scan = Scan(project, **FRAMES)
    assert scan.texts == {"images/a.png": "a cat", "images/b.png": "a dog"}
    assert [row["captions"] for row in scan.rows.values()] == [["a cat", "a pet"], ["a dog"]]
    assert "has 2 captions" in scan.guesses
