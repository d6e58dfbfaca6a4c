"""Sizes, resizing and padding give the figures that Cosmos's loaders do, without their float errors."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from prebake.media.padding import padded_indices
from prebake.media.png import encode_png
from prebake.media.resize import cover, cover_float
from prebake.media.sizes import Size, bucket_size, centre_crop, max_side_size, nearest_aspect, tier_of
from support.pictures import gap, interpolated, picture

TABLE = """
256 256×256 320×256 256×320 320×192 192×320
480 640×640 736×544 544×736 832×480 480×832
704 960×960 1088×832 832×1088 1280×704 704×1280
720 960×960 1104×832 832×1104 1280×720 720×1280
768 1024×1024 1184×880 880×1184 1360×768 768×1360
1080 1440×1440 1664×1248 1248×1664 1920×1080 1080×1920
1280 1712×1712 1968×1472 1472×1968 2272×1280 1280×2272
2048 2728×2728 3160×2368 2368×3160 3640×2048 2048×3640
gt_2048 5464×5464 6304×4728 4728×6304 7280×4096 4096×7280
"""


def test_the_table():
    for tier, *sizes in map(str.split, TABLE.strip().splitlines()):
        assert ["{}×{}".format(*bucket_size(tier, each)) for each in ["1,1", "4,3", "3,4", "16,9", "9,16"]] == sizes
    assert bucket_size("480", "2,3") == (512, 768)


def test_aspects():
    expected = {(1500, 1000): "4,3", (1600, 1000): "16,9", (700, 800): "1,1", (14, 9): "16,9", (512, 768): "3,4"}
    assert {size: nearest_aspect(Size(*size)) for size in expected} == expected


def test_tiers():
    expected = {256: "256", 257: "480", 640: "480", 641: "720", 960: "720", 961: "768", 2048: "768"}
    assert {side: tier_of(Size(4000, side)) for side in expected} == expected
    assert tier_of(Size(1360, 768)) == "768"
    with pytest.raises(ValueError, match="no tier"):
        tier_of(Size(2049, 2049))


@pytest.mark.parametrize(
    ("source", "target", "crop"),
    [
        ((1920, 1080), (832, 480), ((854, 480), 11, 0)),
        ((1280, 720), (1280, 704), ((1280, 720), 0, 8)),
        ((640, 480), (832, 480), ((832, 624), 0, 72)),
        ((1240, 1240), (832, 480), ((832, 832), 0, 176)),
        *(((8 + excess, 8), (8, 8), ((8 + excess, 8), left, 0)) for excess, left in [(1, 0), (3, 2), (5, 2), (17, 8)]),
    ],
)
def test_crops(source, target, crop):
    assert centre_crop(Size(*source), Size(*target)) == crop


def test_max_side():
    expected = {(1920, 1080): (512, 288), (300, 200): (512, 320), (4000, 100): (512, 32), (784, 784): (512, 512)}
    assert {size: max_side_size(Size(*size), 512, 32) for size in expected} == expected


def test_a_halved_row():
    row = np.broadcast_to(np.uint8([0, 10, 20, 30, 40, 50, 60, 255])[:, None], (2, 8, 3))
    assert cover_float(row, Size(4, 1))[0, :, 0] == pytest.approx([7.1429, 25, 45, 142.1429], abs=1e-4)
    assert cover(row, Size(4, 1))[0, :, 0].tolist() == [7, 25, 45, 142]


sizes = st.builds(Size, st.integers(2, 150), st.integers(2, 150))


@given(sizes, sizes)
def test_resizing_is_torchs(source, target):
    pixels = np.stack([picture(seed, *source) for seed in range(2)])
    scaled, left, top = centre_crop(source, target)
    expected = interpolated(pixels, *scaled)[:, top : top + target.height, left : left + target.width]
    assert gap(cover_float(pixels, target), expected).max() < 0.01
    assert gap(cover(pixels, target), expected).max() < 0.51


def test_padding():
    padded = ["".join(map(str, padded_indices(frames, 9))) for frames in (1, 2, 3, 4, 10)]
    assert padded == ["000000000", "011111111", "012211221", "012332112", "0123456789"]
    with pytest.raises(ValueError, match="no frames"):
        padded_indices(0, 9)


@given(sizes)
def test_a_png_is_lossless(size):
    png = encode_png(pixels := picture(0, *size))
    Image.open(io.BytesIO(png)).verify()
    assert np.array_equal(Image.open(io.BytesIO(png)), pixels)
