"""An image of Klamm for a node that can neither pull nor build one.

It has this interpreter and the checkout, with the user and the variables of the Dockerfile.
"""

import hashlib
import json
import re
import subprocess
import sys
import sysconfig
import tarfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from tests.kubelet.cluster import run
from tests.support.engine import ROOT

NAME = "klamm:tests"
_UNUSED = {"test", "site-packages", "idlelib", "ensurepip"}


def import_image(folder):
    layer, archive = folder / "layer.tar", folder / "image.tar"
    with tarfile.open(layer, "w", dereference=True) as tar:
        for path in sorted(_files()):
            tar.add(path, _in_image(path), filter=_for_anyone)
    addresses = ["KLAMM_HEALTH_ADDRESS=0.0.0.0:8471", "KLAMM_GATEWAY_ADDRESS=0.0.0.0:8470"]
    roots = [Path(sysconfig.get_path("purelib")).resolve(), ROOT / "services", ROOT / "schemas"]
    paths = ":".join(map(_in_image, roots))
    config = {
        "User": "10001",
        "WorkingDir": "/var/lib/klamm",
        "Env": [*addresses, "HOME=/var/lib/klamm", f"PYTHONPATH={paths}"],
        "Entrypoint": [str(Path(sys.executable).resolve()), "-m", "klamm"],
    }
    with layer.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{digest}"]}
    machine = {"os": "linux", "architecture": run("dpkg", "--print-architecture")}
    manifest = [{"Config": "config.json", "RepoTags": [NAME], "Layers": [layer.name]}]
    (folder / "config.json").write_text(json.dumps(machine | {"config": config, "rootfs": rootfs}))
    (folder / "manifest.json").write_text(json.dumps(manifest))
    run("tar", "-cf", archive, "manifest.json", "config.json", layer.name, cwd=folder)
    run("ctr", "images", "import", archive)
    layer.unlink()
    archive.unlink()
    return NAME


def _in_image(path):
    """The chart mounts a volume on /tmp, which would hide a checkout that is there."""
    is_ours = path.is_relative_to(ROOT) or path.is_relative_to(Path(sys.prefix).resolve())
    return f"/opt{path}" if is_ours else str(path)


def _files():
    standard = Path(sysconfig.get_path("stdlib"))
    folders = [ROOT / "services/klamm", ROOT / "schemas/klamm_schemas"]
    folders += (part for part in standard.iterdir() if part.name not in _UNUSED)
    found = {Path(sys.executable).resolve(), *folders, *_installed("klamm", set())}
    found |= {path for folder in folders for path in folder.rglob("*")}
    found = {path for path in found if path.is_file() and not re.search(r"\.a$|\.opt-", path.name)}
    linked = [Path(sys.executable).resolve(), *(path for path in found if path.suffix == ".so")]
    listing = subprocess.run(["ldd", *linked], capture_output=True, text=True).stdout
    return found | {Path(path) for path in re.findall(r"(/\S+) \(0x", listing) if ".." not in path}


def _installed(name, seen, extras=()):
    """The files of a package, and of all that it requires."""
    if (name, *extras) in seen:
        return
    seen.add((name, *extras))
    package = metadata.distribution(name)
    yield from (Path(file.locate()).resolve() for file in package.files)
    for needed in map(Requirement, package.requires or ()):
        if not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in ("", *extras)):
            yield from _installed(needed.name, seen, sorted(needed.extras))


def _for_anyone(entry):
    entry.mode = 0o755
    return entry
