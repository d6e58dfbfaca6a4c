"""A view's files to what a row holds: frames at one size, with the cameras and depth that go with them."""

import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prebake.errors import Reject
from prebake.media.clip import THREADS, check_row_size
from prebake.media.payload import Payload
from prebake.media.png import encode_png
from prebake.media.resize import Pixels, size_of
from prebake.media.sizes import Size
from prebake.media.views.cameras import Window, checked_intrinsics
from prebake.media.views.capture import read_capture, shots_of
from prebake.media.views.colmap import colmap_frames
from prebake.media.views.depth import read_depths
from prebake.media.views.files import read_whole
from prebake.media.views.lyra import read_lyra
from prebake.media.views.realestate import read_realestate
from prebake.media.views.saved_tensor import MAX_TENSOR_BYTES, load_tensor
from prebake.media.views.shots import Shots

SAVED_STEP = 8  # of Cosmos's VAE, in time and in space, which made Lyra's latent files
_MOST_CHANNELS = 256


@dataclass(frozen=True)
class Viewing:
    size: Size
    max_frames: int | None = None
    frame_step: int = 1  # the number of frames is cut to one more than a multiple of this
    world_to_camera: bool = False
    saved_latents: bool = True


class SavedLatents(NamedTuple):
    values: bytes = b""  # float16
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class View:
    """Arrays are bytes, which is how they leave the decoder's process."""

    frames: list[bytes]  # PNG
    poses: bytes  # float64 [F, 16]
    intrinsics: bytes  # float32 [F, 4]
    depths: list[bytes]  # the zlib of float32 [H, W]
    latents: SavedLatents
    original: Size  # of the first frame
    original_frames: int


def make_view(payload: Payload, viewing: Viewing) -> View:
    poses, shots = _read(payload, viewing)
    length = min(len(poses), viewing.max_frames or len(poses))
    length -= (length - 1) % viewing.frame_step
    check_row_size(length, viewing.size, 4 if "depth" in payload.companions else 3, "`width` and `height`")
    sizes, intrinsics = [], []

    def framed() -> Iterable[tuple[Window, Pixels]]:
        for number, shot in enumerate(shots):
            if number < length:
                sizes.append(size_of(shot.pixels))
                window = Window.of(sizes[-1], viewing.size)
                intrinsics.append(window.intrinsics(shot.intrinsics))
                yield window, shot.pixels

    frames = _in_threads(_pack_colour, framed())
    depths, latents = [], SavedLatents()
    if archive := payload.companions.get("depth"):
        maps = read_depths(archive, len(poses), sizes)
        depths = _in_threads(_pack_depth, ((Window.of(Size(*each.shape[::-1]), viewing.size), each) for each in maps))
    as_encoded = length == len(poses) and set(sizes) == {viewing.size}
    if viewing.saved_latents and as_encoded and (saved := payload.companions.get("latent")):
        latents = _saved_latents(saved, length, viewing.size)
    cameras = poses[:length].tobytes(), checked_intrinsics(np.array(intrinsics)).astype(np.float32).tobytes()
    return View(frames, *cameras, depths, latents, sizes[0], len(poses))


def _read(payload: Payload, viewing: Viewing) -> Shots:
    wanted = viewing.max_frames or sys.maxsize
    if "pose" in payload.companions:
        return read_lyra(payload, wanted, viewing.world_to_camera)
    if "cameras" in payload.companions:
        return shots_of(colmap_frames(payload), payload, wanted)
    return (read_realestate if "video" in payload.companions else read_capture)(payload, wanted)


def _pack_colour(window: Window, pixels: Pixels) -> bytes:
    return encode_png(window.colour(pixels))


def _pack_depth(window: Window, depth: NDArray[Any]) -> bytes:
    return zlib.compress(window.depth(depth).astype("<f4", copy=False).tobytes(), 1)


def _in_threads(pack: Callable[[Window, Any], bytes], pictures: Iterable[tuple[Window, Any]]) -> list[bytes]:
    """Beside the decoder, which is kept from running far ahead."""
    packed, waiting = [], deque[Future[bytes]]()
    with ThreadPoolExecutor(THREADS) as pool:
        for window, picture in pictures:
            waiting.append(pool.submit(pack, window, picture))
            if len(waiting) > THREADS:
                packed.append(waiting.popleft().result())
    return packed + [each.result() for each in waiting]


def _saved_latents(payload: Payload, frames: int, size: Size) -> SavedLatents:
    tensor = load_tensor(read_whole(payload, "the latent file", MAX_TENSOR_BYTES))
    latents = tensor[0] if tensor.ndim == 5 and len(tensor) == 1 else tensor
    expected = ((frames - 1) / SAVED_STEP + 1, size.height / SAVED_STEP, size.width / SAVED_STEP)
    if latents.shape[1:] != expected or not 0 < len(latents) <= _MOST_CHANNELS:
        raise Reject(
            "bad_latents",
            f"the latents have the shape {list(tensor.shape)}, and {frames} frames of {size.width}×{size.height} "
            f"give [1, channels, {', '.join(f'{side:g}' for side in expected)}]",
        )
    with np.errstate(over="ignore"):
        halves = latents.astype(np.float16)
    if not np.isfinite(halves).all():
        raise Reject("non_finite", "the latents are not finite in float16")
    return SavedLatents(halves.tobytes(), halves.shape)
