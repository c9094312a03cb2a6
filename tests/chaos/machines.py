"""An executor's own disk, clock and programs, which a fault can fill, set and remove."""

import os
import shlex
import subprocess
import sys
from contextlib import contextmanager, nullcontext, suppress
from itertools import count

from klamm.local.cluster.toolchain import from_conda

OWN_SHELL = "own-sh"
"""A program of which each machine has its own copy."""

# The keeper inherits no variables, so the executor is made to start it through the script too.
_START = "import sys, klamm.cli; sys.executable = sys.argv.pop(1); klamm.cli.main()"


def find_faketime():
    library = "lib/faketime/libfaketimeMT.so.1"
    return from_conda("faketime", ["libfaketime"], library, "try again", lambda _: nullcontext())


class Machine:
    def __init__(self, home, faketime):
        self.disk = home / "disk"
        self.disk.mkdir(parents=True)
        mount = ["mount", "-t", "tmpfs", "-o", "size=16m,nr_inodes=2000", "disk", self.disk]
        subprocess.run(mount, check=True)
        self._clock = home / "clock"
        self.set_clock(0)
        self._shell = home / "bin" / OWN_SHELL
        self._shell.parent.mkdir()
        self._shell.symlink_to("/bin/sh")
        python = home / "python"
        variables = {
            "PATH": f"{self._shell.parent}:{os.environ['PATH']}",
            "LD_PRELOAD": faketime,
            "FAKETIME_TIMESTAMP_FILE": self._clock,
            "FAKETIME_CACHE_DURATION": 1,
            "DONT_FAKE_MONOTONIC": 1,
        }
        settings = " ".join(f"{name}={shlex.quote(str(v))}" for name, v in variables.items())
        python.write_text(f'#!/bin/sh\n{settings} exec {shlex.quote(sys.executable)} "$@"\n')
        python.chmod(0o755)
        self.program = [str(python), "-c", _START, str(python)]

    def set_clock(self, ahead_s):
        fresh = self._clock.with_suffix(".new")
        fresh.write_text(f"{ahead_s:+d}\n")
        fresh.replace(self._clock)

    @contextmanager
    def disk_full(self):
        """Of blocks and of inodes, and kept so by calling what it yields."""
        names, made = (self.disk / f"filler-{n}" for n in count()), []

        def fill():
            with suppress(OSError):
                while True:
                    made.append(next(names))
                    made[-1].touch()
                    with suppress(OSError):
                        made[-1].write_bytes(bytes(os.statvfs(self.disk).f_bavail * 4096))

        try:
            yield fill
        finally:
            for path in made:
                path.unlink(missing_ok=True)

    @contextmanager
    def shell_missing(self):
        self._shell.unlink()
        try:
            yield
        finally:
            self._shell.symlink_to("/bin/sh")

    def keeper_home(self):
        return next(path for path in self.disk.iterdir() if path.is_dir())
