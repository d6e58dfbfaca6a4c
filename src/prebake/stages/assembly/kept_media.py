"""`keep_media`: each row's source, in a column that `datasets` knows as Audio, Image or Video."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import soundfile

from prebake.errors import Reject
from prebake.media.audio import Audio, decode_audio
from prebake.media.image import is_image
from prebake.media.kinds import Medium
from prebake.media.payload import Payload
from prebake.media.treatment import UNTREATED, Treatment
from prebake.sources.location import Location
from prebake.sources.payload_reader import PayloadReader
from prebake.store.media_columns import FILE

MEANINGS = {
    "audio": "The source's audio. A time span is a mono WAV of that span",
    "image": "The source's file, if it is an image",
    "video": "The source's file, whole, if it is a video",
}
MAX_KEPT_BYTES = 1 << 30  # a Parquet page holds under 2 GB


@dataclass(frozen=True)
class KeptFile:
    column: str
    data: bytes
    name: str | None  # viewers take the format from its extension


@dataclass
class MediaLost(Exception):
    """Samples whose media cannot be kept, by id. The release must be built again without them."""

    rejects: dict[str, Reject]


def kept_columns(media: Medium) -> dict[str, str]:
    """Each one's name, and its type in `datasets`."""
    return {kind.lower(): kind for kind in media.types}


def read_clips(samples: Iterable[pa.Table], media: Medium, treatment: Treatment = UNTREATED) -> Iterator[KeptFile]:
    """In order. After one that is lost, the rest are only checked, so that one rebuild is enough."""
    reader = PayloadReader()
    lost = {}
    for batch in (some for table in samples for some in table.select(["id", "digest", "location"]).to_batches(4096)):
        for sample in batch.to_pylist():
            try:
                payload = reader.read(Location.loads(sample["location"]), sample["digest"])
                clip = clip_of(sample["id"], payload, media, treatment)
            except Reject as reject:
                lost[sample["id"]] = Reject(reject.reason, reject.detail)  # its traceback holds the media
            if not lost:
                yield clip
    if lost:
        raise MediaLost(lost)


def clip_of(sample_id: str, payload: Payload, media: Medium, treatment: Treatment = UNTREATED) -> KeptFile:
    """A whole file keeps its bytes. Audio that is cut or treated becomes a WAV of what the features heard."""
    name = PurePosixPath(sample_id).name
    if media.is_sound and (payload.span or treatment.settings):
        clip = KeptFile("audio", _as_wav(treatment.apply(decode_audio(payload))), f"{name}.wav")
    else:
        _check_size(payload.extent.size if payload.extent else 0)
        with payload.open() as file:
            data = file.read()
        column = "audio" if media.is_sound else "image" if is_image(data) else "video"
        clip = KeptFile(column, data, name if media.holds(name) else None)
    _check_size(len(clip.data))
    return clip


def kept_size(payload: Payload, media: Medium) -> int:
    """Of `clip_of`'s bytes with no treatment. A whole file is not read."""
    return len(_as_wav(decode_audio(payload))) if media.is_sound and payload.span else payload.size


def with_clips(table: pa.Table, clips: Sequence[KeptFile], media: Medium) -> pa.Table:
    for position, column in enumerate(kept_columns(media), 1):
        files = [{"bytes": clip.data, "path": clip.name} if clip.column == column else None for clip in clips]
        table = table.add_column(position, column, pa.array(files, FILE))
    return table


def _check_size(size: int) -> None:
    if size > MAX_KEPT_BYTES:
        raise Reject("too_large", "the media is over 1 GB, the most that `keep_media` puts in a row")


def _as_wav(audio: Audio) -> bytes:
    _check_size(2 * len(audio.samples))
    steps = np.clip(audio.samples * 32768, -32768, 32767).astype(np.int16)
    samples, subtype = (steps, "PCM_16") if np.array_equal(steps / 32768, audio.samples) else (audio.samples, "FLOAT")
    file = io.BytesIO()
    soundfile.write(file, samples, audio.rate, subtype, format="WAV")
    if subtype == "FLOAT":  # libsndfile notes the time of writing, and a part is named by its bytes
        file.seek(bytes(file.getbuffer()[:256]).index(b"PEAK") + 12)
        file.write(bytes(4))
    return file.getvalue()
