"""Images and videos made for a test, and how other programs render them."""

import io
import shutil
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image


def picture(seed=0, width=32, height=24):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def saved(image, format="PNG", **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def frames_of(row, column="frames"):
    """[T, H, W, 3]"""
    return np.stack([Image.open(io.BytesIO(frame["bytes"])) for frame in row[column]])


def gap(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    return np.abs(np.asarray(ours, np.float32) - np.asarray(theirs, np.float32))


def ffmpeg(*arguments):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    return subprocess.check_output(["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, arguments)])


def pattern(path, *options, frames=30, rate=10):
    """FFmpeg's moving test card, 64×48."""
    ffmpeg("-f", "lavfi", "-i", f"testsrc2=size=64x48:rate={rate}", "-frames:v", frames, *options, path)
    return path


def rendered(path, *options):
    """Each frame of the first video stream once, as the `ffmpeg` program shows it: [T, H, W, 3]."""
    output = ["-vsync", "passthrough", "-pix_fmt", "rgb24", "-c:v", "ppm", "-f", "image2pipe", "-"]
    data = ffmpeg("-i", path, "-map", "0:v:0", *options, *output)
    header = data[: data.index(b"\n255\n") + 5]
    width, height = map(int, header.split()[1:3])
    frames = np.frombuffer(data, np.uint8).reshape(-1, len(header) + width * height * 3)
    return frames[:, len(header) :].reshape(-1, height, width, 3)


def interpolated(frames, width, height):
    """[T, H, W, 3] through torch, in float32."""
    pixels = torch.tensor(np.array(frames)).permute(0, 3, 1, 2).float()
    resized = torch.nn.functional.interpolate(pixels, (height, width), mode="bilinear", antialias=True)
    return resized.permute(0, 2, 3, 1).numpy()
