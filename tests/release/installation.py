"""Installs the release from the repository's history, with the libraries that it was locked to."""

import fcntl
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

COMMIT = "bbdea574c39b84eef6b60003beb219c87117d8b3"
ROOT = Path(__file__).parents[2]
RECORDING = ROOT / "tests" / "unit" / "stored" / COMMIT[:7]


@dataclass(frozen=True)
class Release:
    source: Path
    venv: Path

    @property
    def program(self):
        """Its `klamm` command."""
        return [str(self.venv / "bin" / "klamm")]

    @property
    def interpreter(self):
        return str(self.venv / "bin" / "python")

    def python(self, *arguments):
        """Runs its interpreter where `tests` can be imported, and returns what that prints."""
        return _run(self.interpreter, *arguments)


def install_release(commit=COMMIT):
    """The first call fills the user's cache, and later ones find it there."""
    folder = user_cache_path("klamm") / f"release-{commit[:12]}-{sys.implementation.cache_tag}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    release, finished = Release(folder / "source", folder / "venv"), folder / "finished"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)
            _extract(commit, release.source)
            _install(release)
            finished.touch()
    _check_imports(release)
    return release


def _extract(commit, source):
    found = subprocess.run(["git", "cat-file", "-e", commit], cwd=ROOT, capture_output=True)
    assert found.returncode == 0, (
        f"the released commit {commit} is not in this repository's history; "
        "use a full clone, or run `git fetch --unshallow`"
    )
    source.mkdir(parents=True)
    archive = source.with_suffix(".tar")
    _run("git", "archive", "--output", archive, commit)
    _run("tar", "--extract", "--file", archive, "--directory", source)
    archive.unlink()


def _install(release):
    _run(sys.executable, "-m", "venv", "--without-pip", release.venv)
    pip = [sys.executable, "-m", "pip", "--python", release.interpreter]
    pins = ["--constraint", release.source / "requirements.lock"]
    _run(*pip, "install", "--quiet", *pins, release.source)


def _check_imports(release):
    """With PYTHONPATH set, the tests could compare the working tree with itself."""
    for package in ("klamm", "klamm_schemas"):
        found = release.python("-c", f"import {package}; print({package}.__file__)").strip()
        assert Path(found).is_relative_to(release.venv), f"the release imports {found}"


def _run(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
