"""The Docker runner: a job in a container, which the task's own DockerOperator starts and follows."""

import os
import re
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any

from airflow.providers.docker.exceptions import DockerContainerFailedException
from airflow.providers.docker.operators.docker import DockerOperator
from airflow.sdk import Context
from docker.errors import APIError, NotFound

from prebake.errors import TerminalError
from prebake.stages import gpus
from prebake.store.digests import digest_of_values
from prebake_airflow import settings
from prebake_airflow.runners import container
from prebake_airflow.runners.job import Exit, Job, Runner

TASK_LABEL = "prebake.task"


class DockerRunner(Runner):
    def __init__(self, operator: DockerOperator, context: Context, labels: dict[str, str], log: Any) -> None:
        self._log = log  # for what the container prints
        self._operator, self._context, self._labels = operator, context, dict(labels)

    def run(self, job: Job) -> Exit:
        self._configure(job)
        self.require_image(job.image)
        log = self._operator.log
        if removed := self._remove_containers():
            log.warning("Removed %d container(s) that an earlier attempt left", removed)
        if job.device != "cpu":
            if ended := self._attempt_on_gpu(job):
                return ended
            if job.device == "cuda":
                raise TerminalError(
                    "The recipe says `device: cuda`, but this Docker engine offers no GPU. "
                    "Install NVIDIA's container toolkit on a host that has one, or set `device: auto`."
                )
            log.info("This Docker engine offers no GPU, so the shard runs on the CPU")
        return self._attempt(job, gpu=None)

    def stop(self) -> None:
        if started := self._operator.container:
            # Airflow kills the task itself after 5 s, and the container would outlive it.
            with suppress(NotFound):
                self._operator.cli.stop(started["Id"], timeout=3)
            self._remove_containers()

    def require_image(self, image: str) -> None:
        # A name with no owner has no registry to be pulled from.
        if "/" not in image and not self._operator.cli.images(name=image):
            raise TerminalError(f"The Docker engine has no image {image}. Build it with `make images`.")

    def _configure(self, job: Job) -> None:
        operator, task = self._operator, self._context["ti"]
        # The same for every attempt, which is how a retry finds what a killed one left.
        identity = digest_of_values(str(job.workspace), task.dag_id, task.run_id, task.task_id, task.map_index)
        self._labels |= {TASK_LABEL: identity, "prebake.stack": os.environ.get("_PREBAKE_STACK", "")}  # `make down`
        operator.labels = self._labels
        operator.image = job.image
        operator.command = job.arguments
        operator.mounts = container.mounts(job)
        operator.user = container.calling_user()
        # A corpus may be readable by a group alone, and DockerOperator has no argument for groups.
        operator.cli.create_host_config = partial(operator.cli.create_host_config, group_add=os.getgroups())
        operator.network_mode = settings.network() if job.online else "none"

    def _attempt_on_gpu(self, job: Job) -> Exit | None:
        offered, log = gpus.host_gpus(), self._operator.log
        if offered == []:
            return None
        leases = container.GpuLeases(self._operator.cli)
        # Where nothing lists the GPUs, the engine may still have one.
        for gpu in filter(leases.is_free, gpus.in_turn(offered or ["0"], log)):
            log.info("Taking GPU %s", gpu)
            try:
                return self._attempt(job, gpu)
            except APIError as error:
                if container.means_no_gpu(error):
                    break
                if error.status_code != HTTPStatus.CONFLICT:  # another shard was quicker
                    raise
        return None

    def _attempt(self, job: Job, gpu: str | None) -> Exit:
        self._operator._private_environment = container.environment(job, gpu)
        self._operator.container_name = gpus.lease_name(gpu) if gpu else None
        self._operator.device_requests = [container.device_request(gpu)] if gpu else None
        own_log, self._operator._log = self._operator.log, self._log
        try:
            return Exit(0, list(DockerOperator.execute(self._operator, self._context) or []))
        except DockerContainerFailedException as error:
            status = re.search(r"'StatusCode': (\d+)", str(error))
            return Exit(int(status[1]) if status else 1, list(map(str, error.logs or [])))
        finally:
            self._operator._log = own_log
            self._remove_containers()

    def _remove_containers(self) -> int:
        engine = self._operator.cli
        found = engine.containers(all=True, filters={"label": f"{TASK_LABEL}={self._labels[TASK_LABEL]}"})
        for each in found:
            with suppress(NotFound):
                engine.remove_container(each["Id"], force=True)
        return len(found)
