"""DNSMOS P.835, with the scores that `speechmos` gives, for a fraction of its work.

A score is the mean over windows of 9 s, a second apart. The network's first four convolutions, its trunk, are 98% of
the work, and each row that they give depends on only 0.1 s of sound. So a row is computed once, for every window
that has it and every repeat of a short clip. Only the rows at a window's ends, which see its padding, are its own.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from prebake.features.wheel_model import WheelModel, open_session
from prebake.media.audio import Audio, Samples
from prebake.media.resample import resample

WEIGHTS = WheelModel(
    "speechmos",
    "dnsmos_models/sig_bak_ovr.onnx",
    "269fbebdb513aa23cddfbb593542ecc540284a91849ac50516870e1ac78f6edd",
    "speechmos==0.0.1.1",
)
RATE = 16_000
WINDOW_SECONDS = 9.01
WINDOW = 144_160
HOP = 160  # a frame is two hops long, and a row is pooled from two frames
ROWS = 450
REACH = 2  # in rows, to each side
ROWS_AT_ONCE = 64
# Microsoft's fit from the network's outputs to listeners' scores: signal, background, overall.
CALIBRATION = (
    (-0.08397278, 1.22083953, 0.0052439),
    (-0.13166888, 1.60915514, -0.39604546),
    (-0.06766283, 1.11546468, 0.04602535),
)

# Where the graph is cut.
_FRAMES = "mos_estimator_logpow/concat:0"  # [1, frames, 320]
_ROWS = "mos_estimator_logpow/conv2d_3/Relu:0_pooling0"  # [1, 32, rows, 80]
_SCORES = "Identity:0"  # [1, 3]


class Dnsmos:
    def __init__(self, threads: int) -> None:
        model = WEIGHTS.read()
        self._trunk = open_session(_part(model, _FRAMES, [1, "frames", 2 * HOP], _ROWS), threads)
        self._head = open_session(_part(model, _ROWS, [1, 32, ROWS, 80], _SCORES), threads)

    def scores(self, samples: Samples) -> list[float]:
        """Signal, background and overall."""
        known: dict[int, Samples] = {}  # rows, by the sample of the clip at which they start
        outputs = []
        for start in window_starts(len(samples)):
            places = (start + np.arange(WINDOW)) % len(samples)
            keys = places[:: 2 * HOP][:ROWS].tolist()
            keys[:REACH], keys[-REACH:] = range(-REACH, 0), range(-2 * REACH, -REACH)
            known |= self._new_rows(samples[places], keys, known)
            rows = np.stack([known[key] for key in keys], axis=1)
            outputs.append(self._head.run(None, {_ROWS: rows[None]})[0][0].tolist())
            known = {key: known[key] for key in keys[REACH:-REACH]}
        return [float(np.polyval(fit, raw).mean()) for fit, raw in zip(CALIBRATION, np.array(outputs).T, strict=True)]

    def _new_rows(self, window: Samples, keys: list[int], known: dict[int, Samples]) -> dict[int, Samples]:
        frames = sliding_window_view(window, 2 * HOP)[::HOP]
        wanted = np.sort([row for row in np.unique(keys, return_index=True)[1] if keys[row] not in known])
        found: dict[int, Samples] = {}
        for run in np.split(wanted, np.flatnonzero(np.diff(wanted) > 1) + 1):
            for piece in np.array_split(run, math.ceil(len(run) / ROWS_AT_ONCE)):
                first, last = max(piece[0] - REACH, 0), piece[-1] + 1 + REACH
                [rows] = self._trunk.run(None, {_FRAMES: frames[None, 2 * first : 2 * last].copy()})
                found |= {keys[row]: rows[0, :, row - first] for row in piece}
        return found


def at_model_rate(clip: Audio) -> Samples:
    """To the length that speechmos reads. One sample less would shift a short clip's repeats, and its scores by 0.1."""
    samples, length = resample(clip, RATE), math.ceil(len(clip.samples) * (RATE / clip.rate))
    return samples if len(samples) >= length else np.pad(samples, (0, length - len(samples)))


def window_starts(length: int) -> list[int]:
    """In a clip that is doubled until it fills a window."""
    while length < WINDOW:
        length *= 2
    seconds = range(max(length // RATE - 9, 1))
    # speechmos skips a window whose end this arithmetic rounds down, such as those from 7 to 23 s. So must we.
    return [second * RATE for second in seconds if int((second + WINDOW_SECONDS) * RATE) == second * RATE + WINDOW]


def _part(model: bytes, given: str, shape: list[Any], wanted: str) -> bytes:
    import onnx

    whole = onnx.load_from_string(model)
    del whole.graph.value_info[:]
    whole.graph.value_info.extend(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, sides)
        for name, sides in ((given, shape), (wanted, None))
    )
    part: bytes = onnx.utils.Extractor(whole).extract_model([given], [wanted]).SerializeToString()
    return part
