"""Tells which layout a source has, from the names of its files."""

import posixpath
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from prebake.console import count, log
from prebake.errors import TerminalError
from prebake.media.kinds import is_media, suffix_of, without_media_suffix
from prebake.sources.columns import Columns, plain_name
from prebake.sources.finder import Finder
from prebake.sources.listed import SAMPLE_ROWS, listed_layout
from prebake.sources.loose import bare_files, librispeech, sidecars
from prebake.sources.packed import Format, packed_layout
from prebake.sources.parquet import PARQUET, embeds_media
from prebake.sources.rows import Layout
from prebake.sources.splits import is_same_split, no_such_split
from prebake.sources.tables import TABLE_SUFFIXES, read_metadata
from prebake.sources.tree import Tree
from prebake.sources.webdataset import WEBDATASET

_TABLE_WORD = re.compile(r"meta_?data|manifest|transcript(ion)?s?")
_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".zip", ".tar.bz2", ".tar.xz", ".7z", ".rar")
_SPREADSHEETS = (".xlsx", ".xls", ".ods")


@dataclass(frozen=True)
class Wanted:
    columns: Columns
    split: str | None
    whole: bool  # not a preview


def find_layout(tree: Tree, wanted: Wanted) -> Layout:
    columns = wanted.columns
    media = [name for name in tree.names if is_media(name)]
    if tables := named_tables(tree):
        return layout_of(tree, tables, wanted)
    parquet = [name for name in tree.names if suffix_of(name) == ".parquet"]
    if parquet and (not media or _embeds(tree, parquet[0])):
        layout = layout_of(tree, parquet, wanted)
        layout.skipped["no_row"] = layout.skipped["no_row"] or (len(media) if layout.name == PARQUET.name else 0)
        return layout
    archives = [name for name in tree.names if name.lower().endswith(_ARCHIVES)]
    if not media:
        if tars := [name for name in archives if suffix_of(name) == ".tar"]:
            return layout_of(tree, tars, wanted)
        advice = f"Unpack {archives[0]}." if archives else "Correct its `path`, or mount its disk."
        raise TerminalError(f"The source {tree.describe()} holds no audio. {advice}")
    if archives:
        log.warning("%s: the loose files are read, and not %s.", tree.describe(), count(len(archives), "archive"))
    if found := librispeech(tree, columns) or sidecars(tree, columns, wanted.whole):
        return found
    if tables := _tables_by_content(tree, columns):
        return listed_layout(tree, tables, columns)
    if sheet := next((name for name in tree.names if suffix_of(name) in _SPREADSHEETS), None):
        log.warning("%s is not read. If it holds the transcripts, save it as metadata.csv.", tree.describe(sheet))
    return bare_files(tree, media, columns)


def layout_of(tree: Tree, files: list[str], wanted: Wanted) -> Layout:
    """Of some files of one kind: tables, Parquet or tars."""
    suffix = suffix_of(files[0])
    if is_media(files[0]):
        return bare_files(tree, files, wanted.columns)
    if files[0].lower().endswith(_ARCHIVES):
        return _packed(tree, _in_split(tree, files, wanted.split), WEBDATASET, wanted)
    if suffix == ".parquet" and _embeds(tree, (chosen := _in_split(tree, files, wanted.split))[0]):
        return _packed(tree, chosen, PARQUET, wanted)
    return listed_layout(tree, files, wanted.columns)


def _packed(tree: Tree, files: list[str], form: Format, wanted: Wanted) -> Layout:
    return packed_layout(tree, files, form, wanted.columns, wanted.whole)


def _embeds(tree: Tree, name: str) -> bool:
    return embeds_media(tree.fetch_one(name), tree.describe(name))


def _in_split(tree: Tree, files: list[str], wanted: str | None) -> list[str]:
    """Files of other splits are not even opened."""
    splits = {name: tree.split_of_table(name) for name in files}
    chosen = [name for name, split in splits.items() if not wanted or not split or is_same_split(split, wanted)]
    if wanted and not chosen:
        raise no_such_split(tree.describe(), wanted, filter(None, splits.values()))
    return chosen


def named_tables(tree: Tree) -> list[str]:
    """The tables whose names say what they are: in each folder, those of the first rank."""
    stems = {without_media_suffix(name) for name in tree.names if is_media(name)}
    ranked: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in tree.names:
        if suffix_of(name) in TABLE_SUFFIXES and name.rpartition(".")[0] not in stems and (rank := _rank(name)):
            ranked[posixpath.dirname(name)][rank].append(name)
    return [name for ranks in ranked.values() for name in _unambiguous(tree, ranks[min(ranks)])]


def _rank(name: str) -> int | None:
    stem, suffix = plain_name(posixpath.basename(name).rpartition(".")[0]), suffix_of(name)
    if stem in ("metadata", "meta_data") and suffix not in (".json", ".txt"):
        return 1
    if suffix == ".tsv" and stem in ("train", "dev", "test"):  # Common Voice's splits, before the pool they are from
        return 2
    if suffix == ".tsv" and stem == "validated":
        return 3
    return None


def _tables_by_content(tree: Tree, columns: Columns) -> list[str]:
    """Any other file whose rows name media and say something of it."""
    finder = Finder(tree)
    stems = set(map(without_media_suffix, finder.media))
    found = defaultdict(list)
    for name in tree.names:
        if suffix_of(name) not in TABLE_SUFFIXES or name.rpartition(".")[0] in stems:
            continue
        likely = bool(_TABLE_WORD.search(plain_name(posixpath.basename(name))) or tree.split_of_table(name))
        if not likely and ("/" in name or suffix_of(name) == ".txt"):
            continue
        # A broken file that is called a table is the user's to mend. Any other is not ours to judge.
        called_one = _TABLE_WORD.search(plain_name(posixpath.basename(name))) and not name.lower().endswith("data.json")
        with suppress(*(() if called_one else (TerminalError,))):
            records = read_metadata(tree, name, finder.names_file, columns).records[:SAMPLE_ROWS]
            naming = sum(
                len(values) > 1 and any(isinstance(cell, str) and finder.names_file(cell) for cell in values.values())
                for _, values in records
            )
            if 2 * naming >= len(records) > 0:
                found[posixpath.dirname(name), likely].append(name)
    if any(likely for _, likely in found):
        found = defaultdict(list, {place: names for place, names in found.items() if place[1]})
    return [name for names in found.values() for name in _unambiguous(tree, names)]


def _unambiguous(tree: Tree, tables: list[str]) -> list[str]:
    """A folder has one table, or one for each split."""
    splits = [tree.split_of_table(name) for name in tables]
    if len(tables) > 1 and (None in splits or len(set(splits)) < len(splits)):
        raise TerminalError(
            f"{tree.describe()} has more than one table that could be its metadata: {', '.join(tables)}. "
            f"Name one in the source's `path`, such as {tree.describe(tables[0])}."
        )
    return tables
