"""Tests that run in `.venv-models`. Elsewhere their imports would fail, so they are not collected."""

from importlib.util import find_spec

import pytest

collect_ignore_glob = [] if find_spec("nemo") else ["test_*.py"]


@pytest.fixture(scope="session")
def nano_codec(tmp_path_factory):
    """A .nemo file with NanoCodec's encoder and seeded weights."""
    from support.nano import seeded_codec

    seeded_codec().save_to(str(path := tmp_path_factory.mktemp("nano") / "seeded.nemo"))
    return path
