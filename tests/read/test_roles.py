"""A column is read by its role and its type. Only a kind or a release that states no role is read by its names."""

import json
import sys
from importlib.metadata import EntryPoint
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch

from prebake.features import Column, Feature, kinds
from prebake.read import BucketSampler, ReleaseDataset, ReleaseStream, collate
from support.project import invoke

TOKENS, NUMBER = pa.list_(pa.int32()), pa.int32()


@pytest.fixture
def bake(project, monkeypatch):
    """Three clips through a kind with these columns. `values` gives them for a clip of 10, 11 or 12 frames."""
    project.add_clips(3)

    def bake(columns, values, name="mine"):
        class Kind(Feature):
            def compute(self, audio):
                return dict(zip((each.name for each in columns), values(len(audio.samples) // 160 - 10), strict=True))

        Kind.columns = columns
        monkeypatch.setattr(kinds, "_entry_points", lambda _: {name: {EntryPoint(name, "my_kind:Kind", "")}})
        monkeypatch.setitem(sys.modules, "my_kind", SimpleNamespace(Kind=Kind))
        return project.configure(features=[{"kind": name}])

    return bake


def record(project):
    return json.loads((project.latest / "release.json").read_text())


def forget_roles(project):
    older = record(project)
    del older["features"][0]["roles"], older["features"][0]["bounds"]
    (project.latest / "release.json").unlink()
    (project.latest / "release.json").write_text(json.dumps(older))


@pytest.mark.parametrize("is_older", [False, True])
def test_a_fixed_size_list_is_a_tensor_everywhere(bake, tmp_path, is_older):
    columns = [Column("voice", pa.list_(pa.float16(), 4), ""), Column("pitch", pa.list_(pa.float32()), "")]
    columns.append(Column("score", NUMBER, ""))
    project = bake(columns, lambda n: [np.arange(4, dtype=np.float16) + n, np.ones(n, np.float32), n])
    project.run()
    assert record(project)["features"][0]["roles"] == {"voice": "tensor", "pitch": "tensor", "score": "number"}
    if is_older:
        forget_roles(project)
    expected = (torch.arange(4) + torch.tensor([[10], [11], [12]])).half()
    dataset = ReleaseDataset(project.latest)
    for rows in (list(dataset), list(ReleaseStream(project.latest))):
        batch = collate([{**row} for row in rows])
        assert (batch["voice"].dtype, "voice_lengths" in batch) == (torch.float16, False)
        assert torch.equal(batch["voice"], expected)
    assert dataset.lengths().tolist() == batch["pitch_lengths"].tolist() == [10, 11, 12]
    assert len(BucketSampler(ReleaseDataset(project.latest, columns=["voice"]).lengths(), max_frames=2)) == 2
    assert "float16 [4]  10 11 12 13" in invoke("show", project.latest).stdout
    assert "leave out: score." in invoke("export", project.latest, tmp_path / "pt").stderr
    items = torch.load(tmp_path / "pt/train/shard_00000.pt", weights_only=True)
    assert torch.equal(torch.stack([item["voice"] for item in items]), expected)
    assert not vars(items[0]["voice"])
    invoke("report", project.latest, "--workspace", tmp_path / "other", "--output", tmp_path / "page.html")
    assert "voice [4]" in (tmp_path / "page.html").read_text()
    assert invoke("verify", project.latest, "--recipe", project.recipe).exit_code == 0


def test_stated_roles_outweigh_names(bake):
    columns = [Column(name, TOKENS, "", role="tokens") for name in ("coarse", "fine")]
    columns += [Column("steps", NUMBER, "", role="length"), Column("encoded_len", NUMBER, "")]
    columns += [Column("layer_6", TOKENS, ""), Column("barcodes", pa.list_(pa.list_(pa.int32(), 2)), "")]
    project = bake(columns, lambda n: [[1] * n, [2] * n, n, 0, [6], [[0, 1]] * n])
    project.run()
    dataset = ReleaseDataset(project.latest)
    shapes = {name: list(value.shape) for name, value in collate(list(dataset)).items() if torch.is_tensor(value)}
    assert (shapes["codes"], shapes["layer_6"], shapes["barcodes"]) == ([3, 2, 12], [3, 1], [3, 12, 2])
    assert dataset.lengths("codes").tolist() == [10, 11, 12]


@pytest.mark.parametrize(("role", "status"), [(None, 0), ("tokens", 65)])
def test_a_kind_with_no_roles_is_read_by_its_names_and_held_to_no_rule(bake, role, status):
    columns = [*(Column(f"layer_{n}", TOKENS, "", role=role) for n in (1, 2)), Column("encoded_len", NUMBER, "")]
    project = bake(columns, lambda n: [[-1] * n, [2] * n, n])
    project.run()
    assert ReleaseDataset(project.latest)[0]["codes"].tolist() == [[-1] * 10, [2] * 10]
    assert invoke("verify", project.latest).exit_code == status


@pytest.mark.parametrize(("bounds", "said"), [(None, ""), ((10, 12), ""), ((0, 11), "1 row whose dnsmos is above 11")])
def test_bounds_come_from_the_kind_and_not_from_its_name(bake, bounds, said):
    project = bake([Column("dnsmos", pa.float32(), "", bounds=bounds)], lambda n: [n], name="speech_quality")
    project.run()
    result = invoke("verify", project.latest)
    assert (result.exit_code, said in result.stderr) == (65 if said else 0, True)


@pytest.mark.parametrize(
    ("role", "said"),
    [("token", "not one of tokens"), ("length", "for an integer"), ("latents", "needs a column with the role shape")],
)
def test_a_role_that_does_not_fit_is_refused(bake, role, said):
    assert said in bake([Column("x", TOKENS, "", role=role)], lambda n: [[n]]).refusal()
