"""Whole runs that decode and resample FLAC, MP3 and Opus, loose and packed, against a bare loop on the same cores."""

import multiprocessing
import os
import shutil
import time
from contextlib import contextmanager

import soundfile
import soxr
from benchmarks.scale.corpus import write_recipe
from benchmarks.scale.figures import Figure, prebake
from benchmarks.scale.speech import CODECS, LAYOUTS, speech

MODEL_RATE = 24_000
GPU_SPEED = 1000  # times real time


def measure(folder, size):
    cores = sorted(os.sched_getaffinity(0))[:2]
    for turn, codec in enumerate(CODECS):
        clips = speech(codec, codec.hours * size)
        seconds, bare = sum(clip.seconds for clip in clips), None
        for number, (layout, write) in enumerate(LAYOUTS.items()):
            name, root = f"{codec.name} {layout}", folder / "corpus"
            (root / "clips").mkdir(parents=True)
            write(root / "clips", clips)
            os.sync()  # or the writing would go on during the run
            with _on(cores):
                if bare is None:  # the first layout is loose files
                    files = [root / "clips" / clip.name for clip in clips[: len(clips) // 3]]
                    bare, per_core = _bare_speeds(files, len(cores))
                    yield Figure(f"{codec.name}: the bare loop, against real time", round(bare), "times")
                run = _run(root, len(clips))
            yield Figure(f"{name}: against the bare loop", seconds / run.seconds / bare, at_least=0.75)
            yield Figure(f"{name}: the same, in processor time", seconds / run.cpu_seconds / per_core, at_least=0.75)
            yield Figure(f"{name}: cores to feed {GPU_SPEED:,} times real time", GPU_SPEED * run.cpu_seconds / seconds)
            # Each codec and each layout once, unless it is a long run anyway.
            if len(cores) == 2 and (number == turn or size > 1):
                with _on(cores[:1]):
                    alone = _run(root, len(clips))
                yield Figure(f"{name}: two cores against one", alone.seconds / run.seconds, at_least=1.7)
            shutil.rmtree(root)


def _run(root, clips):
    """A first run: start-up, list, hash, decode, resample, cache, merge, publish."""
    for made in (".prebake", "out"):
        shutil.rmtree(root / made, ignore_errors=True)
    run = prebake("run", write_recipe(root, rate=MODEL_RATE), "--json")
    assert run.result["computed"] == clips, run.result
    return run


def _bare_speeds(files, cores):
    """By the clock, and in processor time. A process for each core, with its start-up left out."""
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        started = time.monotonic()
        seconds, cpu_seconds = map(sum, zip(*pool.imap_unordered(_decode, files, chunksize=4), strict=True))
        return seconds / (time.monotonic() - started), seconds / cpu_seconds


def _decode(file):
    started = time.process_time()
    samples, rate = soundfile.read(file, dtype="float32")
    return len(soxr.resample(samples, rate, MODEL_RATE, quality="HQ")) / MODEL_RATE, time.process_time() - started


@contextmanager
def _on(cores):
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
