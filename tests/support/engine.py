"""A real Docker engine, and the project's images built on a base that needs no registry."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pytest

from support.project import ROOT, wait_for

BASE = "prebake-test-os"
IMAGE = "prebake-test-{family}"
BUILD_SETTINGS = [f"PREBAKE_IMAGE={IMAGE}", f"BUILD_ARGS=--network host --build-arg BASE={BASE}"]
# These leave the machine's own network alone.
ISOLATED = ["--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none"]


def docker(*arguments, **options):
    return subprocess.check_output(["docker", *map(str, arguments)], text=True, **options).strip()


def succeeds(*arguments):
    return subprocess.run(["docker", *arguments], capture_output=True).returncode == 0


class Engine:
    """Always one of our own, because the tests restart it and give it stand-in GPUs."""

    def __init__(self, folder, gpus):
        self.folder, self.address = folder, f"unix://{folder}/socket"
        self.programs = folder / "bin"
        self.programs.mkdir(exist_ok=True)
        # With NVIDIA's hook on its path, the engine takes device requests. This one hands over no device.
        stand_ins = {"nvidia-container-runtime-hook": "cat >/dev/null", "nvidia-smi": f"seq 0 {gpus - 1}"}
        for name, script in stand_ins.items() if gpus else []:
            (self.programs / name).write_text(f"#!/bin/sh\n{script}\n")
            (self.programs / name).chmod(0o755)

    def start(self):
        folder = self.folder
        places = [f"--data-root={folder}/data", f"--exec-root={folder}/exec", f"--pidfile={folder}/pid"]
        environment = os.environ | {"PATH": f"{self.programs}:{os.environ['PATH']}"}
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


@contextmanager
def running_engine(gpus, keep_in=None):
    if not (shutil.which("dockerd") and os.geteuid() == 0):
        pytest.skip("needs dockerd and root")
    with nullcontext(keep_in) if keep_in else tempfile.TemporaryDirectory(prefix="engine") as folder:
        Path(folder).mkdir(exist_ok=True)
        engine = Engine(Path(folder), gpus)
        engine.start()
        try:
            yield engine
        finally:
            engine.stop()


@pytest.fixture(scope="session")
def engine():
    """An engine with two stand-in GPUs. Name a folder in $TEST_ENGINE to keep its images for the next time."""
    with running_engine(2, os.environ.get("TEST_ENGINE")) as engine, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", engine.address)
        if not succeeds("image", "inspect", BASE):
            _import_base()
        build_images("base")
        yield engine


def build_images(*families):
    subprocess.run(["make", "images", f"FAMILIES={' '.join(families)}", *BUILD_SETTINGS], cwd=ROOT, check=True)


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
