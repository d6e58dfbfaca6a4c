"""Made-up speech corpora, and recipes for them."""

import json
import struct
import time

import pyarrow as pa
import pyarrow.parquet as pq

from prebake.store.digests import SETTLED_AFTER_NS

RATE = 22_050
FILES_PER_FOLDER = 1000
TRANSCRIPT = "number {} of a long series of sentences that were each read aloud in about ten seconds by one speaker"


def wav(data):
    """16-bit mono. `soundfile` would take minutes over a million files."""
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16)
    return struct.pack("<4sI4s24s4sI", b"RIFF", 36 + len(data), b"WAVE", form, b"data", len(data)) + data


def add_clips(root, numbers, sound=lambda number: bytes(64)):
    """Files with distinct bytes under `clips`, each with a transcript and a speaker in its metadata.csv."""
    (clips := root / "clips").mkdir(parents=True, exist_ok=True)
    with (clips / "metadata.csv").open("a") as table:
        table.write("" if table.tell() else "file_name,text,speaker\n")
        for number in numbers:
            speaker = f"speaker-{number // FILES_PER_FOLDER:04d}"
            if number % FILES_PER_FOLDER == 0:
                (clips / speaker).mkdir()
            (clips / f"{speaker}/{number:08d}.wav").write_bytes(wav(number.to_bytes(4) + sound(number)))
            table.write(f"{speaker}/{number:08d}.wav,{TRANSCRIPT.format(number)},{speaker}\n")


def add_shards(root, numbers):
    """Parquet files under `clips`, each with a folder's worth of samples."""
    (clips := root / "clips").mkdir(parents=True, exist_ok=True)
    for shard in numbers:
        rows = [
            {
                "audio": {"bytes": wav(number.to_bytes(4) + bytes(64)), "path": f"{number:08d}.wav"},
                "text": TRANSCRIPT.format(number),
                "speaker": f"speaker-{shard:04d}",
            }
            for number in range(shard * FILES_PER_FOLDER, (shard + 1) * FILES_PER_FOLDER)
        ]
        pq.write_table(pa.Table.from_pylist(rows), clips / f"{shard:05d}.parquet")


def let_settle():
    """prebake remembers nothing about a file that has only just been written."""
    time.sleep(SETTLED_AFTER_NS / 1e9)


def write_recipe(root, path=None, **options):
    recipe = {
        "name": "scale",
        "sources": [{"path": str(root / "clips")}],
        "features": [{"kind": "no_op", **options}],
        "publish": [{"path": str(root / "out")}],
    }
    (path := path or root / "recipe.yaml").write_text(json.dumps(recipe))
    return path
