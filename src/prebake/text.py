"""Text files in the encodings that editors and spreadsheets save."""

import codecs
import math
import os
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

from prebake.errors import TerminalError
from prebake.guesses import Guess, shown

MAX_TEXT_BYTES = 64 << 20  # of a file that is not a table: a transcript, a caption, a sample's JSON

_MARKED = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)  # UTF-32's other mark starts as the first
_ANOTHER_SCRIPT = re.compile(rb"[\xc0-\xff]{4}|[\x81-\xff]{6}")  # accents come one or two at a time
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]")


def check_text_size(size: int, where: str) -> None:
    if size > MAX_TEXT_BYTES:
        raise TerminalError(
            f"{where} is over {MAX_TEXT_BYTES >> 20} MB, the limit for such a text. Shorten or remove it."
        )


def decode_text(
    data: bytes, path: Path | str, encoding: str | None = None, say: Callable[[Guess], None] | None = None
) -> str:
    """Unicode, else `encoding`, else Windows-1252, with line ends as `\\n`. Only a source's files have a `say`."""
    is_wide = _is_wide(data)
    try:
        text = _guessed(data, path, say) if is_wide else data.decode()
    except UnicodeDecodeError as error:
        may_be_western = data[: error.start].isascii() and not _ANOTHER_SCRIPT.search(data)  # nor damaged UTF-8
        text = _guessed(data, path, say) if may_be_western and not encoding else None
    if text is None or (is_wide and encoding and not data.startswith(_MARKED)):
        text = _stated(data, path, encoding or "utf-8", can_state=bool(say))
    text = text.rstrip("\0\x1a")  # padding, and the end mark of old Windows programs
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise TerminalError(f"{path}, line {line}: there is a NUL byte, so this is not text. Save it as UTF-8.")
    # Files that were joined end to end have a byte order mark on later lines too.
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def unfenced(text: str) -> str:
    """Without the Markdown fence that comes along when a file is pasted from a page. Lines keep their numbers."""
    return re.sub(r"\A```\w*$|^```\s*\Z", "", text, flags=re.M) if text.startswith("```") else text


def _is_wide(data: bytes) -> bool:
    return data.startswith(_MARKED) or (head := data[:200].rstrip(b"\0")).count(0) > len(head) / 8


def _guessed(data: bytes, path: Path | str, say: Callable[[Guess], None] | None) -> str | None:
    from charset_normalizer import from_bytes

    wide = ["utf_16", "utf_32"] if data.startswith(_MARKED) else ["utf_16_le", "utf_16_be"]
    held_to = wide if _is_wide(data) else ["cp1252"]
    # With no threshold: the library finds a short line of Spanish messier than Russian that is misread.
    best = from_bytes(data, threshold=math.inf, cp_isolation=held_to, preemptive_behaviour=False).best()
    if best is None:
        return None
    text = str(best)
    if best.encoding == "cp1252" and (odd := _BEYOND_ASCII.search(text)):
        start = max(text.rfind("\n", 0, odd.start()) + 1, text.rfind("\r", 0, odd.start()) + 1, odd.start() - 60)
        line = shown(text[start : start + 200].splitlines()[0])
        taken = f"it is not Unicode, and was read as windows-1252, which gives {line}"
        if say:
            say(Guess(str(path), taken, {"encoding": "windows-1252"}))
        else:
            Guess(str(path), taken, otherwise="If that is wrong, save it as UTF-8.").say()
    return text


def _stated(data: bytes, path: Path | str, encoding: str, can_state: bool) -> str:
    try:
        return data.decode(encoding)
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        known = "a known encoding" if encoding == "utf-8" else encoding
        advice = ", or name its encoding in the source, such as `encoding: windows-1251`" * can_state
        raise TerminalError(f"{path}, line {line}: this is not text in {known}. Save it as UTF-8{advice}.") from None


def printable(name: str) -> str:
    """One spelling of accents, and escapes for the bytes of a name that is not UTF-8."""
    if name.isascii():
        return name
    try:
        data = os.fsencode(name)
    except UnicodeEncodeError:
        data = name.encode(errors="backslashreplace")
    return unicodedata.normalize("NFC", data.decode(errors="backslashreplace"))
