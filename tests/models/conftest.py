"""Tests that run in `.venv-models`. Elsewhere their imports would fail, so they are not collected."""

from importlib.util import find_spec

collect_ignore_glob = [] if find_spec("nemo") else ["test_*.py"]
