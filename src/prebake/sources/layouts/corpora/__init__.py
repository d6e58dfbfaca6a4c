"""Corpora whose metadata is no plain table. Each is made into one, which the listed layout then reads."""

import posixpath

from prebake.media.kinds import suffix_of
from prebake.sources.columns import Columns
from prebake.sources.layouts.corpora.captions import with_a_row_for_each_text
from prebake.sources.layouts.corpora.documents import read_document
from prebake.sources.layouts.corpora.kaldi import KALDI_FILE, read_kaldi, read_spaced
from prebake.sources.layouts.corpora.lhotse import lhotse_manifests, read_lhotse
from prebake.sources.layouts.finder import Finder
from prebake.sources.reading import Reading
from prebake.sources.tables.records import Table, read_metadata, read_text
from prebake.sources.tree import Tree

__all__ = ["SPACED_NAMES", "kaldi_lists", "lhotse_manifests", "read_table"]

SPACED_NAMES = ("text", "txt.done.data")  # Kaldi's and Festival's


def kaldi_lists(tree: Tree) -> list[str]:
    return [name for name in tree.names if posixpath.basename(name) == KALDI_FILE and not tree.is_linked_again(name)]


def read_table(tree: Tree, name: str, finder: Finder, columns: Columns, reading: Reading | None = None) -> Table:
    """`reading` is the tree's own, unless the table is only being tried."""
    reading, suffix = reading or tree.reading, suffix_of(name)
    if suffix == ".scp":
        return read_kaldi(tree, name, reading)
    table = read_lhotse(tree, name, reading)
    if not table and suffix == ".json":
        table = read_document(read_text(tree, name, reading), tree.describe(name), finder)
    if not table and suffix in ("", ".txt", ".list", ".data"):
        table = read_spaced(read_text(tree, name, reading), tree.describe(name), finder, columns, reading)
    table = table or read_metadata(tree, name, finder, columns, reading)
    return table if tree.media.is_sound and suffix != ".json" else with_a_row_for_each_text(table, columns)
