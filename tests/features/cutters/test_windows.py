import io

import numpy as np
import pytest
import soundfile
from pydantic import ValidationError

from prebake.features.cutters.windows import Windows
from prebake.features.loaded import LoadedFeature
from prebake.media.payload import Payload


def windows(**options):
    return Windows(kind="windows", **options)


@pytest.mark.parametrize(
    ("options", "seconds", "expected"),
    [
        ({}, 25, [(0, 10), (10, 20), (20, 25)]),
        ({}, 20, [(0, 10), (10, 20)]),
        ({}, 20.9999, [(0, 10), (10, 20)]),
        ({}, 1.001, [(0, 1.001)]),
        ({}, 0.5, []),
        ({"min_seconds": 0}, 10.0004, [(0, 10)]),
        ({"min_seconds": 10}, 19, [(0, 10)]),
        ({"seconds": 0.1}, 0.35, [(0, 0.1), (0.1, 0.2), (0.2, 0.3)]),
        ({"seconds": 4, "stride": 1}, 6, [(0, 4), (1, 5), (2, 6)]),
        ({"seconds": 4, "stride": 1}, 5.5, [(0, 4), (1, 5), (2, 5.5)]),
        ({"seconds": 2, "stride": 5, "min_seconds": 0}, 9, [(0, 2), (5, 7)]),
    ],
)
def test_windows(options, seconds, expected):
    assert windows(**options).spans({"file_seconds": seconds}, seconds) == expected


def test_only_the_length_is_cached():
    file = io.BytesIO()
    soundfile.write(file, np.zeros((12_000, 2)), 8000, format="FLAC")
    loaded = LoadedFeature(windows(), None, "cpu")
    [row] = loaded.encode([loaded.prepare(Payload(file.getvalue()))])
    assert row["file_seconds"].to_pylist() == [1.5]
    kinds = windows(), windows(seconds=3, stride=1, min_seconds=2)
    assert len({kind.fingerprint(kind.describe(None), {}) for kind in kinds}) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": "a/b"}, "no model to choose"),
        ({"min_seconds": 11}, "more than `seconds: 10`"),
        ({"stride": 0}, "0.01"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ValidationError, match=words):
        windows(**options)
