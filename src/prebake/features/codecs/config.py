"""What a codec's own files say about it, read without its library."""

import json
import math
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

import yaml

from prebake.errors import TerminalError
from prebake.features.loading import reading_config
from prebake.store.run import ModelFiles


@dataclass(frozen=True)
class CodecConfig:
    family: Literal["nemo", "transformers"]
    path: Path  # what the library loads
    sample_rate: int
    hop: int  # samples in a frame
    codebooks: int
    codebook_size: int | None


def read_codec_config(model: ModelFiles | None) -> CodecConfig:
    assert model is not None  # codec_tokens always names one
    path = model.folder / model.files[0]
    with reading_config(path, EOFError, tarfile.TarError, zlib.error, yaml.YAMLError):
        return _read_mimi(path) if path.name == "config.json" else _read_nemo(path)


def _read_mimi(path: Path) -> CodecConfig:
    config = json.loads(path.read_bytes())
    if config.get("model_type") != "mimi":
        raise TerminalError(
            f"{path} describes a {config.get('model_type')!r} model, and codec_tokens serves Mimi and NeMo's "
            "AudioCodecModel. Correct `model:`."
        )
    config |= config.get("encoder_config") or {}  # where newer transformers save these keys
    hop = 2 * math.prod(config["upsampling_ratios"])  # the last convolution halves the rate again
    codebooks, size = config.get("num_quantizers", 32), config.get("codebook_size", 2048)
    return CodecConfig("transformers", path.parent, config["sampling_rate"], hop, codebooks, size)


def read_nemo_member(path: Path, name: str) -> bytes:
    with tarfile.open(path) as archive:
        member = next((each for each in archive if PurePosixPath(each.name).name == name), None)
        if member is None or (file := archive.extractfile(member)) is None:
            raise LookupError(f"no {name} inside")
        return file.read()


def _read_nemo(path: Path) -> CodecConfig:
    config = yaml.safe_load(read_nemo_member(path, "model_config.yaml"))
    config = config.get("model", config)
    quantizer = config["vector_quantizer"]
    codebooks = quantizer.get("num_codebooks") or quantizer.get("num_groups") or 1
    levels = quantizer.get("num_levels_per_group") or quantizer.get("num_levels")
    size = math.prod(levels) if levels else quantizer.get("codebook_size")
    return CodecConfig("nemo", path, int(config["sample_rate"]), int(config["samples_per_frame"]), int(codebooks), size)
