"""`multiview` on Lyra's folders: frames, cameras, depth and latents that stay in step."""

import json
import pickle
import zlib

import numpy as np
import pytest
import torch

from prebake.media.sizes import Size
from prebake.media.views.cameras import Window
from prebake.media.views.saved_tensor import load_tensor
from support import scenes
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
