"""The sample iterator, over plain torch datasets. test_read_vision.py runs it over releases."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset, Subset

from prebake.read import SampleIterator, TerminalError


class Indexed(Dataset):
    def __init__(self, count=5):
        self.count, self.mode, self.reads = count, "joint", []

    def __len__(self):
        return self.count

    def __getitem__(self, position):
        self.reads.append(position)
        return {"position": position, "seen_mode": self.mode}


class Stream(IterableDataset):
    """It has no length."""

    def __init__(self, count=5):
        self.count, self._mode, self.reads = count, None, []

    def __iter__(self):
        for position in range(self.count):
            self.reads.append(position)
            yield {"position": position, "seen_mode": self._mode, "action": torch.ones(2)}


class Shuffling(IterableDataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        raise AssertionError("the wrapper was read")


def order(samples):
    return [(batch["seen_mode"][0], batch["position"].item()) for _, batch in samples]


def only(item, **options):
    [(arguments, batch)] = SampleIterator([item], "policy", [0], **options)
    return arguments, batch


def test_modes_are_outermost_and_ids_keep_their_order_and_duplicates():
    samples = SampleIterator(Indexed(), ["a", "b"], np.array([3, 0, 3]), name="robot")
    assert order(samples) == [("a", 3), ("a", 0), ("a", 3), ("b", 3), ("b", 0), ("b", 3)]
    assert len(samples) == 6
    assert [arguments["name"] for arguments, _ in samples][2:4] == ["robot/a/3", "robot/b/3"]


def test_joint_is_the_three_action_modes():
    names = [arguments["name"] for arguments, _ in SampleIterator(Indexed(), ["joint", "reasoner"], [1])]
    assert names == ["forward_dynamics/1", "inverse_dynamics/1", "policy/1", "reasoner/1"]


@pytest.mark.parametrize(("kind", "reads"), [(Indexed, [[1], [1, 2]]), (Stream, [[0, 1], [0, 1, 2]])])
def test_nothing_is_read_early_or_past_the_last_id(kind, reads):
    dataset = kind()
    samples = iter(SampleIterator(dataset, "policy", [1, 2]))
    assert dataset.reads == []
    next(samples)
    assert dataset.reads == reads[0]
    list(samples)
    assert dataset.reads == reads[1]


@pytest.mark.parametrize(
    "make", [Stream, lambda: Shuffling(Stream()), lambda: Shuffling(Indexed()), lambda: DataLoader(Stream(), 4)]
)
def test_a_stream_restarts_for_each_mode_ascends_and_repeats_duplicates(make):
    assert order(SampleIterator(make(), ["a", "b"], [3, 0, 3])) == [(mode, n) for mode in "ab" for n in (0, 3, 3)]


def test_a_transform_in_place_meets_each_duplicate_fresh():
    samples = SampleIterator(Stream(), "a", [1, 1, 1], transform=lambda item, _: {"action": item["action"].mul_(2)})
    assert [batch["action"].tolist() for _, batch in samples] == [[[2, 2]]] * 3


def test_a_short_stream_names_the_missing_ids_finishes_every_mode_and_fails():
    seen = []
    with pytest.warns(UserWarning, match="ended before ids 2, 7") as caught, pytest.raises(TerminalError, match="2, 7"):
        seen.extend(SampleIterator(Stream(2), ["a", "b"], [7, 1, 2]))
    assert (order(seen), len(caught)) == ([("a", 1), ("b", 1)], 2)
    with pytest.warns(UserWarning, match="21 and 78 more"):
        assert order(SampleIterator(Stream(2), "a", range(100), allow_missing=True)) == [("a", 0), ("a", 1)]


def test_the_mode_reaches_every_wrapped_dataset_and_is_added_to_none():
    class Guarded(Indexed):
        mode = property(lambda self: self._mode)

        def __init__(self):
            self._mode = None

    leaves = [*(Indexed() for _ in range(6)), Guarded()]
    root = Subset(ConcatDataset([leaves[0]]), [0])
    root._datasets = [leaves[1], {"dataset": leaves[2]}, ("name", leaves[3], 0.5), root, leaves[6]]
    root.datasets = {"one": leaves[4], "two": SimpleNamespace(dataset=leaves[5])}
    assert order(SampleIterator(root, ["a", "b"], [0])) == [("a", 0), ("b", 0)]
    assert [leaf.mode for leaf in leaves] == ["b"] * 7
    assert not hasattr(root, "mode")


@pytest.mark.parametrize(
    ("height", "width", "tier"),
    [(192, 320, "256"), (257, 300, "480"), (704, 1280, "720"), (768, 1360, "768"), (1080, 1920, "768")],
)
def test_the_resolution_comes_from_the_untransformed_video(height, width, tier):
    item = {"video": torch.empty(0, height, width)}
    arguments, batch = only(item, transform=lambda item, resolution: {"video": torch.ones(1, 1), "given": resolution})
    assert (arguments["resolution"], batch["given"]) == (tier, [tier])


def test_an_explicit_resolution_wins_and_a_huge_video_needs_one():
    huge = {"video": torch.empty(0, 2049, 4000)}
    assert {only(huge, resolution=each)[0]["resolution"] for each in (480, "480p")} == {"480"}
    with pytest.raises(ValueError, match=r"policy/0.*Name a resolution"):
        only(huge)


def test_an_item_with_no_video_or_caption():
    arguments, batch = only({"text": "not a release's"})
    assert arguments == {"name": "policy/0", "prompt": "", "resolution": None, "raw_action_dim": None}
    assert "ai_caption" not in batch


@pytest.mark.parametrize(
    ("caption", "prompt"), [(" café ", " café "), ({"z": "é", "a": [1, None]}, '{"z": "\\u00e9", "a": [1, null]}')]
)
def test_captions_become_text_in_the_batch_and_not_in_the_dataset(caption, prompt):
    item = {"ai_caption": caption}
    arguments, batch = only(item)
    assert (arguments["prompt"], batch["ai_caption"], item) == (prompt, [prompt], {"ai_caption": caption})


@pytest.mark.parametrize("caption", [None, 3, ["a"]])
def test_any_other_caption_is_refused(caption):
    with pytest.raises(TypeError, match="ai_caption of policy/0"):
        only({"ai_caption": caption})


def test_collation():
    whole = {"null": None, "holding": {"a": 1, "b": None}, "words": np.array(["a"]), "huge": 2**70}
    numbers = {"int": 1, "float": 0.5, "bool": True, "tensor": torch.ones(2, 3), "array": np.arange(2)[::-1]}
    _, batch = only(whole | numbers | {"text": "a", "list": ["a", "b"], "nested": {"n": [1]}})
    assert {name: (batch[name].dtype, batch[name].tolist()) for name in numbers} == {
        "int": (torch.int64, [1]),
        "float": (torch.float64, [0.5]),
        "bool": (torch.bool, [True]),
        "tensor": (torch.float32, [[[1] * 3] * 2]),
        "array": (torch.int64, [[1, 0]]),
    }
    assert (batch["text"], batch["list"], batch["nested"]["n"][0].tolist()) == (["a"], [("a",), ("b",)], [1])
    assert all(len(batch[name]) == 1 and batch[name][0] is value for name, value in whole.items())


def test_overrides_apply_last():
    item = {"ai_caption": "own", "raw_action_dim": torch.tensor(7), "video": torch.ones(1, 1)}
    assert only(item)[0] == {"name": "policy/0", "prompt": "own", "resolution": "256", "raw_action_dim": 7}
    arguments, _ = only(item, resolution="480", overrides={"prompt": "new", "resolution": 720, "raw_action_dim": None})
    assert arguments == {"name": "policy/0", "prompt": "new", "resolution": "720", "raw_action_dim": None}


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        ({"overrides": {"name": "x"}}, ValueError, "every sample the same"),
        ({"overrides": {"promt": "x"}}, ValueError, "Did you mean 'prompt'"),
        ({"overrides": {"prompt": None}}, ValueError, "override prompt with None"),
        ({"overrides": {"raw_action_dim": 0}}, ValueError, "override raw_action_dim"),
        ({"overrides": {"resolution": "4k"}}, ValueError, "not a resolution tier"),
        ({"resolution": 500}, ValueError, "256, 480"),
        ({"sample_ids": [-1]}, ValueError, "count from 0"),
        ({"sample_ids": [-1], "dataset": Stream()}, ValueError, "count from 0"),
        ({"sample_ids": [5]}, IndexError, "dataset of 5"),
        ({"sample_ids": [1.0]}, TypeError, "not a position"),
        ({"sample_ids": 3}, TypeError, r"such as \[3\]"),
        ({"modes": [None]}, TypeError, "Each mode"),
        ({"dataset": iter([{}])}, TypeError, "once for each mode"),
    ],
)
def test_mistakes_are_refused_before_any_item_is_read(mistake, error, message):
    with pytest.raises(error, match=message):
        SampleIterator(**{"dataset": Indexed(), "modes": "policy", "sample_ids": [0]} | mistake)


def test_a_transform_that_returns_nothing_is_named():
    with pytest.raises(TypeError, match="transform returned for policy/0 is a NoneType"):
        only({}, transform=lambda item, resolution: None)
