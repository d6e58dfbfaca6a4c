"""What a stage's container is given: mounts, user, network and GPU."""

import os
from collections.abc import Iterator
from pathlib import Path

from docker.errors import APIError
from docker.types import DeviceRequest, Mount

from prebake.errors import TerminalError
from prebake.store import atomic
from prebake_airflow.job import Job, hub_access

SHARED_MEMORY_BYTES = 2 << 30  # Docker's default of 64 MB is too little for CUDA's libraries
GPU = DeviceRequest(count=1, capabilities=[["gpu"]])
_NETWORK_VARIABLES = ("HF_ENDPOINT", "HF_HUB_DISABLE_XET", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")


def mounts(job: Job) -> list[Mount]:
    """Each path appears where it is on the host, so that recipes and messages mean the same in both."""
    writable = [job.workspace, *job.writes]
    for folder in writable:
        try:
            atomic.make_folder(folder)  # or the engine would, as root
        except (PermissionError, FileExistsError, NotADirectoryError) as error:
            raise TerminalError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from None
    # A path that is not there is left out: the stage has the better message for it.
    readable = [each for path in job.reads if path.exists() for each in (path, *_link_targets(path))]
    read_only = dict.fromkeys(readable, True) | dict.fromkeys(writable, False)
    return [Mount(str(path), str(path.resolve()), "bind", read_only=flag) for path, flag in read_only.items()]


def _link_targets(folder: Path) -> Iterator[Path]:
    """Where the links at the top of a folder lead, as in `wavs -> /data/wavs` or a Hub cache's snapshot."""
    for entry in os.scandir(folder) if folder.is_dir() else []:
        if entry.is_symlink() and (target := Path(entry.path).resolve()).exists():
            holder = target if target.is_dir() else target.parent
            if not holder.is_relative_to(folder) and holder != holder.parent:
                yield holder


def environment(job: Job) -> dict[str, str]:
    """Kept out of Airflow's database and logs, because it holds the token."""
    inherited = {name: os.environ[name] for name in (*_NETWORK_VARIABLES, *_PROXY_VARIABLES) if name in os.environ}
    online = {
        "HOME": str(Path.home()),  # so that `~` in a recipe means what it does here; it is not mounted
        "HF_HOME": "/tmp/huggingface",
        "HF_HUB_CACHE": str(job.workspace / "downloads"),  # where a download outlives its container
    }
    return (online | inherited if job.online else {}) | hub_access(job)


def calling_user() -> str:
    return f"{os.getuid()}:{os.getgid()}"


def means_no_gpu(error: APIError) -> bool:
    """The engine has no GPU driver at all. A driver that fails is another matter, and is retried."""
    return any(text in str(error) for text in ("could not select device driver", "failed to discover GPU vendor"))
