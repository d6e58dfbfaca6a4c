"""`voice_activity`: where in each clip someone speaks, by WebRTC's detector."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from prebake.features import Audio, Column, Feature, Reject

FRAME = 320  # 20 ms


class VoiceActivity(Feature):
    columns = [
        Column("voiced", pa.list_(pa.int8()), "For each 20 ms: 1 if it holds speech, else 0"),
        Column("voiced_share", pa.float32(), "The share of the clip that holds speech"),
    ]
    sample_rate = 16_000
    needs = ("webrtcvad",)
    family = "voice"  # the image that the Dockerfile in this folder builds

    strictness: int = Field(default=2, ge=0, le=3)

    def compute(self, audio: Audio) -> dict[str, object]:
        import webrtcvad

        if not (count := len(audio.samples) // FRAME):
            raise Reject("too_short", "the clip is under 20 ms")
        frames = (audio.samples[: count * FRAME].clip(-1, 1) * 32767).astype(np.int16).reshape(count, FRAME)
        detector = webrtcvad.Vad(self.strictness)  # it adapts as it listens, so each clip gets its own
        voiced = np.array([detector.is_speech(frame.tobytes(), audio.rate) for frame in frames], np.int8)
        return {"voiced": voiced, "voiced_share": voiced.mean()}
