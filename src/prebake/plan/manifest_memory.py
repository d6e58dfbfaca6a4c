"""Remembers the manifest of local sources, so that a night on which no file changed only walks them."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import prebake
from prebake.console import log
from prebake.media.kinds import Medium
from prebake.sources import Source
from prebake.sources.walk import Evidence, state_of
from prebake.store.digests import Digest, digest_of
from prebake.store.formats import open_table, unless_lost, write_table
from prebake.store.manifest import Partition
from prebake.store.release import SourceRecord
from prebake.store.workspace import Workspace

_NOTE = b"prebake.manifest"


@dataclass(frozen=True)
class ManifestMemory:
    path: Path

    @classmethod
    def of(cls, sources: Sequence[Source], workspace: Workspace, media: Medium) -> Self:
        settings = (ascii((source.model_dump(exclude={"cut", "exclude"}), bool(source.cut))) for source in sources)
        return cls(workspace.listing_memory("manifest", media.name, *settings))

    def recall(self) -> tuple[Partition, list[SourceRecord]] | None:
        """If it still holds. The warnings of its scan are given again."""
        with unless_lost(), open_table(self.path) as file:
            note = json.loads(file.metadata.metadata[_NOTE])
            if note["code"] != _code_digest() or any(state_of(path) != state for path, state in note["evidence"]):
                return None
            whole = Partition.of_table(file.read().replace_schema_metadata(None))
            for warning in note["warnings"]:
                log.warning("%s", warning)
            return whole, [SourceRecord(**each) for each in note["sources"]]
        return None

    def keep(
        self, whole: Partition, sources: list[SourceRecord], evidence: Sequence[Evidence | None], warnings: list[str]
    ) -> None:
        """`evidence` is that of each source."""
        if not all(each and None not in each.values() for each in evidence):
            return
        note = {
            "code": _code_digest(),
            "evidence": list(dict.fromkeys(pair for each in filter(None, evidence) for pair in each.items())),
            "warnings": warnings,
            "sources": [source.model_dump() for source in sources],
        }
        write_table(self.path, whole.as_table().replace_schema_metadata({_NOTE: json.dumps(note)}))


@contextmanager
def overhearing() -> Iterator[list[str]]:
    """Collect the warnings of a scan."""
    warnings: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return True

    log.addFilter(note)
    try:
        yield warnings
    finally:
        log.removeFilter(note)


@cache
def _code_digest() -> Digest:
    """Another prebake may read the same files another way."""
    return digest_of(b"".join(path.read_bytes() for path in sorted(Path(prebake.__file__).parent.rglob("*.py"))))
