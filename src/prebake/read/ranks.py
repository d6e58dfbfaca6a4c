"""A process's place in distributed training."""

import os

from torch import distributed


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Those given, else the process group's, else torchrun's: the group may be started after the dataset is opened."""
    if rank is None and world_size is None:
        if distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
            return 0, 1
        rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    if rank is None or world_size is None or not 0 <= rank < world_size:
        raise ValueError(f"Give both rank and world_size, with 0 <= rank < world_size; got {rank} and {world_size}.")
    return rank, world_size


def share(whole: range, number: int, shares: int) -> range:
    """One of some consecutive shares, which differ in size by one at most."""
    return whole[len(whole) * number // shares : len(whole) * (number + 1) // shares]
