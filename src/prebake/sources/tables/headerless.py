"""Names for the columns of a table that has no header. A speaker, a code, a count or a path is not a transcript."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

from rapidfuzz.fuzz import ratio

from prebake.errors import TerminalError
from prebake.guesses import as_typed, shown
from prebake.media.kinds import is_media, suffix_of
from prebake.sources.tables.time_columns import TimeColumns

TRANSCRIPT_SUFFIXES = (".txt", ".lab", ".text", ".transcript", ".caption")
_CODE = re.compile(r"(?!OK|NO|UP|ON|GO)[A-Z]{2}|[a-z]{2}[-_][A-Z]{2}|[\d\s.,:+-]+|[!-~]*[\d_/\\][!-~]*(?<![.!?])")
_SPEAKER_OR_PHONES = re.compile(r"(?i)(?:speaker|spk|actor|voice)[ _-]\w+|\{[^{}]*\}")
_PATH = re.compile(r".*[/\\][^ /\\]*\.\w{2,5}")
_TONES = re.compile(r"(?:[a-z]+[1-6] )+[a-z]+[1-6]")  # pinyin, which is the text only where nothing else is
_INDIC_END = re.compile(r"[\u0900-\u0dff] *\Z")
_NAME = re.compile(r"(?:[^\W\d_]+\.? ){0,2}[^\W\d_]+")
_TIME, _TIMES = re.compile(r"\d[\d:.]*"), TimeColumns("start", "end", None, per_second=1)
_WORD = re.compile(r"[^\W\d_]+")
_SPELLED_NUMBER = re.compile(
    r"(?i)(?:(?:zero|oh|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|hundred|thousand|million|and"
    r"|point|(?:twen|thir|fou?r|fif|six|seven|eigh|nine)(?:ty|teen))\b[ ,.-]*+)++"
)
_STOPS = tuple(".!?…。\uff01\uff1f।؟")

NamesFile = Callable[[str], bool]
Column = list[str]  # its first cells that are not blank


@dataclass(frozen=True)
class Naming:
    names: list[str]
    is_sure: bool  # a name and a sentence, or LJSpeech's three columns
    open_ended: bool = False  # the last takes the rest of each line


def name_columns(head: list[list[str]], widths: set[int], delimiter: str, names_file: NamesFile, where: str) -> Naming:
    """`head` is the first rows, and `widths` those of all rows."""
    names = usual_names(head, widths, delimiter, names_file)
    if names[0] != "file_name":
        return _by_content(head, names, where)
    joined = [rejoined(cells, delimiter) for cells in head]
    least = max(min(map(len, joined)), 2)
    if delimiter in ",;" and (joined != head or len(widths) > 1):  # commas in a transcript that nobody quoted
        names = ["file_name", "text", *(f"column_{number + 1}" for number in range(2, least))]
        if 2 < least == max(map(len, joined)) and (naming := _by_content(joined, names, where)).names[-1] == "text":
            return replace(naming, open_ended=True)
        return Naming(names[:2], is_sure=least == max(map(len, joined)) == 2 or len(widths) > 1, open_ended=True)
    if names[2:3] == ["normalized_text"] and _is_ljspeech(head):
        return Naming(names, is_sure=True)
    if delimiter == "|" and (joined != head or len(widths) > 1):
        rest = [cell for cells in joined for cell in cells[least:] if cell.strip()]
        if not rest or weight_as_text(rest) + any(cells[-1] == "" for cells in head) >= 2:
            return replace(_by_content(joined, names[:least], where), open_ended=True)
    return _by_content(head, names, where)


def usual_names(head: list[list[str]], widths: set[int], delimiter: str, names_file: NamesFile) -> list[str]:
    """Name, then text; unless the names are plainly in another column. `columns.text` chooses among these."""
    spaced = [cells for cells in head if len(cells) > 2 and cells[2].startswith(" ") and not cells[1].startswith(" ")]
    if delimiter in ",;" and (len(widths) > 1 or spaced):
        return ["file_name", "text"]
    names = ["text", "normalized_text"] if has_ljspeech_form(head[0], delimiter) else ["text"]
    names += [f"column_{number + 1}" for number in range(len(names) + 1, max(widths))]
    # Whole names first: a column of row numbers also names `1.wav` and `2.wav`.
    hits = _positions(head, lambda cell: is_media(cell.strip()) and names_file(cell)) or _positions(head, names_file)
    position = hits.most_common(1)[0][0] if hits and not hits[0] else 0
    if position == 1 and max(widths) > 2 and all(cells[0].strip().isdecimal() for cells in head):
        return ["column_1", "file_name", "text", *(f"column_{number + 1}" for number in range(3, max(widths)))]
    names.insert(position, "file_name")
    return names


def has_ljspeech_form(cells: list[str], delimiter: str) -> bool:
    return delimiter == "|" or not any(is_media(cell.strip()) for cell in cells)


def names_transcripts(cells: Column) -> bool:
    return _most(cells, lambda cell: suffix_of(cell) in TRANSCRIPT_SUFFIXES and (" " not in cell or "/" in cell))


def _by_content(head: list[list[str]], usual: list[str], where: str) -> Naming:
    columns = {
        position: [cell for cells in head if (cell := "".join(cells[position : position + 1]).strip())]
        for position, name in enumerate(usual)
        if name != "file_name"
    }
    weights = {position: weight_as_text(cells) for position, cells in columns.items()}
    best = max(weights.values(), default=0)
    likely = [position for position, weight in weights.items() if weight == best > 0]
    longest = max((columns[each] for each in likely), key=lambda cells: sum(map(len, cells)), default=[])
    if stopped := [each for each in likely if _most(columns[each], lambda cell: cell.endswith(_STOPS))]:
        likely = [each for each in likely if each in stopped or not _most(columns[each], _is_brief)]
    varied = [each for each in likely if len(set(columns[each])) > 1] or likely
    likely = varied if best == 1 else [each for each in likely if not _is_a_label(columns[each], longest)]
    filled = [position for position, cells in columns.items() if cells]
    names = usual
    if filled and not (likely and usual[likely[0]] == "text"):
        names = _with_text_at(usual, likely[:1])
        for position in [each for each in filled if _are_times(columns[each], columns.get(each + 1, []))][:1]:
            names[position : position + 2] = "start", "end"
    if best == 1 and len(likely) > 1:
        examples = " or ".join(f"column {each + 1} ({shown(columns[each][0])})" for each in likely[:3])
        setting = as_typed({"columns": {"names": _with_text_at(usual, likely[1:2])}})
        raise TerminalError(
            f"{where} has no header, and the text could be in {examples}. Name its columns, such as `{setting}`."
        )
    is_sure = not filled or (filled == likely[:1] and best == 2)
    return Naming(names, is_sure)


def _with_text_at(usual: list[str], positions: list[int]) -> list[str]:
    return [
        name if name == "file_name" else "text" if position in positions else f"column_{position + 1}"
        for position, name in enumerate(usual)
    ]


def _are_times(starts: Column, ends: Column) -> bool:
    """Not whole numbers alone, which are more often a speaker's and a language's."""
    if len(starts) != len(ends) or not all(map(_TIME.fullmatch, starts + ends)) or "".join(starts + ends).isdecimal():
        return False
    return all(_TIMES.span({"start": start, "end": end}) for start, end in zip(starts, ends, strict=True))


def weight_as_text(cells: Column) -> float:
    """2 for sentences or the files that hold them, 1 for words or names, and 0 for what is no text."""
    if _most(cells, lambda cell: bool(_TONES.fullmatch(cell))):
        return 0.5
    if names_transcripts(cells) or _most(cells, _is_a_sentence):
        return 2
    return int(sum(map(_is_a_code, cells)) < 0.9 * len(cells))


def _is_a_code(cell: str) -> bool:
    return len(cell) < 500 and any(each.fullmatch(cell) for each in (_CODE, _PATH, _SPEAKER_OR_PHONES))


def _is_a_sentence(cell: str) -> bool:
    if _is_a_code(cell) or (cell.istitle() and _NAME.fullmatch(cell)):
        return False
    return " " in cell or cell.endswith(_STOPS) or (len(cell) > 4 and cell.upper() == cell.lower())


def _is_a_label(cells: Column, longest: Column) -> bool:
    """Beside a far longer column, it repeats where that does not."""
    return 2 * sum(map(len, cells)) < sum(map(len, longest)) and len(set(cells)) < 0.7 * len(set(longest))


def _is_brief(cell: str) -> bool:
    return len(cell) < 24 and cell.count(" ") < 3 and not cell.endswith(_STOPS)


def _is_ljspeech(head: list[list[str]]) -> bool:
    pairs = [(cells[1].strip(), cells[2].strip()) for cells in head if len(cells) > 2 and cells[2].strip()]
    alike = sum(_spells_out(third[:500].lower(), second[:500].lower()) for second, third in pairs)
    is_strict = len(head[0]) == 3 and not is_media(head[0][0].strip())  # so even `a1|77|77` is text
    return 2 * alike > len(pairs) and (is_strict or weight_as_text([third for _, third in pairs]) > 0)


def _spells_out(third: str, second: str) -> bool:
    words = set(_WORD.findall(second))
    if not words:
        return second == third or bool(second and _SPELLED_NUMBER.fullmatch(third))
    return ratio(second, third) > 60 or (any(map(str.isdecimal, second)) and words <= set(_WORD.findall(third)))


def rejoined(cells: list[str], delimiter: str) -> list[str]:
    """A delimiter with a space beside it is punctuation, in a line whose first has none."""
    if len(cells) < 3 or delimiter == "\t" or cells[0].endswith(" ") or cells[1].startswith(" "):
        return cells
    dandas = 0 if cells[-1] else sum(" " in cell and may_precede_danda(cell) for cell in cells)
    groups = [[cell] for cell in cells[:2]]
    for before, cell in pairwise(cells[1:]):
        is_punctuation = cell.startswith(" ")
        if delimiter == "|":
            is_spaced = before.endswith(" ") or (is_punctuation and _is_a_sentence(before.strip()))
            is_danda = may_precede_danda(before) and (is_spaced or (dandas > 1 and " " in before))
            is_punctuation = (is_danda or (is_spaced and bool(cell))) and not _is_a_code(cell.strip())
        groups.append([*groups.pop(), cell] if is_punctuation else [cell])
    return list(map(delimiter.join, groups))


def may_precede_danda(cell: str) -> bool:
    """The full stop of India's scripts, which is often typed as a pipe."""
    return bool(_INDIC_END.search(cell[-8:]))


def _most(cells: Column, holds: Callable[[str], bool]) -> bool:
    return 2 * sum(map(holds, cells)) > len(cells)


def _positions(rows: list[list[str]], names_file: NamesFile) -> Counter[int]:
    return Counter(position for cells in rows for position, cell in enumerate(cells) if names_file(cell))
