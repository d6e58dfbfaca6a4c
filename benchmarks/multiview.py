"""Multi-view items at 320×176: from a release, against decoding and resizing 1280×720 MP4s for each item.

    python benchmarks/multiview.py [VIDEO]

It writes one scene in Lyra's folders, as H.264, and bakes it through the pipeline. The scene is a pan over the first
frame of VIDEO, or over a seeded texture. All readers are `MultiviewDataset` and draw the same items, so only the
source of pixels differs. They are warm, on one thread, and take turns. The MP4 readers stop at the last frame that they
need, and resize only those that they need: one with the release's filter, and one with FFmpeg's cheaper scaler.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
import torch
import yaml
from PIL import Image

from prebake.media.resize import cover
from prebake.media.sizes import Size
from prebake.read import MultiviewDataset, MultiviewOptions, load_media
from prebake.read.multiview.views import Views

TARGET = 2.0
SOURCE, BAKED = Size(1280, 720), Size(320, 176)
FRAMES = 121
PAN = 4  # pixels a frame
CLOCKS = {"wall": time.perf_counter, "CPU": time.process_time}


def backdrop(video):
    size = (SOURCE.width + PAN * FRAMES, SOURCE.height)
    if video:
        return np.array(load_media(video, max_frames=1).image().resize(size))
    random = np.random.default_rng(0)
    layers = [Image.fromarray(random.integers(256, size=(n, 2 * n, 3), dtype=np.uint8)) for n in (4, 16, 64, 256)]
    return np.average([layer.resize(size) for layer in layers], axis=0, weights=[8, 4, 2, 1]).astype(np.uint8)


def write_scene(view, picture):
    poses = np.tile(np.eye(4), (FRAMES, 1, 1))
    poses[:, 0, 3] = np.arange(FRAMES) / 100
    for name, data in [("pose", poses), ("intrinsics", np.tile([1000.0, 1000, 640, 360], (FRAMES, 1)))]:
        (view / name).mkdir(parents=True)
        np.savez(view / name / "pan.npz", inds=np.arange(FRAMES), data=data)
    (view / "rgb").mkdir()
    with av.open(view / "rgb" / "pan.mp4", "w") as container:
        stream = container.add_stream("libx264", 24, {"preset": "veryfast"}, width=SOURCE.width, height=SOURCE.height)
        for left in range(0, PAN * FRAMES, PAN):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture[:, left : left + SOURCE.width].copy())))
        container.mux(stream.encode())
    return view / "rgb" / "pan.mp4"


def bake(folder):
    recipe = {
        "name": "benchmark",
        "sources": [{"path": "scenes"}],
        "features": [{"kind": "multiview", "height": BAKED.height, "width": BAKED.width}],
        "publish": [{"path": "out"}],
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    command = [sys.executable, "-m", "prebake", "run", folder / "recipe.yaml", "--workspace", folder / "workspace"]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return folder / "out"


def same_filter(frame):
    return cover(frame.to_ndarray(format="rgb24", threads=1), BAKED)


def ffmpeg_scaler(frame):
    height = BAKED.width * SOURCE.height // SOURCE.width
    top = (height - BAKED.height) // 2
    return frame.to_ndarray(width=BAKED.width, height=height, format="rgb24", threads=1)[top : top + BAKED.height]


def decode(video, frames, resize):
    pictures = {}
    with av.open(video) as container:
        container.streams.video[0].thread_count = 1
        for number, frame in zip(range(max(frames) + 1), container.decode(video=0), strict=False):
            if number in frames:
                pictures[number] = torch.from_numpy(resize(frame)).permute(2, 0, 1)
    return pictures


def now():
    return np.array([clock() for clock in CLOCKS.values()])


def compare(release, video, inputs, items):
    options = MultiviewOptions(
        num_input_views=inputs, num_views=2 * inputs, repeats=items, subsample_data_train_val=False
    )
    dataset = MultiviewDataset(release, options)

    def from_mp4(resize, position):
        with patch.object(Views, "pictures", lambda _views, _view, _name, frames: decode(video, frames, resize)):
            return dataset[position]

    rivals = {"same filter": partial(from_mp4, same_filter), "FFmpeg's scaler": partial(from_mp4, ffmpeg_scaler)}
    for rival in rivals.values():  # warms all, and shows that they do the same job, to a few levels
        assert (dataset[0]["images_output"] - rival(0)["images_output"]).abs().mean() < 3 / 255

    readers = [dataset.__getitem__, *rivals.values()]
    spent = np.zeros((len(readers), len(CLOCKS)))
    for position in range(items):
        for reader in np.roll(range(len(readers)), position):
            started = now()
            readers[reader](position)
            spent[reader] += now() - started

    print(f"{inputs} inputs and {inputs} targets, in items/s (target: {TARGET:g} times)")
    for clock, (ours, *theirs) in zip(CLOCKS, items / spent.T, strict=True):
        others = (
            f"MP4, {name} {rate:.1f} ({ours / rate:.2f} times)" for name, rate in zip(rivals, theirs, strict=True)
        )
        print(f"{clock:>6} time: release {ours:.1f}; {'; '.join(others)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", nargs="?", type=Path, help="or an image")
    parser.add_argument("--items", type=int, default=6, help="for each reader and size of item")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        video = write_scene(Path(scratch) / "scenes" / "0", backdrop(arguments.video))
        release = bake(Path(scratch))
        for inputs in (17, 49):  # Lyra's two stages at this size
            compare(release, video, inputs, arguments.items)
