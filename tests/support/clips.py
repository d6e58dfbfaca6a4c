"""Tiny lossless videos whose every pixel is known."""

import av
import numpy as np


def noise_frames(count, width=16, height=12, seed=0):
    """[T, H, W, 3]"""
    return np.random.default_rng(seed).integers(0, 256, (count, height, width, 3), np.uint8)


def write_lossless(path, frames, fps=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", format="matroska") as file:
        stream = file.add_stream("ffv1", fps, width=frames.shape[2], height=frames.shape[1], pix_fmt="bgr0")
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())
    return path
