"""The example of a user's own kind, installed as a user would install it."""

import subprocess
import sys
from pathlib import Path

import yaml

from support.project import ROOT

EXAMPLE = ROOT / "examples" / "voice"


def install_example(folder, *flags):
    uv = Path(sys.executable).with_name("uv")
    command = [uv, "pip", "install", "--quiet", "--python", sys.executable, "--target", folder, *flags, EXAMPLE]
    subprocess.run(command, check=True)
    return folder


def use_example_recipe(project):
    """Its own recipe, publishing in the project."""
    recipe = yaml.safe_load((EXAMPLE / "recipe.yaml").read_text())
    sources = [{"path": (EXAMPLE / source["path"]).resolve()} for source in recipe["sources"]]
    return project.configure(**recipe | {"sources": sources, "publish": [{"path": "out"}]})
