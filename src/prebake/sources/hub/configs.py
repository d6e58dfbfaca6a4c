"""Which of a repo's files make up a config and its splits, by the rules of `datasets`."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from prebake.errors import TerminalError
from prebake.media.kinds import is_media, suffix_of, without_media_suffix
from prebake.options import suggest
from prebake.sources.splits import DEFAULT_SPLIT, USUAL_SPLITS, split_by_table
from prebake.sources.tables.records import TABLE_SUFFIXES
from prebake.yaml_file import BoundedLoader

MAX_WILDCARDS = 8  # matching slows with each

FilesBySplit = dict[str, list[str]]

_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)", re.S)
_SHARD = re.compile(r"data/([^/]+?)-[0-9]{5}-of-[0-9]{5}[^/]*\.[^/]*")
_BETWEEN_WORDS = re.compile(r"[-._ 0-9/]")
_NOT_DATA = {"README.md", "config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"}
_DATA_SUFFIXES = TABLE_SUFFIXES | {".tar", ".zip", ".arrow", ".gz", ".lab", ".tgz", ".bz2", ".tbz2", ".xz", ".txz"}


def _by_split(data_files: Any) -> Any:
    """`data_files` may be a pattern, a list of them, a mapping, or a list of `split` and `path`."""
    if isinstance(data_files, list) and all(isinstance(each, dict) for each in data_files):
        data_files = {each.get("split"): each.get("path") for each in data_files if isinstance(each.get("split"), str)}
    if not isinstance(data_files, dict):
        data_files = {DEFAULT_SPLIT: data_files} if data_files else {}
    return {split: each if isinstance(each, list) else [each] for split, each in data_files.items()}


class Config(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    config_name: str = "default"
    default: bool | None = None
    data_dir: str | None = None
    data_files: Annotated[FilesBySplit, BeforeValidator(_by_split)] = {}


def read_configs(card: str, standalone: str, repo: str) -> list[Config]:
    """From README.md's header and from .huggingface.yaml, which overrides it."""
    try:
        header = _HEADER.match(card.replace("\r\n", "\n"))
        settings = (yaml.load(header[1] if header else "", BoundedLoader) or {}) | (
            yaml.load(standalone, BoundedLoader) or {}
        )
        return [Config.model_validate(each) for each in settings.get("configs") or []]
    except (yaml.YAMLError, ValidationError, TypeError, ValueError, AttributeError, RecursionError):
        raise TerminalError(
            f"The `configs` in the card of {repo} cannot be read. Have its owner mend them, or pin an older `revision`."
        ) from None


def choose_config(configs: list[Config], wanted: str | None, names: Collection[str], repo: str) -> Config:
    if not configs:
        # The Hub's own Parquet conversions have no card, and a folder for each config.
        folders = {name.partition("/")[0] for name in names if "/" in name and not name.startswith(".")}
        configs = [Config(config_name=folder, data_dir=folder) for folder in sorted(folders - {"default"})] + [Config()]
    known = {config.config_name: config for config in configs}
    if wanted:
        if wanted not in known:
            raise TerminalError(f"{repo} has no config {wanted!r}. {suggest(wanted, known)}")
        return known[wanted]
    defaults = [each for each in configs if len(configs) == 1 or each.default or each.config_name == "default"]
    if len(defaults) != 1:
        raise TerminalError(f"{repo} has several configs. Give the source a `config:`, one of: {', '.join(known)}.")
    return defaults[0]


def files_by_split(config: Config, names: Iterable[str], repo: str) -> tuple[FilesBySplit, int]:
    """With the number of media files that are passed over, although the card does not rule them out."""
    folder = posixpath.normpath(config.data_dir or ".").strip("/")
    prefix = "" if folder in (".", "") else f"{folder}/"
    inside = sorted(name.removeprefix(prefix) for name in names if name.startswith(prefix) and _is_data(name))
    if config.data_files:
        splits, passed_over = {split: _glob(each, inside, repo) for split, each in config.data_files.items()}, 0
    else:
        splits = _by_convention(inside := [name for name in inside if _is_asked_for(name, "")])
        passed_over = len(set(filter(is_media, inside)).difference(*splits.values()))
    return {split: [prefix + name for name in each] for split, each in splits.items() if each}, passed_over


def _is_data(name: str) -> bool:
    return posixpath.basename(name) not in _NOT_DATA and (is_media(name) or suffix_of(name) in _DATA_SUFFIXES)


def _is_asked_for(name: str, pattern: str) -> bool:
    """Hidden files, and folders such as `__MACOSX`, count only where a pattern spells them out."""

    def special(path: str) -> int:
        *folders, base = path.split("/")
        return sum(folder.startswith((".", "__")) for folder in folders) + base.startswith(".")

    return special(name) == special(pattern)


def _glob(patterns: list[str], names: list[str], repo: str) -> list[str]:
    """`names` are sorted."""
    from fsspec.utils import glob_translate  # comes with huggingface_hub

    found: dict[str, None] = {}
    for pattern in map(posixpath.normpath, patterns):
        # A card may list thousands of files or folders, so only names that start alike are tried.
        start = re.split(r"[*?[]", pattern, maxsplit=1)[0]
        alike = _starting_with(start, names)
        if start == pattern:
            found |= dict.fromkeys({pattern} & {next(alike, None)})
            continue
        try:
            if len(re.findall(r"\*+", pattern)) > MAX_WILDCARDS:
                raise ValueError("it has too many wildcards")
            regex = re.compile(glob_translate(pattern))
        except (ValueError, re.error) as error:
            raise TerminalError(
                f"The card of {repo} has the pattern {pattern!r}, which cannot be used: {error}. Tell its owner."
            ) from None
        found |= dict.fromkeys(name for name in alike if regex.match(name) and _is_asked_for(name, pattern))
    return list(found)


def _starting_with(start: str, names: list[str]) -> Iterator[str]:
    onwards = map(names.__getitem__, range(bisect_left(names, start), len(names)))
    return takewhile(lambda name: name.startswith(start), onwards)


def _by_convention(names: list[str]) -> FilesBySplit:
    """Shards in `data/`, else a split's word in a folder's name, else in a file's, else all is `train`."""
    shards = [(shard[1], name) for name in names if (shard := _SHARD.fullmatch(name))]
    by_folder = [(split, name) for name in names for split in _splits_in(posixpath.dirname(name))]
    by_file = [(split, name) for name in names for split in _splits_in(posixpath.basename(name).rpartition(".")[0])]
    # `datasets` would make one `my_test.wav` among a thousand clips the whole dataset.
    clips = set(filter(is_media, names))
    if not clips <= {name for _, name in by_file}:
        captions = {f"{stem}.json" for clip in clips for stem in (clip, without_media_suffix(clip))}
        by_file = [
            (split, name)
            for split, name in by_file
            if name not in clips and name not in captions and suffix_of(name) not in (".txt", ".lab")
        ]
        if any(posixpath.basename(name).lower().startswith("metadata.") for name in names):
            by_file = [(split, name) for split, name in by_file if split_by_table(name)]  # not `test_results.json`
    splits: FilesBySplit = {}
    for split, name in shards or by_folder or by_file or [(DEFAULT_SPLIT, name) for name in names]:
        splits.setdefault(split, []).append(name)
    return splits


def _splits_in(text: str) -> list[str]:
    return sorted({USUAL_SPLITS[word] for word in _BETWEEN_WORDS.split(text) if word in USUAL_SPLITS})
