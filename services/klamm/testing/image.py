"""Builds an image of the Klamm that is installed here, so that the tests meet the same version."""

import hashlib
import os
import shlex
import shutil
import sys
import tempfile
from importlib.metadata import requires, version
from pathlib import Path

import docker
from packaging.requirements import Requirement

import klamm
import klamm_schemas
from klamm.errors import KlammError

_PACKAGES = [Path(package.__path__[0]) for package in (klamm, klamm_schemas)]
_DOCKERFILE = """\
FROM {base}
RUN python -m venv /opt/klamm && /opt/klamm/bin/pip install --no-cache-dir {requirements}
COPY packages /opt/klamm/packages
RUN /opt/klamm/bin/python -m compileall -q /opt/klamm/packages
ENV PATH=/opt/klamm/bin:$PATH PYTHONPATH=/opt/klamm/packages HOME=/tmp
USER 10001
WORKDIR /tmp
"""


def installed_image() -> str:
    """Its tag. It is built once for each version. PYTHON_IMAGE names another base."""
    own_python = f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"
    base = os.environ.get("PYTHON_IMAGE") or own_python
    dockerfile = _DOCKERFILE.format(base=base, requirements=shlex.join(_requirements()))
    digest = hashlib.sha256(dockerfile.encode())
    for package in _PACKAGES:
        for path in sorted(package.rglob("*.py")):
            digest.update(path.read_bytes())
    tag, engine = f"klamm-testing:{digest.hexdigest()[:12]}", docker.from_env()
    if engine.images.list(name=tag):
        return tag
    with tempfile.TemporaryDirectory() as context:
        Path(context, "Dockerfile").write_text(dockerfile)
        for package in _PACKAGES:
            copy = Path(context, "packages", package.name)
            shutil.copytree(package, copy, ignore=shutil.ignore_patterns("__pycache__"))
        try:
            engine.images.build(path=context, tag=tag, forcerm=True)
        except docker.errors.DockerException as error:
            raise KlammError(
                f"cannot build an image of Klamm from {base}: {error}; name one with KLAMM_IMAGE"
            ) from None
    return tag


def _requirements() -> list[str]:
    """Each at the version that is installed here."""
    pinned = []
    for requirement in map(Requirement, requires("klamm") or ()):
        if requirement.marker is None:
            extras = "".join(f"[{extra}]" for extra in requirement.extras)
            pinned.append(f"{requirement.name}{extras}=={version(requirement.name)}")
    return pinned
