"""What `prebake check` has to say: notes by section, and every problem that it met."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from prebake.console import as_lines, count
from prebake.errors import TerminalError, TransientError


@dataclass
class Findings:
    sections: dict[str, list[str]] = field(default_factory=dict)
    cautions: list[str] = field(default_factory=list)  # they stop no run, and come last so that they are seen
    problems: list[str] = field(default_factory=list)

    def note(self, section: str, *lines: str) -> None:
        self.sections.setdefault(section, []).extend(lines)

    @contextmanager
    def trying(self) -> Iterator[None]:
        try:
            yield
        except (TerminalError, TransientError, OSError) as error:
            if str(error) not in self.problems:
                self.problems.append(str(error))

    def __str__(self) -> str:
        verdict = count(len(self.problems), "problem") if self.problems else "No problem found."
        sections = {title: lines for title, lines in (self.sections | {"Take care": self.cautions}).items() if lines}
        sections[verdict] = [f"- {each}" for each in self.problems]
        shown = [line for title, lines in sections.items() for line in ("", title, *(f"  {each}" for each in lines))]
        return as_lines(*shown[1:])
