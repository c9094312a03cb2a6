import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import klamm


class Shell:
    """Runs blocks of commands as a reader would, with the environment activated."""

    def __init__(self, folder):
        self.folder = folder
        self.cluster = folder / "cluster"
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        # Each block has a shell of its own, so an `export` would not reach the next.
        self._env = os.environ | {"PATH": path, "KLAMM_DIR": str(self.cluster)}

    def run(self, commands):
        """Returns what a terminal would show."""
        done = subprocess.run(
            ["bash", "-euc", commands],
            cwd=self.folder,
            env=self._env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, commands + done.stdout
        return done.stdout


@pytest.fixture
def shell(tmp_path):
    """In an empty folder outside the checkout."""
    made = Shell(tmp_path)
    yield made
    klamm("down", "--dir", made.cluster)
