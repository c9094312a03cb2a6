"""One attempt: a process group, from its launch until nothing of it is left."""

import errno
import math
import os
import shutil
import signal
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from klamm.executor.drivers.common.causes import CUT_OFF, HEAD_START_S, OUT_OF_MEMORY, timed_out
from klamm.executor.drivers.common.output import Output
from klamm.executor.drivers.process.keeper import orphans
from klamm.executor.drivers.process.keeper.confinement import Confinement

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
class Order:
    arguments: list[str]
    environment: dict[str, str]
    directory: str
    """If it is relative, then to the scratch folder."""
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
    """The ids of a user, its group and its other groups."""
    secrets: list[str] = field(default_factory=list)
    """The variables whose values must not be shown."""

    def lapses_at(self, renewed_at: float) -> float | None:
        lapse = None if self.disconnect_s is None else renewed_at + self.disconnect_s
        return None if lapse == math.inf else lapse


class CannotStartError(Exception):
    """Without an exit code the node is at fault, and the lease is returned."""

    def __init__(self, message: str, exit_code: int | None) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class Attempt:
    def __init__(self, name: str, order: Order, output: Output, now: float) -> None:
        self.name = name
        self.output = output
        self.launched_at = now
        self.pipes: dict[int, str] = {}
        """The stream that each open descriptor carries."""
        self.status: int | None = None
        """Of the group's leader, once it has exited."""
        self._order = order
        self._verdict: tuple[str, str] | None = None
        self._kill_at: float | None = None
        self._warned: set[int] = set()
        self._scratch = Path("scratch", name.replace("/", "-")) if order.scratch else None
        self._directory = str(Path(self._scratch or "", order.directory))
        self._confinement = Confinement(order.groups)
        try:
            if self._scratch:
                self._scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
                if order.user:
                    self._scratch.parent.chmod(0o711)
                    os.chown(self._scratch, *order.user[:2])
        except OSError as error:
            raise CannotStartError(
                f"its node has no scratch space: {error.strerror}", None
            ) from None
        try:
            self._process = self._spawn()
        except OSError as error:
            self.clean_up()
            raise self._explained(error) from None
        except subprocess.SubprocessError:
            self.clean_up()
            raise CannotStartError(
                "its node could not apply its limits or its user", None
            ) from None
        self.pid = self._process.pid

    def next_deadline(self) -> float | None:
        if self._kill_at is None and self._order.timeout_s is not None:
            return self.launched_at + self._order.timeout_s
        return self._kill_at

    def stop(self, state: str, message: str, now: float) -> None:
        if self._kill_at is None and self.status is None:
            self._verdict, self._kill_at = (state, message), now + self._order.grace_s
            orphans.send(-self.pid, signal.SIGTERM)
            # A stopped process would never see it.
            orphans.send(-self.pid, signal.SIGCONT)

    def check_contact(self, renewed_at: float, now: float) -> float | None:
        """Stop it if its node has been cut off for too long. If not, returns when that will be."""
        lapse = self._order.lapses_at(renewed_at)
        if lapse is None or self._kill_at is not None:
            return None
        if now < lapse:
            return lapse
        self.stop("lost", CUT_OFF, now)
        self._kill_at = lapse + max(0, self._order.grace_s - HEAD_START_S)
        return None

    def kill(self, now: float) -> None:
        self.stop("stopped", "", now)
        self._kill_at = min(now, self._kill_at or now)

    def exited(self, status: int, now: float) -> None:
        self.status = self._process.returncode = status
        # What outlives a leader that ended by itself gets no grace, as in a container.
        self._kill_at = self._kill_at or now

    def enforce(self, strays: list[int], now: float) -> bool:
        """Act on its deadlines. Returns whether nothing of it is left."""
        if (deadline := self.next_deadline()) is None or now < deadline:
            if self._kill_at is not None:
                self._warn(strays)
            return self.status is not None and not strays and not orphans.send(-self.pid, 0)
        if self._kill_at is None:
            self.stop("failed", timed_out(self._order.timeout_s or 0), now)
            return False
        alive = [orphans.send(pid, signal.SIGKILL) for pid in (-self.pid, *strays)]
        return self.status is not None and (not any(alive) or now > deadline + _UNKILLABLE_AFTER_S)

    def _warn(self, strays: list[int]) -> None:
        """Those that left the group missed its SIGTERM."""
        for pid in set(strays) - self._warned:
            self._warned.add(pid)
            with suppress(ProcessLookupError):
                if os.getpgid(pid) != self.pid:
                    orphans.send(pid, signal.SIGTERM)

    def result(self) -> tuple[str, int, str]:
        """The state, the exit code as a shell would give it, and a message."""
        status = self.status or 0
        exit_code = 128 - status if status < 0 else status
        if self._verdict:
            return self._verdict[0], exit_code, self._verdict[1]
        if status and self._confinement.ran_out_of_memory():
            return "failed", exit_code, OUT_OF_MEMORY
        if status < 0:
            return "failed", exit_code, f"it was killed by signal {_signal_name(-status)}"
        return "failed" if status else "succeeded", exit_code, ""

    def clean_up(self) -> None:
        self._confinement.remove()
        for pipe in self.pipes:
            os.close(pipe)
        if self._scratch:
            try:
                self._scratch.rmdir()
            except OSError:
                # It may be huge, and other attempts' deadlines cannot wait for it.
                threading.Thread(target=shutil.rmtree, args=(self._scratch, True)).start()

    def _spawn(self) -> "subprocess.Popen[bytes]":
        environment = self._order.environment
        if self._scratch:
            environment = {"HOME": str(self._scratch.absolute()), **environment}
        ends: list[int] = []
        try:
            for stream in ("stdout", "stderr"):
                ours, theirs = os.pipe()
                os.set_blocking(ours, False)
                self.pipes[ours] = stream
                ends.append(theirs)
            self._confinement.prepare()
            with orphans.marking(self.name):
                return subprocess.Popen(
                    self._order.arguments,
                    stdin=subprocess.DEVNULL,
                    stdout=ends[0],
                    stderr=ends[1],
                    cwd=self._directory,
                    env=environment,
                    start_new_session=True,
                    # Only if need be: with it the keeper is forked, which is slower.
                    preexec_fn=self._confine if self._order.groups or self._order.user else None,
                )
        finally:
            self._confinement.close_entrances()
            for end in ends:
                os.close(end)

    def _confine(self) -> None:
        """Runs in the new process."""
        self._confinement.enter()
        if self._order.user:
            (uid, gid, groups), here = self._order.user, Path.cwd()
            os.setgroups(groups)
            os.setgid(gid)
            os.setuid(uid)
            try:
                # It was entered with the keeper's rights.
                os.chdir(here)
            except OSError as error:
                os.write(2, os.fsencode(f"cannot enter {here}: {error.strerror}\n"))
                os._exit(126)

    def _explained(self, error: OSError) -> CannotStartError:
        """With the exit codes that a shell gives: 127 for a missing program, 126 for the rest."""
        program = self._order.arguments[0]
        if error.errno in _FAULTS_OF_THE_NODE or error.filename not in (program, self._directory):
            return CannotStartError(f"its node could not start it: {error.strerror}", None)
        if error.filename == self._directory:
            return CannotStartError(f"cannot enter {self._order.directory}: {error.strerror}", 126)
        if error.errno == errno.ENOENT and error.filename == program:
            return CannotStartError(f"cannot start {program}: no such program", 127)
        return CannotStartError(f"cannot start {program}: {error.strerror}", 126)


def _signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return str(number)
