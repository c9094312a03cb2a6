"""One attempt: a process group, from its launch until nothing of it is left."""

import errno
import math
import os
import signal
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from klamm.executor.drivers.common.causes import HEAD_START_S, OUT_OF_MEMORY, timed_out
from klamm.executor.drivers.common.output import Output
from klamm.executor.drivers.process.keeper import orphans, scratch
from klamm.executor.drivers.process.keeper.cgroups import AttemptCgroups
from klamm.model.node_faults import CUT_OFF, NO_SCRATCH_SPACE

_UNKILLABLE_AFTER_S = 10
_FAULTS_OF_THE_NODE = (
    errno.EAGAIN,
    errno.EDQUOT,
    errno.EMFILE,
    errno.ENFILE,
    errno.ENOMEM,
    errno.ENOSPC,
)


@dataclass(frozen=True)
class LaunchRequest:
    arguments: list[str]
    environment: dict[str, str]
    directory: str
    """A relative path starts from the scratch folder."""
    scratch: bool
    """Whether the attempt gets a folder of its own, which is also its home."""
    timeout_s: float | None
    disconnect_s: float | None
    grace_s: float
    capped: bool
    note: object
    groups: dict[str, dict[str, str]] = field(default_factory=dict)
    """The control groups to make and join, and what to write to their files."""
    user: tuple[int, int, list[int]] | None = None
    """The uid, the gid and the supplementary groups to run as."""
    secrets: list[str] = field(default_factory=list)
    """The variables whose values must not be shown."""

    def disconnect_deadline(self, renewed_at: float) -> float | None:
        cut_off_at = None if self.disconnect_s is None else renewed_at + self.disconnect_s
        return None if cut_off_at == math.inf else cut_off_at


class CannotStartError(Exception):
    """Without an exit code the node is at fault, and the lease is returned."""

    def __init__(self, message: str, exit_code: int | None) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class Attempt:
    def __init__(self, name: str, request: LaunchRequest, output: Output, now: float) -> None:
        self.name = name
        self.output = output
        self.launched_at = now
        self.pipes: dict[int, str] = {}
        """The stream that each open descriptor carries."""
        self.status: int | None = None
        """The exit status of the process group's leader, once it has exited."""
        self._request = request
        self._stop_reason: tuple[str, str] | None = None
        """The state and the message to report, once the keeper has begun to stop it."""
        self._kill_at: float | None = None
        self._terminated: set[int] = set()
        self._scratch = scratch.SCRATCH / name.replace("/", "-") if request.scratch else None
        self._directory = str(Path(self._scratch or "", request.directory))
        self._cgroups = AttemptCgroups(request.groups)
        try:
            if self._scratch:
                self._scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
                if request.user:
                    self._scratch.parent.chmod(0o711)
                    os.chown(self._scratch, *request.user[:2])
        except OSError as error:
            raise CannotStartError(f"{NO_SCRATCH_SPACE}: {error.strerror}", None) from None
        try:
            self._process = self._spawn()
        except OSError as error:
            self.clean_up()
            raise self._start_error(error) from None
        except subprocess.SubprocessError:
            self.clean_up()
            raise CannotStartError(
                "its node could not apply its limits or its user", None
            ) from None
        self.pid = self._process.pid

    def next_deadline(self) -> float | None:
        if self._kill_at is None and self._request.timeout_s is not None:
            return self.launched_at + self._request.timeout_s
        return self._kill_at

    def stop(self, state: str, message: str, now: float) -> None:
        if self._kill_at is None and self.status is None:
            self._stop_reason, self._kill_at = (state, message), now + self._request.grace_s
            orphans.send_signal(-self.pid, signal.SIGTERM)
            # A stopped process would never see it.
            orphans.send_signal(-self.pid, signal.SIGCONT)

    def check_contact(self, renewed_at: float, now: float) -> float | None:
        """Stops the attempt if its node has been cut off too long, or returns when that will be."""
        cut_off_at = self._request.disconnect_deadline(renewed_at)
        if cut_off_at is None or self._kill_at is not None:
            return None
        if now < cut_off_at:
            return cut_off_at
        self.stop("lost", CUT_OFF, now)
        self._kill_at = cut_off_at + max(0, self._request.grace_s - HEAD_START_S)
        return None

    def kill(self, now: float) -> None:
        self.stop("stopped", "", now)
        self._kill_at = min(now, self._kill_at or now)

    def exited(self, status: int, now: float) -> None:
        self.status = self._process.returncode = status
        # What outlives a leader that ended by itself gets no grace, as in a container.
        self._kill_at = self._kill_at or now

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
            self.stop("failed", timed_out(self._request.timeout_s or 0), now)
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

    def result(self) -> tuple[str, int, str]:
        """Returns the state, the exit code as a shell would give it, and a message."""
        status = self.status or 0
        exit_code = 128 - status if status < 0 else status
        if self._stop_reason:
            state, message = self._stop_reason
            return state, exit_code, message
        if status and self._cgroups.ran_out_of_memory():
            return "failed", exit_code, OUT_OF_MEMORY
        if status < 0:
            return "failed", exit_code, f"it was killed by signal {_signal_name(-status)}"
        return "failed" if status else "succeeded", exit_code, ""

    def clean_up(self) -> None:
        self._cgroups.remove()
        for pipe in self.pipes:
            os.close(pipe)
        if self._scratch:
            try:
                self._scratch.rmdir()
            except OSError:
                # It may be huge, and other attempts' deadlines cannot wait for it.
                threading.Thread(target=scratch.remove, args=(self._scratch,)).start()

    def _spawn(self) -> "subprocess.Popen[bytes]":
        environment = self._request.environment
        if self._scratch:
            environment = {"HOME": str(self._scratch.absolute()), **environment}
        ends: list[int] = []
        try:
            for stream in ("stdout", "stderr"):
                ours, theirs = os.pipe()
                os.set_blocking(ours, False)
                self.pipes[ours] = stream
                ends.append(theirs)
            self._cgroups.prepare()
            with orphans.marking(self.name):
                return subprocess.Popen(
                    self._request.arguments,
                    stdin=subprocess.DEVNULL,
                    stdout=ends[0],
                    stderr=ends[1],
                    cwd=self._directory,
                    env=environment,
                    start_new_session=True,
                    # Only if need be: with it the keeper is forked, which is slower.
                    preexec_fn=self._confine
                    if self._request.groups or self._request.user
                    else None,
                )
        finally:
            self._cgroups.close_join_files()
            for end in ends:
                os.close(end)

    def _confine(self) -> None:
        """Runs in the new process."""
        self._cgroups.enter()
        if self._request.user:
            (uid, gid, groups), here = self._request.user, Path.cwd()
            os.setgroups(groups)
            os.setgid(gid)
            os.setuid(uid)
            try:
                # It was entered with the keeper's rights.
                os.chdir(here)
            except OSError as error:
                os.write(2, os.fsencode(f"cannot enter {here}: {error.strerror}\n"))
                os._exit(126)

    def _start_error(self, error: OSError) -> CannotStartError:
        """Uses the exit codes of a shell: 127 for a missing program, and 126 for the rest."""
        program = self._request.arguments[0]
        if error.errno in _FAULTS_OF_THE_NODE or error.filename not in (program, self._directory):
            return CannotStartError(f"its node could not start it: {error.strerror}", None)
        if error.filename == self._directory:
            return CannotStartError(
                f"cannot enter {self._request.directory}: {error.strerror}", 126
            )
        if error.errno == errno.ENOENT and error.filename == program:
            return CannotStartError(f"cannot start {program}: no such program", 127)
        return CannotStartError(f"cannot start {program}: {error.strerror}", 126)


def _signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return str(number)
