"""A real Docker engine, and the project's images built on a base that needs no registry."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.project import ROOT, wait_for

BASE = "prebake-test-os"
BUILT = "prebake-test-built-{family}"
IMAGE = "prebake-test-{family}"  # the built image, plus the stand-in feature
# These leave the machine's own network alone.
ISOLATED = ["--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none"]


def docker(*arguments, **options):
    return subprocess.check_output(["docker", *map(str, arguments)], text=True, **options).strip()


def succeeds(*arguments):
    return subprocess.run(["docker", *arguments], capture_output=True).returncode == 0


@contextmanager
def running_engine():
    """The engine that already answers, or else one of our own."""
    if shutil.which("docker") and succeeds("info"):
        yield
        return
    if not (shutil.which("dockerd") and os.geteuid() == 0):
        pytest.skip("needs a Docker engine, or dockerd and root")
    with tempfile.TemporaryDirectory(prefix="engine") as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", f"unix://{folder}/socket")
        places = [f"--data-root={folder}/data", f"--exec-root={folder}/exec", f"--pidfile={folder}/pid"]
        with open(f"{folder}/log", "w") as log:
            command = ["dockerd", f"--host=unix://{folder}/socket", *places, *ISOLATED]
            engine = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_for(lambda: engine.poll() is not None or succeeds("info"))
            assert engine.poll() is None, Path(folder, "log").read_text()
            yield
        finally:
            engine.terminate()
            engine.wait()
            # dockerd leaves this mounted once a container has used the host's network.
            subprocess.run(["umount", f"{folder}/exec/netns/default"], capture_output=True)


def build_images(*families):
    if not succeeds("image", "inspect", BASE):
        _import_base()
    settings = [f"FAMILIES={' '.join(families)}", f"PREBAKE_IMAGE={BUILT}"]
    subprocess.run(
        ["make", "images", *settings, f"BUILD_ARGS=--network host --build-arg BASE={BASE}"], cwd=ROOT, check=True
    )
    for family in families:
        steps = f"FROM {BUILT.format(family=family)}\nCOPY . /opt/plugin\nENV PYTHONPATH=/opt/plugin\n"
        docker("build", "--tag", IMAGE.format(family=family), "--file", "-", ROOT / "tests" / "plugin", input=steps)


def _import_base():
    """Debian, trusting the certificates that this machine trusts, and with the wheels that pip finds here."""
    if not (shutil.which("debootstrap") and os.geteuid() == 0):
        pytest.skip("needs debootstrap and root")
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "root")
        packages = "--include=python3,python3-venv,ca-certificates"
        subprocess.run(["debootstrap", "--variant=minbase", packages, "bookworm", root], check=True)
        shutil.rmtree(root / "var/cache/apt/archives")
        shutil.copy(os.environ.get("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt"), root / "etc/host.crt")
        variables = ["SSL_CERT_FILE=/etc/host.crt", "PIP_CERT=/etc/host.crt"]
        if Path(wheels := os.environ.get("PIP_FIND_LINKS") or "/nowhere").is_dir():
            shutil.copytree(wheels, root / "wheels")
            variables.append("UV_FIND_LINKS=/wheels")
        subprocess.run(["tar", "-C", root, "-cf", f"{folder}/root.tar", "."], check=True)
        docker("import", "--change", f"ENV {' '.join(variables)}", f"{folder}/root.tar", BASE)
