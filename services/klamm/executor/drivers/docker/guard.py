"""Enforces `stop_after_disconnect` on containers. It is a process, so that it works with the
executor frozen or dead.

The executor keeps the time of its last renewal in a file, with the pid of the guard in charge. A
guard exits when another takes over, or when its executor has gone and nothing is left to guard.
"""

import math
import os
import signal
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from klamm.executor.drivers.common.causes import HEAD_START_S
from klamm.executor.drivers.common.python import python_environment
from klamm.executor.drivers.docker.engine import Engine, OutageError, RefusedError
from klamm.service.wall_clock import steady_s

_FILE = "guard"
_SLOT = struct.Struct("d")
_RENEWED_AT, _GUARD_PID = 0, _SLOT.size
_TICK_S = 0.05
_LIST_EVERY_S = 0.5


class Guard:
    """The executor's handle on the guard process."""

    def __init__(self, home: Path, owner: str) -> None:
        self._path, self._owner = home.absolute() / _FILE, owner
        # Written in place, so that a full disk stops no renewal.
        self._file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        os.ftruncate(self._file, 2 * _SLOT.size)
        self._process: subprocess.Popen[bytes] | None = None
        self.renewed_at = -math.inf

    def renew(self, at_s: float) -> None:
        if at_s > self.renewed_at:
            self.renewed_at = at_s
            with suppress(OSError):
                os.pwrite(self._file, _SLOT.pack(at_s), _RENEWED_AT)
        if self._process:
            self.ensure_running()

    def ensure_running(self) -> None:
        """Starts the process, unless it is running."""
        if self._process is None or self._process.poll() is not None:
            # The current context is kept below the home folder.
            docker = {n: v for n, v in os.environ.items() if n.startswith("DOCKER_") or n == "HOME"}
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, self._path, self._owner, str(os.getpid())],
                env=python_environment() | docker,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )


def _watch(file: int, engine: Engine, owner: str, executor: int) -> None:
    def read(slot: int) -> float:
        return float(_SLOT.unpack(os.pread(file, _SLOT.size, slot))[0])

    os.pwrite(file, _SLOT.pack(os.getpid()), _GUARD_PID)
    cut_off_times: dict[str, float] = {}
    guarded, listed_at = [], -math.inf
    while read(_GUARD_PID) == os.getpid():
        with suppress(OutageError, RefusedError):
            if steady_s() > listed_at + _LIST_EVERY_S:
                is_alone = os.getppid() != executor
                running = engine.list_attempts(owner, running=True)
                guarded = [(container, info) for container, info in running if info.disconnect_s]
                cut_off_times = {c: cut_off_times[c] for c, _ in guarded if c in cut_off_times}
                listed_at = steady_s()
                if is_alone and not guarded:
                    return
            for container, info in guarded:
                cut_off_at = read(_RENEWED_AT) + (info.disconnect_s or 0)
                if container not in cut_off_times and steady_s() >= cut_off_at:
                    engine.record_stop_reason(info, "cut-off")
                    engine.send(container, signal.SIGTERM)
                    cut_off_times[container] = cut_off_at
                if (
                    steady_s()
                    >= cut_off_times.get(container, math.inf) + info.grace_s - HEAD_START_S
                ):
                    engine.send(container, signal.SIGKILL)
        time.sleep(_TICK_S)


def main() -> None:
    _watch(os.open(sys.argv[1], os.O_RDWR), Engine(), sys.argv[2], int(sys.argv[3]))


if __name__ == "__main__":
    main()
