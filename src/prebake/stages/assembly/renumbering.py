"""A run's release under a higher number, for when a run of another workspace has taken its own."""

from pathlib import Path

from prebake.store import atomic
from prebake.store.digests import digest_of
from prebake.store.release import CARD_FILE, RELEASE_FILE, Part, StoredFile, read_release, require_undamaged
from prebake.store.run import Run


def renumber(run: Run, sequence: int) -> Path:
    """A folder of links to the run's release, but for the two files that state its id."""
    built = read_release(run.release_folder)
    release = built.renumbered(sequence)
    with atomic.building(run.renumbered_folder(sequence)) as draft:
        for file in built.files:
            if not isinstance(file, Part):
                require_undamaged(run.release_folder, file)
            atomic.link_or_copy(run.release_folder / file.path, draft / file.path)
        card = (draft / CARD_FILE).read_bytes().replace(built.id.encode(), release.id.encode())
        atomic.write_bytes(draft / CARD_FILE, card)
        listed = StoredFile(path=CARD_FILE, size=len(card), sha256=digest_of(card))
        others = [listed if file.path == CARD_FILE else file for file in built.other_files]
        release.model_copy(update={"other_files": others}).write(draft / RELEASE_FILE)
    return run.renumbered_folder(sequence)
