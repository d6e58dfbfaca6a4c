"""What people run today. Each is a process of its own, which leaves `<clip>.npy` files and the times of its work."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from benchmarks.models.corpus import read_at, resampled

from prebake.doctor import stock

BATCH = 32


def plain_loop(model: stock.Stock, clips: Path, out: Path) -> Callable[[], None]:
    def work() -> None:
        for path in sorted(clips.iterdir()):
            np.save(out / path.stem, model.encode([read_at(path, model.rate)])[0])

    return work


def with_lhotse(model: stock.Stock, clips: Path, out: Path) -> Callable[[], None]:
    from lhotse import CutSet, NumpyFilesWriter, RecordingSet

    def work() -> None:
        cuts = CutSet.from_manifests(RecordingSet.from_dir(clips, "*.wav"))
        with NumpyFilesWriter(out) as arrays, CutSet.open_writer(out / "cuts.jsonl.gz") as manifest:
            for cut in cuts:
                [output] = model.encode([resampled(cut.load_audio()[0], cut.sampling_rate, model.rate)])
                cut.output = arrays.store_array(cut.recording_id, output)
                manifest.write(cut)

    return work


def padded_batches(model: stock.Stock, clips: Path, out: Path) -> Callable[[], None]:
    from datasets import Dataset

    def encode(paths: list[str]) -> dict[str, list[int]]:
        outputs = model.encode([read_at(Path(path), model.rate) for path in paths])
        for path, output in zip(paths, outputs, strict=True):
            np.save(out / Path(path).stem, output)
        return {"encoded_len": [len(output) for output in outputs]}

    def work() -> None:
        table = Dataset.from_dict({"path": sorted(map(str, clips.iterdir()))})
        # Given a fingerprint, or `map` would pickle the model to make one.
        table.map(encode, input_columns="path", batched=True, batch_size=BATCH, new_fingerprint="encoded")

    return work


PEERS = {"loop": plain_loop, "lhotse": with_lhotse, "padded": padded_batches}

if __name__ == "__main__":
    peer, name, path, device, clips, out = sys.argv[1:]
    work = PEERS[peer](stock.load(name, path, device), Path(clips), Path(out))
    started = time.time()
    work()
    Path(out, "worked.json").write_text(json.dumps([started, time.time()]))
