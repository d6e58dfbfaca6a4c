"""The torch side that every model shares: which device, and how a batch gets there."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from prebake.console import log
from prebake.errors import TerminalError
from prebake.features.compute import Precision
from prebake.features.loading import CPU_OUT_OF_MEMORY
from prebake.media.audio import Samples
from prebake.media.payload import Seconds

GPU_BATCH_SECONDS = 200.0

# Only torch's own allocator for CUDA has an error class.
_OUT_OF_MEMORY = (
    CPU_OUT_OF_MEMORY,
    "CUDA error: out of memory",
    "_ALLOC_FAILED",  # of cuBLAS, cuDNN and cuFFT
    "ALLOCATION_FAILED",
    "unable to find an engine",  # cuDNN had no room for any kernel's workspace
)


def choose_device(wanted: str) -> torch.device:
    if wanted != "cpu" and torch.cuda.is_available():
        _allow_tf32(False)  # it is on by default in convolutions, and its 10-bit mantissa changes tokens
        log.info("Computing on %s", torch.cuda.get_device_name())
        return torch.device("cuda")
    if wanted == "cuda":
        cause = "torch finds no CUDA device" if torch.version.cuda else f"torch {torch.__version__} has no CUDA"
        raise TerminalError(
            f"The recipe says `device: cuda`, but there is no GPU to use: {cause}. "
            "Run it where there is one, or set `device: auto`."
        )
    log.info("Computing on the CPU")
    return torch.device("cpu")


def batch_seconds_for(device: torch.device) -> Seconds:
    """On a CPU, one clip at a time is the fastest."""
    return GPU_BATCH_SECONDS if device.type == "cuda" else 0.0


def stack_on(device: torch.device, clips: Sequence[Samples], width: int) -> torch.Tensor:
    """[B, width], zero-padded. Built in pinned memory for a GPU, so that the copy does not block."""
    if device.type == "cpu" and len(clips) == 1 and len(clips[0]) == width and clips[0].flags.writeable:
        return torch.from_numpy(clips[0])[None]  # an hour is too much to copy
    batch = torch.zeros(len(clips), width, pin_memory=device.type == "cuda")
    for row, clip in zip(batch.numpy(), clips, strict=True):
        row[: len(clip)] = clip
    return batch.to(device, non_blocking=True)


def warn_if_unsuited(device: torch.device, precision: Precision) -> None:
    if device.type == "cpu" and precision == "tf32":
        log.info("A CPU has no TF32, so it computes in float32.")
    if device.type == "cpu" and precision == "bfloat16" and not torch.cpu._is_avx512_bf16_supported():
        log.warning("This CPU has no bfloat16 instructions, so `precision: float32` would be faster, and exact.")


@contextmanager
def computing_in(precision: Precision, device: torch.device) -> Iterator[None]:
    """Weights stay in float32, and so do the steps that torch knows to need it."""
    tf32 = precision == "tf32" and device.type == "cuda"
    if tf32:
        _allow_tf32(True)
    try:
        with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16"):
            yield
    finally:
        if tf32:
            _allow_tf32(False)


def _allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed


@contextmanager
def inference() -> Iterator[None]:
    try:
        with torch.inference_mode():
            yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or any(words in str(error) for words in _OUT_OF_MEMORY):
            torch.cuda.empty_cache()  # CUDA's libraries allocate outside it
            raise MemoryError(str(error)) from None
        raise
