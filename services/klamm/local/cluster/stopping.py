"""Stops a local cluster's processes, whether or not its supervisor is still there."""

import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from klamm.executor.drivers.process.keeper import PID_NAME
from klamm.executor.drivers.process.keeper.journal import JOURNAL_NAME
from klamm.executor.drivers.process.keeper.recovery import kill_leftovers
from klamm.identity import works_elsewhere
from klamm.local.cluster.folder import Folder, ProcessRecord

_ATTEMPTS_GRACE_S = 40
_GRACE_S = 20
_POLL_S = 0.02


def stop_children(folder: Folder, should_kill: Callable[[], bool] = lambda: False) -> None:
    """Executors go first, to report their attempts, and the servers last."""
    state = folder.read_state()

    def named(*names: str) -> list[ProcessRecord]:
        return [process for process in state.processes if process.name in names]

    _stop(named("executor"), _ATTEMPTS_GRACE_S, should_kill)
    stop_keepers(folder)
    servers = named("kafka", "redis")
    _stop([p for p in state.processes if p not in servers], _GRACE_S, should_kill)
    _stop(servers, _GRACE_S)
    state.is_ready, state.processes = False, []
    folder.save(state)


def stop_supervisor(supervisor: ProcessRecord) -> None:
    _stop([supervisor], _ATTEMPTS_GRACE_S + 4 * _GRACE_S)


def stop_keepers(folder: Folder) -> None:
    """Stops the keepers that killed executors left behind, and their attempts."""
    keepers = []
    for path in folder.executors.glob(f"*/{PID_NAME}"):
        with suppress(OSError, ValueError):
            pid, identity = path.read_text().split()
            keeper = ProcessRecord("keeper", int(pid), identity)
            if keeper.is_alive and works_elsewhere(keeper.pid, path):
                # Its folder was copied. The attempts in the journal are not ours to kill.
                path.with_name(JOURNAL_NAME).unlink(missing_ok=True)
            else:
                keepers.append(keeper)
    # A keeper kills its attempts at the second SIGTERM. SIGKILL would leave them behind.
    _stop(keepers, 1, last_resort=signal.SIGTERM)
    for home in folder.executors.glob("*"):
        kill_leftovers(home)


def _stop(
    processes: list[ProcessRecord],
    grace_s: float,
    should_kill: Callable[[], bool] = lambda: False,
    last_resort: int = signal.SIGKILL,
) -> None:
    _signal(processes, signal.SIGTERM)
    _signal(processes, signal.SIGCONT)
    _wait(processes, grace_s, should_kill)
    _signal(processes, last_resort)
    _wait(processes, _GRACE_S, lambda: False)


def _signal(processes: Iterable[ProcessRecord], number: int) -> None:
    for process in processes:
        if process.is_alive:
            with suppress(ProcessLookupError):
                os.kill(process.pid, number)


def _wait(processes: list[ProcessRecord], seconds: float, should_kill: Callable[[], bool]) -> None:
    deadline = time.monotonic() + seconds
    while any(p.is_alive for p in processes) and time.monotonic() < deadline and not should_kill():
        time.sleep(_POLL_S)
