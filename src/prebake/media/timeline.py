"""A video stream's decoded frames, each with its time on screen, from any point on."""

import math
from collections.abc import Iterator
from itertools import dropwhile
from typing import NamedTuple

import av
from av.container import InputContainer
from av.stream import Disposition

from prebake.errors import Reject
from prebake.media.image import MAX_PIXELS, check_pixels
from prebake.media.payload import Seconds

DEFAULT_FPS = 24
MAX_VIDEO_SECONDS = 6 * 3600
STREAMS = ("mpeg", "mpegts", "ogg", "mxf", "yuv4mpegpipe")  # in which a seek need not land on a known frame
_END_SLACK = 0.25  # seconds that a whole file may fall short of its header, beyond two frames


class Timed(NamedTuple):
    frame: av.VideoFrame
    start: Seconds  # from the first frame
    stop: Seconds


class Timeline:
    """Of the first video stream that is not a cover picture."""

    def __init__(self, file: InputContainer) -> None:
        streams = [each for each in file.streams.video if not each.disposition & Disposition.attached_pic]
        if not streams:
            raise Reject("not_video", "the file has no video stream" + (", only audio" if file.streams.audio else ""))
        self._file, self.stream = file, streams[0]
        if self.stream.codec_context is None:
            raise Reject("not_video", "FFmpeg has no decoder for the video's codec")
        check_pixels(self.stream.width, self.stream.height)
        self.stream.codec_context.options = {"max_pixels": str(2 * MAX_PIXELS)}  # a header can lie
        self.stream.codec_context.thread_count = 1  # with more, damage shows differently from run to run
        stated_rate = self.stream.guessed_rate if file.format.name == "ogg" else None
        self.fps = float(self.stream.average_rate or stated_rate or DEFAULT_FPS)
        self._tick = float(self.stream.time_base or 1)
        self._is_avi, self._is_matroska = file.format.name == "avi", "matroska" in file.format.name
        self._is_stream, self._resume = file.format.name in STREAMS, -math.inf
        self.demuxed: tuple[int, float] = (0, 0)  # the offsets in the file that were read since the last seek
        _check_length(self._stated_end() - (self.stream.start_time or 0) * self._tick)
        self._unread = self._decode()
        self._head = next(self._unread, None)
        if self._head is None:
            raise Reject("empty", "the video stream has no frames")
        self.first, self._origin = self._head

    def end(self) -> Seconds:
        """About where the last frame stops, by the packets' timestamps. Decodes nothing."""
        self._seek(self._stated_end())
        stamps = [(each.pts or each.dts or 0) + (each.duration or 0) for each in self._packets()]
        return max(stamps, default=0) * self._tick - self._origin

    def play(self, start: Seconds) -> Iterator[Timed]:
        """From the frame that is on screen at `start`, or an earlier one."""
        frames, (frame, since) = self._from(start)
        for following, until in frames:
            _check_length(until - self._origin)
            yield Timed(frame, since - self._origin, until - self._origin)
            frame, since = following, until
        lasts = (frame.duration or 0) * self._tick or 1 / self.fps
        yield Timed(frame, since - self._origin, since - self._origin + lasts)

    def _from(self, start: Seconds) -> tuple[Iterator[tuple[av.VideoFrame, Seconds]], tuple[av.VideoFrame, Seconds]]:
        if self._head and start <= 0:
            head, self._head = self._head, None
            return self._unread, head
        lead = 0.0
        while True:  # an index can point past the frame that is wanted
            self._seek(self._origin + start - lead if lead < start else -math.inf)
            found = next(frames := self._decode(), None)
            if found and (found[1] <= self._origin + start or lead >= start):
                return frames, found
            if lead >= start:
                raise Reject("truncated", "the video's index is damaged")
            lead = max(lead * 4, 1)

    def _seek(self, time: Seconds) -> None:
        self._head = None
        if self._is_stream:
            self._resume = time
            self._file.seek(0, unsupported_byte_offset=self._file.format.name.startswith("mpeg"))
            return
        earliest = 0 if self._is_avi else self.stream.start_time or 0
        self._file.seek(round(max(time / self._tick, earliest)), stream=self.stream)

    def _decode(self) -> Iterator[tuple[av.VideoFrame, Seconds]]:
        time = None
        for packet in dropwhile(self._is_too_early, self._packets()):
            if packet.pts is not None and not packet.size:  # Theora's way to repeat a frame
                continue
            for frame in self.stream.codec_context.decode(packet):
                if frame.is_corrupt or packet.is_corrupt:
                    raise Reject("truncated", "the video is cut off or damaged")
                stamp = frame.dts if self._is_avi else frame.pts  # AVI stores no presentation times
                expected: Seconds = 0 if time is None else time + 1 / self.fps
                time = expected if stamp is None else max(stamp * self._tick, -math.inf if time is None else time)
                yield frame, time

    def _is_too_early(self, packet: "av.Packet[av.VideoStream]") -> bool:
        """A stream is read from its start, and decoded from a key frame that states its time."""
        is_key = packet.is_keyframe and packet.pts is not None and packet.pts * self._tick >= self._resume
        return self._resume > -math.inf and not is_key

    def _packets(self) -> Iterator["av.Packet[av.VideoStream]"]:
        first = reached = None
        for packet in self._file.demux(self.stream):
            first = first or packet.pos
            self.demuxed = first or 0, packet.pos or math.inf  # the last packet is empty, and has no offset
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                stop = (stamp + (packet.duration or 0)) * self._tick
                reached = stop if reached is None else max(reached, stop)
            yield packet
        # Matroska states the length of its longest stream, and often not how long a frame lasts. A stream states none.
        if self._is_matroska or self._is_stream:
            return
        if reached is not None and reached < (stated := self._stated_end()) - _END_SLACK - 2 / self.fps:
            raise Reject("truncated", f"the header says {stated:.2f} s, and the file holds {reached:.2f} s")

    def _stated_end(self) -> Seconds:
        """0 where the file does not say."""
        if self._is_avi:  # FFmpeg shortens its `duration` to fit a cut-off file; a pipe's writer leaves 2³⁰ frames
            return self.stream.frames * self._tick if self.stream.frames < 1 << 30 else 0
        if self._is_matroska:
            is_estimate = self.stream.duration is not None  # from the bit rate
            return 0 if is_estimate else (self._file.duration or 0) / av.time_base
        return ((self.stream.start_time or 0) + self.stream.duration) * self._tick if self.stream.duration else 0


def _check_length(seconds: Seconds) -> None:
    if seconds > MAX_VIDEO_SECONDS:
        raise Reject("too_long", f"the video is over {MAX_VIDEO_SECONDS // 3600} hours long")
