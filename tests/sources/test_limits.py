"""Past a stated limit the refusal is quick and small, and no name in a source's files leads out of it."""

import io
import json
import os
import re
import struct
import tarfile
import zipfile
import zlib
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from prebake import text, yaml_file
from prebake.errors import Reject
from prebake.features import rounds
from prebake.features.framed import VisualFeature
from prebake.features.multiview import Multiview
from prebake.media import audio, clip, image, timeline
from prebake.media.payload import Payload
from prebake.media.sizes import Size
from prebake.media.sound import track
from prebake.media.video import Selection
from prebake.media.views import colmap, saved_tensor
from prebake.media.views.files import MAX_CAMERA_BYTES
from prebake.media.views.view import Viewing, make_view
from prebake.plan import shards
from prebake.recipe import load_recipe
from prebake.sources import archives, location, payload_reader
from prebake.sources.layouts import webdataset
from prebake.sources.layouts.scenes import lyra
from prebake.sources.tables import limits as table_limits
from prebake.stages.assembly import kept_media
from support import scenes, sources
from support.capped import capped
from support.clips import noise_frames, write_lossless
from support.project import ROOT
from support.sources import Scan, json_lines, parquet, refusal, tar, write_files


def test_the_docs_state_the_limits_of_the_code():
    section = (ROOT / "docs/formats-and-limits.md").read_text().partition("\n## Limits\n")[2].partition("\n## ")[0]
    units = {"": 1, "hours": 3600, "MB": 1 << 20, "GB": 1 << 30}
    rows = re.findall(r"^\| (.+?) \| ([\d,]+) ?(\w*) \|", section, re.M)
    [most_frames] = {kind.model_fields["max_frames"].metadata[-1].le for kind in (VisualFeature, Multiview)}
    assert {what: int(number.replace(",", "")) * units[unit] for what, number, unit in rows} == {
        "An audio clip or span": track.HELD.seconds,
        "Its samples, in all channels": track.HELD.values,
        "Audio that is cut": track.STREAMED.seconds,
        "A video": timeline.MAX_VIDEO_SECONDS,
        "Pixels in an image or a frame": image.MAX_PIXELS,
        "An image's file": image.MAX_IMAGE_BYTES,
        "`max_frames`": most_frames,
        "A row's frames as 8-bit RGB, or its depth": clip.MAX_CLIP_BYTES,
        "A row's media, with `keep_media`": kept_media.MAX_KEPT_BYTES,
        "A camera file, unpacked": MAX_CAMERA_BYTES,
        "A latent file, unpacked": saved_tensor.MAX_TENSOR_BYTES,
        "Views of a scene": lyra.MAX_VIEWS,
        "A table": table_limits.MAX_TABLE_BYTES,
        "Rows or lines of a table": table_limits.MAX_ROWS,
        "Columns of a table or a tar, with the keys within values": table_limits.MAX_COLUMNS,
        "Nesting in JSON or Parquet": table_limits.MAX_NESTING,
        "A transcript, or a sample's JSON": text.MAX_TEXT_BYTES,
        "An extended header in a tar": webdataset.MAX_HEADER_BYTES,
        "COLMAP's list of images": colmap.MAX_MODEL_BYTES,
        "An archive, unpacked": archives.MAX_UNPACKED_BYTES,
        "Files in an archive": archives.MAX_MEMBERS,
        "Times that an archive grows, past 1 GB": archives.MAX_RATIO,
        "Times that a gzipped manifest grows, past 64 MB": table_limits.MAX_GZIP_RATIO,
        "A recipe": yaml_file.MAX_BYTES,
        "Nesting in a recipe or a Hub card": yaml_file.MAX_NESTING,
        "Its values, with aliases written out": yaml_file.MAX_VALUES,
        "Its characters, with aliases written out": yaml_file.MAX_LETTERS,
        "Rounds in a run": rounds.MAX_ROUNDS,
        "Shards in a round": shards.MAX_SHARDS,
    }


def write_sparse(path, head, size):
    """Zeros after `head`, which take no room on the disk."""
    os.truncate(write_files(path.parent, {path.name: head}) / path.name, size)


def doubling(first, later):
    return "\n".join([f"a0: &a0 {first}", *(f"a{n + 1}: &a{n + 1} {later.replace('@', f'*a{n}')}" for n in range(30))])


RECIPES = {
    "lists of aliases": (doubling("[x, x]", "[@, @]"), "line 19: the aliases stand for over 1,000,000 values"),
    "merged aliases": (doubling("{k: v}", "{<<: [@, @, @]}"), "over 1,000,000 values"),
    "long aliases": (doubling("x" * 10_000, "[@, @]"), "over 16,000,000 characters"),
    "deep aliases": (doubling("x", "[[@]]"), "nested over 32 deep"),
    "an endless alias": ("sources: &all [*all]", "an alias stands within its own anchor"),
    "brackets": ("sources: " + "[" * 500_000, "nested over 32 deep"),
}


@pytest.mark.parametrize(("recipe", "message"), RECIPES.values(), ids=RECIPES)
def test_a_recipe_past_a_limit(project, recipe, message):
    project.recipe.write_text(recipe)
    assert message in capped(project.refusal)


def test_aliases_and_tags_within_the_limits(project):
    entries = "- &one {path: a, constants: {n: !!str 7}, where: {who: [ann, bo]}}\n- {<<: *one, path: b}"
    project.recipe.write_text(f"name: test\nfeatures: [{{kind: loudness}}]\nsources:\n{entries}")
    second = load_recipe(project.recipe).sources[1]
    assert (second.label, second.constants, second.where) == ("b", {"n": "7"}, {"who": ["ann", "bo"]})


def nested(depth):
    return json.loads("[" * depth + "1" + "]" * depth)


def parquet_of_many_rows():
    block = pa.table({"file_name": pa.nulls(1 << 20)})
    with pq.ParquetWriter(file := io.BytesIO(), block.schema) as writer:
        for _ in range(table_limits.MAX_ROWS // len(block) + 1):
            writer.write_table(block)
    return file.getvalue()


def tar_header(name, size, kind=tarfile.REGTYPE, link=""):
    header = tarfile.TarInfo(name)
    header.size, header.type, header.linkname = size, kind, link
    return header.tobuf(tarfile.GNU_FORMAT)


KEYS = [f"k{number}" for number in range(20_000)]
ROW = {"file_name": "a.wav"}
TABLES = {
    "lines": ("metadata.csv", lambda: b"\n" * (table_limits.MAX_ROWS + 1), "over 100,000,000 rows"),
    "rows": ("metadata.parquet", parquet_of_many_rows, "over 100,000,000 rows"),
    "a header": ("metadata.csv", lambda: "file_name" + ",x" * 200_000 + "\na.wav", "over 16,384 columns"),
    "quoted cells": ("metadata.csv", lambda: "a.wav" + '|"x"' * 200_000, "over 16,384 columns"),
    "keys": ("metadata.jsonl", lambda: json_lines(*(ROW | {key: 1} for key in KEYS)), "over 16,384 columns"),
    "inner keys": ("metadata.jsonl", lambda: json_lines(*(ROW | {"n": [{key: 1}]} for key in KEYS)), "16,384 columns"),
    "keys in a tar": ("a.tar", lambda: tar({"a.wav": 0, "a.json": json.dumps(dict.fromkeys(KEYS))}), "16,384 columns"),
    "brackets": ("metadata.jsonl", lambda: "[" * 5_000_000, "nested over 32 deep"),
    "deep JSON": ("metadata.jsonl", lambda: json_lines(ROW | {"n": nested(32)}), "line 1: values are nested over 32"),
    "deep Parquet": ("metadata.parquet", lambda: parquet({"file_name": ["a.wav"], "n": [nested(32)]}), "over 32 deep"),
    "a long name": ("a.tar", lambda: tar_header("a", 1 << 32, tarfile.GNUTYPE_LONGNAME), "a header claims"),
    "a size below 0": ("a.tar", lambda: tar_header("a.wav", 0) + tar_header("b.wav", -512), "a header claims"),
    "chained headers": ("a.tar", lambda: tar_header("a", 0, tarfile.XHDTYPE) * 2000, "cannot be read as a plain tar"),
}


@pytest.mark.parametrize(("name", "make", "message"), TABLES.values(), ids=TABLES)
def test_a_table_past_a_limit(project, name, make, message):
    write_files(project.clips, {"a.wav": 0, name: make()})
    found = capped(lambda: refusal(project, {"path": f"clips/{name}"}))
    (project.clips / name).unlink()
    assert name in found
    assert message in found


@pytest.mark.parametrize(
    ("name", "head", "size", "message"),
    [
        ("metadata.csv", "a.wav,one\n", 33 << 30, "over 32 GB"),
        ("transcripts.txt", "a.wav,one\n", 33 << 30, "over 32 GB"),
        ("metadata.csv", "a.wav,one\n", 8 << 30, "NUL bytes"),
        ("a.txt", "one", 1 << 30, "over 64 MB"),
        ("a.tar", tar_header("a.wav", 0) + tar_header("a.txt", 1 << 30), 2 << 30, "over 64 MB"),
    ],
    ids=["a table", "a table found by its rows", "zeros", "a transcript", "in a tar"],
)
def test_a_file_past_a_limit_is_not_read(project, name, head, size, message):
    write_files(project.clips, {} if name == "a.tar" else {"a.wav": 0})
    write_sparse(project.clips / name, head, size)
    assert message in capped(lambda: refusal(project))


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_values_at_the_limit_of_nesting_are_published(project, form):
    table = json_lines(ROW | {"n": nested(31)}), parquet({"file_name": ["a.wav"], "n": [nested(31)]})
    write_files(project.clips, {"a.wav": 0, f"metadata.{form}": table[form == "parquet"]})
    project.run()
    assert project.rows()["clips/a.wav"]["n"] == nested(31)


def test_a_long_word_costs_no_more_than_its_length(project):
    write_files(project.clips, {"a.wav": 0, "metadata.csv": "file_name,text," + "_" * 200_000 + "\na.wav,one,two\n"})
    assert capped(lambda: Scan(project).texts) == {"a.wav": "one"}


def test_numbered_scenes_are_not_taken_for_views(project):
    write_files(project.clips, {f"{number}/pose/{number}.npz": b"" for number in range(1025)})
    assert "over 1,024 numbered folders" in capped(project.configure(features=[{"kind": "multiview"}]).refusal)


def wav_header(rate, channels, size):
    form = struct.pack("<IHHIIHH", 16, 1, channels, rate, rate * channels, channels, 8)
    return b"RIFF" + struct.pack("<I", size + 36) + b"WAVEfmt " + form + b"data" + struct.pack("<I", size)


def test_a_large_file_is_judged_by_its_header_and_decoded_if_it_fits(project, monkeypatch):
    project.configure(max_rejected=1).add_clips(1)
    write_sparse(project.clips / "long.wav", wav_header(2000, 1, size := 2000 * 7 * 3600), size + 44)
    monkeypatch.setattr(payload_reader, "MOST_HELD_BYTES", 0)
    samples, reader = Scan(project).samples, payload_reader.PayloadReader()

    def decode(name):
        return audio.decode_audio(
            reader.read(location.Location.loads(samples[name]["location"]), samples[name]["digest"])
        )

    assert decode("00.wav").seconds == 0.2
    assert capped(lambda: reason(decode, "long.wav"), megabytes=30) == "too_long"


def test_large_media_in_a_tar_is_hashed_alike(project, monkeypatch):
    write_files(project.clips, {"a.tar": tar({"a.wav": 0, "b.wav": 1})})
    held = Scan(project).samples
    monkeypatch.setattr(webdataset, "MOST_HELD_BYTES", 0)
    write_files(project.clips, {"a.tar": tar({"a.wav": 0, "b.wav": 1})})
    assert Scan(project).samples == held


def reason(function, *arguments):
    with pytest.raises(Reject) as caught:
        function(*arguments)
    return caught.value.reason


def silent_stream(hours, rate=8000, block=60_000):
    """FLAC in Matroska, which libsndfile cannot measure."""
    with av.open(file := io.BytesIO(), "w", "matroska") as container:
        stream = container.add_stream("flac", rate, layout="mono", options={"frame_size": str(block)})
        frame = av.AudioFrame.from_ndarray(np.zeros((1, block), np.int16), "s16", "mono")
        frame.sample_rate, frame.pts = rate, 0
        [first] = [bytes(each) for each in [*stream.encode(frame), *stream.encode()] if each.size]
        for start in range(0, hours * 3600 * rate, block):
            packet = av.Packet(first)
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, Fraction(1, rate), start, start
            container.mux(packet)
    return file.getvalue()


def png(side):
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    return file.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.getvalue()[33:]


def listen(data):
    audio.decode_audio(Payload(data))


def watch(data, frames=1):
    clip.make_clip(Payload(data), clip.Framing(Selection(frames), "1080", None, None, pad=True), clip.raw_bytes)


def video(folder, frames=1, fps=10):
    return write_lossless(folder / "a.mkv", noise_frames(frames, 8, 8), fps).read_bytes()


def npz(shape, zeros=0):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in ("data", "inds"):
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": shape})
                member.write(bytes(zeros))
    return file.getvalue()


def view(folder, **files):
    for role, values in {"pose": scenes.poses_of(0, 0, 1), "intrinsics": scenes.intrinsics_of(0, 0, 1)}.items():
        scenes.write_cameras(folder / f"{role}.npz", values)
        files.setdefault(role, (folder / f"{role}.npz").read_bytes())
    companions = {role: Payload(data) for role, data in files.items()}
    make_view(Payload(video(folder), companions=companions), Viewing(Size(8, 8)))


def capture(data):
    make_view(Payload(data), Viewing(Size(8, 8)))


MEDIA = {
    "hours of audio": (lambda _: listen(wav_header(1, 1, 30_000) + bytes(30_000)), "too_long"),
    "hours with no header": (lambda _: listen(silent_stream(hours=7)), "too_long"),
    "hours of video": (lambda folder: watch(video(folder, 8, Fraction(1, 3600))), "too_long"),
    "pixels": (lambda _: watch(png(8193)), "too_large"),
    "frames": (lambda folder: watch(video(folder), frames=100_000), "too_large"),
    "a camera file": (lambda _: capture(bytes(MAX_CAMERA_BYTES + 1)), "too_large"),
    "packed cameras": (lambda folder: view(folder, pose=npz((1, 4, 4), zeros=33 << 20)), "too_large"),
    "claimed poses": (lambda folder: view(folder, pose=npz((1 << 30, 0))), "bad_camera"),
    "faults in a capture": (lambda _: capture(b'{"frames": [' + b"{}," * 1_000_000 + b"0]}"), "bad_camera"),
    "a deep capture": (lambda _: capture(b'{"frames": ' + b"[" * 1_000_000), "bad_camera"),
}


@pytest.mark.parametrize(("decode", "expected"), MEDIA.values(), ids=MEDIA)
def test_media_past_a_limit(tmp_path, decode, expected):
    assert capped(lambda: reason(decode, tmp_path)) == expected


def test_a_latent_file_cannot_claim_memory():
    claim = b"\x80\x02Nr" + struct.pack("<I", 1 << 24) + b"."
    with pytest.raises(Reject, match="it is damaged"):
        saved_tensor.load_tensor(claim)


@pytest.mark.parametrize(
    "name",
    [
        *["../secret.wav", "..\\secret.wav", "../secret", "../clips2/secret.wav", "more/../../secret.wav"],
        *["more/../secret.wav", "@/secret.wav", "@/clips/../secret.wav", "file://@/secret.wav", "@/clips2/secret.wav"],
        *["~/secret.wav", ".hidden/secret.wav", "up/secret.wav"],
    ],
)
def test_no_name_in_a_table_leads_out(project, monkeypatch, name):
    monkeypatch.setenv("HOME", str(project.root))
    secrets = dict.fromkeys(["secret.wav", "clips2/secret.wav", "clips/.hidden/secret.wav"], 9)
    rows = [{"audio_filepath": each.replace("@", str(project.root))} for each in ("a.wav", "more/b.wav", name)]
    write_files(
        project.root, secrets | {"clips/a.wav": 0, "linked/b.wav": 1, "clips/metadata.jsonl": json_lines(*rows)}
    )
    (project.clips / "more").symlink_to("../linked")
    (project.clips / "up").symlink_to("..")
    scan = Scan(project)
    assert list(scan.rows) == ["a.wav", "more/b.wav"]
    assert list(scan.rejects.values()) in (["outside_source"], ["missing_file"])


def test_no_member_of_a_tar_leads_out(project):
    secret = write_files(project.root, {"secret.wav": 9, "secret.txt": "secret"}) / "secret.wav"
    links = tar_header("soft.wav", 0, tarfile.SYMTYPE, "../secret.wav") + tar_header(
        "hard.wav", 0, tarfile.LNKTYPE, "../secret.wav"
    )
    links += tar_header("secret.txt", 0, tarfile.SYMTYPE, "../secret.txt")
    write_files(project.clips, {"a.tar": links + tar({"../secret.wav": 0, str(project.root / "new.wav"): 1})})
    project.configure(keep_media=True).run()
    rows = project.rows().values()
    assert {(row["audio"]["bytes"], row.get("text")) for row in rows} == {(sources.audio(n), None) for n in (0, 1)}
    assert secret.read_bytes() == sources.audio(9)
    assert not (project.root / "new.wav").exists()
