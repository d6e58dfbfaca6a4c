"""`transcript`: what Whisper hears in a clip, and how far that is from the source's text."""

import math
from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import Field, field_validator

from prebake.errors import TerminalError
from prebake.features.base import Column, Encoder, Estimate, Spec
from prebake.features.compute import Compute, Precision
from prebake.features.feature import Feature
from prebake.features.inputs import FromAudio
from prebake.features.models import files_at
from prebake.features.speech.languages import language_code
from prebake.features.speech.spelling import character_error_rates
from prebake.features.speech.whisper_config import WINDOW_SECONDS, WhisperTokens, read_whisper_tokens, whisper_files
from prebake.media.payload import Seconds

TURBO = "openai/whisper-large-v3-turbo"


class Transcript(Feature):
    reads = FromAudio(untouched=True)
    columns = [
        Column("heard", pa.string(), "What Whisper hears; empty if it hears no speech", fills_text=True),
        Column("heard_language", pa.string(), "Whisper's code for the language; empty if it hears no speech"),
        Column(
            "heard_confidence",
            pa.float32(),
            "The geometric mean of the tokens' probabilities, from 0 to 1",
            bounds=(0, 1),
        ),
        Column(
            "cer",
            pa.float32(),
            "Character edits from the source's text to what was heard, over the text's length; null with no text",
            bounds=(0, None),
            derive=lambda table: character_error_rates(table["text"], table["heard"]),
        ),
    ]
    family = "transformers"
    needs = ("torch", "transformers")
    model_folders = ("",)

    model: str = Field(default=TURBO, min_length=1)
    language: str | None = None  # None to detect each clip's
    precision: Precision = "float32"

    @field_validator("language", mode="before")
    @classmethod
    def _language_is_a_code(cls, language: Any) -> str | None:
        return language_code(language)

    def model_files(self, names: list[str]) -> list[str]:
        if files := whisper_files(names):
            return files
        raise TerminalError(
            f"The model {self.model} has no config.json with weights. "
            f"Set `model:` to a Whisper in transformers' format, such as {TURBO}."
        )

    def describe(self, model: Path | None) -> Spec:
        settings = self.settings | {"language": self._language_of(read_whisper_tokens(files_at(self, model)))}
        return Spec(self.columns, settings, family=self.family, needs=self.needs)

    def load(self, model: Path | None, device: str) -> Encoder[Any]:
        from prebake.features.speech.transcriber import Transcriber
        from prebake.features.speech.whisper import load_whisper

        files = files_at(self, model)
        tokens, compute = read_whisper_tokens(files), Compute(device, self.precision, self.batch_seconds)
        return Transcriber(load_whisper(files.folder, tokens, device), self._language_of(tokens), compute)

    def estimate(self, seconds: Seconds) -> Estimate:
        """The encoder takes whole windows, and the decoder's work grows with the words."""
        return Estimate((max(math.ceil(seconds / WINDOW_SECONDS), 1) * WINDOW_SECONDS + seconds) / 2)

    def _language_of(self, tokens: WhisperTokens) -> str | None:
        known = list(tokens.languages) or ["en"]
        if (language := self.language or tokens.own_language) not in (None, *known):
            raise TerminalError(
                f"{self.model} does not know `language: {language}`. It knows {', '.join(sorted(known))}. "
                f"Use another `model:`, such as {TURBO}."
            )
        return language
