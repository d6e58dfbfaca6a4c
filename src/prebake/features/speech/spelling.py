"""Compares texts by what is said in them, in any script."""

import re
import unicodedata

import pyarrow as pa

_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai, Lao, kana and Han: each sign counts
# Apostrophes, the vowel points that Hebrew and Arabic mostly leave out, Arabic's stretching, and variation selectors.
_OPTIONAL = re.compile("['\u2019\u02bc\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u0652\u0670\ufe00-\ufe0f]")


class _Spoken(dict[int, str]):
    """For `str.translate`. Marks stay, because they are the vowels of many scripts."""

    def __missing__(self, point: int) -> str:
        letter = chr(point)
        return self.setdefault(point, letter if unicodedata.category(letter)[0] in "LMN" else " ")


_SPOKEN = _Spoken({0x131: "i"})  # Turkish's dotless i, whose capital folds to the dotted one


def words_of(text: str) -> list[str]:
    """Without case or punctuation."""
    return _UNSPACED.sub(r" \g<0> ", _plain(text)).split()


def character_error_rates(said: pa.ChunkedArray, heard: pa.ChunkedArray) -> pa.Array:
    """Case, punctuation and spacing do not count. Null where nothing is `said`."""
    from rapidfuzz.distance import Levenshtein

    def rate(text: str | None, other: str | None) -> float | None:
        if other is None or not (letters := _plain(text or "").replace(" ", "")):
            return None
        return Levenshtein.distance(letters, _plain(other).replace(" ", "")) / len(letters)

    return pa.array(map(rate, said.cast(pa.large_string()).to_pylist(), heard.to_pylist()), pa.float32())


def _plain(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i")
    return _OPTIONAL.sub("", folded).translate(_SPOKEN)
