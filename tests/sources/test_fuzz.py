"""Whatever a table, a tar, a camera file or a recipe holds, it gives rows or a clear error.

The cases are seeded. `FUZZ_SECONDS=20` goes on through further ones, for that much CPU time in each test.
"""

import contextlib
import io
import json
import os
import pickle
import tarfile
import time
import traceback
import zipfile
from random import Random

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from prebake.errors import Reject, TerminalError
from prebake.media.kinds import SCENES
from prebake.media.payload import Payload
from prebake.media.sizes import Size
from prebake.media.views.view import Viewing, make_view
from prebake.recipe import load_recipe, parse_recipe
from prebake.sources.layouts import detection as layouts
from prebake.store.workspace import Workspace
from support import scenes
from support.capped import capped
from support.clips import write_lossless
from support.mutations import NUMBERS, mutate_bytes, mutate_text, mutate_values
from support.project import invoke
from support.sources import Scan, json_lines, parquet, tar, write_files

SECONDS = float(os.environ.get("FUZZ_SECONDS", 0))
CASES = 25
CASES_PER_RUN = 25  # so often, an input that is accepted goes through every stage

CLIPS = {"a.wav": 0, "b.wav": 1, "wavs/c.wav": 2}
DELIMITED = [
    'file_name,text,speaker,age\na.wav,"one, ""two""",ann,31\nb.wav,three,bo,4.5\nwavs/c.wav,,bo,NA\n',
    "a|one|One\nb|two|Two\nc|3|three\n",
    "Title\n\nclient_id\tpath\tsentence\tage\tsplit\nann\ta.wav\tone\t31\ttrain\nbo\t/far/wavs/c.wav\ttwo\t7\ttest\n",
    "audio_filepath;offset;duration;speaker;age\na.wav;0;0.02;ann;1\na.wav;0.02;0.02;bo;2\n",
]
RECORDS = [
    {"audio_filepath": "a.wav", "offset": 0.01, "duration": 0.02, "text": "one", "speaker": 1, "age": 31},
    {"audio_filepath": "/far/wavs/c.wav", "duration": 0.05, "text": "two", "speaker": 2, "words": [{"at": 0.5}]},
    {"audio_filepath": "b", "text": "three", "split": "test", "age": 7.5, "tags": {"room": "small"}},
]
SETTINGS = [
    {},
    {},
    {"where": {"age": {"min": 5}}},
    {"splits": {"by": "speaker", "test": 0.5}},
    {"columns": {"id": "text"}},
]
RECIPE = {
    "version": 1,
    "name": "test",
    "schedule": "0 2 * * *",
    "sources": [
        {"path": "clips", "name": "one", "constants": {"lang": "hi"}, "fields": "{take}", "where": {"take": ["a"]}},
        {
            "path": "lists/a.csv",
            "root": "~/clips",
            "columns": {"text": "said"},
            "splits": {"test": {"age": {"min": 1}}},
        },
        {"hub": "someone/speech", "config": "hi", "split": "train", "revision": "main"},
    ],
    "features": [{"kind": "codec_tokens", "model": "./codec", "codebooks": 4, "prefix": "a_"}, {"kind": "loudness"}],
    "splits": {"by": "speaker", "validation": 0.02},
    "publish": [{"path": "out"}, {"hub": "someone/tokens", "private": True}],
    "max_rejected": 0.05,
}
POSES, FRAMES = scenes.poses_of(0, 0, 2), scenes.frames_of(0, 0, 2, 8, 8)
CAPTURE = {
    **{"fl_x": 8, "camera_angle_y": 1, "cx": 4, "w": 8, "h": 8, "k1": 0.1, "distortion_params": [0, 0.2]},
    "frames": [{"file_path": f"{n}.png", "cy": 4, "transform_matrix": pose.tolist()} for n, pose in enumerate(POSES)],
}


def fuzz(attempt):
    """`attempt` makes an input and reads it. Any error but prebake's own is a failure, reported with its seed."""

    def work():
        seed, accepted, failures = 0, 0, {}
        while seed < CASES or time.process_time() < SECONDS:
            try:
                with contextlib.suppress(TerminalError, Reject):
                    attempt(Random(seed), seed % CASES_PER_RUN == 0)
                    accepted += 1
            except Exception as error:  # noqa: BLE001 - all are shown below
                failures.setdefault(repr(error)[:45], f"seed {seed}: {traceback.format_exc(-3)[-1000:]}")
            seed += 1
        return seed, accepted, failures

    tried, accepted, failures = capped(work, megabytes=2000, cpu_seconds=SECONDS + 30)
    print(f"{accepted} of {tried} were accepted")
    assert not failures, "\n".join(failures.values())
    assert 0 < accepted < tried


def read_source(project, random, whole, name, data):
    write_files(project.clips, {name: data})
    source = {"path": "clips"} | random.choice(SETTINGS)
    scan = Scan(project, source)
    assert scan.samples
    if whole:
        project.configure(sources=[source], max_rejected=1, max_shrink=1)
        result = invoke("run", project.recipe)
        assert result.exit_code in (0, 65), result.stderr
        assert result.exit_code or len(project.rows()) + len(project.rejects()) == len(scan.samples)


def json_table(random):
    rows = mutate_values(random, RECORDS)
    text = random.choice([json_lines(*rows), json.dumps(rows)])
    return mutate_text(random, text) if random.random() < 0.3 else text


def parquet_table(random):
    columns = {name: [row.get(name) for row in RECORDS] for row in RECORDS for name in row}
    if random.random() < 0.5:
        return mutate_bytes(random, parquet(columns))
    kinds = [pa.binary(), pa.timestamp("ns"), pa.date32(), pa.time64("ns"), pa.duration("s"), pa.decimal128(20, 0)]
    kinds += [pa.uint64(), pa.float16(), pa.bool_(), pa.string(), pa.map_(pa.string(), pa.int8()), pa.null()]
    for _ in range(20):
        with contextlib.suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            odd = pa.array([random.choice([*NUMBERS, b"\xff", [("a", 1)], None])] * 3, random.choice(kinds))
            return parquet(columns | {random.choice([*columns, "other"]): odd})
    return parquet(columns)


TABLES = {
    "metadata.csv": lambda random: mutate_text(random, random.choice(DELIMITED)),
    "manifest.json": json_table,
    "metadata.parquet": parquet_table,
    "shard.parquet": lambda random: mutate_bytes(
        random, parquet({"audio": [b"RIFF", b"fLaC"], "text": ["a", "b"], "speaker": [1, 2], "age": [3, 40]})
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables(project, name):
    write_files(project.clips, CLIPS)
    fuzz(lambda random, whole: read_source(project, random, whole, name, TABLES[name](random)))


def test_no_byte_of_a_parquet_footer_ends_the_process(tmp_path):
    data, path = parquet({"audio": [{"bytes": b"RIFF", "path": "a.wav"}]}), tmp_path / "a.parquet"
    footer = len(data) - int.from_bytes(data[-8:-4], "little") - 8

    def try_each():
        answers = set()
        for position in range(footer, data.index(b"ARROW:schema")):
            path.write_bytes(data[:position] + bytes([data[position] ^ 2]) + data[position + 1 :])
            with contextlib.suppress(TerminalError):
                answers.add(layouts.embeds_media(path, path.name))
        return answers

    assert True in capped(try_each)


@pytest.mark.parametrize(
    ("cells", "embeds"),
    [([None] * 5, False), ([None] * 4 + [b"RIFF"], True), ([Random(0).randbytes(1 << 17)], True)],
    ids=["none", "late", "large"],
)
def test_parquet_embeds_media_if_any_row_has_bytes(tmp_path, cells, embeds):
    (path := tmp_path / "a.parquet").write_bytes(parquet({"audio": pa.array(cells, pa.binary())}))
    assert layouts.embeds_media(path, path.name) == embeds


def test_tars(project):
    def attempt(random, whole):
        notes = json.dumps(mutate_values(random, RECORDS[1]))
        data = bytearray(tar({"a.wav": 0, "a.json": notes, "é" * 60 + ".wav": 1, "b.txt": "two"}))
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            start = random.choice([at for each in archive for at in range(each.offset, each.offset_data, 512)])
        data[start : start + 160] = mutate_bytes(random, data[start : start + 160]).ljust(160)[:160]
        if data[start + 257 :].startswith(b"ustar"):  # with a wrong checksum, the rest of a header is never read
            data[start + 156] = random.choice(b"0125LKxgS") if random.random() < 0.3 else data[start + 156]
            data[start + 148 : start + 156] = b"%06o\0 " % tarfile.calc_chksums(data[start : start + 512])[0]
        read_source(project, random, whole, "a.tar", bytes(data))

    fuzz(attempt)


def test_recipes(project):
    def attempt(random, _):
        text = json.dumps(mutate_values(random, RECIPE))
        if random.random() < 0.5:
            text = mutate_text(random, project.configure(**RECIPE).recipe.read_text())
        recipe = load_recipe(write_files(project.root, {"other.yaml": text}) / "other.yaml")
        frozen = json.loads(json.dumps(recipe.model_dump(mode="json", exclude_unset=True)))
        try:
            assert parse_recipe(frozen, project.recipe).name == recipe.name
        except TerminalError as error:
            raise AssertionError(f"Later stages would refuse it: {error}") from None

    fuzz(attempt)


def check_view(main, **companions):
    payload = Payload(main, companions={role: Payload(data) for role, data in companions.items()})
    view = make_view(payload, Viewing(Size(16, 16) if "latent" not in companions else Size(8, 8), world_to_camera=True))
    poses, intrinsics = np.frombuffer(view.poses).reshape(-1, 16), np.frombuffer(view.intrinsics, "f4").reshape(-1, 4)
    assert len(poses) == len(intrinsics) == len(view.frames)
    assert (np.abs(poses) <= np.finfo("f4").max).all(), "a pose is not finite"
    assert np.isfinite(intrinsics).all(), "the intrinsics are not finite"
    assert (intrinsics[:, :2] > 0).all(), "a focal length is not positive"


def test_captures(project):
    project.clips.mkdir()
    for number, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(project.clips / f"{number}.png")
    images = {str(number): (project.clips / f"{number}.png").read_bytes() for number in range(2)}
    [source] = load_recipe(project.recipe).sources

    def attempt(random, _):
        text = json.dumps(mutate_values(random, CAPTURE))
        data = mutate_text(random, json.dumps(CAPTURE)) if random.random() < 0.3 else text.encode()
        write_files(project.clips, {"transforms.json": data})
        source.scan(Workspace.open(project.workspace), None, SCENES)
        check_view(data, **images)

    fuzz(attempt)


def test_realestate(tmp_path):
    video = write_lossless(tmp_path / "a.mkv", scenes.frames_of(0, 0, 3, 8, 8)).read_bytes()
    rows = [[n * 100_000, 0.5, 1.25, 0.5, 0.5, 0, 0, *pose[:3].ravel().tolist()] for n, pose in enumerate(POSES)]

    def attempt(random, _):
        changed = [[random.choice(NUMBERS) if random.random() < 0.05 else each for each in row] for row in rows]
        text = "\n".join(["https://example.org/watch?v=a", *(" ".join(map(str, row)) for row in changed)])
        check_view(mutate_text(random, text) if random.random() < 0.5 else text.encode(), video=video)

    fuzz(attempt)


def npz(random, values, damaged):
    values = values.copy()
    if damaged and random.random() < 0.5:
        values.flat[random.randrange(values.size)] = random.choice([each for each in NUMBERS if each != 10**400])
        values[:1, :3] *= random.choice([1, 1, 1e-40, 1e-320])
        damaged = False
    with zipfile.ZipFile(file := io.BytesIO(), "w", random.choice([0, 8])) as archive:
        for name, array in {"data": values, "inds": np.arange(len(values))}.items():
            np.save(member := io.BytesIO(), array)
            data = member.getvalue()
            if damaged and random.random() < 0.5:
                header = mutate_text(random, data[10:128].decode().strip())
                data = data[:8] + (len(header) % 65536).to_bytes(2, "little") + header + data[128:]
            archive.writestr(f"{name}.npy", data)
    return mutate_bytes(random, file.getvalue()) if damaged and random.random() < 0.5 else file.getvalue()


def test_lyra(tmp_path):
    video = write_lossless(tmp_path / "a.mkv", FRAMES[:1]).read_bytes()

    def attempt(random, _):
        role = random.choice(["pose", "intrinsics", "latent"])
        files = {
            "pose": npz(random, POSES[:1], role == "pose"),
            "intrinsics": npz(random, scenes.intrinsics_of(0, 0, 1), role == "intrinsics"),
        }
        if role == "latent":
            files[role] = mutate_bytes(random, pickle.dumps(scenes.latents_of(0, 0, 1, 8, 8), random.choice([2, 4, 5])))
        check_view(video, **files)

    fuzz(attempt)
