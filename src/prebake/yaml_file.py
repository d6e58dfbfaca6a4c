"""YAML as a person means it: `no`, `007` and `12:30` are text, and a repeated key is a mistake."""

import re
from pathlib import Path
from typing import Any

import yaml

from prebake.errors import TerminalError
from prebake.text import decode_text, unfenced

MAX_BYTES = 1 << 20
_PASTED_SPACES = re.compile(r"(?:^|(?<=[:-]))[ \xa0]+", re.M)  # web pages indent with no-break spaces


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}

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
        raise TerminalError(
            f"{path}{line}: {error.problem}. Correct the YAML: indent with spaces, "
            "and put single quotes round a value that holds ':', '*' or '\\'."
        ) from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise TerminalError(f"{path} cannot be read as YAML ({error}). Is it the right file?") from None
