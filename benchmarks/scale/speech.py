"""Hours of compressed speech in seconds: the demo's sentences are encoded once, and each copy gets its own title."""

import io
import tarfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
import soxr
from benchmarks.scale.corpus import TRANSCRIPT

DEMO = Path(__file__).parents[2] / "recipes" / "demo"
LENGTHS = np.linspace(1, 20, 11)
CLIPS_PER_FILE, ROWS_PER_GROUP = 250, 100
TITLE = "untitled"
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Codec(NamedTuple):
    name: str
    form: str
    subtype: str
    rate: int
    hours: float  # which take about as long to decode as the others'


class Encoded(NamedTuple):
    name: str
    seconds: float
    untitled: bytes
    number: int

    @property
    def data(self):
        data = self.untitled.replace(TITLE.encode(), b"%08d" % self.number)
        return _with_checksum(data) if data.startswith(b"OggS") else data

    @property
    def text(self):
        return TRANSCRIPT.format(self.number)


CODECS = [
    Codec("FLAC", "FLAC", "PCM_16", 44_100, hours=6),
    Codec("MP3", "MP3", "MPEG_LAYER_III", 48_000, hours=6),
    Codec("Opus", "OGG", "OPUS", 48_000, hours=1.3),
]


def speech(codec, hours):
    """Mono clips of 1 to 20 s."""
    sentences = [soxr.resample(*soundfile.read(path), codec.rate) for path in sorted(DEMO.glob("*.wav"))]
    talk = np.resize(np.concatenate(sentences), round(LENGTHS.max() * codec.rate))
    talk = 0.8 * talk + np.random.default_rng(0).normal(0, 0.001, len(talk))  # a room, up to the highest frequencies
    files = [_encode(talk[: round(seconds * codec.rate)], codec) for seconds in LENGTHS]
    drawn = np.random.default_rng(0).integers(len(LENGTHS), size=max(round(hours * 3600 / LENGTHS.mean()), 3))
    return [Encoded(f"{n:08d}.{codec.name.lower()}", LENGTHS[each], files[each], n) for n, each in enumerate(drawn)]


def _encode(samples, codec):
    with soundfile.SoundFile(file := io.BytesIO(), "w", codec.rate, 1, codec.subtype, format=codec.form) as sound:
        sound.title = TITLE
        sound.write(samples)
    return file.getvalue()


def _with_checksum(ogg):
    """Of the second page, which has the title. Ogg's CRC is zlib's with the bits in the other order."""
    start = ogg.index(b"OggS", 4)
    page = ogg[start : start + 22] + bytes(4) + ogg[start + 26 : ogg.index(b"OggS", start + 4)]
    checksum = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return ogg[: start + 22] + checksum.to_bytes(4).translate(_MIRRORED) + ogg[start + 26 :]


def write_loose(folder, clips):
    for clip in clips:
        (folder / clip.name).write_bytes(clip.data)
    (folder / "metadata.csv").write_text("file_name,text\n" + "".join(f"{clip.name},{clip.text}\n" for clip in clips))


def write_parquet(folder, clips):
    for number, some in _in_files(clips):
        rows = [{"audio": {"bytes": clip.data, "path": clip.name}, "text": clip.text} for clip in some]
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{number:05d}.parquet", row_group_size=ROWS_PER_GROUP)


def write_tars(folder, clips):
    for number, some in _in_files(clips):
        with tarfile.open(folder / f"{number:05d}.tar", "w") as tar:
            for clip in some:
                for name, data in {clip.name: clip.data, f"{clip.number:08d}.txt": clip.text.encode()}.items():
                    member = tarfile.TarInfo(name)
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))


def _in_files(clips):
    return enumerate(clips[start : start + CLIPS_PER_FILE] for start in range(0, len(clips), CLIPS_PER_FILE))


LAYOUTS = {"loose": write_loose, "in Parquet": write_parquet, "in tars": write_tars}
