"""What a run would compute for one feature, and the bytes that would come of it."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from prebake.features.base import Spec
from prebake.media.kinds import AUDIO, Media
from prebake.plan.shards import uncached
from prebake.preflight.survey import total_seconds
from prebake.store.cache import Cache


@dataclass(frozen=True)
class Forecast:
    clips: int  # distinct media
    to_compute: int
    seconds_to_compute: float
    bytes_to_compute: float  # before compression
    bytes_in_all: float  # 0 if nothing tells


def forecast(samples: pa.Table, cache: Cache, spec: Spec, media: Media) -> Forecast:
    work = uncached(samples, cache, retry_rejects=False)
    # Audio gives bytes by the second; a video gives much the same however long it is.
    size = total_seconds if media is AUDIO else len
    rate = _measured(cache, media) or _by_frames(spec) or 0
    return Forecast(
        clips=pc.count_distinct(samples["digest"]).as_py(),
        to_compute=len(work),
        seconds_to_compute=total_seconds(work),
        bytes_to_compute=rate * size(work),
        bytes_in_all=rate * size(samples),
    )


def _measured(cache: Cache, media: Media) -> float | None:
    index = cache.index()
    size = pc.sum(index["_seconds"]).as_py() if media is AUDIO else len(index)
    return float(pc.sum(index["_bytes"]).as_py() / size) if size else None


def _by_frames(spec: Spec) -> float | None:
    """A feature that states a frame rate has one item for each frame in each of its lists."""
    if not (frame_rate := spec.facts.get("frame_rate")):
        return None
    return float(frame_rate * sum(_width(kind.value_type) for kind in spec.schema.types if pa.types.is_list(kind)))


def _width(kind: pa.DataType) -> int:
    if pa.types.is_fixed_size_list(kind):
        return int(kind.list_size * _width(kind.value_type))
    return int(kind.byte_width) if pa.types.is_primitive(kind) else 0
