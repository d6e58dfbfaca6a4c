"""How fast the library is without prebake: in a plain loop, and in padded batches."""

import time
from pathlib import Path
from typing import NamedTuple

import torch

from prebake.doctor.samples import Corpus
from prebake.doctor.stock import Stock
from prebake.features.compute import Precision
from prebake.features.device import computing_in, inference

TIMED_SECONDS = 1.0


class Speeds(NamedTuple):
    """In the corpus's unit; None where memory ran out."""

    loop: float | None
    padded: float | None


def time_peers(stock: Stock, corpus: Corpus, files: list[Path], device: str, precision: Precision) -> Speeds:
    """Each reads its files, and stores nothing."""

    def encode(numbers: range) -> float:
        with inference(), computing_in(precision, torch.device(device)):
            stock.encode([corpus.read(files[number], stock.rate) for number in numbers])
        return sum(map(corpus.size_of, numbers))

    def speed(at_once: int) -> float | None:
        starts = range(corpus.small, len(files) - at_once + 1, at_once)
        try:
            if device == "cuda" or at_once == 1:  # the first call pages in the weights, and a GPU's loads kernels
                encode(range(starts[-1], starts[-1] + at_once))
            done, began = 0.0, time.monotonic()
            for start in starts:
                done += encode(range(start, start + at_once))
                if time.monotonic() - began > TIMED_SECONDS:
                    break
        except MemoryError:
            return None
        return done / (time.monotonic() - began)

    return Speeds(speed(1), speed(corpus.batch))
