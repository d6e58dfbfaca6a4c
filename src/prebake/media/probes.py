"""A quick decode of one sample, to show a person what a source holds."""

from typing import NamedTuple

from prebake.console import count
from prebake.media.audio import decode_audio
from prebake.media.clip import Framing, make_clip, raw_bytes
from prebake.media.isolation import Isolated
from prebake.media.payload import Payload, Seconds
from prebake.media.sizes import Size
from prebake.media.video import Selection
from prebake.media.views.view import Viewing, make_view

_GLANCE = Framing(Selection(max_frames=1), resolution="256", aspect_ratio=None, max_side=None, pad=False)


class Probed(NamedTuple):
    form: str  # its rate, or its size
    seconds: Seconds


def probe_sound(payload: Payload, isolated: Isolated) -> Probed:
    audio = decode_audio(payload)
    return Probed(f"{audio.rate:,} Hz", audio.seconds)


def probe_picture(payload: Payload, isolated: Isolated) -> Probed:
    clip = isolated.call(make_clip, payload, _GLANCE, raw_bytes)
    facts, rate = clip.facts, f" at {clip.facts.fps:.4g} fps" if clip.seconds else ""
    return Probed(f"{facts.original_width}×{facts.original_height}{rate}{', HDR' * facts.hdr}", clip.seconds)


def probe_view(payload: Payload, isolated: Isolated) -> Probed:
    view = isolated.call(make_view, payload, Viewing(Size(8, 8), max_frames=1))
    return Probed(f"{count(view.original_frames, 'frame')} of {view.original.width}×{view.original.height}", 0)
