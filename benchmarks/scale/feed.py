"""A whole run over ten hours of WAV, in clips of 1 to 20 s: decode, hash, cache, merge, publish."""

import random

from benchmarks.scale.corpus import RATE, add_clips, let_settle, write_recipe
from benchmarks.scale.figures import Figure, prebake


def measure(folder, size):
    draw = random.Random(0)
    noise, lengths, total = draw.randbytes(2 * 20 * RATE), [], 0
    while total < 10 * 3600 * size * RATE:
        lengths.append(draw.randrange(RATE, 20 * RATE))
        total += lengths[-1]
    add_clips(folder, range(len(lengths)), lambda number: noise[: 2 * lengths[number]])
    let_settle()
    run = prebake("run", write_recipe(folder), "--json")
    yield Figure("Clips computed", run.result["computed"], at_least=len(lengths))
    yield Figure("Processor time", run.cpu_seconds, "s")
    yield Figure("Peak memory", run.peak_gb, "GB")
    yield Figure("Against real time, for each core", round(total / RATE / run.cpu_seconds), "times", at_least=1500)
