"""A file of any length is read a block at a time, and a span is that part of the whole."""

import errno
import io
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import av
import numpy as np
import pytest
import soundfile

from prebake.errors import PassingReject, Reject
from prebake.media import audio as decoding
from prebake.media.audio import decode_audio, estimate_seconds
from prebake.media.extent import Extent
from prebake.media.kinds import AUDIO, RECORDINGS, VISUAL
from prebake.media.payload import Payload, Span
from prebake.media.recording import Recording
from prebake.media.resample import resample
from prebake.media.sound import by_ffmpeg, cursor, opening, spans
from support.capped import capped
from support.clips import noise_frames, write_lossless
from support.project import noise

RATE, SECONDS, BLOCK = 16_000, 4, 5000
BY_LIBSNDFILE = {"wav": ("WAV", None), "flac": ("FLAC", None), "mp3": ("MP3", None), "opus": ("OGG", "OPUS")}
VIDEOS = {"mp4": "aac", "mov": "pcm_s16le", "mkv": "flac", "webm": "libopus", "avi": "libmp3lame"}


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch):
    for module in (opening, by_ffmpeg, spans):
        monkeypatch.setattr(module, "BLOCK_VALUES", BLOCK)
    monkeypatch.setattr(cursor, "HELD_VALUES", 4 * BLOCK)
    monkeypatch.setattr(cursor, "SHORT_BYTES", 0)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    stereo = np.stack([noise(0, SECONDS), noise(1, SECONDS)], axis=1)
    for suffix, (format, subtype) in BY_LIBSNDFILE.items():
        soundfile.write(folder / f"a.{suffix}", stereo, RATE, subtype, format=format)
    for suffix, codec in VIDEOS.items():
        write_video(folder / f"a.{suffix}", codec)
    return {path.suffix[1:]: path for path in folder.iterdir()}


def write_video(path, codec):
    with av.open(str(path), "w") as container:
        picture = container.add_stream("libvpx" if path.suffix == ".webm" else "mpeg4", 1, width=16, height=16)
        sound = container.add_stream(codec, RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(noise(0, SECONDS)[None], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        still = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
        container.mux([*picture.encode(still), *picture.encode(), *sound.encode(frame), *sound.encode()])


def on_disk(path, data=None):
    if data is not None:
        path.write_bytes(data)
    return Payload(b"", extent=Extent.of(str(path)))


def outcome(payload, *span):
    try:
        return decode_audio(replace(payload, span=Span(*span) if span else None)).samples.tobytes()
    except Reject as reject:
        return reject.reason


@pytest.fixture
def passes(monkeypatch):
    """How many blocks each pass of a cursor decoded."""
    counts, blocks_of = [], cursor._blocks_of

    def counted(payload):
        counts.append(0)
        for block in blocks_of(payload):
            counts[-1] += 1
            yield block

    monkeypatch.setattr(cursor, "_blocks_of", counted)
    return counts


@pytest.mark.parametrize("suffix", BY_LIBSNDFILE)
def test_blocks_are_the_samples_of_one_read(files, suffix):
    recording = Recording(on_disk(files[suffix]))
    blocks = list(recording.blocks())
    with soundfile.SoundFile(files[suffix]) as sound:
        assert np.concatenate(blocks).tobytes() == sound.read(dtype="float32").mean(axis=1).tobytes()
    assert (max(map(len, blocks)), recording.rate, recording.seconds) == (BLOCK // 2, RATE, SECONDS)


@pytest.mark.parametrize(("suffix", "rate"), [("mp3", 24_000), ("flac", 11_025), ("mp4", 8000)])
@pytest.mark.parametrize("span", [None, Span(0.7, 2.5), Span(3, None)])
def test_a_recording_is_resampled_as_a_whole_clip_is(files, suffix, rate, span):
    payload = replace(on_disk(files[suffix]), span=span)
    recording, whole = Recording(payload, rate), decode_audio(payload)
    assert recording.seconds == pytest.approx(whole.seconds, abs=0.1)
    assert np.array_equal(np.concatenate(list(recording.blocks())), resample(whole, rate))
    assert recording.seconds == AUDIO.exact_seconds(payload) == whole.seconds


@pytest.mark.parametrize("suffix", [*BY_LIBSNDFILE, "webm"])
def test_spans_in_any_order_are_parts_of_the_whole(files, suffix):
    payload = on_disk(files[suffix])
    whole, starts = decode_audio(payload), random.Random(0).sample(range(28), 8)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda start: outcome(payload, start / 10, 1.2), starts)
    tenth = whole.rate // 10
    assert list(found) == [whole.samples[start * tenth : (start + 12) * tenth].tobytes() for start in starts]
    assert [outcome(payload, *span) for span in [(3.5, 1), (5, None), (1, 0)]] == ["bad_span", "bad_span", "empty"]


def test_overlaps_and_gaps_cost_one_pass_as_far_as_the_last_span(files, passes):
    payload = on_disk(files["mp3"])
    for offset in (0.5, 0.6, 0.55, 2, 1.9):
        assert len(outcome(payload, offset, 0.2)) == 4 * 3200
    assert passes == [15]


def test_a_later_span_waits_for_an_earlier_one(files, passes):
    shared = cursor.Cursor(on_disk(files["mp3"]))
    with ThreadPoolExecutor(4) as pool, shared._turn:
        reads = [pool.submit(shared.read, start, start + 100) for start in (60_000, 40_000, 20_000, 0)]
        while len(shared._asked) < len(reads):
            os.sched_yield()
    assert ([len(read.result()) for read in reads], len(passes)) == ([100] * 4, 1)
    assert sum(each.size for each in shared._held) <= cursor.HELD_VALUES


def test_a_file_that_seeks_is_not_read_from_its_start(files, passes):
    assert (len(outcome(on_disk(files["flac"]), 3, 0.5)), passes) == (4 * 8000, [])


@pytest.mark.parametrize("suffix", [*BY_LIBSNDFILE, "mov", "avi"])
def test_a_cut_off_file_on_disk(files, tmp_path, suffix):
    data = files[suffix].read_bytes()
    payload = on_disk(tmp_path / "cut", data[: len(data) * 3 // 4])
    reason = "not_audio" if suffix == "mov" else "truncated"  # its index comes last
    with pytest.raises(Reject) as caught:
        list(Recording(payload).blocks())
    assert (caught.value.reason, outcome(payload), outcome(payload, 3.5, 0.2)) == (reason,) * 3


def test_no_span_is_shifted_by_a_hole(files, tmp_path):
    data = files["mp3"].read_bytes()
    payload = on_disk(tmp_path / "a.mp3", data[: len(data) // 3] + data[len(data) // 2 :])
    assert outcome(payload, 2, 0.5) == outcome(payload, 0, 0.5) == "truncated"


def test_a_fault_costs_the_same_spans_whichever_came_first(files, monkeypatch):
    def breaking(payload, blocks_of=cursor._blocks_of):
        yield from (block for block, _ in zip(blocks_of(payload), range(16), strict=False))
        raise Reject("truncated", "at 2.5 s")

    offsets = (0, 2, 2.1, 3)
    expected = [outcome(on_disk(files["mp3"]), offset, 0.5) for offset in offsets[:2]] + ["truncated"] * 2
    monkeypatch.setattr(cursor, "_blocks_of", breaking)
    for step in (1, -1):
        payload = on_disk(files["mp3"])
        assert [outcome(payload, offset, 0.5) for offset in offsets[::step]] == expected[::step]


def test_a_bad_sample_is_never_given(tmp_path):
    samples = noise(0, 1)
    samples[[6000, 12_000]] = 5000, np.nan
    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    given = []
    with pytest.raises(Reject, match="non_finite"):
        given.extend(Recording(on_disk(tmp_path / "a.wav")).blocks())
    assert np.array_equal(np.concatenate(given), samples[:BLOCK])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("suffix", ["wav", "mp3", "mkv"])
def test_a_failing_disk_is_no_fault_of_the_file(files, monkeypatch, suffix):
    def failing(descriptor, buffers, offset, read=os.preadv):
        if offset > 6000:
            raise OSError(errno.EIO, "Input/output error")
        return read(descriptor, [buffers[0][:1000]], offset)

    payload = on_disk(files[suffix])
    good = outcome(on_disk(files[suffix]), 3, 0.5)
    outcome(payload, 0, 0.1)
    with monkeypatch.context() as patch:
        patch.setattr(os, "preadv", failing)
        with pytest.raises(OSError, match="Input/output"):
            outcome(payload)
        with pytest.raises(OSError, match="Input/output"):
            outcome(on_disk(files[suffix]), 3, 0.5)
    assert outcome(payload, 3, 0.5) == good


def test_a_signal_is_not_taken_for_the_end_of_the_file(files, monkeypatch):
    def interrupted(*arguments, read=os.preadv):
        monkeypatch.setattr(os, "preadv", read)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return read(*arguments)

    blocks = Recording(on_disk(files["wav"])).blocks()
    next(blocks)
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012 - the signal may come at once
        monkeypatch.setattr(os, "preadv", interrupted)
        list(blocks)


def test_a_file_that_changes_between_spans(files, tmp_path):
    payload = on_disk(tmp_path / "a.mp3", files["mp3"].read_bytes())
    outcome(payload, 0, 0.1)
    (tmp_path / "a.mp3").write_bytes(b"other")
    with pytest.raises(PassingReject, match="source_changed"):
        decode_audio(replace(payload, span=Span(0, 0.1)))


def test_a_file_too_long_to_hold_is_a_reject_and_still_has_spans(tmp_path, monkeypatch):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", RATE, 1) as sound:
        sound.truncate(3600 * RATE)
    monkeypatch.setattr(opening, "BLOCK_VALUES", 1 << 18)
    monkeypatch.setattr(decoding, "LONG_SAMPLES", 1 << 20)
    payload = on_disk(tmp_path / "a.wav")
    assert capped(lambda: (outcome(payload), outcome(payload, 3000, 1)), megabytes=30) == ("too_long", bytes(4 * RATE))


@pytest.mark.parametrize("suffix", VIDEOS)
def test_the_sound_of_a_video(files, suffix):
    payload = on_disk(files[suffix])
    assert [each.holds(files[suffix].name) for each in (AUDIO, AUDIO.for_cutting)] == [False, True]
    assert RECORDINGS.exact_seconds(payload) == pytest.approx(SECONDS, abs=0.15)
    assert estimate_seconds(io.BytesIO(files[suffix].read_bytes())) == pytest.approx(SECONDS, abs=1.1)
    assert decode_audio(payload).samples.std() > 0.15


def test_a_video_with_no_sound_has_only_a_length(tmp_path):
    payload = on_disk(write_lossless(tmp_path / "a.mkv", noise_frames(12), fps=10))
    with pytest.raises(Reject, match="has no audio stream"):
        Recording(payload)
    lengths = [VISUAL.exact_seconds(replace(payload, span=span)) for span in (None, Span(1, 5), Span(0.2, 0.5))]
    assert lengths == pytest.approx([1.2, 0.2, 0.5])
    assert VISUAL.exact_seconds(Payload(b"\x89PNG")) == 0


def test_a_file_may_be_longer_than_a_clip(tmp_path):
    def lasting(hours):
        with soundfile.SoundFile(tmp_path / "a.wav", "w", 1000, 1) as sound:
            sound.truncate(hours * 3600 * 1000)
        return on_disk(tmp_path / "a.wav")

    assert (Recording(lasting(10)).seconds, outcome(lasting(10))) == (10 * 3600, "too_long")
    with pytest.raises(Reject, match="over 24 hours"):
        Recording(lasting(25))
