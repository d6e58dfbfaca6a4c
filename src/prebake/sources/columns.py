"""Which of a table's columns hold the media, the transcript and the id."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field

from prebake.errors import TerminalError
from prebake.options import Options, suggest
from prebake.text import MAX_TEXT_BYTES, check_text_size

# In tiers: a name of one tier is taken without a look at the next.
MEDIA_NAMES = (
    {"file_name", "audio_filepath"},
    {"filename", "file", "path", "file_path", "filepath", "audio", "wav", "clip", "recording", "media"}
    | {
        f"{kind}_{word}" for kind in ("audio", "wav") for word in ("file", "path", "filename", "file_name", "file_path")
    },
    {f"{kind}{word}" for kind in ("image", "video") for word in ("", "_file", "_path", "_file_name")},
)
TEXT_NAMES = (
    {"text"},
    {"sentence", "transcription", "transcript", "transcripts", "transcriptions", "txt"},
    {"raw_text", "original_text", "text_original", "raw_transcription"},
    {"normalized_text", "normalised_text", "text_normalized", "normalized_transcription", "caption"},
)
SPEAKER_NAMES = ("speaker", "speaker_id", "client_id", "speaker_name")


class Columns(Options):
    media: str | None = None
    text: str | None = None
    id: str | None = None
    start: str | None = None
    end: str | None = None
    duration: str | None = None
    names: list[str] | None = Field(default=None, min_length=1)  # of a table with no header

    @property
    def header_words(self) -> set[str]:
        """Names that show a line to be a table's header."""
        chosen = (plain_name(name) for name in (self.media, self.text, self.id) if name)
        return {"id", "name", "speaker", *chosen}.union(*MEDIA_NAMES, *TEXT_NAMES)


def plain_name(name: str) -> str:
    """` File Name` and `file-name` are `file_name`."""
    return re.sub(r"(?<!_)_*+[\s-][\s_-]*", "_", unicodedata.normalize("NFC", name).strip().lower())


def find_column(wanted: str, names: Collection[str]) -> str | None:
    if wanted in names:
        return wanted
    plain = {plain_name(name): name for name in names}
    spellings = SPEAKER_NAMES if plain_name(wanted) == "speaker" else [plain_name(wanted)]
    return next((plain[spelling] for spelling in spellings if spelling in plain), None)


def choose_media(names: Collection[str], holds_media: Callable[[str], bool], columns: Columns, where: str) -> str:
    if columns.media:
        return given_column("media", columns.media, names, where)
    holding = [name for name in names if holds_media(name)]
    chosen = _usual("media", MEDIA_NAMES, holding, where) or _only("media", holding, where)
    if chosen := chosen or _usual("media", MEDIA_NAMES, names, where):
        return chosen
    raise TerminalError(
        f"{where}: none of the columns {', '.join(names)} holds media or names a media file. "
        "Name the one that does with `columns: {media: ...}`, or correct the source's `path` or `root`."
    )


@dataclass(frozen=True)
class ChosenColumns:
    text: str | None
    id: str | None

    @classmethod
    def among(cls, names: Collection[str], columns: Columns, where: str) -> Self:
        return cls(
            given_column("text", columns.text, names, where)
            if columns.text
            else _usual("text", TEXT_NAMES, names, where),
            given_column("id", columns.id, names, where) if columns.id else None,
        )

    def apply(self, values: dict[str, Any], place: str) -> tuple[str | None, dict[str, Any]]:
        """A row's key, if a column holds it, and its metadata under the names that a release uses."""
        key = None
        if self.id is not None:
            key = "" if values.get(self.id) is None else str(values[self.id]).strip()
            if not key:
                raise TerminalError(f"{place} has nothing in {self.id!r}, which is `columns.id`. Fill it in.")
        metadata: dict[str, Any] = {}
        for name, value in values.items():
            if name == self.text:
                metadata["text"] = str(value) if isinstance(value, str | int | float) and value == value else None
                if isinstance(value, str) and len(value) > MAX_TEXT_BYTES // 4:
                    check_text_size(len(value.encode(errors="replace")), f"{place}: {name!r}")
                if isinstance(value, list | dict | bytes):
                    raise TerminalError(f"{place}: {name!r} is not text. Name another with `columns: {{text: ...}}`.")
            elif name != self.id:
                metadata[f"source_{name}" if name in ("id", "text") else name] = value
        return key, metadata


def given_column(role: str, wanted: str, names: Collection[str], where: str) -> str:
    if (found := find_column(wanted, names)) is None:
        advice = suggest(wanted, names) if names else "Take that setting out."
        raise TerminalError(f"{where} has no column {wanted!r}, which `columns.{role}` names. {advice}")
    return found


def _usual(role: str, tiers: Iterable[set[str]], names: Collection[str], where: str) -> str | None:
    found = (_only(role, [name for name in names if plain_name(name) in tier], where) for tier in tiers)
    return next(filter(None, found), None)


def _only(role: str, candidates: list[str], where: str) -> str | None:
    if len(candidates) > 1:
        raise ambiguous(role, candidates, where)
    return candidates[0] if candidates else None


def ambiguous(role: str, candidates: list[str], where: str) -> TerminalError:
    return TerminalError(
        f"{where}: the {role} could be in {' or '.join(map(repr, candidates))}. "
        f"Choose one in the recipe, such as `columns: {{{role}: {candidates[0]}}}`."
    )
