"""Commands that look at a release."""

from pathlib import Path
from typing import Annotated

import typer

from prebake.cli.reporting import reporting
from prebake.console import count
from prebake.store.release import verify_release


def verify(
    folder: Annotated[Path, typer.Argument(metavar="RELEASE_DIR", help="Such as a destination's latest.")],
) -> None:
    """Check a release's files against their checksums and counts. Exits 0 only if it is whole."""
    with reporting():
        release = verify_release(folder)
    print(f"Release {release.id} is whole: {count(release.rows, 'row')} in {count(len(release.parts), 'part')}.")


COMMANDS = [verify]
