"""What an audio header promises. libsndfile forgives a cut-off file and only notes it in its log."""

import re

import soundfile

# The audio chunk of WAV, AIFF, AU and CAF, and the whole of RF64 and W64.
_SIZE_MISMATCH = re.compile(r"^\s*(?:data|SSND|Data Size|Riff size|riff)\s*: (\d+) \(should be (\d+)\)", re.M)
_SPHERE_LENGTH = re.compile(rb"sample_count -i (\d+)")


def is_cut_off(sound: soundfile.SoundFile, data: bytes) -> bool:
    if sound.format == "NIST":
        stated = _SPHERE_LENGTH.search(data[:1024])
        return bool(stated and int(stated[1]) > sound.frames)
    if sound.format == "OGG":
        return "lacks an end-of-stream bit" in sound.extra_info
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
