"""A recipe's `audio:`: what is done to a clip before a codec or a teacher hears it."""

from typing import Any

from pydantic import Field

from prebake.media.audio import Audio
from prebake.options import Options


class Treatment(Options):
    loudness: float | None = Field(default=None, ge=-70, le=0)  # in LUFS
    trim: bool = False

    @property
    def settings(self) -> dict[str, Any]:
        """For fingerprints. Empty if the clip stays as it is."""
        return self.model_dump(exclude_defaults=True)

    def apply(self, audio: Audio) -> Audio:
        return audio
