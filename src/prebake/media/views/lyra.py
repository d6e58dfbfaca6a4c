"""The files of a view in Lyra's folders: a video, and its poses and intrinsics as NumPy archives."""

from tokenize import TokenError

import numpy as np

from prebake.errors import Reject
from prebake.media.payload import Payload
from prebake.media.views.cameras import Floats, checked_intrinsics, checked_poses, inverted
from prebake.media.views.files import ZIP_DAMAGE, open_zip, read_whole
from prebake.media.views.footage import frames_in_turn
from prebake.media.views.shots import Photo, Shots

_NPZ_DAMAGE = (*ZIP_DAMAGE, OSError, MemoryError, SyntaxError, TokenError, TypeError)  # a header can claim any shape


def read_lyra(payload: Payload, wanted: int, world_to_camera: bool) -> Shots:
    poses = checked_poses(_read_array(payload.companions["pose"], "the pose file"))
    intrinsics = checked_intrinsics(_read_array(payload.companions["intrinsics"], "the intrinsics file"))
    if len(poses) != len(intrinsics):
        raise Reject("count_mismatch", f"there are {len(poses):,} poses and {len(intrinsics):,} sets of intrinsics")
    frames = frames_in_turn(payload, len(poses), min(wanted, len(poses)))
    shots = (Photo(pixels, intrinsics[number]) for number, pixels in enumerate(frames))
    return Shots(inverted(poses) if world_to_camera else poses, shots)


def _read_array(payload: Payload, what: str) -> Floats:
    content = read_whole(payload, what)
    try:
        with open_zip(content, what) as archive:
            data, inds = (np.lib.format.read_array(archive.open(f"{name}.npy")) for name in ("data", "inds"))
            values: Floats = np.atleast_1d(data.astype(np.float64, casting="same_kind"))
    except KeyError:
        raise Reject("bad_camera", f"{what} lacks the array `data` or `inds`") from None
    except _NPZ_DAMAGE as error:
        raise Reject("bad_camera", f"{what} is not an .npz of plain numbers: {error}") from None
    if not values.size:  # an empty array can claim any number of frames
        raise Reject("bad_camera", f"{what} holds no numbers")
    if not np.array_equal(inds, np.arange(len(values))):
        raise Reject("count_mismatch", f"`inds` in {what} is not each of the frames 0 to {len(values) - 1} in turn")
    return values
