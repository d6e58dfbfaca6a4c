"""What a Whisper's own files say about it, read without its library."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prebake.errors import TerminalError
from prebake.features.loading import reading_config
from prebake.features.models import transformers_files
from prebake.features.speech.languages import language_code
from prebake.store.run import ModelFiles
from prebake.text import decode_text

RATE = 16_000
WINDOW_SECONDS = 30  # what Whisper hears at once
WINDOW = WINDOW_SECONDS * RATE
HOP = 320  # samples for each of the encoder's states

GENERATION = "generation_config.json"
_VOCABULARIES = (("tokenizer.json",), ("vocab.json", "merges.txt"))  # in transformers' order
_SMALL_FILES = (GENERATION, "tokenizer_config.json", "added_tokens.json", "special_tokens_map.json")


@dataclass(frozen=True)
class WhisperTokens:
    """The tokens that steer the decoder."""

    start: int
    languages: dict[str, int]  # by code; empty if the model knows only English
    task: list[int]  # what follows the language: transcribe, with no timestamps
    no_speech: int
    end: int
    never: list[int]
    never_first: list[int]
    own_language: str | None  # of a model that was tuned for one

    @classmethod
    def of(cls, generation: dict[str, Any]) -> "WhisperTokens":
        """From the settings in generation_config.json."""
        languages = {} if generation.get("is_multilingual") is False else generation["lang_to_id"]
        no_timestamps, end = int(generation["no_timestamps_token_id"]), generation["eos_token_id"]
        return cls(
            start=int(generation["decoder_start_token_id"]),
            languages={name.strip("<|>"): int(token) for name, token in languages.items()},
            task=[int(generation["task_to_id"]["transcribe"]), no_timestamps] if languages else [no_timestamps],
            no_speech=no_timestamps - 1,
            end=int(end[0] if isinstance(end, list) else end),
            never=list(map(int, generation.get("suppress_tokens") or [])),
            never_first=list(map(int, generation.get("begin_suppress_tokens") or [])),
            own_language=language_code(generation.get("language") or "auto") if languages else "en",
        )


def whisper_files(names: list[str]) -> list[str]:
    """The config, the weights, then whatever else shapes the text; empty without the first two."""
    vocabulary = next((files for files in _VOCABULARIES if set(files) <= set(names)), ())
    files = transformers_files(names)
    return files and [*files, *vocabulary, *(name for name in _SMALL_FILES if name in names)]


def read_whisper_tokens(model: ModelFiles) -> WhisperTokens:
    path = model.folder / "config.json"
    with reading_config(path):
        config = _read_json(path)
        if config.get("model_type") != "whisper":
            raise TerminalError(
                f"{path} describes a {config.get('model_type')!r} model, and transcript serves Whisper. "
                "Correct `model:`."
            )
        check_window(path, config)
    advice = "Copy that from the Whisper that it was tuned from, or correct `model:`."
    if not any(files[0] in model.files for files in _VOCABULARIES):
        raise TerminalError(f"The model {model.name} has no tokenizer.json. {advice}")
    generation = model.folder / GENERATION
    with reading_config(generation):
        settings = _read_json(generation) if GENERATION in model.files else {}
        if "no_timestamps_token_id" not in settings:
            raise TerminalError(f"The model {model.name} has no {GENERATION} that names Whisper's tokens. {advice}")
        return WhisperTokens.of(settings)


def check_window(path: Path, config: dict[str, Any]) -> None:
    if (window := config.get("max_source_positions", WINDOW // HOP) * HOP) != WINDOW:
        raise TerminalError(
            f"{path} describes a Whisper that hears {window / RATE:g} s at once, not {WINDOW_SECONDS}. "
            "Use another `model:`."
        )


def _read_json(path: Path) -> Any:
    return json.loads(decode_text(path.read_bytes(), path))
