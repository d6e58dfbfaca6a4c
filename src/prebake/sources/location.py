"""Where a sample's bytes are, and how precompute gets them back."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from prebake.errors import Reject
from prebake.media.payload import Payload
from prebake.store.digests import Digest, digest_of


@dataclass(frozen=True, slots=True)
class Location:
    path: str

    @property
    def unit(self) -> str:
        """Samples with one unit are cheapest to read together, so planning keeps them in one shard."""
        return self.path

    def dumps(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def loads(cls, text: str) -> Self:
        return cls(**json.loads(text))


class PayloadReader:
    """Reads one shard's samples, roughly in source order, from several threads."""

    def read(self, location: Location, expected: Digest) -> Payload:
        try:
            data = Path(location.path).read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise Reject("source_changed", "the file went away after the run was planned") from None
        if digest_of(data) != expected:
            raise Reject("source_changed", "the file changed after the run was planned")
        return Payload(data)
