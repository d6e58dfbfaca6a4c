"""Long recordings with a timed transcript beside them."""

import json

import pytest

from support.clips import noise_frames, write_lossless
from support.project import invoke
from support.sources import Scan, audio, following, refusal, write_files

TALK = audio(seconds=6)
SRT = "1\n00:00:00,500 --> 00:00:02,000\n<i>The kettle</i>\nis on.\n\n2\n00:00:02,500 --> 00:00:04,000\nTea & cake.\n"
VTT = (
    "WEBVTT\n\nNOTE by hand\n\nintro\n00:00.500 --> 00:02.000 align:start\nThe kettle is on.\n\nNOTE more\n\n"
    "second\n00:00:02.500 --> 00:00:04.000\n<c.loud>Tea</c> &amp; cake.\n"
)
ROLLING = (
    "WEBVTT\n\n00:00:00.500 --> 00:00:02.000\n \nThe<00:00:01.000><c> kettle is on.</c>\n\n"
    "00:00:02.000 --> 00:00:02.010\nThe kettle is on.\n \n\n"
    "00:00:02.500 --> 00:00:04.000\nThe kettle is on.\nTea<00:00:03.000><c> &amp; cake.</c>\n"
)
CUES = [(0.5, 2, "The kettle is on."), (2.5, 4, "Tea & cake.")]
TEXTS = {"talk.wav#0.5-1.5": "The kettle is on.", "talk.wav#2.5-1.5": "Tea & cake."}


def textgrid(**tiers):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 6, "<exists>", len(tiers)]
    for name, cues in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 6, len(cues)]
        lines += [each for start, end, text in cues for each in (start, end, f'"{text}"')]
    return "\n".join(map(str, lines))


def whisper(cues):
    return json.dumps({"text": "all", "segments": [{"start": a, "end": b, "text": f" {text}"} for a, b, text in cues]})


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("talk.srt", SRT.replace("\n", "\r\n")),
        ("talk.en.vtt", VTT),
        ("talk.wav.vtt", ROLLING),
        ("talk.TextGrid", textgrid(phones=[(0.5, 1, "dh")], sentence=[(0, 0.5, ""), *CUES]).encode("utf-16")),
        ("talk.json", whisper(CUES)),
        ("talk.json", json.dumps(json.loads(whisper(CUES))["segments"])),
    ],
    ids=lambda value: str(value)[:14],
)
def test_each_cue_is_a_sample(project, name, data):
    write_files(project.clips, {"talk.wav": TALK, name: data, "other.wav": 1})
    scan = Scan(project)
    assert scan.texts == TEXTS
    row = {"text": "Tea & cake.", "file_name": "talk.wav", "offset": 2.5, "duration": 1.5}
    assert scan.rows["talk.wav#2.5-1.5"] == row
    assert scan.source.skipped == {"no_row": 1}
    assert "cues: false" in scan.guesses
    assert set(Scan(project, {"path": "clips", "cues": False}).rows) == {"talk.wav", "other.wav"}


def test_cues_divide_a_table_s_row_and_a_recording_that_is_named_alone(project):
    write_files(project.clips, {"talk.wav": TALK, "talk.srt": SRT, "metadata.csv": "file_name,show\ntalk.wav,news"})
    assert Scan(project).texts == Scan(project, {"path": "clips/talk.wav"}).texts == TEXTS
    assert {row["show"] for row in Scan(project).rows.values()} == {"news"}
    assert "Give its recording as `path`" in refusal(project, {"path": "clips/talk.srt"})


def test_a_clips_own_transcript_stays_until_cues_are_asked_for(project):
    write_files(
        project.clips, {"talk.wav": TALK, "talk.txt": "All of it.", "talk.srt": SRT, "talk.json": whisper(CUES)}
    )
    scan = Scan(project)
    assert scan.texts == {"talk.wav": "All of it."}
    assert Scan(project, following(scan.guesses, "cues")).texts == TEXTS


@pytest.mark.parametrize(
    "files",
    [
        {"talk.en.srt": SRT, "talk.fr.srt": SRT.replace("Tea", "Thé")},
        {"talk.TextGrid": textgrid(said=CUES, mood=[(0.5, 2, "calm"), (2.5, 4, "glad")])},
    ],
)
def test_a_toss_up_is_refused_and_its_advice_settles_it(project, files):
    write_files(project.clips, {"talk.wav": TALK, **files})
    assert Scan(project, following(refusal(project), "cues")).texts == TEXTS


def test_a_damaged_time_is_named_and_never_becomes_text(project):
    write_files(project.clips, {"talk.wav": TALK, "talk.srt": SRT.replace("00:00:04,000", "00:04")})
    assert "talk.srt: '00:00:02,500 --> 00:04' is not" in refusal(project)


@pytest.mark.parametrize("name", ["talk.srt", "talk.vtt"])
def test_a_number_on_a_cues_last_line_is_text(project, name):
    write_files(project.clips, {"talk.wav": TALK, name: "1\n00:00:00.000 --> 00:00:01.000\nIt was\n1984\n"})
    assert list(Scan(project).texts.values()) == ["It was 1984"]


def test_cut_joins_cues_and_cuts_only_the_other_files(project):
    cues = [(0, 1, "a"), (1.2, 2, "b"), (2, 2.9, "c"), (3, 3.5, "d")]
    long = whisper([(0, 5, "Too long to keep.")])
    files = {"talk.wav": TALK, "talk.json": whisper(cues), "raw.wav": audio(1, 3), "raw.txt": "All of it."}
    write_files(project.clips, files | {"long.wav": audio(2, 5), "long.json": long})
    summary = project.configure(cut={"kind": "windows", "seconds": 3, "min_seconds": 1}).run()
    found = {
        key: (row["text"], row["file_name"], row["offset"], row["duration"]) for key, row in project.rows().items()
    }
    assert found == {
        "clips/talk.wav#0.0-2.0": ("a b", "talk.wav", 0, 2),
        "clips/talk.wav#2.0-1.5": ("c d", "talk.wav", 2, 1.5),
        "clips/raw.wav#0.0-3.0": (None, "raw.wav", 0, 3),
    }
    assert (summary["computed"], summary["skipped"]) == (1 + 3, 1)
    result = invoke("verify", project.latest, "--recipe", project.recipe)
    assert result.exit_code == 0, result.output
    assert project.configure(cut={"kind": "windows", "seconds": 4}).run("--allow-shrink")["computed"] == 1


def test_subtitles_cut_a_video_only_when_asked(project):
    write_lossless(write_files(project.clips, {"film.srt": SRT}) / "film.mp4", noise_frames(2, 32, 16))
    frames = {"features": [{"kind": "frames"}]}
    assert list(Scan(project, **frames).rows) == ["film.mp4"]
    spans = ["film.mp4#0.5-1.5", "film.mp4#2.5-1.5"]
    assert list(Scan(project, {"path": "clips", "cues": True}, **frames).rows) == spans
    assert list(Scan(project, following(refusal(project), "cues")).rows) == spans
