"""`MultiviewDataset`, `ReleaseDataset` and `prebake show` on a release of scenes whose every value is known."""

import pickle
import shutil
import zlib

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.utils.data import DataLoader

from prebake.read import (
    MultiviewDataset,
    MultiviewOptions,
    ReleaseDataset,
    ReleaseStream,
    TerminalError,
    collate,
    plucker_rays,
)
from prebake.read.layout import Depths, Images
from support.project import Project, invoke
from support.scenes import depths_of, frames_of, intrinsics_of, latents_of, poses_of, project_point, write_lyra

OPTIONS = {
    "source": "full",
    "subsample_data_train_val": False,
    "num_input_views": 4,
    "num_views": 6,
    "min_gap": 4,
    "num_input_multi_views": 2,
    "sample_num_input_multi_views": False,
    "load_latents": False,
}
FIXED = {"static_view_indices_sampling": "fixed", "static_view_indices_fixed": [2, 0]}
WHOLE = {"num_input_views": 9, "num_views": 11, "load_latents": None}


@pytest.fixture(scope="module")
def baked(tmp_path_factory):
    """`full` has depth and latents. `bare` has neither, scenes of the same names, and a scene that loses a view."""
    project = Project(tmp_path_factory.mktemp("scenes"))
    write_lyra(project.root / "full", scenes=2, views=3, depth=True, latents=True)
    write_lyra(project.root / "bare", scenes=2, views=2, frames=3)
    (project.root / "bare/1/pose/scene1.npz").unlink()
    torch.save((torch.arange(256.0), torch.full([256], 2.0)), project.root / "mean_std.pt")
    sources, features = [{"path": "full"}, {"path": "bare"}], [{"kind": "multiview", "height": 16, "width": 32}]
    project.configure(sources=sources, features=features, max_rejected=0.5).run()
    return project


@pytest.fixture
def scenes(baked):
    return lambda training=True, **options: MultiviewDataset(
        baked.latest, MultiviewOptions(**OPTIONS | options), training=training
    )


def known(of, shots, scene=1):
    return np.concatenate([of(scene, view)[frames] for view, frames in shots])


def shots_of(intrinsics, images, scene=1):
    """Tells each image's view and frame by its pixels, and checks that the intrinsics beside it are that frame's."""
    stored = {frames_of(scene, view)[n].tobytes(): (view, [n]) for view in range(3) for n in range(9)}
    shots = [stored[image.round().byte().permute(1, 2, 0).numpy().tobytes()] for image in images]
    assert np.array_equal(intrinsics, known(intrinsics_of, shots))
    return shots


def same(one, other):
    return one.keys() == other.keys() and all(np.array_equal(one[key], other[key]) for key in one)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("is_static", [True, False])
def test_an_item_s_pixels_cameras_depth_and_times_belong_together(scenes, is_static, training):
    options = {"is_static": is_static, "select_target_views_input_dynamic": False, "compute_plucker_cuda": False}
    item = scenes(training, scene_scale=2, **options)[1]
    count, times = (2, 1) if not is_static else (4, 2) if training else (8, 4)
    tensors = {name: value for name, value in item.items() if torch.is_tensor(value)}
    assert {name: list(value.shape) for name, value in tensors.items()} == {
        "images_output": [count, 3, 16, 32],
        "depths_output": [count, 1, 16, 32],
        "intrinsics": [count, 4],
        "cam_view": [count, 4, 4],
        "intrinsics_input": [8, 4],
        "c2ws_input": [8, 4, 4],
        "images_input_vae": [8, 3, 16, 32],
        "time_embeddings": [4, 3],
        "time_embeddings_target": [1, 3],
        "target_index": [times],
        "plucker_embedding": [8, 6, 16, 32],
        "rays_os": [8, 3, 16, 32],
        "rays_ds": [8, 3, 16, 32],
        "flip_flag": [8 + count],
    }
    assert [name for name, value in tensors.items() if not value.is_contiguous()] == []
    others = {name: value.dtype for name, value in tensors.items() if value.dtype != torch.float32}
    assert others == {"target_index": torch.int64, "flip_flag": torch.bool}
    assert (item["file_name"], item["num_input_multi_views"], item["flip_flag"].any()) == ("scene1", 2, False)

    inputs = shots_of(item["intrinsics_input"], (item["images_input_vae"] + 1) * 127.5)
    targets = shots_of(item["intrinsics"], item["images_output"] * 255)
    assert [frame for _, (frame,) in targets] == item["target_index"].tolist() * 2
    assert np.array_equal(item["depths_output"][:, 0], known(depths_of, targets) * 2)
    poses = np.linalg.inv(known(poses_of, inputs[:1])) @ known(poses_of, inputs + targets)
    poses[:, :3, 3] *= 2
    np.testing.assert_allclose(item["c2ws_input"], poses[:8], atol=1e-6)
    np.testing.assert_allclose(item["cam_view"].mT, np.linalg.inv(poses[8:]), atol=1e-6)
    assert torch.equal(item["plucker_embedding"], plucker_rays(item["c2ws_input"], item["intrinsics_input"], 16, 32)[0])


def test_rays_from_two_views_meet_at_the_point_that_both_see(scenes):
    item = scenes(False, compute_plucker_cuda=False, relative_translation_scale=False, **FIXED)[0]
    point = torch.tensor([0.3, -0.2, 0.5])
    for image, view in [(0, 2), (4, 0)]:
        pixel = project_point(point.numpy(), poses_of(0, view)[0], intrinsics_of(0, view)[0])
        where = torch.tensor(pixel / (16, 8) - 1).float().view(1, 1, 1, 2)
        ray = torch.nn.functional.grid_sample(item["plucker_embedding"][image, None], where, align_corners=False)
        moment, direction = ray.flatten().split(3)
        assert torch.dist(torch.linalg.cross(point, direction), moment) < 1e-3  # the point's distance from the ray


def test_latents_replace_the_input_images_and_are_denormalised_time_first(baked, scenes):
    item = scenes(vae_path=baked.root, **WHOLE, **FIXED)[1]
    mean = np.arange(256).reshape(16, 16, 1, 1)[:, :2]
    expected = np.concatenate([(latents_of(1, view) / 0.5 * 2 + mean).swapaxes(0, 1) for view in (2, 0)])
    np.testing.assert_allclose(item["rgb_latents"], expected, atol=1e-4)
    assert np.array_equal(item["intrinsics_input"], known(intrinsics_of, [(2, slice(9)), (0, slice(9))]))
    assert ("images_input_vae" in item, len(item["flip_flag"])) == (False, 4)


def test_items_with_different_counts_of_cameras_are_padded(baked, scenes):
    items = [scenes(vae_path=baked.root, **WHOLE, num_input_multi_views=views)[0] for views in (1, 3)]
    batch = collate(items)
    assert (batch["rgb_latents"].shape, batch["rgb_latents_lengths"].tolist()) == ((2, 6, 16, 2, 4), [2, 6])
    assert batch["images_output_lengths"].tolist() == [2, 6]


def test_an_item_decodes_each_frame_that_it_shows_once_and_no_other(scenes, monkeypatch):
    decoded = {Images: [], Depths: []}
    for kind, numbers in decoded.items():
        monkeypatch.setattr(kind, "frame", lambda *a, own=kind.frame, seen=numbers: seen.append(a[3]) or own(*a))
    scenes(False, num_input_multi_views=1, target_index_subsample=3)[0]
    assert (sorted(decoded[Images]), sorted(decoded[Depths])) == ([0, 1, 2, 3], [0, 3])


def test_items_are_the_same_with_any_workers_and_follow_the_epoch(scenes):
    dataset = scenes(repeats=2)
    loader = DataLoader(dataset, batch_size=None, num_workers=2, persistent_workers=True)
    first = list(dataset)
    assert [item["file_name"] for item in first] == ["scene0", "scene1"] * 2
    assert all(map(same, first, loader))
    dataset.set_epoch(1)
    second = list(loader)
    assert all(map(same, second, dataset))
    assert same(second[3], pickle.loads(pickle.dumps(dataset))[-1])
    assert not any(map(same, first, [*second[:2], first[0], scenes(repeats=2, seed=1)[3]]))


def test_evaluation_is_fixed_and_on_scenes_that_training_never_sees(scenes):
    held = {"subsample_data_train_val": None, "num_test_scenes": 1, "repeats": 3, "is_static": False}
    train, test = scenes(**held), scenes(False, **held)
    assert ({item["file_name"] for item in train}, test.scenes, len(test)) == ({"scene0"}, ["full/scene1"], 3)
    before = list(test)
    test.set_epoch(5)
    assert all(map(same, before, test))
    assert scenes(num_train_images=1).scenes == ["full/scene0"]


def test_a_release_s_own_splits_are_used_as_they_are(project):
    write_lyra(project.root / "lyra", scenes=2, views=1, frames=2)
    source = {"path": "lyra", "splits": {"validation": {"scene": "scene0"}}}
    features = [{"kind": "multiview", "height": side, "width": side, "prefix": f"s{side}_"} for side in (4, 8)]
    project.configure(sources=[source], features=features).run()
    with pytest.raises(TerminalError, match=r"s4_multiview, s8_multiview\. Choose one"):
        MultiviewDataset(project.latest)
    train, test = (MultiviewDataset(project.latest, training=mode, feature="s8_multiview") for mode in (True, False))
    assert (train.scenes, test.scenes) == (["lyra/scene1"], ["lyra/scene0"])
    assert (train[0]["images_input_vae"].shape, train[0]["images_output"].shape) == ((121, 3, 8, 8), (9, 3, 8, 8))


def test_a_scene_that_lost_a_view_is_reported_and_left_out(scenes):
    with pytest.warns(UserWarning, match="bare/scene1 has 1 of its 2 views"):
        dataset = scenes(source="bare", time_embedding=False)
    assert (dataset.scenes, list(dataset.skipped)) == (["bare/scene0"], ["bare/scene1"])
    assert not {"depths_output", "time_embeddings", "time_embeddings_target"} & dataset[0].keys()


def test_skipping_an_unfit_scene_is_asked_for_bounded_and_recorded(scenes):
    with pytest.raises(TerminalError, match="The scene bare/scene0 has no depth in view 0"):
        scenes(source=None)
    with pytest.warns(UserWarning, match="Left out 2 scenes"):
        dataset = scenes(source=None, max_skipped_scenes=1)
    assert dataset.scenes == ["full/scene0", "full/scene1"]
    assert "no depth" in dataset.skipped["bare/scene0"]
    with pytest.raises(TerminalError, match="full/scene1 has the cameras"):
        scenes(end_view_idx=3, max_skipped_scenes=1)
    with pytest.raises(TerminalError, match="No scene can be used"):
        scenes(end_view_idx=3, max_skipped_scenes=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"load_latents": True}, "full/scene0 has latents of all 9 frames"),
        (WHOLE, "full/scene0 has normalised latents. Set vae_path"),
        ({"source": "bare", "load_latents": True}, "bare/scene0 has no latents"),
        ({"img_size": (32, 16)}, r"full/scene0 has frames of \(height, width\) \(16, 32\)"),
    ],
)
def test_what_a_scene_cannot_give_is_refused_on_opening(scenes, options, message):
    with pytest.raises(TerminalError, match=message):
        scenes(**options)


def test_damage_names_the_scene_and_nothing_takes_its_place(baked, tmp_path):
    release = shutil.copytree(baked.latest, tmp_path / "release")
    dataset = MultiviewDataset(release, MultiviewOptions(**OPTIONS))
    for part in release.glob("data/*.parquet"):
        part.chmod(0o644)
        part.write_bytes(part.read_bytes().replace(b"IDAT", b"TADI"))
    with pytest.raises(TerminalError, match=r"The scene full/scene1 cannot be read.* is damaged"):
        dataset[1]


@pytest.mark.parametrize("stored", [b"text", zlib.compress(bytes(12)), zlib.compress(bytes(20))])
def test_depth_of_the_wrong_size_is_an_error(stored):
    table = pa.table({"depths": [[stored]], "height": [2], "width": [2]})
    with pytest.raises(TerminalError, match="frame 0 is not a map of 2×2"):
        Depths(tuple(table.column_names), "multiview", (), pa.float32()).value(table, 0)


def test_rows_are_tensors_and_absent_depth_and_latents_are_empty(baked):
    dataset = ReleaseDataset(baked.latest)
    for reader in (dataset, ReleaseStream(baked.latest)):
        rows = {(row["id"][:4], row["scene"], row["view"]): row for row in reader}
        full, bare = rows["full", "scene1", "2"], rows["bare", "scene0", "1"]
        assert np.array_equal(full["frames"].permute(1, 2, 3, 0), frames_of(1, 2))
        assert np.array_equal(full["depths"], depths_of(1, 2))
        assert np.array_equal(full["latents"], latents_of(1, 2))
        np.testing.assert_allclose(full["c2w"].view(9, 4, 4), poses_of(1, 2), atol=1e-12)
        assert (bare["depths"].shape, bare["latents"].shape) == ((0, 16, 32), (0, 0, 0, 0))
    lengths = zip(*(dataset.lengths(name).tolist() for name in (None, "depths", "latents")), strict=True)
    assert set(lengths) == {(9, 9, 2), (3, 0, 0)}
    assert collate([full, full])["depths"].shape == (2, 9, 16, 32)


def test_show_gives_shapes_and_says_what_a_row_lacks(baked):
    lines = {" ".join(line.split()[:5]) for line in invoke("show", baked.latest, "--rows", 9).stdout.splitlines()}
    assert {"depths float32 [9, 16, 32]", "depths (none)", "latents (none)"} <= lines
