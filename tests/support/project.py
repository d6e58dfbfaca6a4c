"""A user's folder: some clips, a recipe, and the commands run on them."""

import json
import socket
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
import soundfile
import typer.testing
import yaml

from prebake.cli import app

ROOT = Path(__file__).parents[2]

# Or the runner would build every command again for each call, which is a sixth of a small run.
typer.testing._get_command = cache(typer.testing._get_command)


def noise(seed, seconds=0.2, rate=16_000):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, round(seconds * rate)).astype(np.float32)


def write_clip(path, seed, seconds=0.2, rate=16_000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(bytes(path), noise(seed, seconds, rate), rate)
    return path


def invoke(*arguments):
    """Run a command in this process. An exception that would be a traceback fails the test."""
    return typer.testing.CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def read_rows(release):
    """A release's rows by id."""
    rows = [row for part in sorted(Path(release).glob("data/*.parquet")) for row in pq.read_table(part).to_pylist()]
    by_id = {row["id"]: row for row in rows}
    assert len(by_id) == len(rows)
    return by_id


def wait_for(condition, seconds=120, every=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(every)
    return result


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Project:
    """By default: the folder `clips`, the stand-in feature, and the destination `out`."""

    def __init__(self, root):
        self.root = root
        self.clips = root / "clips"
        self.recipe = root / "recipe.yaml"
        self.workspace = root / ".prebake"
        self.latest = root / "out" / "latest"
        self.settings = {
            "name": "test",
            "sources": [{"path": "clips"}],
            "features": [{"kind": "loudness"}],
            "publish": [{"path": "out"}],
        }
        root.mkdir(parents=True, exist_ok=True)
        self.configure()

    def configure(self, **settings):
        self.settings |= settings
        self.recipe.write_text(yaml.safe_dump(json.loads(json.dumps(self.settings, default=str)), sort_keys=False))
        return self

    def add_clips(self, count, start=0):
        """`00.wav` and so on, each with its own bytes and length."""
        return [write_clip(self.clips / f"{n:02d}.wav", n, 0.2 + n % 50 / 100) for n in range(start, start + count)]

    def run(self, *flags):
        """The summary of a run that must succeed."""
        result = invoke("run", self.recipe, "--json", *flags)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    def refusal(self, *flags):
        """The message of a run that must exit 65."""
        result = invoke("run", self.recipe, "--json", *flags)
        assert (result.exit_code, result.stdout) == (65, ""), result.output
        return result.stderr[result.stderr.index("Error: ") :]

    def stage(self, *arguments):
        result = invoke(*arguments)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    def merged_run(self):
        """The folder of a run that has done all but publish."""
        run = self.stage("download", self.recipe)["run"]
        self.stage("precompute", run)
        self.stage("merge", run)
        return run

    def start(self, *flags, **options):
        """`prebake run` as a process of its own."""
        return subprocess.Popen([sys.executable, "-m", "prebake", "run", self.recipe, *flags], **options)

    def rows(self):
        return read_rows(self.latest)

    def rejects(self):
        """Reasons by id."""
        return {row["id"]: row["reason"] for row in pq.read_table(self.latest / "rejects.parquet").to_pylist()}

    def load(self, location=None):
        import datasets

        return datasets.load_dataset(str(location or self.latest), cache_dir=str(self.root / ".datasets"))
