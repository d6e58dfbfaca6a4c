"""Poses and rays. A pose is camera-to-world, with OpenCV's axes."""

import torch
from torch import Tensor


def place_cameras(inputs: Tensor, targets: Tensor, relative: bool, scale: float) -> tuple[Tensor, Tensor]:
    """The inputs' poses and the targets' `cam_view`. In float64 until the end: a world's origin can be far away."""
    poses = torch.cat([inputs, targets]).double()
    if relative:
        poses = torch.linalg.inv(poses[0]) @ poses
    poses[:, :3, 3] *= scale
    cam_view = torch.linalg.inv(poses[len(inputs) :]).mT
    return poses[: len(inputs)].float(), cam_view.float().contiguous()


def plucker_rays(
    c2w: Tensor, intrinsics: Tensor, height: int, width: int, *, downsample: int = 1
) -> tuple[Tensor, Tensor, Tensor]:
    """The ray through each pixel's centre, for poses [..., 4, 4] and their fx, fy, cx, cy [..., 4].

    Gives the Plücker embedding [..., 6, H, W], as o × d then d, and the origins and unit directions [..., 3, H, W].
    `downsample` divides the grid of those last two. All are float32, under autocast too, on the poses' device.
    """
    if c2w.shape[-2:] != (4, 4) or intrinsics.shape != (*c2w.shape[:-2], 4):
        raise ValueError(
            f"Give c2w as [..., 4, 4] and intrinsics as [..., 4]; got {list(c2w.shape)} and {list(intrinsics.shape)}."
        )
    if min(height, width, downsample) < 1 or height % downsample or width % downsample:
        raise ValueError(f"downsample={downsample} must divide height={height} and width={width}, each 1 or more.")
    c2w, intrinsics = c2w.float(), intrinsics.to(c2w.device, torch.float32)
    origins, directions = _rays(c2w, intrinsics, height, width)
    embedding = torch.cat([torch.linalg.cross(origins, directions, dim=-3), directions], dim=-3)
    if downsample > 1:
        origins, directions = _rays(c2w, intrinsics / downsample, height // downsample, width // downsample)
    return embedding, origins.clone(memory_format=torch.contiguous_format), directions


def _rays(c2w: Tensor, intrinsics: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """With no matrix product, which autocast would round to 16 bits."""
    fx, fy, cx, cy = intrinsics[..., None, None, None].unbind(-4)
    right, down, ahead, origin = c2w[..., :3, :, None, None].unbind(-3)
    x = (torch.arange(width).to(c2w) + 0.5 - cx) / fx
    y = (torch.arange(height).to(c2w)[:, None] + 0.5 - cy) / fy
    directions = (x * right + (y * down + ahead)) / (x * x + (y * y + 1)).sqrt()
    return origin.expand_as(directions), directions
