"""The operator that every stage shares: it runs a job, and turns its exit status into Airflow's terms."""

import os
import re
import subprocess
from contextlib import nullcontext, suppress
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

from airflow.providers.docker.exceptions import DockerContainerFailedException
from airflow.providers.docker.operators.docker import DockerOperator
from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException
from docker.errors import APIError, NotFound

from prebake.errors import TerminalError
from prebake.stages.outcome import read_outcome
from prebake.store.digests import digest_of_values
from prebake_airflow import container, gpus, settings
from prebake_airflow.job import Job
from prebake_airflow.process import follow_process, start_process

TASK_LABEL = "prebake.task"


class StageOperator(DockerOperator):
    # Everything is resolved as the task runs, and none of it is a template: paths are users' text.
    template_fields = ()
    template_ext = ()

    def __init__(self, *, recipe_file: str, terminal: int | None = None, **kwargs: Any) -> None:
        fixed: dict[str, Any] = {
            "image": "",
            "mount_tmp_dir": False,
            "xcom_all": True,
            "shm_size": container.SHARED_MEMORY_BYTES,
        }
        super().__init__(**(fixed | kwargs))
        self.recipe_file = recipe_file
        self.terminal = terminal
        self._process: subprocess.Popen[bytes] | None = None

    def recipe_path(self, context: Context) -> Path:
        return Path(self.recipe_file)

    def job(self, context: Context) -> Job:
        raise NotImplementedError

    def finish(self, result: dict[str, Any], context: Context) -> Any:
        """The task's XCom, from what the stage printed."""
        return result

    def execute(self, context: Context) -> Any:
        try:
            job = self.job(context)
            if settings.runner() == "docker":
                status, lines = self._run_container(job, context)
            else:
                status, lines = self._run_process(job)
            return self.finish(read_outcome(status, lines), context)
        except TerminalError as error:
            raise AirflowFailException(str(error)) from None  # which Airflow does not retry

    def on_kill(self) -> None:
        if self._process:
            self._process.terminate()
        elif self.container:
            # Airflow kills the task itself after 5 s, and the container would outlive it.
            with suppress(NotFound):
                self.cli.stop(self.container["Id"], timeout=3)
            self._remove_containers()

    def require_image(self, image: str) -> None:
        # A name with no owner has no registry to be pulled from.
        if settings.runner() == "docker" and "/" not in image and not self.cli.images(name=image):
            raise TerminalError(f"The Docker engine has no image {image}. Build it with `make images`.")

    def _run_process(self, job: Job) -> tuple[int, list[str]]:
        offered = None if job.device == "cpu" else gpus.host_gpus()
        with gpus.lease_for_process(offered, self.log) if offered else nullcontext() as gpu:
            self._process = start_process(job, self.terminal, "" if offered == [] else gpu)
            return follow_process(self._process, self.log)

    def _run_container(self, job: Job, context: Context) -> tuple[int, list[str]]:
        self._configure(job, context)
        self.require_image(self.image)
        if removed := self._remove_containers():
            self.log.warning("Removed %d container(s) that an earlier attempt left", removed)
        if job.device != "cpu":
            if outcome := self._attempt_on_gpu(context):
                return outcome
            if job.device == "cuda":
                raise TerminalError(
                    "The recipe says `device: cuda`, but this Docker engine offers no GPU. "
                    "Install NVIDIA's container toolkit on a host that has one, or set `device: auto`."
                )
            self.log.info("This Docker engine offers no GPU, so the shard runs on the CPU")
        self.container_name, self.device_requests = None, None
        return self._attempt(context)

    def _attempt_on_gpu(self, context: Context) -> tuple[int, list[str]] | None:
        offered = gpus.host_gpus()
        if offered == []:
            return None
        leases = gpus.ContainerLeases(self.cli)
        # Where nothing lists the GPUs, the engine may still have one.
        for gpu in filter(leases.is_free, gpus.in_turn(offered or ["0"], self.log)):
            self.container_name, self.device_requests = gpus.lease_name(gpu), [container.device_request(gpu)]
            self.log.info("Taking GPU %s", gpu)
            try:
                return self._attempt(context)
            except APIError as error:
                if container.means_no_gpu(error):
                    break
                if error.status_code != HTTPStatus.CONFLICT:  # another shard was quicker
                    raise
        return None

    def _configure(self, job: Job, context: Context) -> None:
        task = context["ti"]
        # The same for every attempt, which is how a retry finds what a killed one left.
        identity = digest_of_values(str(job.workspace), task.dag_id, task.run_id, task.task_id, task.map_index)
        self.labels = {
            TASK_LABEL: identity,
            "prebake.recipe": self.recipe_path(context).name,
            "prebake.stage": task.task_id,
            "prebake.stack": os.environ.get("_PREBAKE_STACK", ""),  # for `make down`
        }
        self.image = job.image
        self.command = job.arguments
        self.mounts = container.mounts(job)
        self.user = container.calling_user()
        # A corpus may be readable by a group alone, and DockerOperator has no argument for groups.
        self.cli.create_host_config = partial(self.cli.create_host_config, group_add=os.getgroups())
        self.network_mode = settings.network() if job.online else "none"
        self._private_environment = container.environment(job)

    def _attempt(self, context: Context) -> tuple[int, list[str]]:
        try:
            return 0, list(super().execute(context) or [])
        except DockerContainerFailedException as error:
            status = re.search(r"'StatusCode': (\d+)", str(error))
            return int(status[1]) if status else 1, list(map(str, error.logs or []))
        finally:
            self._remove_containers()

    def _remove_containers(self) -> int:
        assert isinstance(self.labels, dict)
        found = self.cli.containers(all=True, filters={"label": f"{TASK_LABEL}={self.labels[TASK_LABEL]}"})
        for each in found:
            with suppress(NotFound):
                self.cli.remove_container(each["Id"], force=True)
        return len(found)
