"""The README and the pages under docs/, as Markdown: their blocks, code spans, links and headings."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt

from support.project import ROOT


@dataclass(frozen=True)
class Block:
    language: str  # all that follows the fence, such as `text output`
    text: str

    @property
    def commands(self):
        """Without comments or prompts, and with one space between words."""
        lines = self.text.replace("\\\n", " ").splitlines()
        if self.language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        typed = (" ".join(re.sub(r"(^|\s)#.*", "", line).split()) for line in lines)
        return list(filter(None, typed)) if self.language in ("sh", "console") else []


@dataclass(frozen=True)
class Page:
    path: Path

    def __str__(self):
        return self.path.relative_to(ROOT).as_posix().removeprefix("docs/")

    @cached_property
    def text(self):
        return self.path.read_text()

    @cached_property
    def _tokens(self):
        return MarkdownIt().enable("table").parse(self.text)

    def _inline(self, *types):
        return [child for token in self._tokens for child in token.children or [] if child.type in types]

    @property
    def blocks(self):
        return [Block(each.info, each.content) for each in self._tokens if each.type in ("fence", "code_block")]

    @property
    def spans(self):
        return [each.content for each in self._inline("code_inline")]

    @property
    def links(self):
        """The relative ones, as a file and an anchor."""
        targets = (each.attrGet("href") or each.attrGet("src") for each in self._inline("link_open", "image"))
        parts = (target.partition("#") for target in targets if "://" not in target)
        return [((self.path.parent / file).resolve() if file else self.path, anchor) for file, _, anchor in parts]

    @property
    def anchors(self):
        """As GitHub makes them."""
        titles = (self._tokens[n + 1].content for n, each in enumerate(self._tokens) if each.type == "heading_open")
        return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


PAGES = {str(page): page for page in map(Page, [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))])}


def words_of(command):
    """Without the variables set before the program, or the program's folder."""
    program, *rest = shlex.split(re.sub(r"^(\w+=\S+ )+", "", command))
    return [Path(program).name, *rest]
