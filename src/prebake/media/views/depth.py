"""A zip of depth maps, `00000.exr` onward, each with a channel `Z` of whatever type its header says."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from prebake.errors import Reject
from prebake.media.image import MAX_IMAGE_BYTES
from prebake.media.payload import Payload
from prebake.media.sizes import Size
from prebake.media.views.files import ZIP_DAMAGE, check_bytes
from prebake.media.views.shots import check_count

_MEMBER = re.compile(r"([0-9]+)\.exr", re.I)


def read_depths(payload: Payload, frames: int, sizes: list[Size]) -> Iterator[NDArray[Any]]:
    """Of the first frames, whose `sizes` are given."""
    try:
        with payload.open() as file, zipfile.ZipFile(file) as archive:
            named = ((_MEMBER.fullmatch(posixpath.basename(each.filename)), each) for each in archive.infolist())
            members = sorted(((int(name[1]), each) for name, each in named if name), key=lambda pair: pair[0])
            check_count(frames, len(members), "depth maps")
            if [number for number, _ in members] != list(range(frames)):
                raise Reject("count_mismatch", f"the depth maps are not numbered from 0 to {frames - 1}")
            for (number, member), size in zip(members, sizes, strict=False):
                check_bytes(member.file_size, f"depth map {number}", MAX_IMAGE_BYTES)
                yield _decode(archive.read(member), size, f"depth map {number}")
    except (*ZIP_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):  # the disk has failed; bzip2 gives its errors no number
            raise
        raise Reject("bad_depth", f"the zip of depth maps, or an EXR in it, is damaged: {error}") from None


def _decode(data: bytes, size: Size, what: str) -> NDArray[Any]:
    import OpenEXR  # FFmpeg's decoder knows no channel Z

    parts = OpenEXR.File(io.BytesIO(data), header_only=True).parts
    if len(parts) != 1 or "Z" not in [channel.name for channel in parts[0].header["channels"]]:
        raise Reject("bad_depth", f"{what} is not an EXR of one part with a channel Z")
    first, last = parts[0].header["dataWindow"]
    width, height = (int(end) - int(start) + 1 for start, end in zip(first, last, strict=True))
    if (width, height) != size:
        raise Reject("size_mismatch", f"{what} is {width}×{height}, and its frame is {size.width}×{size.height}")
    parts = OpenEXR.File(io.BytesIO(data), separate_channels=True).parts  # it leaves out a part that it cannot read
    depth: NDArray[Any] | None = parts[0].channels["Z"].pixels if parts else None
    if depth is None or depth.shape != (height, width) or depth.dtype.hasobject:
        raise Reject("bad_depth", f"{what} is damaged, or has not one value for each pixel")
    return depth
