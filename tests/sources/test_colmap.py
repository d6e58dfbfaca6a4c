"""COLMAP's models, smaller copies of a capture's images, and views that are not there."""

import json
import struct

import numpy as np
import pytest

from support.pictures import picture, saved
from support.scenes import write_lyra
from support.sources import Scan, write_files

VIEWS = {"features": [{"kind": "multiview", "width": 32, "height": 24}]}
IMAGES = {f"room/images_4/{name}.png": saved(picture(seed)) for seed, name in enumerate("ab")}
HALF = 0.5**0.5
PLACED = [(7, HALF, 0, HALF, 0, 1, 2, 3, 1, "b.png"), (3, 1, 0, 0, 0, 0, 0, 4, 1, "a.png")]  # b is turned about y
MODELS = {
    "txt": ("# cameras\n1 PINHOLE 128 96 100 120 64 48\n", "".join(" ".join(map(str, row)) + "\n\n" for row in PLACED)),
    "bin": (
        struct.pack("<QIiQQ4d", 1, 1, 1, 128, 96, 100, 120, 64, 48),
        struct.pack("<Q", 2)
        + b"".join(struct.pack("<I7dI6sQ2dq", *row[:9], row[9].encode(), 1, 5, 6, -1) for row in PLACED),
    ),
}


@pytest.mark.parametrize("form", MODELS)
def test_a_model_gives_cameras_in_the_order_of_the_images_names(project, form):
    cameras, images = MODELS[form]
    model = {f"room/sparse/0/cameras.{form}": cameras, f"room/sparse/0/images.{form}": images}
    write_files(project.clips, IMAGES | model)
    project.configure(**VIEWS).run()
    [row] = project.rows().values()
    turned = [[0, 0, -1, 3], [0, 1, 0, -2], [1, 0, 0, -1], [0, 0, 0, 1]]
    assert np.allclose(np.reshape(row["c2w"], (2, 4, 4))[1], turned)
    assert np.allclose(np.reshape(row["c2w"], (2, 4, 4))[0, :3, 3], [0, 0, -4])
    assert (row["scene"], row["intrinsics"][0]) == ("room", [25, 30, 16, 12])
    write_files(project.clips, {f"room/sparse/0/images.{form}": images[:40]})
    assert list(Scan(project).rejects.values()) == ["bad_camera"]


def test_smaller_copies_stand_in_for_a_captures_images(project):
    frames = [{"file_path": f"images/{name}.png", "transform_matrix": np.eye(4).tolist()} for name in "ab"]
    smallest = {name.replace("_4", "_8"): data for name, data in IMAGES.items()}
    write_files(project.clips, IMAGES | smallest | {"room/transforms.json": json.dumps({"fl_x": 9, "frames": frames})})
    scan = Scan(project, **VIEWS)
    paths = [each["path"].decode() for each in scan.samples["room/transforms.json"]["location"]["companions"]]
    assert paths == [str(project.clips / name) for name in IMAGES]
    assert "images_4" in scan.guesses


def test_a_missing_view_folder_is_named(project, caplog):
    write_lyra(project.clips, scenes=1, views=2, frames=1)
    (project.clips / "1").rename(project.clips / "2")
    assert len(Scan(project, **VIEWS).rows) == 2
    assert f"no view folder {project.clips / '1'}," in caplog.text
