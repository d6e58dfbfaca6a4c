"""YAML as a person means it: `no`, `007` and `12:30` are text, and a repeated key is a mistake."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from prebake.errors import TerminalError
from prebake.text import decode_text, unfenced

MAX_BYTES = 1 << 20
# With each alias written out in full: a few lines of aliases of aliases can stand for billions of values.
MAX_NESTING = 32
MAX_VALUES = 1_000_000
MAX_LETTERS = 16_000_000
_PLAIN_TAGS = [None, *(f"tag:yaml.org,2002:{tag}" for tag in ("null", "bool", "int", "float", "str", "seq", "map"))]
_PASTED_SPACES = re.compile(r"(?:^|(?<=[:-]))[ \xa0]+", re.M)  # web pages indent with no-break spaces


class _PastLimit(yaml.MarkedYAMLError):
    pass


class _Bulk(NamedTuple):
    nesting: int
    values: int
    letters: int


class BoundedLoader(yaml.SafeLoader):
    """Refuses a document that is past the limits as soon as it has read that far."""

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self._depth = 0
        self._bulks: dict[yaml.Node, _Bulk] = {}

    def compose_node(self, parent: Any, index: Any) -> yaml.Node:
        mark = self.get_mark()
        self._require(self._depth <= MAX_NESTING, f"values are nested over {MAX_NESTING} deep", mark)
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if not is_alias:
            self._bulks[node] = self._bulk_of(node)
        bulk = self._bulks.get(node)
        if bulk is None:
            raise _PastLimit(problem="an alias stands within its own anchor", problem_mark=mark)
        self._require(self._depth + bulk.nesting <= MAX_NESTING, f"values are nested over {MAX_NESTING} deep", mark)
        self._require(bulk.values <= MAX_VALUES, f"the aliases stand for over {MAX_VALUES:,} values", mark)
        self._require(bulk.letters <= MAX_LETTERS, f"the aliases stand for over {MAX_LETTERS:,} characters", mark)
        return node

    def _bulk_of(self, node: yaml.Node) -> _Bulk:
        if isinstance(node, yaml.ScalarNode):
            return _Bulk(0, 1, len(node.value))
        inner = [each for pair in node.value for each in pair] if isinstance(node, yaml.MappingNode) else node.value
        nestings, values, letters = zip(_Bulk(0, 1, 0), *(self._bulks[each] for each in inner), strict=True)
        return _Bulk(max(nestings) + 1, sum(values), sum(letters))

    @staticmethod
    def _require(holds: bool, excess: str, mark: Any) -> None:
        if not holds:
            raise _PastLimit(problem=f"{excess}, which is the limit", problem_mark=mark)


class _Loader(BoundedLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}
    yaml_constructors = {tag: yaml.SafeLoader.yaml_constructors[tag] for tag in _PLAIN_TAGS}

    def construct_scalar(self, node: Any) -> Any:
        text = str(super().construct_scalar(node))
        return text.encode("utf-16", "surrogatepass").decode("utf-16")  # JSON writes an emoji as two escapes

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return node


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]{0,17})",
    "float": r"-?(0|[1-9][0-9]*)?\.[0-9]+",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise TerminalError(f"{path}: {error.strerror}. Give the path of a recipe file.") from None
    if len(data) > MAX_BYTES:
        raise TerminalError(f"{path} is over 1 MB, the limit for a recipe. Is it the right file?")
    text = _PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), unfenced(decode_text(data, path)))
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        if isinstance(error, _PastLimit):
            raise TerminalError(f"{path}{line}: {error.problem}. Make the recipe simpler, or split it.") from None
        raise TerminalError(
            f"{path}{line}: {error.problem}. Correct the YAML: indent with spaces, "
            "and put single quotes round a value that holds ':', '*' or '\\'."
        ) from None
    except (yaml.YAMLError, ValueError, LookupError, OverflowError) as error:  # the rest: a value that belies its tag
        raise TerminalError(f"{path} cannot be read as YAML ({error}). Is it the right file?") from None
