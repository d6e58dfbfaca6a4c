"""Small scenes in Lyra's folders, whose every pixel, camera, depth and latent is known."""

import io
import zipfile

import numpy as np
import OpenEXR

from support.clips import noise_frames, write_lossless


def look_at(position, target=(0, 0, 0)):
    """Camera to world, with OpenCV's axes."""
    forward = np.subtract(target, position, dtype=float)
    forward /= np.linalg.norm(forward)
    right = np.cross((0, 1, 0), forward)
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3] = np.stack([right, np.cross(forward, right), forward, position], axis=1)
    return pose


def frames_of(scene, view, frames=9, width=32, height=16):
    return noise_frames(frames, width, height, seed=[scene, view])


def poses_of(scene, view, frames=9):
    return np.stack([look_at((1 + view + frame / 10, scene - 0.5, -4)) for frame in range(frames)])


def intrinsics_of(scene, view, frames=9, width=32, height=16):
    return np.array([[width + view + frame, width + scene, width / 2, height / 2] for frame in range(frames)], float)


def depths_of(scene, view, frames=9, width=32, height=16):
    return np.random.default_rng([scene, view, 1]).uniform(1, 9, (frames, height, width)).astype(np.float16)


def latents_of(scene, view, frames=9, width=32, height=16):
    """[16, T, H, W], as Cosmos's VAE would shape them."""
    shape = (16, (frames - 1) // 8 + 1, height // 8, width // 8)
    return np.random.default_rng([scene, view, 2]).normal(size=shape).astype(np.float16).astype(np.float32)


def write_lyra(root, scenes=2, views=2, frames=9, width=32, height=16, depth=False, latents=False):
    """The scenes are `scene0`, `scene1` and so on."""
    for scene in range(scenes):
        for view in range(views):
            known = (scene, view, frames, width, height)
            write_view(
                root / str(view),
                f"scene{scene}",
                frames_of(*known),
                poses_of(scene, view, frames),
                intrinsics_of(*known),
                depths_of(*known) if depth else None,
                latents_of(*known) if latents else None,
            )
    return root


def write_view(folder, scene, frames, poses, intrinsics, depths=None, latents=None):
    write_lossless(folder / "rgb" / f"{scene}.mp4", frames)
    write_cameras(folder / "pose" / f"{scene}.npz", poses)
    write_cameras(folder / "intrinsics" / f"{scene}.npz", intrinsics)
    if depths is not None:
        write_depths(folder / "depth" / f"{scene}.zip", depths)
    if latents is not None:
        import torch

        (folder / "latent").mkdir(exist_ok=True)
        torch.save(torch.from_numpy(latents[None]), folder / "latent" / f"{scene}.pkl")


def write_cameras(path, data, inds=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, data=data, inds=np.arange(len(data)) if inds is None else inds)


def write_depths(path, depths, channel="Z"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for number, depth in enumerate(depths):
            header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
            OpenEXR.File(header, {channel: np.ascontiguousarray(depth)}).write(image := io.BytesIO())
            archive.writestr(f"{number:05d}.exr", image.getvalue())


def project_point(point, pose, intrinsics):
    """Where a point of the world shows. The first pixel's centre is at (0.5, 0.5)."""
    x, y, z, _ = np.linalg.inv(np.reshape(pose, (4, 4))) @ [*point, 1]
    fx, fy, cx, cy = intrinsics
    return np.array([fx * x / z + cx, fy * y / z + cy])


def render_point(point, pose, intrinsics, width, height, spread=4.0):
    """[H, W, 3]: a soft white spot on black."""
    u, v = project_point(point, pose, intrinsics)
    rows, columns = np.mgrid[:height, :width] + 0.5
    spot = 255 * np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / (2 * spread**2))
    return np.repeat(spot.round().astype(np.uint8)[..., None], 3, axis=2)


def find_spot(frame):
    """The centre of brightness of an [H, W, 3] frame."""
    light = np.asarray(frame, float)[..., 0]
    rows, columns = np.mgrid[: light.shape[0], : light.shape[1]] + 0.5
    return np.array([np.average(columns, weights=light), np.average(rows, weights=light)])
