"""One attempt: a process group, from its launch until nothing of it is left."""

import os
import select
import signal
import threading
from contextlib import suppress
from pathlib import Path
from resource import struct_rusage
from typing import Any, NamedTuple

from klamm.executor.drivers.common.causes import HEAD_START_S, out_of_memory, stalled, timed_out
from klamm.executor.drivers.common.output import Output
from klamm.executor.drivers.common.results import ResultError
from klamm.executor.drivers.process.keeper import orphans, scratch
from klamm.executor.drivers.process.keeper.cgroups import AttemptCgroups
from klamm.executor.drivers.process.keeper.meter import Meter
from klamm.executor.drivers.process.keeper.outbox import Outbox
from klamm.executor.drivers.process.keeper.processes import ProcessTree, is_shell_without_trap
from klamm.executor.drivers.process.keeper.request import LaunchRequest
from klamm.executor.drivers.process.keeper.spares import Spares, Stamp, stamp_of
from klamm.executor.drivers.process.keeper.spawning import CannotStartError, make_scratch, spawn
from klamm.model.node_faults import CUT_OFF

_UNKILLABLE_AFTER_S = 10
_SHORT_S = 0.1
_READ_BYTES = 64 * 1024
_LAST_READS = 32


class Ending(NamedTuple):
    state: str
    message: str = ""
    cause: str | None = None


class Attempt:
    def __init__(
        self, name: str, request: LaunchRequest, output: Output, spares: Spares, now: float
    ) -> None:
        self.name = name
        self.output = output
        self.launched_at = now
        self.active_at = now
        """When it was last seen to have output or progress."""
        self.pipes: dict[int, str] = {}
        """The stream that each open descriptor carries."""
        self.status: int | None = None
        """The exit status of the process group's leader, once it has exited."""
        uid = request.user[0] if request.user else None
        self.outbox = Outbox(*request.outbox, uid, request.secret_values)
        self._request = request
        self._stop_reason: Ending | None = None
        """What to report, once the keeper has begun to stop it."""
        self._kill_at: float | None = None
        self._terminated: set[int] = set()
        self._heir: int | None = None
        """The command that the shell was running when it was stopped."""
        self._heirs_status = 0
        self._scratch = scratch.folder_of(name) if request.scratch else None
        self._spares = spares
        self._stamp: Stamp | None = None
        """Of a scratch folder that a later attempt could use."""
        self.mark = orphans.mark_for(name)
        self._cgroups = AttemptCgroups(request.groups)
        self.meter = Meter(self._cgroups, now)
        try:
            if self._scratch:
                self._make_scratch(self._scratch)
            self.pid = spawn(self.mark, request, self._scratch, self._cgroups, self.pipes)
        except CannotStartError:
            self.clean_up(now)
            raise
        request.files.clear()

    def _make_scratch(self, folder: str) -> None:
        # Files are written only to a folder that nobody else has had, and users share none.
        may_share = not (self._request.files or self._request.user)
        if not (may_share and self._spares.move_one_to(folder)):
            make_scratch(Path(folder), self._request)
        self._stamp = stamp_of(folder) if may_share else None

    def next_deadline(self) -> float | None:
        if self._kill_at is None and self._request.timeout_s is not None:
            return self.launched_at + self._request.timeout_s
        return self._kill_at

    def stop(self, reason: Ending, now: float) -> None:
        if self._kill_at is not None or self.status is not None:
            return
        self._stop_reason, self._kill_at = reason, now + self._request.grace_s
        if self._request.is_shell and is_shell_without_trap(self.pid):
            self._heir = next(reversed(ProcessTree().children(self.pid)), None)
        # The shell dies first, so that it starts nothing more and leaves its command to the
        # keeper. Were both signalled at once, it could still take the command's status with it.
        _terminate(self.pid if self._heir else -self.pid)

    def read_output(self, pipe: int, now: float) -> bytes | None:
        """Returns no bytes at the pipe's end, and None if it is only empty for now."""
        try:
            data = os.read(pipe, _READ_BYTES)
        except BlockingIOError:
            return None
        if data:
            self.active_at = now
            self.output.add(self.pipes[pipe], data)
        return data

    def close_output(self, now: float) -> None:
        for pipe in self.pipes:
            for _ in range(_LAST_READS):
                if not self.read_output(pipe, now):
                    break
        self.output.close()

    def read_progress(self, now: float) -> None:
        if self.outbox.read_progress():
            self.active_at = now

    def check_activity(self, now: float) -> float | None:
        """Stops the attempt if it has stalled, or returns when it will have."""
        stall_s = self._request.stall_s
        if stall_s is None or self._kill_at is not None:
            return None
        if now >= self.active_at + stall_s:
            self.read_progress(now)
            # Output waits in the pipes while the terminal of `klamm run` is not being read.
            if self._has_unread_output():
                self.active_at = now
        if now < self.active_at + stall_s:
            return self.active_at + stall_s
        self.stop(Ending("failed", stalled(stall_s), "stall"), now)
        return None

    def check_contact(self, renewed_at: float, now: float) -> float | None:
        """Stops the attempt if its node has been cut off too long, or returns when that will be."""
        cut_off_at = self._request.disconnect_deadline(renewed_at)
        if cut_off_at is None or self._kill_at is not None:
            return None
        if now < cut_off_at:
            return cut_off_at
        self.stop(Ending("lost", CUT_OFF), now)
        self._kill_at = cut_off_at + max(0, self._request.grace_s - HEAD_START_S)
        return None

    def kill(self, now: float) -> None:
        self.stop(Ending("stopped"), now)
        self._kill_at = min(now, self._kill_at or now)

    def reaped(self, pid: int, status: int, usage: struct_rusage, now: float) -> None:
        """Takes the end of the leader, or of an orphan."""
        self.meter.reaped(usage)
        if pid == self._heir:
            self._heirs_status = status
        elif pid == self.pid:
            self.status = status
            # What outlives a leader that ended by itself gets no grace, as in a container.
            self._kill_at = self._kill_at or now
            if self._heir:
                _terminate(-self.pid)

    def enforce(self, orphan_pids: list[int], now: float) -> bool:
        """Acts on the attempt's deadlines. Returns whether all of its processes are gone."""
        if (deadline := self.next_deadline()) is None or now < deadline:
            if self._kill_at is not None:
                self._terminate_orphans(orphan_pids)
            return (
                self.status is not None
                and not orphan_pids
                and not orphans.send_signal(-self.pid, 0)
            )
        if self._kill_at is None:
            self.stop(Ending("failed", timed_out(self._request.timeout_s or 0), "timeout"), now)
            return False
        alive = [orphans.send_signal(pid, signal.SIGKILL) for pid in (-self.pid, *orphan_pids)]
        return self.status is not None and (not any(alive) or now > deadline + _UNKILLABLE_AFTER_S)

    def _terminate_orphans(self, orphan_pids: list[int]) -> None:
        """Processes that left the group missed its SIGTERM, so each gets its own."""
        for pid in set(orphan_pids) - self._terminated:
            self._terminated.add(pid)
            with suppress(ProcessLookupError):
                if os.getpgid(pid) != self.pid:
                    orphans.send_signal(pid, signal.SIGTERM)

    def outcome(self) -> tuple[Ending, int, dict[str, Any]]:
        """Returns how it ended, the exit code as a shell would give it, and the other details."""
        # A command that exits with 0 leaves the shell's status, since the rest did not run.
        status = self._heirs_status or self.status or 0
        is_out_of_memory = bool(status) and self._cgroups.ran_out_of_memory()
        cpu_s, peak_bytes = self.meter.total(ran_out_of_memory=is_out_of_memory)
        details: dict[str, Any] = {"usage": [cpu_s, peak_bytes]}
        if self._stop_reason:
            ending = self._stop_reason
        elif is_out_of_memory:
            message = out_of_memory(self._cgroups.memory_limit(), peak_bytes)
            ending = Ending("failed", message, "out_of_memory")
        elif status < 0:
            ending = Ending("failed", f"it was killed by signal {_signal_name(-status)}")
        elif status:
            ending = Ending("failed")
        else:
            try:
                details["result"] = self.outbox.result()
                ending = Ending("succeeded")
            except ResultError as error:
                ending = Ending("failed", str(error))
        if ending.cause:
            details["cause"] = ending.cause
        return ending, 128 - status if status < 0 else status, details

    def clean_up(self, now: float, *, may_have_survivors: bool = False) -> None:
        self._cgroups.remove()
        for pipe in self.pipes:
            os.close(pipe)
        # A longer one gains nothing, and may have lent its folder to a container or a daemon.
        is_short = now < self.launched_at + _SHORT_S
        stamp = self._stamp if is_short and not may_have_survivors else None
        if self._scratch and stamp and self._spares.keep(self._scratch, stamp, now):
            return
        self.outbox.remove()
        if self._scratch and not scratch.remove_if_empty(self._scratch):
            # It may be huge, and other attempts' deadlines cannot wait for it.
            threading.Thread(target=scratch.remove, args=(Path(self._scratch),)).start()

    def _has_unread_output(self) -> bool:
        pipes = select.poll()
        for pipe in self.pipes:
            pipes.register(pipe, select.POLLIN)
        return any(events & select.POLLIN for _, events in pipes.poll(0))


def _terminate(pid: int) -> None:
    orphans.send_signal(pid, signal.SIGTERM)
    # A stopped process would never see it.
    orphans.send_signal(pid, signal.SIGCONT)


def _signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return str(number)
