"""`codec_tokens`: a neural codec's codes, one column for each codebook."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from pydantic import Field

from prebake.errors import TerminalError
from prebake.features.base import Column, Encoder, Spec
from prebake.features.codecs.config import read_codec_config
from prebake.features.compute import Compute, Precision
from prebake.features.feature import Feature
from prebake.features.models import files_at, transformers_files
from prebake.features.resampling import with_resampler
from prebake.media.resample import Resampler

NANO_CODEC = "nvidia/nemo-nano-codec-22khz-0.6kbps-12.5fps"


class CodecTokens(Feature):
    columns = [Column("encoded_len", pa.int32(), "Frames in the clip", role="length")]  # and one for each codebook
    model_folders = ("",)

    model: str = Field(default=NANO_CODEC, min_length=1)
    codebooks: int | None = Field(default=None, ge=1)
    precision: Precision = "float32"
    resampler: Resampler = "soxr"

    def model_files(self, names: list[str]) -> list[str]:
        archives = [name for name in names if name.lower().endswith(".nemo")]
        if len(archives) > 1:
            raise TerminalError(
                f"The model {self.model} holds {', '.join(archives)}. Give `model:` the path of one of them."
            )
        if files := archives or transformers_files(names):
            return files
        raise TerminalError(
            f"The model {self.model} has neither a .nemo file nor a config.json with weights. "
            f"Set `model:` to a codec such as kyutai/mimi or {NANO_CODEC}."
        )

    def describe(self, model: Path | None) -> Spec:
        config = read_codec_config(files_at(self, model))
        codebooks = self.codebooks or config.codebooks
        if codebooks > config.codebooks:
            raise TerminalError(
                f"`codebooks: {codebooks}` is more than the {config.codebooks} that {self.model} has. Lower it."
            )
        stem = "nano_layer" if config.family == "nemo" else "layer"
        layers = [
            Column(
                f"{stem}_{number}", pa.list_(pa.int32()), f"Codebook {number}: one token for each frame", role="tokens"
            )
            for number in range(1, codebooks + 1)
        ]
        spec = Spec(
            family=config.family,
            needs=("torch", config.family),
            columns=[*layers, *self.columns],
            settings=self.settings | {"codebooks": codebooks},
            facts={"sample_rate": config.sample_rate, "frame_rate": config.sample_rate / config.hop}
            | ({"codebook_size": config.codebook_size} if config.codebook_size else {}),
        )
        return with_resampler(spec, self.resampler)

    def load(self, model: Path | None, device: str) -> Encoder[Any]:
        from prebake.features.codecs.encoder import TokenEncoder

        layers = self.describe(model).schema.names[:-1]
        compute = Compute(device, self.precision, self.batch_seconds)
        return TokenEncoder(read_codec_config(files_at(self, model)), layers, compute, self.resampler)
