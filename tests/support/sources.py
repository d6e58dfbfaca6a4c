"""Sources built for a test, and what prebake makes of them."""

import io
import json
import re
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import yaml

from prebake.errors import TerminalError
from prebake.guesses import noting_guesses
from prebake.plan.manifest import build_manifest
from prebake.recipe import parse_recipe
from prebake.store.workspace import Workspace
from support.project import noise


def audio(seed=0, seconds=0.05, rate=16_000, format="WAV", **options):
    file = io.BytesIO()
    soundfile.write(file, noise(seed, seconds, rate), rate, format=format, **options)
    return file.getvalue()


def write_files(folder, files):
    """Bytes or text by path. A number stands for the clip with that seed."""
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        data = audio(data) if isinstance(data, int) else data
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder


def json_lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def parquet(columns, group_rows=2, features=None):
    table = pa.table(columns)
    if features:
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    file = io.BytesIO()
    pq.write_table(table, file, row_group_size=group_rows)
    return file.getvalue()


def speech_parquet(seeds, **columns):
    cells = [{"bytes": audio(seed), "path": f"{seed}.wav"} for seed in seeds]
    return parquet({"audio": cells, "transcription": [f"clip {seed}" for seed in seeds], **columns})


def tar(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in members.items():
            data = audio(data) if isinstance(data, int) else data.encode() if isinstance(data, str) else data
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return file.getvalue()


class Scan:
    """The manifest of some sources. Keys are ids without the source's name."""

    def __init__(self, project, *sources, limit=None, **settings):
        data = project.settings | {"sources": list(sources) or [{"path": "clips"}]} | settings
        recipe = parse_recipe(json.loads(json.dumps(data, default=str)), project.recipe)
        with noting_guesses() as guesses:
            manifest = build_manifest(recipe.sources, Workspace.open(project.workspace), limit, recipe.media)
        self.guesses = "\n".join(guesses)
        self.schema, self.source, whole = manifest.schema, manifest.sources[0], manifest.whole()
        self.samples, self.rows, self.rejects = {}, {}, {}
        for sample, metadata in zip(whole.samples.to_pylist(), whole.metadata.to_pylist(), strict=True):
            key = metadata.pop("id").partition("/")[2]
            self.samples[key] = sample
            if sample["reason"]:
                self.rejects[key] = sample["reason"]
            else:
                self.rows[key] = metadata

    @property
    def texts(self):
        return {key: row.get("text") for key, row in self.rows.items()}

    @property
    def splits(self):
        return {key: sample["split"] for key, sample in self.samples.items()}


def refusal(project, *sources, **settings):
    with pytest.raises(TerminalError) as caught:
        Scan(project, *sources, **settings)
    return str(caught.value)


def following(advice, key, path="clips"):
    """The source, with the first setting of that key that a message spells out."""
    return {"path": path} | yaml.safe_load("{" + re.search(f"`({key}: .*?)`", advice)[1] + "}")
