"""Which Klamm is measured: the working tree, or a commit from its history."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from klamm.errors import BadInputError
from tests.release.installation import ROOT, install_release


class Version(NamedTuple):
    name: str
    python: str
    source: Path
    """The instant executor uses Klamm's insides, so each version runs its own."""

    @property
    def klamm(self) -> list[str]:
        return [self.python, "-m", "klamm"]


WORKING_TREE = Version("klamm", sys.executable, ROOT)


def install(commit: str) -> Version:
    """With the libraries that it was locked to."""
    command = ["git", "rev-parse", "--verify", "--quiet", "--end-of-options", commit + "^{commit}"]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    if not found:
        raise BadInputError(f"--against: the git history has no commit {commit}")
    installed = install_release(found)
    return Version(found[:7], installed.interpreter, installed.source)
