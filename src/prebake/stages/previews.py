"""A few samples for the report, rendered by a shard, which has the media and the model. They are never published."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prebake.console import log
from prebake.errors import TerminalError
from prebake.features.base import Encoder
from prebake.features.inputs import FromMedia
from prebake.media.audio import Audio, decode_audio
from prebake.media.clip import Framing, make_clip, raw_bytes
from prebake.media.payload import Payload
from prebake.media.video import Selection
from prebake.recipe import Recipe
from prebake.report.exhibits import PICTURE_SIDE, picture, sound
from prebake.sources.location import Location
from prebake.sources.payload_reader import PayloadReader
from prebake.store.cache import Cache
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
    try:
        _render(run, recipe, shard, encoder)
    except Exception as error:  # noqa: BLE001 - the shard's work is good, whatever befalls a preview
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
