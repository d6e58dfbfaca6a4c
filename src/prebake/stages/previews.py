"""Samples for the report, rendered by the stages that have the media. They are never published."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prebake.console import log
from prebake.errors import Reject, TerminalError
from prebake.features.base import Encoder
from prebake.features.inputs import FromMedia
from prebake.media.audio import Audio, decode_audio
from prebake.media.clip import Framing, make_clip, raw_bytes
from prebake.media.payload import Payload
from prebake.media.video import Selection
from prebake.recipe import Recipe
from prebake.report.exhibits import PICTURE_SIDE, picture, sound
from prebake.report.samples import SAMPLES_OF_A_PREVIEW
from prebake.sources.location import Location
from prebake.sources.payload_reader import PayloadReader
from prebake.stages.auditions import clip_of
from prebake.store.auditions import rendering_file
from prebake.store.cache import Cache
from prebake.store.digests import Digest
from prebake.store.manifest import Manifest
from prebake.store.reports import Exhibit, Preview, Reports
from prebake.store.run import Run, Shard
from prebake.store.workspace import Workspace

PREVIEWS = 3
IDEAL_SECONDS = 2.5  # a short sentence
MOST_SECONDS = 6

_FIRST_FRAME = Framing(Selection(1, "first", None), "original", None, (PICTURE_SIDE, 1), pad=False)


def render_previews(run: Run, recipe: Recipe, shard: Shard, encoder: Encoder[Any]) -> None:
    """After a shard is done. A feature's first shard renders what the dataset lacks of its few, which is seldom any."""
    first = next(each for each in run.shards if each.feature == shard.feature)
    is_shown = shard.feature < len(recipe.features) and isinstance(recipe.steps[shard.feature].reads, FromMedia)
    # What an earlier round computes may yet be dropped.
    is_shown &= shard.feature in recipe.rounds[-1].steps or not recipe.rounds[-1].steps
    if not (recipe.previews and is_shown and shard.number == first.number) or recipe.media.in_scenes:
        return
    with _at_worst_a_warning():
        _render(run, recipe, shard, encoder)


def to_be_heard(recipe: Recipe, manifest: Manifest) -> dict[Digest, Location]:
    """Of a run with a limit: each sample that its page will play."""
    if not (recipe.previews and recipe.media.is_sound):
        return {}
    kept = (each.filter(pc.and_(each["dropped_by"].is_null(), each["reason"].is_null())) for each in manifest.samples())
    samples = (row for each in kept for row in each.select(["digest", "location"])[:SAMPLES_OF_A_PREVIEW].to_pylist())
    return {each["digest"]: Location.loads(each["location"]) for each in islice(samples, SAMPLES_OF_A_PREVIEW)}


def render_originals(run: Run, recipe: Recipe, manifest: Manifest) -> None:
    """For the last round's plan, because no shard sees a sample that is cached."""
    reader = PayloadReader()
    with _at_worst_a_warning():
        for digest, location in to_be_heard(recipe, manifest).items():
            if not (path := rendering_file(Workspace.of(run).root, digest)).exists():
                with suppress(Reject):  # which its shard will find too
                    clip_of(reader.read(location, digest)).write(path)


@contextmanager
def _at_worst_a_warning() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001 - the stage's work is good, whatever befalls a preview
        log.warning("The report will lack some previews: %s", str(error) or repr(error))


def _render(run: Run, recipe: Recipe, shard: Shard, encoder: Encoder[Any]) -> None:
    workspace, fingerprint = Workspace.of(run), run.plan.features[shard.feature].record.fingerprint
    reports, cache = Reports(workspace.root), workspace.cache(fingerprint)
    if (wanted := PREVIEWS - _in_manifest(run, reports.previewed(fingerprint))) <= 0:
        return
    index = cache.index(f"{run.plan.stamp}-{shard.number:04d}")
    work = run.read(run.shard_file(shard.number))
    reader = PayloadReader()
    for sample in _choose(work.filter(pc.is_in(work["digest"], index["_digest"].combine_chunks())), wanted):
        payload = reader.read(Location.loads(sample["location"]), sample["digest"])
        if recipe.media.is_sound:
            entry = index.filter(pc.equal(index["_digest"], sample["digest"]))[:1]
            exhibits = list(_sounds(payload, encoder, cache, entry))
        else:
            exhibits = [_first_frame(payload)]
        Preview(exhibits=exhibits).write(reports.preview_file(fingerprint, sample["digest"]))


def _in_manifest(run: Run, digests: list[str]) -> int:
    """How many of them. The rest are other datasets', or have left this one."""
    if not (digests and run.is_planned):
        return 0
    columns = (samples["digest"].filter(samples["dropped_by"].is_null()) for samples in run.manifest.samples())
    return len({found for each in columns for found in each.filter(pc.is_in(each, pa.array(digests))).to_pylist()})


def _choose(work: pa.Table, wanted: int) -> list[dict[str, Any]]:
    """Short ones, from each source in turn."""
    order = np.argsort(np.abs(work["seconds"].to_numpy() - IDEAL_SECONDS), kind="stable")
    seen: Counter[str] = Counter()
    turns = []
    for name in work["id"].take(order).to_pylist():
        seen[source := name.partition("/")[0]] += 1
        turns.append(seen[source])
    chosen: list[dict[str, Any]] = work.take(order[np.argsort(turns, kind="stable")[:wanted]]).to_pylist()
    return chosen


def _sounds(payload: Payload, encoder: Encoder[Any], cache: Cache, entry: pa.Table) -> Iterator[Exhibit]:
    audio = decode_audio(payload)
    cut = f", first {MOST_SECONDS} s" if audio.seconds > MOST_SECONDS else ""
    yield sound(f"Original{cut}", Audio(audio.samples[: MOST_SECONDS * audio.rate], audio.rate))
    try:
        if heard := encoder.reconstruct(cache.gather(entry).to_pylist()[0], MOST_SECONDS):
            yield sound(f"Reconstruction{cut}", heard)
    except TerminalError as error:
        log.info("The preview has no reconstruction. %s", error)


def _first_frame(payload: Payload) -> Exhibit:
    clip = make_clip(payload, _FIRST_FRAME, raw_bytes)
    pixels = np.frombuffer(clip.frames[0], np.uint8).reshape(clip.facts.height, clip.facts.width, 3)
    return picture("Source, first frame" if clip.facts.trimmed else "Source", pixels)
