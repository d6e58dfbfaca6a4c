"""Poses, rays, times and latent statistics, against values worked out apart from the code."""

import pytest
import torch

from prebake.read import MultiviewOptions, TerminalError, plucker_rays
from prebake.read.multiview.geometry import place_cameras
from prebake.read.multiview.latents import find_statistics
from prebake.read.multiview.sampling import CameraFrames, ViewChoice
from prebake.read.multiview.times import embed_times, timestep_embedding

POSE = torch.tensor([[0.0, 0, 1, 1], [0, 1, 0, 2], [-1, 0, 0, 3], [0, 0, 0, 1]])
LENS = torch.tensor([2.0, 2, 2, 1])
TWO_VIEWS = ViewChoice(
    [CameraFrames(0, [2, 4, 6]), CameraFrames(1, [2, 5, 6])],
    [CameraFrames(0, [10, 3]), CameraFrames(1, [10, 3])],
    [10, 3],
)


def near(expected):
    return pytest.approx(expected, abs=1e-6)


def times(plan, training, **options):
    rows = embed_times(plan, MultiviewOptions(num_input_views=3, **options), training)
    return [each[:, 0].tolist() for each in rows.values()]


def test_plucker_rays_are_the_moment_then_the_direction():
    embedding, origins, directions = plucker_rays(POSE[None], LENS[None], 2, 4)
    assert embedding.shape == (1, 6, 2, 4)
    assert embedding[0, :, 0, 0].tolist() == near([1.765045, 1.765045, -1.765045, 0.784465, -0.196116, 0.588348])
    assert embedding[0, :, 1, 3].tolist() == near([-1.765045, 2.941742, -1.372813, 0.784465, 0.196116, -0.588348])
    assert torch.equal(directions, embedding[:, 3:])
    assert origins.flatten(2).unique(dim=2).flatten().tolist() == [1, 2, 3]


def test_a_coarse_ray_passes_through_the_centre_of_its_block():
    embedding, origins, coarse = plucker_rays(POSE.expand(2, 3, 4, 4), LENS.expand(2, 3, 4), 3, 6, downsample=3)
    assert (embedding.shape, origins.shape) == ((2, 3, 6, 3, 6), (2, 3, 3, 1, 2))
    torch.testing.assert_close(coarse, embedding[..., 3:, 1::3, 1::3])
    with pytest.raises(ValueError, match="must divide"):
        plucker_rays(POSE, LENS, 3, 6, downsample=2)
    with pytest.raises(ValueError, match=r"got \[16\] and \[4\]"):
        plucker_rays(POSE.flatten(), LENS, 3, 6)


def test_rays_stay_exact_among_bfloat16():
    with torch.autocast("cpu", torch.bfloat16):
        _, _, rays = plucker_rays(torch.eye(4).bfloat16(), torch.tensor([1000, 1000, 640, 0]).bfloat16(), 1, 1280)
    assert (rays[0, 0] / rays[2, 0] * 1000 + 640).tolist() == pytest.approx([i + 0.5 for i in range(1280)], abs=1e-3)


def test_cam_view_is_the_transposed_inverse():
    inputs, cam_view = place_cameras(POSE[None], POSE[None], relative=False, scale=1)
    assert torch.equal(inputs[0], POSE)
    assert cam_view[0, 3].tolist() == [3, -2, -1, 1]


def test_poses_are_relative_to_the_first_input_then_scaled_even_far_from_the_origin():
    first = POSE.double()
    first[:3, 3] += 6e6
    step = torch.eye(4, dtype=torch.float64)
    step[2, 3] = 0.01
    inputs, cam_view = place_cameras(torch.stack([first, first @ step]), (first @ step)[None], relative=True, scale=3)
    torch.testing.assert_close(inputs[0], torch.eye(4))
    assert inputs[1, :, 3].tolist() == near([0, 0, 0.03, 1])
    assert cam_view[0, 3].tolist() == near([0, 0, -0.03, 1])


@pytest.mark.parametrize(
    ("width", "with_time", "expected"),
    [
        (3, False, [0.877583, 0.479426, 0]),
        (4, False, [0.877583, 0.999987, 0.479426, 0.005]),
        (3, True, [0.5, 0.877583, 0.479426]),
        (4, True, [0.5, 0.877583, 0.479426, 0]),
        (1, True, [0.5]),
        (1, False, [0]),
    ],
)
def test_time_embeddings(width, with_time, expected):
    assert timestep_embedding(torch.tensor([0.5]), width, with_time).tolist() == [near(expected)]


def test_with_several_views_the_target_time_is_a_target_s():
    assert times(TWO_VIEWS, True) == [[0, 0.25, 0.5], [0.125]]
    assert times(TWO_VIEWS, False) == [[0, 0.25, 0.5], [1]]
    assert times(TWO_VIEWS, False, timesteps_eps=8) == [[0, 0.125, 0.25], [0.5]]


def test_times_without_a_target_and_no_times():
    assert times(TWO_VIEWS, True, time_embedding_vae=False) == [[0, 0.25, 0.5, 0, 0.375, 0.5, 1, 0.125, 1, 0.125]]
    assert times(TWO_VIEWS, False, time_embedding_vae=False) == [[0, 0.25, 0.5, 1]]
    assert times(TWO_VIEWS, True, time_embedding=False) == []


def test_a_lone_frame_is_at_time_zero():
    assert times(ViewChoice([CameraFrames(0, [0, 0, 0])], [CameraFrames(0, [0])], [0]), True) == [[0, 0, 0], [0]]


def test_latents_are_denormalised_for_each_channel_and_frame(tmp_path):
    torch.save((torch.arange(256) + 0.1, torch.full([256], 2, dtype=torch.bfloat16)), tmp_path / "mean_std.pt")
    statistics = find_statistics({}, tmp_path)
    latents = statistics.denormalise(torch.ones(16, 2, 1, 1).half())
    assert latents[:2].flatten().tolist() == near([4.1, 5.1, 20.1, 21.1])
    assert [statistics.cover(*shape) for shape in [(16, 16), (16, 17), (48, 2)]] == [True, False, False]


@pytest.mark.parametrize(("mean", "std", "expected"), [([1, 2], [2, 3], [9, 9, 14, 14]), (None, None, [4, 4, 4, 4])])
def test_a_model_brings_its_own_statistics(mean, std, expected):
    statistics = find_statistics({"latents_mean": mean, "latents_std": std, "latents_scale": 0.25}, None)
    assert statistics.denormalise(torch.ones(2, 2, 1, 1)).flatten().tolist() == expected


@pytest.mark.parametrize(
    "content", [None, b"", b"text", print, {"mean": 0, "std": 1}, [torch.ones(2)], [torch.ones(2), torch.ones(3)]]
)
def test_a_file_that_holds_no_statistics_is_named(tmp_path, content):
    if isinstance(content, bytes):
        (tmp_path / "mean_std.pt").write_bytes(content)
    elif content is not None:
        torch.save(content, tmp_path / "mean_std.pt")
    with pytest.raises(TerminalError, match=r"mean_std\.pt.* Set vae_path"):
        find_statistics({}, tmp_path)
