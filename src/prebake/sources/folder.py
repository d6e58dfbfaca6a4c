"""A folder of audio, with or without a table of transcripts."""

import csv
import io
import os
from collections import Counter
from pathlib import Path

from prebake.errors import Reject, TerminalError
from prebake.media.audio import AUDIO_SUFFIXES, estimate_seconds
from prebake.options import RecipePath, suggest
from prebake.sources.base import Content, Listing, Sample, Source
from prebake.sources.location import Location
from prebake.store.digests import inspect_files
from prebake.store.workspace import Workspace
from prebake.text import decode_text


class FolderSource(Source):
    path: RecipePath

    @property
    def label(self) -> str:
        return self.name or self.path.name

    @property
    def local_paths(self) -> list[Path]:
        return [self.path]

    def scan(self, workspace: Workspace, limit: int | None) -> Listing:
        if not self.path.is_dir():
            raise TerminalError(f"The source {self.path} does not exist. Correct its `path`, or mount its disk.")
        files = sorted(
            path.relative_to(self.path).as_posix()
            for path in self.path.rglob("*")
            if path.suffix.lower() in AUDIO_SUFFIXES and not path.name.startswith(".")
        )
        if not files:
            raise TerminalError(f"The source {self.path} holds no audio. Correct its `path`, or mount its disk.")
        layout, rows = self._rows(files)
        skipped = Counter({"no_row": len(set(files) - {name for name, _ in rows})})
        rows = rows[:limit]
        paths = [os.path.join(self.path, name) for name, _ in rows]
        facts = inspect_files(paths, workspace.digest_memory(self.path), estimate_seconds)
        samples = [
            Sample(
                row.pop(self.columns.id) if self.columns.id else name,
                found if isinstance(found := facts[path], Reject) else Content(Location(path), *found),
                row | self.constants,
            )
            for (name, row), path in zip(rows, paths, strict=True)
        ]
        return Listing(self.path.name, layout, samples, +skipped)

    def _rows(self, files: list[str]) -> tuple[str, list[tuple[str, dict[str, str]]]]:
        table = self.path / "metadata.csv"
        if not table.exists():
            return "audio files", [(name, {}) for name in files]
        text = decode_text(table.read_bytes(), table)
        if "|" in text.partition("\n")[0]:
            lines = (line.split("|") for line in text.splitlines() if line.strip())
            names = ("text", "normalized_text")
            return "LJSpeech", [(f"wavs/{key}.wav", dict(zip(names, rest, strict=False))) for key, *rest in lines]
        reader = csv.DictReader(io.StringIO(text, newline=""))
        media = self.columns.media or "file_name"
        for column in filter(None, (media, self.columns.text, self.columns.id)):
            if column not in (reader.fieldnames or []):
                raise TerminalError(f"{table} has no column {column!r}. {suggest(column, reader.fieldnames or [])}")
        renamed = {self.columns.text: "text"}
        return "audio folder", [(row.pop(media), {renamed.get(k, k): v for k, v in row.items()}) for row in reader]
