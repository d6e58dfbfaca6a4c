"""The collate and the bucketed sampler."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import distributed
from torch.testing._internal.distributed.fake_pg import FakeStore

from prebake.read import BucketSampler, ReleaseDataset, collate
from support.project import write_clip
from support.releases import CODES, STATES, publish


def test_prefixes_frame_rates_and_null_metadata_collate(project):
    write_clip(project.root / "more" / "long.wav", 99, seconds=1.0)
    sources = [{"path": "clips", "constants": {"actor": 7}}, {"path": "more"}]
    publish(project, [1], [STATES | {"prefix": "a_"}, CODES, CODES | {"prefix": "b_"}], sources=sources)
    short, long = ReleaseDataset(project.latest)
    batch = collate([short, long], padding={"b_codes": -100})

    assert batch["actor"] == [7, None]
    assert (batch["a_states"].shape, batch["a_states"].dtype) == ((2, 50, 8), torch.float16)
    assert (batch["b_codes"].shape, batch["b_codes"].dtype) == ((2, 11, 12), torch.int32)
    assert (batch["a_inten_lengths"].tolist(), batch["codes_lengths"].tolist()) == ([10, 50], [2, 12])
    assert torch.equal(batch["a_states"][0, :10], short["a_states"])
    assert torch.equal(batch["b_codes"][0, :, :2], short["b_codes"])
    assert torch.equal(batch["codes"][1], long["codes"])
    fillers = [batch["a_states"][0, 10:], batch["codes"][0, :, 2:], batch["b_codes"][0, :, 2:]]
    assert [each.unique().tolist() for each in fillers] == [[0], [0], [-100]]


def test_a_users_own_tensors_collate():
    batch = collate([{"label": torch.tensor(n), "phones": torch.ones(n)} for n in (0, 2)])
    assert (batch["label"].tolist(), batch["phones"].tolist()) == ([0, 2], [[0, 0], [1, 1]])


def test_collate_refuses_to_lose_a_column_or_ignore_a_filler():
    with pytest.raises(ValueError, match="states_lengths"):
        collate([{"states": torch.ones(1), "states_lengths": "mine"}])
    with pytest.raises(ValueError, match="tensors are: codes"):
        collate([{"codes": torch.ones(1, 1)}], padding={"code": -1})


@pytest.mark.filterwarnings("ignore:.*batches of one row")
@given(
    lengths=st.lists(st.integers(0, 300), max_size=200),
    limits=st.sampled_from([(1, None), (4, None), (None, 200), (3, 500)]),
    ranks=st.integers(1, 5),
    shuffle=st.booleans(),
)
def test_every_row_is_in_one_batch_within_the_limits(lengths, limits, ranks, shuffle):
    size, frames = limits
    samplers = [
        BucketSampler(lengths, size, max_frames=frames, shuffle=shuffle, rank=rank, world_size=ranks)
        for rank in range(ranks)
    ]
    batches = [batch for sampler in samplers for batch in sampler]
    assert sorted(position for batch in batches for position in batch) == list(range(len(lengths)))
    assert len(batches) == sum(map(len, samplers))
    assert len(set(map(len, samplers))) == 1 or all(len(batch) == 1 for batch in batches)
    for batch in batches:
        assert 0 < len(batch) <= (size or len(lengths))
        assert len(batch) == 1 or len(batch) * max(lengths[position] for position in batch) <= (frames or np.inf)


def test_buckets_waste_little_and_follow_seed_and_epoch():
    lengths = np.random.default_rng(0).integers(25, 600, 3000)
    sampler = BucketSampler(lengths, 16)
    first = list(sampler)
    assert sum(len(batch) * lengths[batch].max() for batch in first) < 1.05 * lengths.sum()
    assert abs(np.corrcoef(range(len(first)), [lengths[batch].max() for batch in first])[0, 1]) < 0.2
    assert first == list(BucketSampler(lengths, 16)) != list(BucketSampler(lengths, 16, seed=1))
    sampler.set_epoch(1)
    assert len(set(map(frozenset, first)) & set(map(frozenset, sampler))) < 5


def test_max_frames_can_be_seconds_times_a_frame_rate():
    assert [len(batch) for batch in BucketSampler([40] * 6, max_frames=2.5 * 50.0)] == [3, 3]


@pytest.mark.filterwarnings("error")
def test_it_warns_only_if_ranks_get_unequal_counts():
    assert [len(BucketSampler([9] * 5, 2, rank=rank, world_size=2)) for rank in (0, 1)] == [2, 2]
    with pytest.warns(UserWarning, match="5 batches of one row do not divide among 2 ranks"):
        BucketSampler([9] * 5, 1, rank=0, world_size=2)


def test_the_rank_is_the_process_groups():
    distributed.init_process_group("fake", rank=2, world_size=3, store=FakeStore())
    try:
        assert list(BucketSampler([9, 8, 7], 1, shuffle=False)) == [[2]]
    finally:
        distributed.destroy_process_group()


def test_the_rank_is_torchruns_unless_it_is_given(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert list(BucketSampler([9, 8], 1, shuffle=False)) == [[1]]
    assert list(BucketSampler([9, 8], 1, shuffle=False, rank=0, world_size=1)) == [[0], [1]]


@pytest.mark.parametrize(
    "arguments", [{}, {"batch_size": 0}, {"batch_size": 1, "rank": 1}, {"max_frames": 9, "rank": 2, "world_size": 2}]
)
def test_bad_arguments(arguments):
    with pytest.raises(ValueError, match="Give "):
        BucketSampler([1], **arguments)
