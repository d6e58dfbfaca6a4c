"""`keep_media`: each row's source audio, in the column that `datasets` knows as Audio."""

import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import soundfile

from prebake.errors import Reject
from prebake.media.audio import AUDIO_SUFFIXES, decode_audio
from prebake.media.payload import Payload
from prebake.sources.location import Location, PayloadReader

AUDIO_COLUMN = "audio"
MAX_KEPT_BYTES = 1 << 30  # a Parquet page holds under 2 GB
_TYPE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_MARK = {"huggingface": json.dumps({"info": {"features": {AUDIO_COLUMN: {"_type": "Audio"}}}})}


@dataclass(frozen=True)
class Clip:
    data: bytes
    name: str | None  # viewers take the format from its extension


@dataclass
class MediaLost(Exception):
    """Samples whose audio cannot be kept, by id. The release must be built again without them."""

    rejects: dict[str, Reject]


def read_clips(samples: pa.Table) -> Iterator[Clip]:
    """In order. After one that is lost, the rest are only checked, so that one rebuild is enough."""
    reader = PayloadReader()
    lost = {}
    for batch in samples.select(["id", "digest", "location"]).to_batches(4096):
        for sample in batch.to_pylist():
            try:
                clip = clip_of(sample["id"], reader.read(Location.loads(sample["location"]), sample["digest"]))
            except Reject as reject:
                lost[sample["id"]] = Reject(reject.reason, reject.detail)  # its traceback holds the media
            if not lost:
                yield clip
    if lost:
        raise MediaLost(lost)


def clip_of(sample_id: str, payload: Payload) -> Clip:
    """A whole file keeps its bytes. A time span becomes a WAV of the very samples that the features saw."""
    name = PurePosixPath(sample_id)
    if payload.span:
        clip = Clip(_span_as_wav(payload), f"{name.name}.wav")
    else:
        clip = Clip(payload.data, name.name if name.suffix.lower() in AUDIO_SUFFIXES else None)
    if len(clip.data) > MAX_KEPT_BYTES:
        raise Reject("too_large", "the audio is over 1 GB, the most that `keep_media` puts in a row")
    return clip


def with_clips(table: pa.Table, clips: Iterable[Clip]) -> pa.Table:
    column = pa.array([{"bytes": clip.data, "path": clip.name} for clip in clips], _TYPE)
    return table.add_column(1, AUDIO_COLUMN, column).replace_schema_metadata(_MARK)


def has_clips(schema: pa.Schema) -> bool:
    return b"huggingface" in (schema.metadata or {})


def _span_as_wav(payload: Payload) -> bytes:
    audio = decode_audio(payload)
    steps = np.clip(audio.samples * 32768, -32768, 32767).astype(np.int16)
    samples, subtype = (steps, "PCM_16") if np.array_equal(steps / 32768, audio.samples) else (audio.samples, "FLOAT")
    file = io.BytesIO()
    soundfile.write(file, samples, audio.rate, subtype, format="WAV")
    return file.getvalue()
