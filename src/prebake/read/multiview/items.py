"""Turns a plan into an item's tensors."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from prebake.read.multiview.geometry import place_cameras, plucker_rays
from prebake.read.multiview.latents import Statistics
from prebake.read.multiview.options import MultiviewOptions
from prebake.read.multiview.sampling import CameraFrames, ViewChoice
from prebake.read.multiview.scenes import Scene
from prebake.read.multiview.times import embed_times
from prebake.read.multiview.views import StoredView, Views

Item = dict[str, Any]


@dataclass(frozen=True)
class ItemBuilder:
    views: Views
    options: MultiviewOptions
    statistics: Statistics | None
    training: bool

    def build(self, scene: Scene, plan: ViewChoice) -> Item:
        options = self.options
        item: Item = self._images(scene, plan) | self._cameras(scene, plan) | embed_times(plan, options, self.training)
        if options.use_depth:
            depths = torch.stack(self._pictures(scene, "depths", plan.targets))
            item["depths_output"] = depths.mul_(options.scene_scale)[:, None]
        if options.load_latents:
            item["rgb_latents"] = torch.cat([self._latents(scene.views[shot.camera]) for shot in plan.inputs])
        if not options.compute_plucker_cuda:
            rays = plucker_rays(item["c2ws_input"], item["intrinsics_input"], *item["images_output"].shape[2:])
            item |= zip(("plucker_embedding", "rays_os", "rays_ds"), rays, strict=True)
        images = len(item["images_output"]) + len(item.get("images_input_vae", ()))
        return item | {
            "target_index": torch.tensor(plan.target_times),
            "flip_flag": torch.zeros(images, dtype=torch.bool),
            "file_name": scene.name,
            "num_input_multi_views": len(plan.inputs),
        }

    def _images(self, scene: Scene, plan: ViewChoice) -> Item:
        inputs = [] if self.options.load_latents else plan.inputs
        pictures = self._pictures(scene, "frames", inputs + plan.targets)
        count = sum(len(shot.frames) for shot in inputs)
        images = {"images_output": _as_floats(pictures[count:]).div_(255)}
        if inputs:
            images["images_input_vae"] = _as_floats(pictures[:count]).div_(127.5).sub_(1)
        return images

    def _pictures(self, scene: Scene, name: str, shots: list[CameraFrames]) -> list[Tensor]:
        """Each row is read once, and each of its frames decoded once at most."""
        wanted = defaultdict[int, set[int]](set)
        for camera, frames in shots:
            wanted[camera].update(frames)
        decoded = {camera: self.views.pictures(scene.views[camera], name, frames) for camera, frames in wanted.items()}
        return [decoded[camera][frame] for camera, frames in shots for frame in frames]

    def _cameras(self, scene: Scene, plan: ViewChoice) -> Item:
        used = {shot.camera for shot in plan.inputs + plan.targets}
        rows = {camera: self.views.whole(scene.views[camera], "c2w", "intrinsics") for camera in used}

        def along(shots: list[CameraFrames], name: str) -> Tensor:
            return torch.cat([rows[camera][name][frames] for camera, frames in shots])

        inputs, targets = (along(shots, "c2w").view(-1, 4, 4) for shots in (plan.inputs, plan.targets))
        c2ws, cam_view = place_cameras(
            inputs, targets, self.options.relative_translation_scale, self.options.scene_scale
        )
        return {
            "intrinsics": along(plan.targets, "intrinsics").float(),
            "cam_view": cam_view,
            "intrinsics_input": along(plan.inputs, "intrinsics").float(),
            "c2ws_input": c2ws,
        }

    def _latents(self, view: StoredView) -> Tensor:
        """[T, C, H, W]"""
        latents = self.views.whole(view, "latents")["latents"]
        if view.latents_normalised and self.statistics:
            latents = self.statistics.denormalise(latents)
        return latents.float().transpose(0, 1).contiguous()


def _as_floats(pictures: list[Tensor]) -> Tensor:
    """Stacks and converts in one pass."""
    floats = torch.empty(len(pictures), *pictures[0].shape, dtype=torch.float32)
    for slot, picture in zip(floats, pictures, strict=True):
        slot.copy_(picture)
    return floats
