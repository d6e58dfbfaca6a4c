"""What a teacher's own files say about it, read without its library."""

import ast
import json
import math
import reprlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml

from prebake.errors import TerminalError
from prebake.features.loading import reading_config
from prebake.features.models import transformers_files
from prebake.features.speech.whisper_config import HOP, RATE, check_window
from prebake.store.run import ModelFiles
from prebake.text import decode_text

MODEL_TYPES = ("wav2vec2", "hubert", "wavlm")
CLASSIFIERS = ("ForSequenceClassification", "ForAudioFrameClassification", "ForAudioClassification")
PREPROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json")  # in transformers' order
MAX_CONVOLUTIONS = 64


class Convolution(NamedTuple):
    channels: int
    kernel: int
    stride: int

    def steps(self, before: int) -> int:
        return max((before - self.kernel) // self.stride + 1, 0)


@dataclass(frozen=True)
class TeacherConfig:
    family: Literal["funasr", "transformers"]
    path: Path  # what is loaded: a checkpoint, or a transformers folder
    sample_rate: int
    variance_floor: float | None  # None if the model takes its input as it is, not standardised
    convolutions: list[Convolution]  # from samples to frames
    width: int
    depth: int
    head: str | None  # the kind of classifier
    classes: list[str]  # one for each of its outputs
    is_whisper: bool = False

    @property
    def hop(self) -> int:
        return math.prod(convolution.stride for convolution in self.convolutions)

    @property
    def labels(self) -> dict[int, str]:
        """The outputs that count. FunASR drops the others before its softmax."""
        drops = self.family == "funasr"
        return {n: name for n, name in enumerate(self.classes) if not (drops and name.startswith("unuse"))}

    def frames(self, samples: int) -> int:
        for convolution in self.convolutions:
            samples = convolution.steps(samples)
        return samples


def teacher_files(names: list[str]) -> list[str]:
    """The config, the weights, then whatever else shapes the output; empty if these are no teacher's files."""
    checkpoints = ["model.pt"] if "model.pt" in names else [name for name in names if name.endswith(".pt")]
    if "config.yaml" in names and len(checkpoints) == 1:
        return ["config.yaml", *checkpoints, *{"tokens.txt"}.intersection(names)]
    files = transformers_files(names)
    return files and [*files, *(name for name in PREPROCESSOR_FILES if name in names)]


def read_teacher_config(model: ModelFiles | None) -> TeacherConfig:
    assert model is not None  # teacher_states always names one
    path = model.folder / model.files[0]
    with reading_config(path, yaml.YAMLError):
        return _read_emotion2vec(path, model.files) if path.suffix == ".yaml" else _read_transformers(path, model.files)


def _read_text(path: Path) -> str:
    return decode_text(path.read_bytes(), path)


def _read_emotion2vec(path: Path, files: list[str]) -> TeacherConfig:
    config = yaml.safe_load(_read_text(path))
    if config["model"] != "Emotion2vec":
        raise _unserved(path, config["model"])
    network = config["model_conf"]
    audio = network["modalities"]["audio"]
    classes = _read_text(path.with_name("tokens.txt")).rstrip().splitlines() if "tokens.txt" in files else []
    return TeacherConfig(
        family="funasr",
        path=path.with_name(files[1]),
        sample_rate=16_000,
        variance_floor=1e-5 if network["normalize"] else None,
        convolutions=_parse_convolutions(audio["feature_encoder_spec"]),
        width=int(network["embed_dim"]),
        depth=int(audio["prenet_depth"]) + int(network["depth"]),
        head="proj" if classes else None,
        classes=[name.rstrip() for name in classes],
    )


def _parse_convolutions(text: str) -> list[Convolution]:
    """Read `[(512, 10, 5)] + [(512, 3, 2)] * 4`, which FunASR would run as Python."""

    def read(node: ast.expr) -> list[Convolution]:
        match node:
            case ast.BinOp(left, ast.Add(), right):
                return read(left) + read(right)
            case ast.BinOp(ast.List() as left, ast.Mult(), ast.Constant(int(times))) if times <= MAX_CONVOLUTIONS:
                return read(left) * times
        return [_convolution(*sizes) for sizes in ast.literal_eval(node)]

    try:
        return read(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise ValueError(f"feature_encoder_spec is not a list of sizes: {reprlib.repr(text)}") from None


def _convolution(*sizes: Any) -> Convolution:
    if not all(isinstance(size, int) and size > 0 for size in sizes):
        raise ValueError(f"{sizes} are not a convolution's sizes")
    return Convolution(*sizes)


def _read_transformers(path: Path, files: list[str]) -> TeacherConfig:
    config = json.loads(_read_text(path))
    if config.get("model_type") == "whisper":
        return _read_whisper(path, config)
    if config.get("model_type") not in MODEL_TYPES:
        raise _unserved(path, config.get("model_type"))
    if config.get("add_adapter"):
        raise _unserved(path, f"{config['model_type']} with an adapter")
    sizes = zip(config["conv_dim"], config["conv_kernel"], config["conv_stride"], strict=True)
    head, classes = _read_head(config)
    sample_rate, standardises = _read_preprocessor(path.parent, files)
    return TeacherConfig(
        family="transformers",
        path=path.parent,
        sample_rate=sample_rate,
        variance_floor=1e-7 if standardises else None,
        convolutions=[_convolution(*each) for each in sizes],
        width=int(config["hidden_size"]),
        depth=int(config["num_hidden_layers"]),
        head=head,
        classes=classes,
    )


def _read_whisper(path: Path, config: dict[str, Any]) -> TeacherConfig:
    check_window(path, config)
    head, classes = _read_head(config)
    return TeacherConfig(
        family="transformers",
        path=path.parent,
        sample_rate=RATE,
        variance_floor=None,
        convolutions=[_convolution(config["d_model"], 1, HOP)],  # it pads, so a frame that is begun counts
        width=config["d_model"],
        depth=int(config["encoder_layers"]),
        head=head,
        classes=classes,
        is_whisper=True,
    )


def _read_head(config: dict[str, Any]) -> tuple[str | None, list[str]]:
    """Only a head that picks one of several classes has a softmax."""
    head = next((kind for kind in CLASSIFIERS for name in config.get("architectures") or [] if kind in name), None)
    names = config.get("id2label") or {str(n): f"LABEL_{n}" for n in range(config.get("num_labels", 2))}
    if head is None or len(names) < 2 or config.get("problem_type") not in (None, "single_label_classification"):
        return None, []
    return head, [str(names[number]) for number in sorted(names, key=int)]


def _read_preprocessor(folder: Path, files: list[str]) -> tuple[int, bool]:
    """The sample rate, and whether a clip is standardised. The defaults are Wav2Vec2FeatureExtractor's."""
    for name in (name for name in PREPROCESSOR_FILES if name in files):
        with reading_config(folder / name):
            settings = json.loads(_read_text(folder / name))
            if name == "processor_config.json":
                settings = settings.get("feature_extractor") or settings.get("audio_processor")
            if settings:
                return int(settings.get("sampling_rate", 16_000)), bool(settings.get("do_normalize", True))
    return 16_000, True


def _unserved(path: Path, kind: object) -> TerminalError:
    return TerminalError(
        f"{path} describes a {kind!r} model, and teacher_states serves emotion2vec, wav2vec2, HuBERT, WavLM and "
        "Whisper. Correct `model:`."
    )
