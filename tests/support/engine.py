"""A real Docker engine, and the project's images built on a base that needs no registry."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from support.project import ROOT, wait_for

BASE = "prebake-test-os"
IMAGE = "prebake-test-{family}"
BUILD_SETTINGS = [f"PREBAKE_IMAGE={IMAGE}", f"BUILD_ARGS=--network host --build-arg BASE={BASE} --build-arg BYTECODE=0"]
# These leave the machine's own network alone.
ISOLATED = ["--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none"]


def docker(*arguments, **options):
    return subprocess.check_output(["docker", *map(str, arguments)], text=True, **options).strip()


def succeeds(*arguments):
    return subprocess.run(["docker", *arguments], capture_output=True).returncode == 0


class Engine:
    """Always one of our own, because the tests restart it and give it stand-in GPUs."""

    def __init__(self, folder):
        self.folder, self.address = folder, f"unix://{folder}/socket"
        self.programs = folder / "bin"
        self.programs.mkdir(parents=True, exist_ok=True)
        # With NVIDIA's hook on its path, the engine takes device requests. This one hands over no device.
        for name, script in {"nvidia-container-runtime-hook": "cat >/dev/null", "nvidia-smi": "seq 0 1"}.items():
            (self.programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (self.programs / name).chmod(0o755)
        self.builder, self.builds = ThreadPoolExecutor(1), {}

    def start(self, gpus=True):
        folder = self.folder
        places = [f"--data-root={folder}/data", f"--exec-root={folder}/exec", f"--pidfile={folder}/pid"]
        environment = os.environ | ({"PATH": f"{self.programs}:{os.environ['PATH']}"} if gpus else {})
        with open(folder / "log", "a") as log:
            command = ["dockerd", f"--host={self.address}", *places, *ISOLATED]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        wait_for(lambda: self.process.poll() is not None or succeeds("--host", self.address, "info"))
        assert self.process.poll() is None, (folder / "log").read_text()

    def stop(self):
        self.process.terminate()
        self.process.wait()
        # dockerd leaves this mounted once a container has used the host's network.
        subprocess.run(["umount", self.folder / "exec/netns/default"], capture_output=True)

    def build(self, family):
        """Once, in the background, and after those that were asked for earlier."""
        if family not in self.builds:
            command = ["make", "images", f"FAMILIES={family}", *BUILD_SETTINGS]
            options = {"cwd": ROOT, "env": os.environ.copy(), "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            self.builds[family] = self.builder.submit(subprocess.run, command, text=True, **options)
        return self.builds[family]

    def wait_for_images(self, *families):
        for family in families:
            built = self.build(family).result()
            assert built.returncode == 0, built.stdout


class StartedStage(NamedTuple):
    task: str
    image: str
    network: str


@contextmanager
def started_stages():
    """Yield a list that, after the block, has the stages whose containers started in it."""
    command = ["docker", "events", f"--since={time.time()}", "--filter=event=start", "--filter=event=connect"]
    with subprocess.Popen([*command, "--format={{json .Actor}}"], stdout=subprocess.PIPE) as watcher:
        try:
            yield (stages := [])
        finally:
            watcher.terminate()
        events = [(actor["ID"], actor["Attributes"]) for actor in map(json.loads, watcher.stdout)]
    networks = {about["container"]: about["name"] for _, about in events if "container" in about}
    for container, about in events:
        if "prebake.stage" in about:
            stages.append(StartedStage(about["prebake.stage"], about["image"], networks[container]))


def families_of(item):
    return [family for mark in item.iter_markers("images") for family in mark.args]


@pytest.fixture(scope="session")
def engine(request):
    """It has two stand-in GPUs. Name a folder in $TEST_ENGINE to keep its images for the next time."""
    if not (shutil.which("dockerd") and os.geteuid() == 0):
        pytest.skip("needs dockerd and root")
    with ExitStack() as stack:
        folder = os.environ.get("TEST_ENGINE") or stack.enter_context(tempfile.TemporaryDirectory(prefix="engine"))
        engine = Engine(Path(folder))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("DOCKER_HOST", engine.address)
        stack.callback(engine.builder.shutdown, cancel_futures=True)
        engine.start()
        stack.callback(engine.stop)
        if not succeeds("image", "inspect", BASE):
            _import_base()
        # A test mostly waits, so the images of later ones are built meanwhile.
        for family in ["base", *(family for item in request.session.items for family in families_of(item))]:
            engine.build(family)
        engine.wait_for_images("base")
        yield engine


@pytest.fixture(autouse=True)
def _marked_images(request):
    if families := families_of(request.node):
        request.getfixturevalue("engine").wait_for_images(*families)


@pytest.fixture
def engine_with_no_gpu(engine):
    wait(engine.builds.values())
    engine.stop()
    engine.start(gpus=False)
    yield engine
    engine.stop()
    engine.start()


def _import_base():
    """Debian, trusting the certificates that this machine trusts, with the wheels that pip finds here, and with
    the stand-in features, so that every image that is built on it has them."""
    if not (shutil.which("debootstrap") and os.geteuid() == 0):
        pytest.skip("needs debootstrap and root")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root")
        packages = "--include=python3,python3-venv,ca-certificates"
        subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", root], check=True)
        shutil.rmtree(root / "var/cache/apt/archives")
        shutil.copy(os.environ.get("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt"), root / "etc/host.crt")
        shutil.copytree(ROOT / "tests" / "plugin", root / "opt/plugin")
        variables = ["SSL_CERT_FILE=/etc/host.crt", "PIP_CERT=/etc/host.crt", "PYTHONPATH=/opt/plugin"]
        if Path(wheels := os.environ.get("PIP_FIND_LINKS") or "/nowhere").is_dir():
            shutil.copytree(wheels, root / "wheels")
            variables.append("UV_FIND_LINKS=/wheels")
        subprocess.run(["tar", "-C", root, "-cf", f"{folder}/root.tar", "."], check=True)
        docker("import", "--change", f"ENV {' '.join(variables)}", f"{folder}/root.tar", BASE)
