"""Peak memory while one shard, and then merge, handle twenty 121-frame 1280×704 clips. Linux only.

    python benchmarks/frames_memory.py [--clips 20]

The clips show noise, the worst case: PNG cannot shrink it, so each row is over 300 MB, and a run needs 14 GB of disk.
The figure is the resident memory of the stage and its decoder processes together, sampled every 10 ms.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import yaml

TARGET_BYTES = 2e9
PREBAKE = [sys.executable, "-m", "prebake"]


def write_clips(folder, count):
    folder.mkdir()
    picture = np.random.default_rng(0).integers(0, 256, (704, 1280, 3), np.uint8)
    with av.open(first := folder / "00.mp4", "w") as file:
        options = {"preset": "ultrafast", "qp": "0"}
        stream = file.add_stream("libx264rgb", 24, options, width=1280, height=704, pix_fmt="rgb24")
        for _ in range(121):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        file.mux(stream.encode())
    for number in range(1, count):  # an empty box gives each copy a digest of its own
        (folder / f"{number:02d}.mp4").write_bytes(first.read_bytes() + b"\0\0\0\x0cfree" + number.to_bytes(4))


def resident_bytes(pid):
    total = 0
    with suppress(OSError):  # it has just ended
        total = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(resident_bytes, children.read_text().split()))
    return total


def peak_bytes(*arguments):
    peak = 0
    with subprocess.Popen([*PREBAKE, *arguments], stdout=subprocess.DEVNULL) as stage:
        while stage.poll() is None:
            peak = max(peak, resident_bytes(stage.pid))
            time.sleep(0.01)
    if stage.returncode:
        sys.exit(stage.returncode)
    return peak


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clips", type=int, default=20)
    count = parser.parse_args().clips
    with tempfile.TemporaryDirectory() as name:
        write_clips(Path(name) / "clips", count)
        feature = {"kind": "frames", "resolution": 704, "max_frames": 121}
        recipe = Path(name) / "recipe.yaml"
        recipe.write_text(yaml.safe_dump({"name": "memory", "sources": [{"path": "clips"}], "features": [feature]}))
        run = json.loads(subprocess.check_output([*PREBAKE, "download", recipe, "--shards", "1"]))["run"]
        peaks = {stage: peak_bytes(stage, run) for stage in ("precompute", "merge")}
        written = sum(part.stat().st_size for part in Path(run).glob("release/data/*"))
    print(f"{count} rows of {written / count / 1e6:.0f} MB")
    for stage, peak in peaks.items():
        print(f"{stage}: peak {peak / 1e9:.2f} GB (target: under {TARGET_BYTES / 1e9:.0f})")
    return int(max(peaks.values()) >= TARGET_BYTES)


if __name__ == "__main__":
    sys.exit(main())
