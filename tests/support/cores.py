from contextlib import contextmanager

import torch


@contextmanager
def two_cores():
    """The tests give torch one, and then no clips run side by side."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        yield
    finally:
        torch.set_num_threads(before)
