"""Audio that was joined end to end, or wrapped in another format."""

import struct

import numpy as np
import pytest

from prebake.errors import Reject
from prebake.media.audio import decode_audio
from prebake.media.payload import Payload, Span
from prebake.media.sound import opening
from support.project import invoke
from support.sources import audio, following, write_files

TAGS = b"TAG" + bytes(125) + b"ID3\4\0\0\0\0\0\x0a" + bytes(10)


def decoded(data, span=None):
    return decode_audio(Payload(data, span)).samples


@pytest.mark.parametrize(
    ("format", "between"), [("OGG", b""), ("MP3", b""), ("MP3", TAGS), ("FLAC", b""), ("WAV", b"")]
)
def test_every_part_is_decoded(format, between):
    first, second = audio(0, 0.5, format=format), audio(1, 1, format=format)
    whole = np.concatenate([decoded(first), decoded(second), decoded(second)])
    assert len(whole) == 40_000
    joined = first + between + second + second
    assert np.array_equal(decoded(joined), whole)
    assert np.array_equal(decoded(joined, Span(0.25, 1)), whole[4000:20_000])
    with pytest.raises(Reject, match="16000 Hz in 1 channel and of 24000 Hz"):
        decoded(first + audio(1, 1, 24_000, format))
    with pytest.raises(Reject) as caught:
        decoded(joined[:-1500])
    assert caught.value.reason == "truncated"


def test_mp3s_that_state_no_length_are_parted_at_a_tag():
    mp3 = audio(0, 1, format="MP3")
    bare = mp3[mp3.index(mp3[:2], 100) :]
    assert np.array_equal(decoded(bare + TAGS[128:] + bare), np.tile(decoded(bare), 2))


@pytest.mark.parametrize("mode", ["CONSTANT", "VARIABLE"])
def test_an_mp3_in_a_wav_is_whole(mode):
    mp3 = audio(0, 1, format="MP3", bitrate_mode=mode, compression_level=0.5)
    for stream in (mp3, mp3[mp3.index(mp3[:2], 100) :]):  # with the frame that states its length, and without
        form = struct.pack("<HHIIHHHHIHHH", 0x55, 1, 16_000, 8000, 1, 0, 12, 1, 2, 576, 1, 1393)
        body = b"WAVEfmt " + struct.pack("<I", 30) + form + b"data" + struct.pack("<I", len(stream)) + stream
        wav = b"RIFF" + struct.pack("<I", len(body)) + body
        assert 16_000 <= len(decoded(wav)) < 19_000
        with pytest.raises(Reject, match="shorter than its header"):
            decoded(wav[:-1000])


def test_rows_of_only_a_first_part_are_found_and_computed_again(project, monkeypatch):
    parts = [audio(seed, 0.5, format="OGG") for seed in range(3)]
    write_files(project.clips, {"joined.ogg": parts[0] + parts[1], "plain.ogg": parts[2]})
    with monkeypatch.context() as earlier:
        earlier.setattr(opening, "part_starts", lambda _: [0])
        project.run()
    before = project.rows()
    project.configure(sources=[following(invoke("check", project.recipe, "--joined").stdout, "recompute")])
    summary = project.run()
    assert (summary["computed"], summary["changed"]) == (1, True)
    assert [name for name, row in project.rows().items() if row != before[name]] == ["clips/joined.ogg"]
