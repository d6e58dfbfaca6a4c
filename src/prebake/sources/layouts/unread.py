"""Files that may hold a corpus's text, so that none goes missing unnoticed."""

import posixpath
import re
from collections.abc import Container

from prebake.console import log
from prebake.media.kinds import is_media, without_media_suffix
from prebake.sources.tree import Tree

_PAPERWORK = re.compile(r"readme|licen[cs]e|copying|notes?|change|citation|speaker|info|about|todo|requirements")
_TEXT = re.compile(r"text|.*\.([ctp]sv|txt|li?st|(nd)?jsonl?|lab|scp|srt|vtt|ass|stm|textgrid|caption|data)(\.gz)?")


def is_paperwork(name: str) -> bool:
    return bool(_PAPERWORK.match(posixpath.basename(name).lower()))


def may_hold_text(name: str) -> bool:
    return bool(_TEXT.fullmatch(posixpath.basename(name).lower())) and not is_paperwork(name)


def warn_of_unread_text(tree: Tree, used: Container[str] = ()) -> None:
    """For a layout that found no text."""
    others = [name for name in tree.names if not (is_media(name) or is_paperwork(name) or name in used)]
    stems = {stem for name in tree.media_names for stem in (name, without_media_suffix(name))} if others else set()
    for name in (name for name in others if may_hold_text(name) or name.rpartition(".")[0] in stems):
        advice = "prebake reads a metadata.csv, a table named in `path`, or a .txt beside each file"
        advice = advice if tree.media_names else "unpack the tars: only loose files get them from a table"
        log.warning("%s is not read. For transcripts, %s.", tree.describe(name), advice)
        return
