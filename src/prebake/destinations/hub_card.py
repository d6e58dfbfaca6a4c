"""The card on the Hub, which people edit too. prebake rewrites only `configs` and the text between its marks."""

import re
from dataclasses import dataclass
from typing import Any, Self

import yaml

START = "<!-- prebake rewrites the text from here to its closing mark. Add yours above or below. -->"
END = "<!-- prebake: closing mark -->"
NO_RELEASE = """---
configs:
- config_name: default
  data_files:
  - split: train
    path: [no-release-yet]
---
The first release is not complete yet, so there is nothing to load.
"""
_HEADER = re.compile(r"---\n(.*?)\n---\n", re.S)


@dataclass(frozen=True)
class HubCard:
    header: dict[str, Any]
    above: str = "\n"
    below: str = "\n"
    between: str = ""

    @classmethod
    def parse(cls, data: bytes) -> Self | None:
        """None if it is not a card that prebake can rewrite without losing someone's words."""
        try:
            header, body = _split(data.decode("utf-8-sig").replace("\r\n", "\n"))
        except (ValueError, yaml.YAMLError):
            return None
        above, _, rest = body.partition(START)
        between, end, below = rest.partition(END)
        return cls(header, above, below, between.removeprefix("\n").removesuffix("\n")) if end else None

    @property
    def own_text(self) -> str:
        """The card as prebake gave it, without what people added."""
        defaults = [each for each in self.header["configs"] if each.get("config_name") == "default"]
        header = {key: self.header[key] for key in ("pretty_name", "tags") if key in self.header}
        return f"---\n{yaml.safe_dump(header | {'configs': defaults}, sort_keys=False)}---\n{self.between}"

    @property
    def part_paths(self) -> list[str]:
        """What `load_dataset` reads by default."""
        try:
            config = next(each for each in self.header["configs"] if each["config_name"] == "default")
            return [path for split in config["data_files"] for path in split["path"]]
        except (LookupError, TypeError, StopIteration):
            return []

    def around(self, card: str) -> bytes:
        """A release's own card, with what people added to this one."""
        header, body = _split(card)
        configs = self.header.get("configs")
        theirs = configs if isinstance(configs, list) else []
        others = [each for each in theirs if isinstance(each, dict) and each.get("config_name") != "default"]
        header = header | self.header | {"configs": [*header["configs"], *others]}
        front = yaml.safe_dump(header, sort_keys=False, allow_unicode=True)
        return f"---\n{front}---\n{self.above}{START}\n{body}\n{END}{self.below}".encode()


def _split(card: str) -> tuple[dict[str, Any], str]:
    if not (found := _HEADER.match(card)):
        return {}, card
    if not isinstance(header := yaml.safe_load(found[1]) or {}, dict):
        raise ValueError("the header is not a mapping")
    return header, card[found.end() :]
