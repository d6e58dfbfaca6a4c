"""Text files in the encodings that editors and spreadsheets save."""

import codecs
import os
import re
import unicodedata
from pathlib import Path

from prebake.errors import TerminalError

MAX_TEXT_BYTES = 64 << 20  # of a file that is not a table: a transcript, a caption, a sample's JSON

# Accents come one or two at a time. A longer run is another script's encoding, or UTF-8 with a damaged byte.
_NOT_WESTERN = re.compile(rb"[\xc0-\xff]{4}|(?:[\x81-\x9f\xb0-\xff][\x80-\xff]){3}")
# The accents of Mac Roman and of Windows-1250 come out as signs or capitals in the middle of a word.
_MISPLACED = re.compile(rb"[a-z]\x8e|[a-z\xe0-\xff][\x86-\x8a\x8c\x9f\xb3\xb9\xbe\xbf][a-z\xe0-\xff]")


def check_text_size(size: int, where: str) -> None:
    if size > MAX_TEXT_BYTES:
        raise TerminalError(
            f"{where} is over {MAX_TEXT_BYTES >> 20} MB, the limit for such a text. Shorten or remove it."
        )


def decode_text(data: bytes, path: Path | str) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Windows-1252, with line ends as `\\n`. `path` is for the message."""
    encoding = _wide_encoding(data) or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        text = _as_windows_1252(data) if encoding == "utf-8" else ""
        if not text:
            line = data.count(b"\n", 0, error.start) + 1
            raise TerminalError(
                f"{path}, line {line}: this is not text in a known encoding. Save it as UTF-8."
            ) from None
    text = text.rstrip("\0\x1a")  # padding, and the end mark of old Windows programs
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise TerminalError(f"{path}, line {line}: there is a NUL byte, so this is not text. Save it as UTF-8.")
    # Files that were joined end to end have a byte order mark on later lines too.
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def unfenced(text: str) -> str:
    """Without the Markdown fence that comes along when a file is pasted from a page. Lines keep their numbers."""
    return re.sub(r"\A```\w*$|^```\s*\Z", "", text, flags=re.M) if text.startswith("```") else text


def _wide_encoding(data: bytes) -> str | None:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    head = data[:200].rstrip(b"\0")
    even, odd = head[::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _as_windows_1252(data: bytes) -> str:
    """Empty if that would garble the text."""
    as_utf8 = data.decode("utf-8", "replace")
    damaged = as_utf8.count("\ufffd")
    sound = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - damaged
    if sound >= damaged or _NOT_WESTERN.search(data) or _MISPLACED.search(data):
        return ""
    try:
        return data.decode("cp1252")
    except UnicodeDecodeError:
        return ""


def printable(name: str) -> str:
    """One spelling of accents, and escapes for the bytes of a name that is not UTF-8."""
    if name.isascii():
        return name
    try:
        data = os.fsencode(name)
    except UnicodeEncodeError:
        data = name.encode(errors="backslashreplace")
    return unicodedata.normalize("NFC", data.decode(errors="backslashreplace"))
