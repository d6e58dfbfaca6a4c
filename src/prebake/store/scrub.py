"""Finds bit rot, which leaves a file's size and times as they were. Each run reads a share of the parts it reuses."""

from collections.abc import Sequence
from pathlib import Path

from prebake.console import log
from prebake.store.release import Part, StoredFile, damage_to

LEAST_BYTES = 2 << 30  # so a small dataset is read whole, in seconds
LEAST_SHARE = 1 / 28  # which reaches every part in 34 runs
_STEP = (5**0.5 - 1) / 2  # the golden ratio spreads the turns evenly, even if only every nth number is a night's


def parts_due(parts: Sequence[Part], sequence: int) -> set[str]:
    """The paths whose turn it is. A part's checksum is its place on a circle, so no record of turns is kept."""
    share = max(LEAST_SHARE, LEAST_BYTES / max(sum(part.size for part in parts), 1))
    return {part.path for part in parts if (int(part.sha256[:8], 16) / 16**8 + sequence * _STEP) % 1 < share}


def reads_true(folder: Path, file: StoredFile) -> bool:
    if damage := damage_to(folder, file):
        log.warning("In %s, %s, so it is not used again. Earlier releases may share the damage.", folder, damage)
    return not damage
