"""Finds a row by its id, through an index on disk."""

import os
import sqlite3
from typing import Any

from prebake.read.parts import Parts

RUN_BYTES = 64 << 20
RUN_ROWS = 16_384


class IdIndex:
    """Built on a process's first lookup, in a nameless temporary file that goes when the process does."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._databases: dict[int, sqlite3.Connection] = {}  # by process: a connection must not cross a fork

    def __reduce__(self) -> tuple[Any, ...]:
        return IdIndex, (self._parts,)

    def find(self, row_id: str) -> int | None:
        if row_id.encode(errors="replace").decode() != row_id:  # bytes that are not UTF-8, which no id holds
            return None
        if os.getpid() not in self._databases:
            self._databases[os.getpid()] = self._build()
        found = self._databases[os.getpid()].execute("SELECT position FROM ids WHERE id = ?", [row_id]).fetchone()
        return found[0] if found else None

    def _build(self) -> sqlite3.Connection:
        database = sqlite3.connect("", check_same_thread=False, cached_statements=0)
        with database:
            database.execute("CREATE TABLE ids (position INTEGER PRIMARY KEY, id TEXT)")
            for run in self._parts.runs(RUN_BYTES, RUN_ROWS):
                ids = self._parts.read(run, ["id"])["id"].to_pylist()
                database.executemany("INSERT INTO ids VALUES (?, ?)", zip(run, ids, strict=True))
            database.execute("CREATE INDEX by_id ON ids (id)")
        return database
