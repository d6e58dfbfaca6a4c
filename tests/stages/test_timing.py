"""Where a shard's time goes, and what a run does not pay for."""

import json
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from prebake.features.device import GPU_BATCH_SECONDS
from prebake.stages.batches import in_background
from prebake.stages.timing import Stopwatch, describe, timing_summary
from prebake.store.run import Run, ShardResult
from support.project import invoke, write_clip


def test_padding_is_under_five_percent_in_a_gpu_s_batches_of_1_to_20_seconds(project):
    lengths = np.random.default_rng(0).uniform(1, 20, 600)
    for number, seconds in enumerate(lengths):
        write_clip(project.clips / f"{number:03d}.wav", number, seconds, rate=1000)
    journal = project.root / "journal"
    project.configure(
        device="cuda", features=[{"kind": "loudness", "batch_seconds": GPU_BATCH_SECONDS, "journal": journal}]
    )
    run = Path(project.stage("download", project.recipe)["run"])
    messages = invoke("precompute", run).stderr

    batches = [list(map(int, line.split()[1:])) for line in journal.read_text().splitlines()]
    waste = 1 - sum(map(sum, batches)) / sum(max(batch) * len(batch) for batch in batches)
    [shard] = timing_summary(run)
    assert sum(map(len, batches)) == 600
    assert shard["device"] == "cuda"
    assert 0 < shard["padding_waste"] == round(waste, 4) < 0.05
    assert f"{shard['padding_waste']:.1%} padding" in messages


def test_each_shard_tells_the_model_s_time_from_the_rest(project):
    project.configure(features=[{"kind": "loudness", "pause": 0.02}]).add_clips(4)
    run = Run(Path(project.stage("download", project.recipe, "--shards=2")["run"]))
    project.stage("precompute", run.folder)
    for shard in run.plan.shards:
        timing = ShardResult.read(run.shard_result_file(shard.number)).timing
        assert (timing.device, timing.media, timing.padding) == ("cpu", pytest.approx(shard.seconds), 0)
        assert 0 < timing.waiting <= timing.encoding - 0.02 * shard.samples
        assert (timing.start_up > 0) == (shard.number == 0)


@pytest.mark.parametrize(
    ("batches", "wait", "words"),
    [
        (0, 0, "0.0% padding"),
        (1, 0.25, "0.0% padding"),
        (5, 0.25, "0.0% padding; the model waited for 25.0% of the time"),
    ],
)
def test_the_wait_counts_from_the_first_input_and_a_short_shard_logs_none(monkeypatch, batches, wait, words):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("prebake.stages.timing.time", clock)

    def encode():
        for _ in range(batches):
            clock.now += 3
            yield

    watch = Stopwatch(pads=True)
    clock.now += 100  # the first window is decoded
    for _ in watch.busy(encode()):
        clock.now += 1
    timing = watch.read("cuda", 0)
    assert (timing.waiting, timing.device_wait, describe(timing)) == (100 + batches, wait, words)


def test_a_shard_that_does_all_its_work_ahead_has_no_model_that_waits(project):
    project.configure(cut={"kind": "windows"}).add_clips(2)
    result = invoke("precompute", project.stage("download", project.recipe)["run"])
    assert "windows, shard 0: done" in result.stderr
    assert "waited" not in result.stderr
    assert [shard["device_wait"] for shard in json.loads(result.stdout)["timing"]] == [0]


def test_a_gpu_works_on_while_its_results_are_stored():
    went_on = threading.Event()

    def batches():
        yield "first"
        went_on.set()
        yield "second"
        raise OSError("a CUDA fault")

    results = in_background(batches())
    assert next(results) == "first"
    assert went_on.wait(30)
    assert next(results) == "second"
    with pytest.raises(OSError, match="CUDA fault"):
        next(results)


def test_help_imports_no_torch():
    finished = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "prebake", "--help"], capture_output=True, text=True
    )
    modules = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert "precompute" in finished.stdout
    assert modules & {"typer", "torch"} == {"typer"}
