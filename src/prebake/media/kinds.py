"""What counts as a media file, and how it is measured. Every layout asks here."""

from typing import BinaryIO

from prebake.media.audio import AUDIO_SUFFIXES, estimate_seconds
from prebake.media.payload import Seconds

MEDIA_SUFFIXES = AUDIO_SUFFIXES


def suffix_of(name: str) -> str:
    """In lower case, with its dot."""
    stem, dot, suffix = name.rpartition("/")[2].rpartition(".")
    return dot + suffix.lower() if stem else ""


def is_media(name: str) -> bool:
    return suffix_of(name) in MEDIA_SUFFIXES


def without_media_suffix(name: str) -> str:
    return name.rpartition(".")[0] if is_media(name) else name


def measure(file: BinaryIO) -> Seconds:
    return estimate_seconds(file)
