"""Streaming loses and repeats no row, whatever the ranks, workers and parts."""

from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from prebake.read import ReleaseDataset, ReleaseStream, collate, stream
from support.project import Project
from support.releases import STATES, publish

ROWS = 23


@pytest.fixture(scope="module", params=[[ROWS], [1, 17, 5]], ids=["one part", "three parts"])
def release(request, tmp_path_factory):
    return publish(Project(tmp_path_factory.mktemp("stream")), request.param, [STATES]).latest


def ids(rows):
    return [row["id"] for row in rows]


def test_unshuffled_it_is_the_dataset(release):
    for streamed, row in zip(ReleaseStream(release), ReleaseDataset(release), strict=True):
        assert streamed["id"] == row["id"]
        assert torch.equal(streamed["states"], row["states"])


@settings(max_examples=25)
@given(
    ranks=st.integers(1, 7) | st.just(ROWS + 2),
    workers=st.integers(1, 4),
    fewest_runs=st.sampled_from([1, 5, 64]),
    shuffle=st.booleans(),
    drop_last=st.booleans(),
)
def test_ranks_and_workers_share_the_rows(release, ranks, workers, fewest_runs, shuffle, drop_last):
    seen = [[] for _ in range(ranks)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stream, "FEWEST_RUNS", fewest_runs)
        for rank, own in enumerate(seen):
            rows = ReleaseStream(release, columns=[], shuffle=shuffle, drop_last=drop_last, rank=rank, world_size=ranks)
            for number in range(workers):
                patch.setattr(stream, "get_worker_info", lambda n=number: SimpleNamespace(id=n, num_workers=workers))
                own += ids(rows)
            assert len(own) == len(rows)
    together = [row_id for own in seen for row_id in own]
    assert len(together) == len(set(together)) == ROWS - (ROWS % ranks if drop_last else 0)
    assert max(map(len, seen)) - min(map(len, seen)) <= (0 if drop_last else 1)


def test_seed_and_epoch_decide_the_order_and_who_gets_what(release):
    def order(epoch, seed):
        rows = ReleaseStream(release, shuffle=True, seed=seed, rank=0, world_size=2)
        rows.set_epoch(epoch)
        return ids(rows)

    assert order(0, 0) == order(0, 0) != sorted(order(0, 0))
    assert len({frozenset(order(*each)) for each in [(0, 0), (0, 1), (1, 0)]}) == 3


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.slow
def test_real_persistent_workers_follow_the_epoch_and_stay_on_the_release(project, start):
    rows = ReleaseStream(publish(project, [ROWS], [STATES]).latest, shuffle=True)
    expected = sorted(project.rows())
    publish(project, [2], [STATES])
    loader = DataLoader(
        rows, 4, collate_fn=collate, num_workers=2, persistent_workers=True, multiprocessing_context=start
    )
    epochs = []
    for epoch in range(2):
        rows.set_epoch(epoch)
        epochs.append([row_id for batch in loader for row_id in batch["id"]])
    assert sorted(epochs[0]) == sorted(epochs[1]) == expected
    assert epochs[0] != epochs[1]
