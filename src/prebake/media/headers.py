"""What an audio header promises. libsndfile forgives a cut-off file and only notes it in its log."""

import re

import soundfile

# The audio chunk of WAV, AIFF and AU, and the whole of RF64 and W64.
_SIZE_MISMATCH = re.compile(r"^\s*(?:data|SSND|Data Size|Riff size|riff)\s*: (\d+) \(should be (\d+)\)", re.M)
_SPHERE_LENGTH = re.compile(rb"sample_count -i (\d+)")


def has_cut_container(data: bytes) -> bool:
    """For the formats of which libsndfile says nothing, or that it leaves to FFmpeg when they are cut."""
    if data.startswith(b"OggS"):
        page = data[data.rfind(b"OggS\0") :]
        if len(page) < 27 or not page[5] & 4:  # the end-of-stream flag
            return True
        return len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
    position = 8
    while data.startswith(b"caff") and position < len(data):
        size = int.from_bytes(data[position + 4 : position + 12], signed=True)
        if data[position : position + 4] == b"data" or size < 0:  # a size of -1 runs to the end
            return position + 12 + size > len(data)
        position += 12 + size
    return False


def is_cut_off(sound: soundfile.SoundFile, data: bytes) -> bool:
    if sound.format == "NIST":
        stated = _SPHERE_LENGTH.search(data[:1024])
        return bool(stated and int(stated[1]) > sound.frames)
    return any(
        int(stated) > int(actual) + 1 and not _is_placeholder(int(stated))  # + 1: a missing pad byte
        for stated, actual in _SIZE_MISMATCH.findall(sound.extra_info)
    )


def _is_placeholder(size: int) -> bool:
    """A program that writes to a pipe cannot go back, so it states a size at a signed or unsigned limit."""
    return any(limit - 0x2000 <= size <= limit + 0x100 for limit in (0x7F000000, 1 << 31, 1 << 32, 1 << 63))


def mp3_states_its_length(data: bytes) -> bool:
    start = 0
    while data[start : start + 3] == b"ID3":
        start += 10 + sum(
            byte << shift for byte, shift in zip(data[start + 6 : start + 10], (21, 14, 7, 0), strict=False)
        )
    first_frame = data[start : start + 64]
    return b"Xing" in first_frame or b"Info" in first_frame
