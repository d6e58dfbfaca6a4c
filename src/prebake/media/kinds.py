"""What counts as a media file, and how it is measured. Every layout asks here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO

from prebake.media.audio import AUDIO_SUFFIXES, estimate_seconds
from prebake.media.containers import estimate_video_seconds
from prebake.media.image import IMAGE_SUFFIXES
from prebake.media.payload import Seconds
from prebake.media.video import VIDEO_SUFFIXES

MEDIA_SUFFIXES = AUDIO_SUFFIXES | IMAGE_SUFFIXES | VIDEO_SUFFIXES


@dataclass(frozen=True)
class Media:
    """What a recipe's features read. Of a source's files, the other media are skipped."""

    name: str
    suffixes: frozenset[str]
    if_named: frozenset[str]  # read only where a table asks for them, such as a video's sound
    types: tuple[str, ...]  # as `datasets` calls them
    measure: Callable[[BinaryIO], Seconds]

    def holds(self, name: str) -> bool:
        return suffix_of(name) in self.suffixes

    def is_other(self, name: str) -> bool:
        return is_media(name) and not self.holds(name)

    def cannot_read(self, name: str) -> bool:
        return self.is_other(name) and suffix_of(name) not in self.if_named


AUDIO = Media("audio", AUDIO_SUFFIXES, VIDEO_SUFFIXES, ("Audio",), estimate_seconds)
VISUAL = Media(
    "images or video", IMAGE_SUFFIXES | VIDEO_SUFFIXES, frozenset(), ("Image", "Video"), estimate_video_seconds
)
SCENES = Media("scenes", VISUAL.suffixes, frozenset(), (), estimate_video_seconds)


def suffix_of(name: str) -> str:
    """In lower case, with its dot."""
    stem, dot, suffix = name.rpartition("/")[2].rpartition(".")
    return dot + suffix.lower() if stem else ""


def is_media(name: str) -> bool:
    return suffix_of(name) in MEDIA_SUFFIXES


def without_media_suffix(name: str) -> str:
    return name.rpartition(".")[0] if is_media(name) else name
