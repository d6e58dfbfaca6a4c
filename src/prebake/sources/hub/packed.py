"""A Hub repo's Parquet files or tars, of which only those that were never listed need be on disk."""

from prebake.media.kinds import suffix_of
from prebake.sources.columns import Columns
from prebake.sources.hub.files import HubTree
from prebake.sources.layouts.detection import Wanted, layout_of
from prebake.sources.layouts.packed import packed_layout
from prebake.sources.layouts.packed_file import Copy
from prebake.sources.layouts.parquet import PARQUET, embeds_media
from prebake.sources.layouts.webdataset import WEBDATASET, holds_a_folder
from prebake.sources.rows import Layout


def has_folders_in_tars(tree: HubTree, tars: list[str], columns: Columns) -> bool:
    """By the first, which a wave would fetch anyway."""
    return holds_a_folder(tree, tars[0], columns, _copy(tree, tars[0]))


def _copy(tree: HubTree, name: str) -> Copy:
    return Copy(tree.copy_of(name), str(tree.snapshot.files[name].size))


def layout_of_packed(tree: HubTree, files: list[str], wanted: Wanted) -> Layout:
    listed, new = {}, files
    if tree.stock:
        copies = {name: _copy(tree, name) for name in files}
        listed = {name: copy for name, copy in copies.items() if copy.memory(tree, wanted.columns).holds()}
        new = tree.stock.admit(tree, files, known=listed)
    tree.fetch(new if wanted.whole else [])
    form = PARQUET if suffix_of(files[0]) == ".parquet" else WEBDATASET
    if form is PARQUET and new and not listed and not embeds_media(tree.fetch_one(new[0]), tree.describe(new[0])):
        if tree.stock:
            tree.stock.exempt(tree, files)
        return layout_of(tree, files, wanted)
    readable = {*listed, *new}
    return packed_layout(tree, [name for name in files if name in readable], form, wanted.columns, listed)
