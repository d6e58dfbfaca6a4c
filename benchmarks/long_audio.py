"""Memory and processor time to stream a long stereo file, and then to decode its spans as precompute does.

    .venv/bin/python benchmarks/long_audio.py [--hours 0.5 6] [--formats wav flac mp3 opus]

It needs `ffmpeg`, and room for one file: 4 GB for six hours of WAV. No model runs.
"""

import argparse
import hashlib
import multiprocessing
import resource
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from fractions import Fraction
from itertools import cycle
from pathlib import Path

import av

from prebake.media.audio import decode_audio
from prebake.media.payload import Span
from prebake.media.recording import Recording
from prebake.sources.location import Location, digest_of_span
from prebake.sources.payload_reader import PayloadReader
from prebake.store.digests import digest_of_stream

RATE = 48_000
EVERY, SPAN_SECONDS = 10, 8
THREADS = 8
OPUS_FRAME = 960


def make(folder: Path, suffix: str, hours: float) -> Path:
    """A minute of noise, repeated. FLAC numbers its frames, so it alone is encoded in full."""
    minute, path = folder / f"minute.{suffix}", folder / f"long.{suffix}"
    ffmpeg = ["ffmpeg", "-nostdin", "-y", "-v", "error"]
    noise = ["-f", "lavfi", "-i", f"anoisesrc=d=60:a=0.01:r={RATE}", "-ac", "2"]
    subprocess.run([*ffmpeg, *noise, *["-sample_fmt", "s16"] * (suffix == "flac"), minute], check=True)
    if suffix == "opus":
        repeat_packets(minute, path, hours * 3600)
        return path
    codec = ["-compression_level", "0"] if suffix == "flac" else ["-c", "copy"]
    subprocess.run([*ffmpeg, "-stream_loop", "-1", "-i", minute, "-t", str(hours * 3600), *codec, path], check=True)
    return path


def repeat_packets(minute: Path, path: Path, seconds: float) -> None:
    """ffmpeg's own loop leaves a gap in the times at each turn, which libsndfile takes for damage."""
    with av.open(minute) as source, av.open(path, "w") as target:
        stream = target.add_stream_from_template(source.streams.audio[0])
        packets = [bytes(each) for each in source.demux() if each.duration == OPUS_FRAME]
        for start, data in zip(range(0, int(seconds * RATE), OPUS_FRAME), cycle(packets)):
            packet = av.Packet(data)
            packet.stream, packet.time_base = stream, Fraction(1, RATE)
            packet.pts, packet.dts, packet.duration = start, start, OPUS_FRAME
            target.mux(packet)


def measure(path: Path) -> str:
    with path.open("rb") as file:
        digest = digest_of_stream(file)
    began = time.process_time()
    recording = Recording(PayloadReader().read(Location(str(path)), digest))
    streamed, position = hashlib.sha256(), 0
    for block in recording.blocks():
        for start in range(-(position % (EVERY * RATE)), len(block), EVERY * RATE):
            if position + start + EVERY * RATE <= int(recording.seconds * RATE):
                streamed.update(block[max(start, 0) : max(start + SPAN_SECONDS * RATE, 0)])
        position += len(block)
    halfway, reader, in_spans = time.process_time(), PayloadReader(), hashlib.sha256()

    def decode(offset: int) -> bytes:
        span = Span(offset, SPAN_SECONDS)
        payload = reader.read(Location(str(path), span=span), digest_of_span(digest, span))
        return decode_audio(payload).samples.tobytes()

    offsets = range(0, int(recording.seconds) - EVERY + 1, EVERY)
    with ThreadPoolExecutor(THREADS) as pool:
        for window in range(0, len(offsets), 4 * THREADS):
            for samples in pool.map(decode, offsets[window : window + 4 * THREADS]):
                in_spans.update(samples)
    hours, megabytes = recording.seconds / 3600, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    return (
        f"{path.suffix:6}{hours:5.2f} h  stream {(halfway - began) / hours:5.1f} s/h  "
        f"spans {(time.process_time() - halfway) / hours:5.1f} s/h  peak {megabytes} MB  "
        f"same samples: {streamed.digest() == in_spans.digest()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, nargs="+", default=[0.5, 6])
    parser.add_argument("--formats", nargs="+", default=["wav", "flac", "mp3", "opus"])
    options = parser.parse_args()
    for suffix in options.formats:
        for hours in options.hours:
            fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            with tempfile.TemporaryDirectory() as folder, fresh:
                print(fresh.submit(measure, make(Path(folder), suffix, hours)).result(), flush=True)


if __name__ == "__main__":
    main()
