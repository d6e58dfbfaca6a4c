"""Precompute: encode the samples of a shard that are not in the cache yet, committing as it goes."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from prebake.console import count, log
from prebake.errors import TerminalError, TransientError
from prebake.features import Feature
from prebake.features.ahead import AllAhead
from prebake.features.base import Spec
from prebake.features.loaded import LoadedFeature
from prebake.features.models import model_path
from prebake.recipe import Recipe
from prebake.stages.batches import Batcher
from prebake.stages.encoding import Encoding
from prebake.stages.frozen import open_run
from prebake.stages.gpus import require_held_gpu
from prebake.stages.previews import render_previews
from prebake.stages.remaining import finish_if_overtaken, remaining
from prebake.stages.tasks import Task, input_reader
from prebake.stages.timing import Stopwatch, describe
from prebake.stages.trial import Trial
from prebake.stages.witnesses import find_witnesses
from prebake.store.cache import SegmentWriter
from prebake.store.digests import digest_of_file
from prebake.store.run import PlannedFeature, Run, Shard, ShardResult
from prebake.store.workspace import Workspace


def precompute(run_folder: Path, numbers: Sequence[int] = ()) -> int:
    """Compute some shards, or all, loading each model once. Return how many samples were encoded."""
    run, recipe = open_run(run_folder)
    shards = _chosen(run, numbers)
    shards = [shard for shard in shards if not run.shard_result_file(shard.number).exists()]
    shards = [shard for shard in shards if not finish_if_overtaken(run, shard)]
    _check_mounted(recipe)
    specs = {
        position: _confirm(recipe.steps[position], run.plan.features[position])
        for position in sorted({shard.feature for shard in shards})
    }
    return sum(
        _compute_feature(run, recipe, position, spec, [shard for shard in shards if shard.feature == position])
        for position, spec in specs.items()
    )


def check_installed(run_folder: Path) -> None:
    """For a Python that will serve all of a run's shards: refuse before the first if the last would."""
    run, recipe = open_run(run_folder)
    later = (step for each in recipe.rounds[run.rounds_planned :] for step in each.steps)
    # What a later round will have to compute is not known yet, but it is sure to if its cache is empty.
    fresh = {step for step in later if not Workspace.of(run).cache(_fingerprint(run, step)).segments("rows")}
    for position in {shard.feature for shard in run.shards} | fresh:
        feature = recipe.steps[position]
        require_modules(feature, feature.describe(model_path(feature, run.plan.features[position].model)))


def require_modules(feature: Feature, spec: Spec) -> None:
    if missing := spec.missing_modules:
        raise TerminalError(
            f"{feature.label} needs {' and '.join(missing)}, which this Python lacks. Either {spec.how_to_install}, "
            "or set $PREBAKE_WORKER_PYTHON to a Python that has them. `make install-models` builds one for prebake's "
            "own kinds, .venv-models/bin/python."
        )


def _fingerprint(run: Run, step: int) -> str:
    return run.plan.features[step].record.fingerprint


def _chosen(run: Run, numbers: Sequence[int]) -> list[Shard]:
    shards = run.shards
    for number in (number for number in numbers if not 0 <= number < len(shards)):
        raise TerminalError(f"{run.folder} has {count(len(shards), 'shard')}, from 0; there is no {number}.")
    return [shards[number] for number in numbers] or shards


def _check_mounted(recipe: Recipe) -> None:
    """A source that is gone as a whole is the machine's fault, and must not turn into rejects."""
    for path in (path for source in recipe.sources for path in source.local_paths):
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            raise TransientError(f"The source {path} has gone since the run was planned. Mount it on this worker.")


def _confirm(feature: Feature, planned: PlannedFeature) -> Spec:
    """Check that this worker would compute what the plan means by the feature's fingerprint."""
    model = planned.model
    spec = feature.describe(model_path(feature, model))
    require_modules(feature, spec)
    digests = {name: digest_of_file(model.folder / name) for name in model.files} if model else {}
    if feature.fingerprint(spec, digests) != planned.record.fingerprint:
        raise TerminalError(
            f"This worker's {feature.label} is not the one that was planned: its code is another version, or "
            "the model's files have changed. Rebuild the images with `make images`, and start a new run."
        )
    return spec


def _compute_feature(run: Run, recipe: Recipe, position: int, spec: Spec, shards: list[Shard]) -> int:
    feature, planned = recipe.steps[position], run.plan.features[position]
    cache = Workspace.of(run).cache(planned.record.fingerprint)
    started = time.monotonic()
    if "torch" in spec.needs:
        require_held_gpu()
    encoder = LoadedFeature(feature, planned.model, recipe.device)
    start_up = time.monotonic() - started
    batcher = Batcher(encoder)
    computed = 0
    for shard in shards:
        stamp = f"{run.plan.stamp}-{shard.number:04d}"
        work, found = remaining(run, shard)
        title = f"{feature.label}, shard {shard.number}"
        if done := shard.samples - len(work):
            log.info("%s: %s of %s already committed", title, f"{done:,}", count(shard.samples, "sample"))
        writer = SegmentWriter(cache, spec.schema, stamp, recipe.checkpoint_seconds)
        watch = Stopwatch(pads=recipe.media.is_sound, waits=not isinstance(encoder.encoder, AllAhead))
        encoding = Encoding(title, feature, input_reader(run, recipe, position), batcher, writer, watch)
        try:
            trial = Trial(stamp, encoding, partial(find_witnesses, run, recipe, position))
            trial.encode([Task(**row) for row in work.to_pylist()])
        finally:
            writer.commit()  # what was computed before a failure or a Ctrl-C is still good
        if encoding.passing:
            _check_mounted(recipe)
        timing = watch.read(batcher.device, start_up if shard is shards[0] else 0.0)
        if watch.waits:
            log.info("%s: %s", title, describe(timing))
        result = ShardResult(computed=encoding.computed, rejects=encoding.passing, timing=timing, found=found)
        result.write(run.shard_result_file(shard.number))
        render_previews(run, recipe, shard, encoder.encoder)
        computed += encoding.computed
    return computed
