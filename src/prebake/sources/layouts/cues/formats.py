"""The cues of a timed transcript: subtitles, a TextGrid, or Whisper's JSON."""

import html
import re
from itertools import pairwise

from prebake.errors import TerminalError
from prebake.guesses import Guess, as_typed, shown
from prebake.media.kinds import suffix_of
from prebake.sources.rows import Cue
from prebake.sources.tables.records import parse_json
from prebake.sources.tree import Tree

CUE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa", ".json", ".textgrid")  # of one transcript's copies, the first is read
_MARKUP = re.compile(r"<rt>[^<>]*|</?(?:[ibusv]|c|font|ruby|rt|lang)(?:[ .][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}", re.I)
_NUMBERED = "\n\n0\n"  # pysubs2 takes a cue's last line, if it is a number, for that of the next cue
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)? ([^<>]+)>")
_TIERS = (r"sentence|utterance|transcri|text|ortho|phrase|segment", r"word")  # the likeliest to be the transcript
_PAUSES = {"sil", "sp", "<sil>", "<eps>", "<p:>"}
_SEGMENT_LISTS = ("segments", "chunks", "transcription")  # Whisper's own, transformers' and whisper.cpp's


def read_cues(tree: Tree, name: str) -> list[Cue]:
    """Those that have text. Other JSON has none."""
    text, suffix = tree.reading.decode(tree.read(name), where := tree.describe(name)), suffix_of(name)
    if not text.strip():
        return []
    if suffix == ".json":
        cues = _of_whisper(text, where)
    else:
        cues = _of_textgrid(text, where, tree) if suffix == ".textgrid" else _of_subtitles(text, suffix[1:], where)
    return [cue._replace(text=" ".join(cue.text.split())) for cue in cues if cue.text.strip()]


def _of_subtitles(text: str, form: str, where: str) -> list[Cue]:
    import pysubs2

    if form == "vtt":  # pysubs2 would take a note, or the next cue's name, for more text
        blocks = (block for block in text.split("\n\n") if "-->" in block)
        text = _NUMBERED.join(block[block.rfind("\n", 0, block.index("-->")) + 1 :] for block in blocks)
    try:
        events = pysubs2.SSAFile.from_string(text + _NUMBERED, form, keep_html_tags=True).get_text_events()
    except (pysubs2.Pysubs2Error, ValueError, LookupError) as error:
        raise _unreadable(where, f"subtitles ({error})") from None
    if text and (not events or (form in ("srt", "vtt") and len(events) < text.count("-->"))):
        timed = (line for line in text.split("\n") if "-->" in line and not pysubs2.SSAFile.from_string(line, form))
        if (line := next(timed, None)) is not None and re.search(r"\d:\d", line):
            raise TerminalError(f"{where}: {shown(line)} is not a cue's start and end. Correct it.")
        if not events:
            raise _unreadable(where, "subtitles")
    cues, last, is_rolling = [], None, "><c>" in text  # YouTube's own captions show each line again above the next
    for event in events:
        plain = event.plaintext if form in ("ass", "ssa") else event.text.replace(r"\N", "\n")
        lines = [line.strip() for line in html.unescape(_MARKUP.sub("", plain)).split("\n") if line.strip()]
        fresh, last = lines[1:] if is_rolling and lines[:1] == [last] else lines, lines[-1] if lines else None
        speaker = voice[1].strip() if (voice := _VOICE.search(plain)) else event.name
        cues.append(Cue(event.start / 1000, event.end / 1000, " ".join(fresh), speaker or None))
    return cues


def _of_whisper(text: str, where: str) -> list[Cue]:
    if text.lstrip().startswith("[") and '"start"' in text:  # the segments alone
        text = f'{{"segments": {text}}}'
    if not (any(f'"{key}"' in text for key in _SEGMENT_LISTS) and isinstance(whole := parse_json(text, where), dict)):
        return []
    cues = []
    for each in next((whole[key] for key in _SEGMENT_LISTS if isinstance(whole.get(key), list)), []):
        match each:
            case (
                {"start": start, "end": end, "text": str(words)}
                | {"timestamp": [start, end], "text": str(words)}
                | {"timestamps": {"from": start, "to": end}, "text": str(words)}
            ):
                cues.append(Cue(start, end, words, None if each.get("speaker") is None else str(each["speaker"])))
            case _ if cues:
                raise TerminalError(f"{where}: segment {len(cues) + 1} lacks its times or its text. Correct it.")
    return cues


def _of_textgrid(text: str, where: str, tree: Tree) -> list[Cue]:
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    try:
        tiers = [
            (tier["name"], [Cue(float(start), float(end), label) for start, end, label in tier["entries"]])
            for tier in parseTextgridStr(text + "\n")["tiers"]
            if tier["class"] == "IntervalTier" and tier["entries"]
        ]
    except (PraatioException, ValueError, LookupError, AttributeError, TypeError, RecursionError):
        raise _unreadable(where, "a TextGrid") from None
    names = _chosen_tiers(tiers, where, tree)
    speakers = {name: name.removesuffix(" - words") if names[1:] else None for name in names}  # as MFA has them
    cues = (cue._replace(speaker=speakers[name]) for name, own in tiers if name in names for cue in own)
    return [cue for cue in cues if cue.text not in _PAUSES]


def _chosen_tiers(tiers: list[tuple[str, list[Cue]]], where: str, tree: Tree) -> list[str]:
    """One, or one for each speaker."""
    names, told = [name for name, _ in tiers], tree.reading.told.cues
    if asked := [name for name in names if isinstance(told, list) and name in told]:
        return asked
    if len(names) < 2:
        return names
    likely = ([name for name in names if re.search(words, name, re.I)] for words in _TIERS)
    chosen = next(filter(None, likely), names)
    cues = sorted(cue for name, own in tiers if name in chosen for cue in own)
    if 4 * sum(later.start < earlier.end for earlier, later in pairwise(cues)) > len(cues):  # layers, not turns
        raise TerminalError(
            f"{where}: the text could be in the tier {' or '.join(map(shown, chosen[:8]))}. "
            f"Name it, or one for each speaker, such as `{as_typed({'cues': chosen[:1]})}`."
        )
    taken = f"of its {len(names)} tiers, the text is in {' and '.join(map(shown, chosen[:8]))}"
    setting = {} if chosen[1:] else {"cues": chosen}  # another file has other speakers
    advice = "Each is taken for a speaker's. To choose among them, list their names in `cues`." * (not setting)
    tree.reading.guess(Guess(where, f"{taken}, such as {shown(cues[0].text)}", setting, advice), "tiers")
    return chosen


def _unreadable(where: str, what: str) -> TerminalError:
    return TerminalError(f"{where} cannot be read as {what}. Save it again, or give the source `cues: false`.")
