"""The first or last frames of a video, or a reject that says why not. Only those frames are ever held."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO, Generic, Literal, TypeVar

import av

from prebake.errors import PassingReject, Reject
from prebake.media.containers import has_broken_clusters, is_cut_off, is_heif
from prebake.media.image import HDR_TRANSFERS
from prebake.media.payload import Seconds, Span
from prebake.media.picture import Picture, Screen
from prebake.media.sizes import Size
from prebake.media.timeline import STREAMS, Timeline

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mkv", ".webm", ".avi", ".flv", ".wmv", ".asf"}
    | {".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".ogv", ".mxf", ".y4m"}
)
# Only these of FFmpeg's demuxers: others, such as playlists, would open further files or addresses.
VIDEO_DEMUXERS = f"mov,matroska,avi,flv,asf,{','.join(STREAMS)}"
_CONTAINERS = {"format_whitelist": VIDEO_DEMUXERS}
_OVERRUN = 0.1  # seconds beyond two frames; tables round their times, and not every last frame states its length
_ROUNDING = 0.00075  # seconds; Matroska rounds its timestamps to the millisecond

Keep = Literal["first", "last"]
Frame = TypeVar("Frame")
Frames = TypeVar("Frames")
Render = Callable[[Picture, Size], Frame]  # also takes the video's original size


@dataclass(frozen=True)
class Selection:
    max_frames: int
    keep: Keep = "first"
    fps: float | None = None  # None takes every frame once
    span: Span | None = None

    def __post_init__(self) -> None:
        if self.max_frames < 1:
            raise ValueError(f"max_frames is {self.max_frames}, and must be at least 1.")
        if self.keep not in ("first", "last"):
            raise ValueError(f"keep is {self.keep!r}, and must be 'first' or 'last'.")


@dataclass(frozen=True)
class Video(Generic[Frames]):
    frames: Frames
    fps: float  # of these frames
    original: Size  # on screen
    original_fps: float
    times: list[Seconds]  # of each frame, from the start of the video
    trimmed: bool  # whether `max_frames` left any out
    hdr: bool


def read_video(file: BinaryIO, selection: Selection, render: Render[Frame]) -> Video[list[Frame]]:
    """`render` makes what is kept of each frame, as soon as it is decoded."""
    with open_video(file) as timeline:
        return _select(timeline, selection, render)


@contextmanager
def open_video(file: BinaryIO) -> Iterator[Timeline]:
    """FFmpeg's errors within the block become rejects."""
    if not file.read(1):
        raise Reject("empty", "the file has no bytes")
    if is_cut_off(file):
        raise Reject("truncated", "the file is shorter than its header says")
    if is_heif(file):
        raise Reject("not_video", "the file is a HEIC image; convert it to PNG, JPEG or WebP")
    file.seek(0)
    timeline = None
    try:
        with av.open(Forgiving(file), "r", container_options=_CONTAINERS, metadata_errors="ignore") as container:
            timeline = Timeline(container)
            yield timeline
        if has_broken_clusters(file, *timeline.demuxed):
            raise Reject("truncated", "the video is cut off or damaged")
    except av.error.MemoryError:  # a damaged header can ask for any amount, and a full machine says the same
        raise PassingReject("decoder_crashed", "FFmpeg was refused the memory that the file asks for") from None
    except av.FFmpegError as error:
        if timeline:
            raise Reject("truncated", f"the video is cut off or damaged: {error.strerror}") from None
        detail = f"the file cannot be read as an image or a video: {error.strerror}"
        raise Reject("not_video", detail) from None


class Forgiving:
    """A damaged index asks for impossible offsets. That is FFmpeg's error to report, and no fault of the disk."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.read, self.tell = file, file.read, file.tell

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, ValueError):
            return -1


def _select(timeline: Timeline, selection: Selection, render: Render[Frame]) -> Video[list[Frame]]:
    screen = Screen(timeline.first, timeline.stream.sample_aspect_ratio)
    original, wanted = screen.size(timeline.first), selection.max_frames
    offset, duration = selection.span or (0, None)
    stop = math.inf if duration is None else offset + duration
    fps = selection.fps or timeline.fps
    if duration is not None and stop > (length := timeline.end()) + _OVERRUN + 2 / timeline.fps:
        raise Reject("bad_span", f"the span runs past the end of the video, at {length:.2f} s")

    def rendered(moments: Iterator[tuple[av.VideoFrame, Seconds]]) -> Iterator[tuple[Frame, Seconds]]:
        last = None
        for frame, time in moments:
            if frame is not last:
                last, kept = frame, render(screen.show(frame), original)
            yield kept, time

    if selection.keep == "first":
        moments = _moments(timeline, selection.fps, offset, offset, stop)
        taken = list(rendered(islice(moments, wanted)))
        trimmed = next(moments, None) is not None
    else:
        end, reach = min(timeline.end(), stop), (wanted + 2) / fps
        while True:  # a variable rate may put fewer frames in reach than the average does
            start = max(end - reach, offset)
            last = deque(rendered(_moments(timeline, selection.fps, offset, start, stop)), wanted + 1)
            if (trimmed := len(last) > wanted) or start == offset:
                break
            reach *= 2
            last.clear()
        taken = list(last)[-wanted:]
    if not taken:
        raise Reject("bad_span", "the span holds no frame of the video")
    frames, times = map(list, zip(*taken, strict=True))
    return Video(frames, fps, original, timeline.fps, times, trimmed, timeline.first.color_trc in HDR_TRANSFERS)


def _moments(
    timeline: Timeline, fps: float | None, origin: Seconds, start: Seconds, stop: Seconds
) -> Iterator[tuple[av.VideoFrame, Seconds]]:
    """Every frame from `start` to `stop`; or, at `fps`, the one on screen at each tick after `origin`."""
    for frame, since, until in timeline.play(start):
        if since >= stop - _ROUNDING:
            return
        if fps:
            first, end = (
                math.ceil((time - origin - _ROUNDING) * fps) for time in (max(since, start), min(until, stop))
            )
            yield from ((frame, origin + tick / fps) for tick in range(max(first, 0), end))
        elif since >= start - _ROUNDING:
            yield frame, since
