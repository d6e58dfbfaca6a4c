"""`multiview` on Lyra's folders: frames, cameras, depth and latents that stay in step."""

import io
import json
import pickle
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from prebake.errors import Reject
from prebake.media.sizes import Size
from prebake.media.views.cameras import Window
from prebake.media.views.saved_tensor import load_tensor
from prebake.read import plucker_rays
from support import scenes
from support.clips import write_lossless
from support.pictures import frames_of
from support.project import invoke


def viewing(project, width=32, height=16, **options):
    return project.configure(features=[{"kind": "multiview", "width": width, "height": height, **options}])


def depths_of(row):
    return np.array([np.frombuffer(zlib.decompress(each), "<f4").reshape(row["height"], -1) for each in row["depths"]])


def latents_of(row):
    return np.float32(row["latents"]).reshape(row["latent_shape"])


def test_a_view_at_its_own_size_is_what_was_written(project):
    scenes.write_lyra(project.clips, depth=True, latents=True)
    assert viewing(project).run()["rows"] == 4
    row = project.rows()["clips/0/rgb/scene1.mp4"]
    assert (row["scene"], row["view"], row["scene_views"], row["num_frames"]) == ("scene1", "0", 2, 9)
    np.testing.assert_array_equal(frames_of(row), scenes.frames_of(1, 0))
    np.testing.assert_array_equal(row["c2w"], scenes.poses_of(1, 0).reshape(9, 16))
    np.testing.assert_array_equal(row["intrinsics"], scenes.intrinsics_of(1, 0))
    np.testing.assert_array_equal(depths_of(row), scenes.depths_of(1, 0))
    np.testing.assert_array_equal(latents_of(row), scenes.latents_of(1, 0))
    assert row["latents_normalised"]
    assert project.load()["train"][0]["frames"][0].size == (32, 16)
    assert "OpenCV's axes" in (project.latest / "README.md").read_text()
    assert "9 frames of 32×16 (4)" in invoke("check", project.recipe).output


@pytest.mark.parametrize(
    ("source", "target", "window", "before", "after"),
    [
        ((1280, 720), (1280, 704), (0, 8, (1280, 704)), (1000, 640, 360), (1000, 640, 352)),
        ((1920, 1080), (1280, 704), (0, 12, (1920, 1056)), (1500, 960, 540), (1000, 640, 352)),
        ((640, 480), (320, 176), (0, 64, (640, 352)), (500, 320, 240), (250, 160, 88)),
        ((1280, 720), (704, 1280), (442, 0, (396, 720)), (1000, 640, 360), (1777.778, 352, 640)),
        ((1280, 721), (1280, 704), (0, 8, (1280, 704)), (1000, 640, 360.5), (1000, 640, 352.5)),  # the real offset
    ],
)
def test_intrinsics_follow_the_crop(source, target, window, before, after):
    found = Window.of(Size(*source), Size(*target))
    assert found[:3] == window
    np.testing.assert_allclose(found.intrinsics(np.float64([before[0], *before])), [after[0], *after], atol=1e-3)


def test_colour_and_depth_are_resized_as_torch_does_it():
    window, [pixels] = Window.of(Size(45, 38), Size(16, 10)), scenes.frames_of(0, 0, 1, 45, 38)
    assert window[:3] == (0, 5, (45, 28))
    part = torch.tensor(pixels[5:33]).permute(2, 0, 1)[None].float()
    smooth = torch.nn.functional.interpolate(part, (10, 16), mode="bilinear", antialias=True)
    np.testing.assert_allclose(window.colour(pixels), smooth[0].permute(1, 2, 0), atol=0.501)
    np.testing.assert_array_equal(window.depth(pixels[..., 0]), torch.nn.functional.interpolate(part, (10, 16))[0, 0])


def test_a_point_reprojects_and_two_views_rays_meet_at_it(project):
    point, intrinsics = np.array([0.31, -0.17, 0.4]), np.array([150.0, 140.0, 83.3, 61.9])
    for view, position in enumerate([(2, -1, -3), (-2.5, 0.5, -2)]):
        pose = scenes.look_at(position)
        frame = scenes.render_point(point, pose, intrinsics, 161, 128)
        scenes.write_view(project.clips / str(view), "spot", frame[None], pose[None], intrinsics[None])
    assert Window.of(Size(161, 128), Size(80, 80))[:3] == (16, 0, (128, 128))  # 33 columns go: 16, then 17
    viewing(project, 80, 80).run()
    normal, moment = np.zeros((3, 3)), np.zeros(3)
    for row in project.rows().values():
        spot = scenes.find_spot(frames_of(row)[0])
        assert np.linalg.norm(spot - scenes.project_point(point, row["c2w"][0], row["intrinsics"][0])) < 0.1
        _, origins, directions = plucker_rays(
            torch.tensor(row["c2w"]).view(1, 4, 4), torch.tensor(row["intrinsics"]), 80, 80
        )
        at_spot = torch.tensor(spot / 40 - 1).view(1, 1, 1, 2).float()
        direction = torch.nn.functional.grid_sample(directions, at_spot, align_corners=False).flatten().numpy()
        across = np.eye(3) - np.outer(direction, direction) / (direction @ direction)
        origin = origins[0, :, 0, 0].numpy()
        assert np.linalg.norm(across @ (point - origin)) < 0.003  # a pixel is about 0.045 wide there
        normal, moment = normal + across, moment + across @ origin
    np.testing.assert_allclose(np.linalg.solve(normal, moment), point, atol=0.003)


def test_a_smaller_row_has_clean_depth_and_no_latents_of_other_pixels(project):
    scenes.write_lyra(project.clips, 1, 1, latents=True)
    depths = scenes.depths_of(0, 0).astype(np.float32) + 1e5  # beyond float16: the header decides
    depths[0, 0, :8:2] = [np.nan, np.inf, -1, 0]
    scenes.write_depths(project.clips / "0/depth/scene0.zip", depths)
    scenes.write_cameras(project.clips / "0/pose/scene0.npz", np.linalg.inv(scenes.poses_of(0, 0)))
    result = invoke("run", viewing(project, 16, 8, max_frames=4, world_to_camera=True).recipe)
    assert "latent files are left out" in result.stderr
    [row] = project.rows().values()
    depths[0, 0, :8] = 0
    np.testing.assert_array_equal(depths_of(row), depths[:4, ::2, ::2])
    np.testing.assert_allclose(row["c2w"], scenes.poses_of(0, 0)[:4].reshape(4, 16), atol=1e-12)
    assert (row["latents"], row["latent_shape"], row["latents_normalised"]) == ([], [], False)
    assert (row["num_frames"], row["original_frames"], row["original_width"]) == (4, 9, 32)


def test_a_model_encodes_the_row_s_own_frames(project):
    from diffusers import AutoencoderKLWan

    torch.manual_seed(0)
    vae = AutoencoderKLWan(base_dim=4, dim_mult=[1] * 4, num_res_blocks=1).eval()
    vae.save_pretrained(project.root / "vae")
    scenes.write_lyra(project.clips, 1, 1, frames=7, latents=True)
    assert "divide by 8" in viewing(project, 20, 8, model="./vae").refusal()
    assert "Use 5 or 9" in viewing(project, 16, 8, model="./vae", max_frames=7).refusal()
    viewing(project, 16, 8, model="./vae").run()
    [row] = project.rows().values()
    assert (len(row["frames"]), len(row["c2w"]), row["latents_normalised"]) == (5, 5, True)
    with torch.inference_mode():
        [raw] = vae.encode(torch.tensor(frames_of(row)).permute(3, 0, 1, 2)[None] / 127.5 - 1).latent_dist.mode()
    facts = json.loads((project.latest / "release.json").read_text())["features"][0]["facts"]
    mean, std = np.reshape([facts["latents_mean"], facts["latents_std"]], (2, -1, 1, 1, 1))
    np.testing.assert_allclose(latents_of(row) / facts["latents_scale"] * std + mean, raw, atol=3e-3)


def saved(value, save=torch.save, **options):
    save(value, file := io.BytesIO(), **options)
    return file.getvalue()


def test_saved_tensors_and_arrays_load_as_they_were():
    whole = torch.arange(48.0).view(2, 4, 6)
    for tensor in (whole, whole.half(), whole.double(), whole.bfloat16(), whole[1:, ::2].transpose(1, 2)):
        np.testing.assert_array_equal(load_tensor(saved(tensor)), tensor.double())
    for array in (whole.numpy(), np.asfortranarray(whole.numpy()), whole.numpy().astype(">f4")):
        for data in (saved(array), *(saved(array, pickle.dump, protocol=each) for each in (2, 4, 5))):
            np.testing.assert_array_equal(load_tensor(data), array)


def test_a_latent_file_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    for value in (Touch(), np.array([Touch()]), np.array([1], object), torch.arange(3), {"z": torch.ones(1)}):
        with pytest.raises(Reject, match="bad_latents"):
            load_tensor(saved(value))
    assert not (tmp_path / "ran").exists()


def test_each_bad_view_is_a_named_reject_and_its_scene_is_reported(project):
    poses, depths = scenes.poses_of(0, 0), scenes.depths_of(0, 0)
    cameras, maps = scenes.write_cameras, scenes.write_depths
    faults = [
        ("count_mismatch", "rgb", lambda path: write_lossless(path, scenes.frames_of(0, 0, 8))),
        ("count_mismatch", "rgb", lambda path: write_lossless(path, scenes.frames_of(0, 0, 10))),
        ("count_mismatch", "pose", lambda path: cameras(path, poses[:8])),
        ("count_mismatch", "pose", lambda path: cameras(path, poses, np.arange(9) * 2)),
        ("count_mismatch", "depth", lambda path: maps(path, depths[:8])),
        ("bad_camera", "pose", lambda path: cameras(path, poses * [1, 0, 1, 1])),
        ("bad_camera", "pose", lambda path: cameras(path, poses * [1, 1, 1, np.nan])),
        ("bad_camera", "pose", lambda path: cameras(path, poses.transpose(0, 2, 1))),
        ("bad_camera", "pose", lambda path: cameras(path, poses.astype(object))),
        ("bad_camera", "pose", lambda path: np.savez(path, poses)),
        ("bad_camera", "pose", lambda path: path.write_bytes(b"")),
        ("bad_camera", "intrinsics", lambda path: cameras(path, np.zeros((9, 4)))),
        ("bad_depth", "depth", lambda path: maps(path, depths, channel="Y")),
        ("bad_depth", "depth", lambda path: path.write_bytes(path.read_bytes()[:-40])),
        ("bad_depth", "depth", lambda path: cut_members(path, 20)),
        ("bad_depth", "depth", lambda path: cut_members(path, -20)),
        ("bad_depth", "depth", lambda path: spoil_packed(path, zipfile.ZIP_LZMA)),
        ("bad_depth", "depth", lambda path: spoil_packed(path, zipfile.ZIP_BZIP2)),
        ("size_mismatch", "depth", lambda path: maps(path, depths[:, :8])),
        ("bad_latents", "latent", lambda path: torch.save(torch.ones(1, 16, 3, 2, 4), path)),
        ("non_finite", "latent", lambda path: torch.save(torch.full((1, 16, 2, 2, 4), 1e9), path)),
        ("not_video", "rgb", lambda path: path.write_bytes(b"not a video")),
        *(("missing_file", role, Path.unlink) for role in ("rgb", "pose", "intrinsics", "depth", "latent")),
    ]
    scenes.write_lyra(project.clips, len(faults), depth=True, latents=True)
    for scene, (_, role, spoil) in enumerate(faults):
        spoil(*project.clips.glob(f"1/{role}/scene{scene}.*"))
    result = invoke("run", viewing(project).configure(max_rejected=0.5).recipe)
    assert project.rejects() == {f"clips/1/rgb/scene{scene}.mp4": fault[0] for scene, fault in enumerate(faults)}
    assert {(row["view"], row["scene_views"]) for row in project.rows().values()} == {("0", 2)}
    assert f"{len(faults)} scenes lost views" in result.stderr
    assert "clips/scene0 (1 of 2)" in result.stderr


def spoil_packed(path, method):
    with zipfile.ZipFile(path, "w", method) as archive:
        for number in range(9):
            archive.writestr(f"{number}.exr", bytes(range(256)))
    data = path.read_bytes()
    path.write_bytes(data[:44] + b"\xff" * 20 + data[64:])


def cut_members(path, end):
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as whole, zipfile.ZipFile(path, "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[:end])
