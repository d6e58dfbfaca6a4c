"""What one stage needs of whatever runs it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from prebake_airflow import settings

TOKEN_VARIABLES = ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")


@dataclass(frozen=True)
class Job:
    arguments: list[str]  # after `prebake`
    workspace: Path
    reads: list[Path] = field(default_factory=list)
    writes: list[Path] = field(default_factory=list)
    image: str = field(default_factory=lambda: settings.image("base"))
    online: bool = False  # has the network, and the Hub token
    device: str = "cpu"


def hub_access(job: Job) -> dict[str, str]:
    """The variables that grant a job the Hub, or deny it. Call this only while the task runs."""
    if not job.online:
        return {"HF_HUB_OFFLINE": "1"}
    try:
        token = Connection.get(settings.hub_connection_id()).password
    except AirflowNotFoundException:
        token = None
    token = token or next(filter(None, map(os.environ.get, TOKEN_VARIABLES)), None)
    if not token:
        return {}
    mask_secret(token)
    return {"HF_TOKEN": token}
