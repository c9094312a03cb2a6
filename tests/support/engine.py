"""Whether the tests use a Docker engine, and which images."""

import os
import re
import subprocess
from functools import cache
from pathlib import Path

import docker
import yaml

ROOT = Path(__file__).parents[2]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
KLAMM_IMAGE = "klamm:test"


@cache
def backend():
    """KLAMM_TEST_SERVERS=containers or =processes leaves no choice."""
    if chosen := os.environ.get("KLAMM_TEST_SERVERS"):
        return {"containers": "containers", "processes": "processes"}[chosen]
    try:
        docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return "processes"
    return "containers"


def interpolated(value, **variables):
    """A value of the Compose file, as Compose reads it."""
    known = os.environ | variables
    return re.sub(r"\$\{(\w+):-([^}]*)\}", lambda m: known.get(m[1]) or m[2], str(value))


def image(service):
    return interpolated(COMPOSE["services"][service]["image"])


def base_image():
    return interpolated(COMPOSE["services"]["deduper"]["build"]["args"]["PYTHON_IMAGE"])


@cache
def build_image():
    base = base_image()
    command = ["docker", "build", f"--build-arg=PYTHON_IMAGE={base}", f"--tag={KLAMM_IMAGE}", ROOT]
    subprocess.run(command, check=True)
    return KLAMM_IMAGE
