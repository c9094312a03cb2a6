"""The images of the Compose file."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
KLAMM_IMAGE = "klamm:test"


def interpolated(value, **variables):
    """A value of the Compose file, as Compose reads it."""
    known = os.environ | variables
    return re.sub(r"\$\{(\w+):-([^}]*)\}", lambda m: known.get(m[1]) or m[2], str(value))


def base_image():
    return interpolated(COMPOSE["services"]["deduper"]["build"]["args"]["PYTHON_IMAGE"])


@cache
def build_image():
    base = base_image()
    command = ["docker", "build", f"--build-arg=PYTHON_IMAGE={base}", f"--tag={KLAMM_IMAGE}", ROOT]
    subprocess.run(command, check=True)
    return KLAMM_IMAGE
