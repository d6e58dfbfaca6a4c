"""Text files in the encodings that editors and spreadsheets save."""

import codecs
from pathlib import Path

from prebake.errors import TerminalError


def decode_text(data: bytes, path: Path) -> str:
    """Decode UTF-8, UTF-16 with a byte order mark, or Windows-1252. `path` is for the message."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if utf16 else ["utf-8-sig", "cp1252"]:
        try:
            return data.decode(encoding)
        except UnicodeDecodeError:
            continue
    raise TerminalError(f"{path} is not text in a known encoding. Save it as UTF-8.")
