"""Cameras in one convention: camera to world, x right, y down, z forward, and pixel centres at halves."""

from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from prebake.errors import Reject
from prebake.media.resize import Pixels, cover
from prebake.media.sizes import Size

Floats = NDArray[np.float64]

_LAST_ROW = (0, 0, 0, 1)
_FLATTEST = 1e-6  # the least ratio of a rotation's singular values
_SMALLEST, _LARGEST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)  # training is in float32


class Window(NamedTuple):
    """The largest centred part of a picture that has the target's shape. It is cut out first, then resized."""

    left: int
    top: int
    size: Size
    target: Size

    @classmethod
    def of(cls, source: Size, target: Size) -> Self:
        ratio = min(Fraction(source.width, target.width), Fraction(source.height, target.height))
        size = Size(*(max(int(side * ratio), 1) for side in target))
        return cls(round((source.width - size.width) / 2), round((source.height - size.height) / 2), size, target)

    def colour(self, pixels: Pixels) -> Pixels:
        part = pixels[self.top : self.top + self.size.height, self.left : self.left + self.size.width]
        return cover(part, self.target, shown=self.target)

    def depth(self, depth: NDArray[Any]) -> NDArray[np.float32]:
        """Nearest, because a blend of two depths lies on neither surface. 0 stands for unknown."""
        rows = self.top + np.arange(self.target.height) * self.size.height // self.target.height
        columns = self.left + np.arange(self.target.width) * self.size.width // self.target.width
        taken = depth[np.ix_(rows, columns)].astype(np.float32)
        return np.where(np.isfinite(taken) & (taken > 0), taken, np.float32(0))

    def intrinsics(self, before: Floats) -> Floats:
        """fx, fy, cx and cy."""
        scale = np.tile(np.divide(self.target, self.size), 2)
        after: Floats = (before - (0, 0, self.left, self.top)) * scale
        return after


def checked_poses(poses: Floats) -> Floats:
    """[F, 4, 4], from that or [F, 3, 4]."""
    if poses.shape[1:] not in ((3, 4), (4, 4)) or not len(poses):
        raise Reject("bad_camera", f"the poses have the shape {list(poses.shape)}, and must be [frames, 4, 4]")
    if poses.shape[1] == 3:
        poses = np.concatenate([poses, np.broadcast_to(_LAST_ROW, (len(poses), 1, 4))], axis=1)
    _require(np.abs(poses) <= _LARGEST, "pose is not finite")
    spread = np.linalg.svd(poses[:, :3, :3], compute_uv=False)
    _require(spread[:, -1] > np.maximum(_FLATTEST * spread[:, 0], _SMALLEST), "pose is singular")
    _require(np.isclose(poses[:, 3], _LAST_ROW, atol=1e-4), "pose does not end in the row 0, 0, 0, 1")
    return poses


def checked_intrinsics(intrinsics: Floats) -> Floats:
    if intrinsics.shape[1:] != (4,):
        raise Reject("bad_camera", f"the intrinsics have the shape {list(intrinsics.shape)}, and must be [frames, 4]")
    _require(np.abs(intrinsics) <= _LARGEST, "intrinsics are not finite")
    _require(intrinsics[:, :2] >= _SMALLEST, "focal length is not positive")
    return intrinsics


def inverted(poses: Floats) -> Floats:
    try:
        inverses = np.linalg.inv(poses).astype(np.float64)
    except np.linalg.LinAlgError:
        raise Reject("bad_camera", "a pose is singular") from None
    _require(np.abs(inverses) <= _LARGEST, "pose has no finite inverse")
    return inverses


def from_opengl(poses: Floats) -> Floats:
    """There, a camera's y points up and its z backwards."""
    return poses * (1, -1, -1, 1) + 0.0  # the sum clears negative zeros


def _require(holds: NDArray[np.bool_], fault: str) -> None:
    if not holds.all():
        raise Reject("bad_camera", f"frame {np.argwhere(~holds)[0][0]}'s {fault}")
