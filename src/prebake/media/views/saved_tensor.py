"""One tensor or NumPy array, as `torch.save` or `pickle` wrote it. No torch is needed, and no pickled code runs.

Each name that such a file may use stands for a function here that only lays out its bytes. Any other is refused.
"""

import io
import pickle
import pickletools
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prebake.errors import Reject
from prebake.media.views.files import ZIP_DAMAGE, open_zip

MAX_TENSOR_BYTES = 1 << 30
_STORAGES = {"HalfStorage": "f2", "FloatStorage": "f4", "DoubleStorage": "f8", "BFloat16Storage": "bfloat16"}
_DAMAGE = (*ZIP_DAMAGE, pickle.UnpicklingError, TypeError, AttributeError, LookupError, OSError, MemoryError)


class _Record:
    """Stands for an array or a dtype of NumPy's, and only keeps what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Reader(pickle.Unpickler):
    def __init__(self, data: bytes) -> None:
        if data.startswith(b"PK"):
            self._archive = open_zip(data, "the latent file", MAX_TENSOR_BYTES)
            self._folder = self._archive.namelist()[0].partition("/")[0]
            data = self._archive.read(f"{self._folder}/data.pkl")
        # The unpickler clears a table as long as any index that the file names.
        if any(code.name.endswith("PUT") and (index or 0) > len(data) for code, index, _ in pickletools.genops(data)):
            raise pickle.UnpicklingError("it is damaged")
        super().__init__(io.BytesIO(data))

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        if known := _STAND_INS.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}"):
            return partial(known)  # a pickle can set attributes on what it is handed
        raise Reject("bad_latents", f"the latent file asks for {module}.{name}, and may hold only a tensor of floats")

    def persistent_load(self, reference: Any) -> NDArray[Any]:
        _, kind, key, *_ = reference
        data = self._archive.read(f"{self._folder}/data/{key}")
        if kind == "bfloat16":
            return np.asarray(np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
        return np.frombuffer(data, _floats(kind, "<"))


def load_tensor(data: bytes) -> NDArray[Any]:
    """A view that may repeat its bytes: check its shape before copying it."""
    try:
        found = _Reader(data).load()
        if isinstance(found, _Record):
            _, shape, dtype, is_fortran, content = found.state
            found = _array(content, dtype, shape, "F" if is_fortran else "C")
    except _DAMAGE as error:
        raise Reject("bad_latents", f"the latent file is not a saved tensor of floats: {error}") from None
    if not isinstance(found, np.ndarray):
        raise Reject("bad_latents", f"the latent file holds a {type(found).__name__}, and must hold one tensor")
    return found


def _floats(code: str, byte_order: str) -> np.dtype[Any]:
    if code not in ("f2", "f4", "f8"):
        raise TypeError("its type is another")
    return np.dtype(code).newbyteorder(">" if byte_order == ">" else "<")


def _array(content: bytes, dtype: _Record, shape: tuple[int, ...], order: Any) -> NDArray[Any]:
    return np.frombuffer(content, _floats(dtype.arguments[0], dtype.state[1])).reshape(shape, order=order)


def _tensor(storage: NDArray[Any], offset: int, shape: Any, strides: Any, *_: Any) -> NDArray[Any]:
    """NumPy refuses a layout that reaches outside the storage."""
    step = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage, int(offset) * step, [int(each) * step for each in strides])


_STAND_INS: dict[str, Any] = {
    "torch._utils._rebuild_tensor_v2": _tensor,
    "collections.OrderedDict": lambda: {},  # a tensor's hooks
    "numpy.ndarray": _Record,
    "numpy.dtype": _Record,
    "numpy.core.multiarray._reconstruct": _Record,
    "numpy.core.numeric._frombuffer": _array,
    "_codecs.encode": lambda text, _: str.encode(text, "latin-1"),  # how protocol 2 spells bytes
}
