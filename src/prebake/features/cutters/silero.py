"""Silero's voice detector, on audio that arrives a block at a time."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from prebake.features.wheel_model import WheelModel, open_session
from prebake.media.audio import Samples

WEIGHTS = WheelModel(
    "silero_vad",
    "data/silero_vad_16k_sequence.onnx",
    "b8918bcf4e9e13870dd43a6eda22ab4faaa0afcb22b9c7cd6bc85900d30cffca",
    "silero-vad==6.3",
)
RATE = 16_000
FRAME = 512
CONTEXT = 64  # a frame is heard with the end of the one before
STEP = 512 * FRAME  # for each call of the model


class Silero:
    def __init__(self) -> None:
        self._session = open_session(WEIGHTS.read(), threads=1)

    def probabilities(self, blocks: Iterable[Samples]) -> Samples:
        """Of speech, in each frame. Threads may call it at once."""
        hidden = cell = np.zeros((1, 1, 128), np.float32)
        found = [np.zeros(0, np.float32)]
        for step in _steps(blocks):
            frames = np.ascontiguousarray(sliding_window_view(step, CONTEXT + FRAME)[::FRAME])
            inputs = {"input": frames, "h": hidden, "c": cell}
            speech, hidden, cell = self._session.run(["speech_probs", "hn", "cn"], inputs)
            found.append(speech.ravel().copy())  # or it would pin the session's memory
        return np.concatenate(found)


def _steps(blocks: Iterable[Samples]) -> Iterator[Samples]:
    """The same pieces, each after its context, however the blocks were cut. Silence fills the last frame."""
    step, filled = np.zeros(CONTEXT + STEP, np.float32), CONTEXT
    for block in blocks:
        while len(block):
            taken, block = block[: len(step) - filled], block[len(step) - filled :]
            step[filled : filled + len(taken)] = taken
            filled += len(taken)
            if filled == len(step):
                yield step.copy()
                step[:CONTEXT], filled = step[-CONTEXT:], CONTEXT
    if filled > CONTEXT:
        yield np.pad(step[:filled], (0, (CONTEXT - filled) % FRAME))
