"""The cards, the driver and the torch build, and why they do not work together."""

import os
import re
import subprocess
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec

from prebake.doctor.findings import Card, Host

LEAST_DRIVER = {"12": 525, "13": 580}  # by CUDA's major version
MAX_FLOAT32_ERROR = 1e-4  # TF32 gives three times that


def examine_host() -> Host:
    cards, complaint = _ask_the_driver("name", "driver_version", "memory.total", "compute_cap")
    if find_spec("torch") is None:
        return Host(None, None, cards, "cpu", [])
    try:
        import torch
    except (ImportError, OSError) as error:
        return Host(None, None, cards, "cpu", [], f"torch cannot be imported ({error}). Install it again.")
    host = Host(str(torch.__version__), torch.version.cuda, cards, "cpu", ["float32"])
    if torch.cuda.is_available():
        has_tensor_cores = torch.cuda.get_device_capability() >= (8, 0)  # of the kind that both of these need
        host = replace(host, device="cuda", precisions=["float32", *["tf32", "bfloat16"] * has_tensor_cores])
        return replace(host, fault=_try_each_card(host))
    if (cards or complaint) and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        return replace(host, fault=complaint or _why_unseen(host))
    return replace(host, precisions=["float32", *["bfloat16"] * torch.cpu._is_avx512_bf16_supported()])


def _ask_the_driver(*fields: str) -> tuple[list[Card], str | None]:
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=30)
    except OSError:
        return [], None
    except subprocess.TimeoutExpired:
        return [], "nvidia-smi does not answer, so the driver has hung. Restart the host."
    if answer.returncode and "compute_cap" in fields:  # which drivers before 510 do not know
        return _ask_the_driver(*fields[:-1])
    if answer.returncode:
        words = (answer.stdout + answer.stderr).strip().partition("\n")[0]
        return [], f"nvidia-smi fails ({words}). Restart the host after a driver upgrade, or install it again."
    rows = (line.rsplit(", ", len(fields) - 1) for line in answer.stdout.splitlines())
    return [Card(*row) for row in rows if len(row) == len(fields)], None


def _why_unseen(host: Host) -> str:
    if host.cuda is None:
        return f"torch {host.torch} has no CUDA, so it cannot use the {host.cards[0].name}. Install a CUDA build."
    driver, least = host.cards[0].driver, LEAST_DRIVER.get(host.cuda.partition(".")[0], 0)
    with suppress(ValueError):
        if int(driver.partition(".")[0]) < least:
            return (
                f"torch {host.torch} is built for CUDA {host.cuda}, which needs driver {least} or later, and this "
                f"host has {driver}. Upgrade the driver, or install a torch for an older CUDA."
            )
    return (
        "The driver is new enough, but torch finds no CUDA device. Check $CUDA_VISIBLE_DEVICES, that this user may "
        "open /dev/nvidia*, and that a container was started with a GPU."
    )


def _try_each_card(host: Host) -> str | None:
    import torch

    from prebake.features.device import choose_device

    choose_device("cuda")
    for number in range(torch.cuda.device_count()):
        try:
            error = _rounding_error(f"cuda:{number}")
        except Exception as failure:  # noqa: BLE001 - CUDA, cuDNN and Triton each have their own
            return _why_it_failed(host, number, failure)
        if not error < MAX_FLOAT32_ERROR:
            return (
                f"GPU {number} is off by {error:.2g} in float32. Unset $NVIDIA_TF32_OVERRIDE and "
                "$TORCH_ALLOW_TF32_CUBLAS_OVERRIDE; if neither is set, suspect the card."
            )
    return None


def _rounding_error(device: str) -> float:
    """Through cuBLAS, cuDNN, and the outer product that newer torches hand to Triton."""
    import torch

    def compute(x: torch.Tensor) -> list[torch.Tensor]:
        return [x[0] @ x[1].T, torch.conv1d(x, x[:, :, :7]), torch.bmm(x[:, :, :1], x[:, :1])]

    x = torch.randn(8, 256, 256, generator=torch.Generator().manual_seed(0))
    pairs = zip(compute(x.to(device)), compute(x.double()), strict=True)
    return float(torch.stack([(found.cpu() - exact).norm() / exact.norm() for found, exact in pairs]).max())


def _why_it_failed(host: Host, number: int, failure: Exception) -> str:
    import torch

    major, minor = torch.cuda.get_device_capability(number)
    built_for = [int(each) for each in re.findall(r"\d+", " ".join(torch.cuda.get_arch_list()))]
    name, words = torch.cuda.get_device_name(number), str(failure).strip().partition("\n")[0]
    if built_for and not min(built_for) <= 10 * major + minor < max(built_for) // 10 * 10 + 10:
        return (
            f"The {name} is sm_{major}{minor}, and torch {host.torch} is built for sm_{min(built_for)} to "
            f"sm_{max(built_for)}. Use another card, or install a torch that is built for this one."
        )
    advice = "See with nvidia-smi what else is using it"
    if re.search("compiler|gcc", words):  # there is none, or it failed for want of Python.h
        advice = "Install gcc and Python's headers, which Triton needs"
    return f"GPU {number} ({name}) cannot compute: {words.rstrip('.')}. {advice}."
