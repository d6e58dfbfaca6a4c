"""`frames` against the plain way to the same output: decode it all, resize in float32 with torch, save with Pillow.

    python benchmarks/frames.py VIDEO... [--resolution 480]

Every frame is kept, so stopping early earns nothing. prebake's time is a whole `prebake run`, from starting Python to
publishing, with its decoder processes. The plain way's leaves out its imports and writes no file.
"""

import argparse
import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import torch
import yaml
from PIL import Image

from prebake.media.sizes import Size, bucket_size, centre_crop, nearest_aspect

TARGET = 2.0


def plain(path, resolution):
    with av.open(path) as file:
        clip = np.stack([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])
    source = Size(clip.shape[2], clip.shape[1])
    width, height = target = bucket_size(resolution, nearest_aspect(source))
    scaled, left, top = centre_crop(source, target)
    pixels = torch.from_numpy(clip).permute(0, 3, 1, 2).float()
    pixels = torch.nn.functional.interpolate(pixels, scaled.turned, mode="bilinear", antialias=True)
    pngs = []
    for frame in pixels[..., top : top + height, left : left + width].round().byte().permute(0, 2, 3, 1).numpy():
        Image.fromarray(frame).save(png := io.BytesIO(), "PNG")
        pngs.append(png.getvalue())
    return pngs


def with_prebake(folder, resolution):
    feature = {"kind": "frames", "resolution": resolution, "max_frames": 100_000}
    recipe = {"name": "speed", "sources": [{"path": "clips"}], "features": [feature], "publish": [{"path": "out"}]}
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    subprocess.run([sys.executable, "-m", "prebake", "run", folder / "recipe.yaml"], check=True, capture_output=True)


def timed(work):
    """Its result, then wall and CPU seconds, with those of child processes."""
    before = np.array([time.perf_counter(), sum(os.times()[:4])])
    return work(), np.array([time.perf_counter(), sum(os.times()[:4])]) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("videos", nargs="+", type=Path, help="upright, with square pixels, and of distinct names")
    parser.add_argument("--resolution", default="480")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (clips := Path(name) / "clips").mkdir()
        for video in options.videos:
            shutil.copy(video, clips)
        expected, theirs = timed(lambda: {f"clips/{v.name}": plain(v, options.resolution) for v in options.videos})
        _, ours = timed(lambda: with_prebake(Path(name), options.resolution))
        rows = pq.read_table(Path(name) / "out/latest/data", columns=["id", "frames"]).to_pylist()
    pairs = [(a["bytes"], b) for row in rows for a, b in zip(row["frames"], expected[row["id"]], strict=True)]
    gaps = (np.abs(np.subtract(*(np.asarray(Image.open(io.BytesIO(png)), np.int16) for png in pair))) for pair in pairs)
    largest, share = np.array([(gap.max(), gap.astype(bool).mean()) for gap in gaps]).T
    sizes = np.array([list(map(len, pair)) for pair in pairs]).sum(axis=0)
    print(f"{len(pairs)} frames; {share.mean():.4%} of values differ, by at most {largest.max():.0f} of 255")
    print(f"PNG bytes: {sizes[0] / sizes[1]:.2f} times Pillow's")
    for clock, slow, fast in zip(["wall", "CPU"], theirs, ours, strict=True):
        print(f"{clock}: plain {slow:.1f} s, prebake {fast:.1f} s: {slow / fast:.1f} times as fast (target {TARGET})")
    return int(min(theirs / ours) < TARGET or largest.max() > 1)


if __name__ == "__main__":
    sys.exit(main())
