"""Time spans of long files, from NeMo manifests."""

import tarfile
from collections import Counter

import numpy as np
import pytest

from prebake.media.audio import decode_audio
from prebake.media.payload import Payload, Span
from prebake.media.sound import cursor, opening
from prebake.sources import payload_reader
from prebake.sources.location import Location, Member, digest_of_span
from prebake.store.digests import digest_of
from support.sources import Scan, audio, json_lines, tar, write_files


def manifest(project, *rows, files=("a.wav",), format="WAV"):
    lines = json_lines(*({"audio_filepath": files[0], "text": "words"} | row for row in rows))
    clips = {name: audio(seed, 2, format=format) for seed, name in enumerate(files)}
    write_files(project.clips, clips | {"manifest.json": lines})
    return project


@pytest.mark.parametrize("format", ["WAV", "FLAC", "MP3", "OGG"])
def test_a_span_is_that_part_of_the_whole(format):
    data = audio(0, 2, format=format)
    whole = decode_audio(Payload(data)).samples
    assert np.array_equal(decode_audio(Payload(data, Span(0.51, 0.25))).samples, whole[8160:12160])
    assert np.array_equal(decode_audio(Payload(data, Span(1.5, None))).samples, whole[24000:])


def test_spans_are_rows_with_ids_of_their_own(project):
    spans = [(0, 0.5), (0.5, 1.25), (1.75, 0.3), (1.5, None), (1.5, 1), (3, 1), (-1, 1)]
    manifest(project, *({"offset": offset, "duration": duration} for offset, duration in spans))
    project.configure(max_rejected=1).run()
    lengths = {name.removeprefix("clips/a.wav#"): row["length"] for name, row in project.rows().items()}
    assert lengths == {"0.0-0.5": 8000, "0.5-1.25": 20000, "1.75-0.3": 4000, "1.5-end": 8000}
    assert project.rejects() == {f"clips/a.wav#{span}": "bad_span" for span in ("1.5-1.0", "3.0-1.0", "-1-1")}


def test_a_duration_alone_cuts_only_a_file_that_is_clearly_longer(project):
    manifest(project, {"duration": 1.9}, {"audio_filepath": "b.wav", "duration": 1}, files=("a.wav", "b.wav"))
    assert list(Scan(project).rows) == ["a.wav", "b.wav#0.0-1.0"]


def test_a_moved_span_is_computed_and_an_edited_transcript_is_not(project):
    manifest(project, {"offset": 0, "duration": 1}, {"offset": 1, "duration": 1}).run()
    manifest(project, {"offset": 0.0, "duration": 1, "text": "other"}, {"offset": 1, "duration": 0.9})
    assert project.run()["computed"] == 1


@pytest.mark.parametrize("most_held", [0, 1 << 20])
def test_each_file_is_hashed_and_decoded_once_for_all_its_spans(project, monkeypatch, most_held):
    files = [f"{number}.mp3" for number in range(5)]
    rows = [{"audio_filepath": name, "offset": n / 2, "duration": 0.5} for n in (3, 0, 2, 1) for name in files]
    calls = []
    for module, name in [(payload_reader, "digest_of"), (payload_reader, "digest_of_stream"), (cursor, "_blocks_of")]:
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda given, name=name, call=function: calls.append(name) or call(given))
    monkeypatch.setattr(payload_reader, "MOST_HELD_BYTES", most_held)
    monkeypatch.setattr(cursor, "SHORT_BYTES", 0)
    monkeypatch.setattr(cursor, "HELD_VALUES", 0)
    monkeypatch.setattr(opening, "BLOCK_VALUES", 1000)
    monkeypatch.setattr("prebake.stages.batches.MOST_DECODERS", 1)  # with nothing held, only one thread keeps the order
    project.configure(previews=False)  # they read a few again
    assert manifest(project, *rows, files=files, format="MP3").run()["rows"] == 20
    assert Counter(calls) == {"digest_of" if most_held else "digest_of_stream": 5, "_blocks_of": 5}


def test_the_spans_of_a_tar_s_members_are_kept_apart(project):
    write_files(project.clips, {"a.tar": tar({"a.wav": 0, "b.wav": 1})})
    reader, span = payload_reader.PayloadReader(), Span(0, 0.01)
    with tarfile.open(path := project.clips / "a.tar") as archive:
        for seed, member in enumerate(archive):
            place = Location(str(path), Member(member.offset_data, member.size), span=span)
            assert reader.read(place, digest_of_span(digest_of(audio(seed)), span)).data == audio(seed)
