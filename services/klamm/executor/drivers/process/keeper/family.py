"""All of the keeper's attempts: launching them, reading their output and seeing them out."""

import os
import selectors
import shutil
import signal
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from klamm.executor.drivers.common.causes import CUT_OFF, LONGEST_MESSAGE, SHUT_DOWN
from klamm.executor.drivers.common.output import Output
from klamm.executor.drivers.process.keeper import orphans
from klamm.executor.drivers.process.keeper.attempt import Attempt, CannotStartError, Order
from klamm.executor.drivers.process.keeper.journal import Entry, Journal
from klamm.executor.drivers.process.keeper.recovery import kill_leftovers
from klamm.identity import identity
from klamm.service.wall_clock import now_ms, steady_s

_READ_BYTES = 64 * 1024
_RECHECK_S = 0.02
_MEND_EVERY_S = 1.0
_LAST_READS = 32

Tell = Callable[..., None]


class Family:
    def __init__(self, tell: Tell) -> None:
        self._tell = tell
        self.renewed_at = 0.0
        self.pipes = selectors.EpollSelector()
        self._journal = Journal(Path())
        self._mend_at = 0.0
        self._attempts: dict[str, Attempt] = {}
        self._by_pid: dict[int, Attempt] = {}
        self._by_mark: dict[int | None, Attempt] = {}
        self._unclaimed: dict[int, float] = {}
        """When each process was first seen that does not say which attempt it came from."""
        self._recover()

    @property
    def is_empty(self) -> bool:
        return not self._attempts and not self._unclaimed

    def introduce(self) -> None:
        """Tell a new executor all that is known."""
        for name, entry in self._journal.entries.items():
            self._tell("held", name, entry.note)
            if entry.started_at_ms is not None:
                self._tell("started", name, entry.started_at_ms)
            if entry.end is not None:
                self._tell("ended", name, *entry.end)

    def launch(self, name: str, order: Order) -> None:
        if name in self._journal.entries:
            return
        entry = self._journal.entries[name] = Entry(order.note)
        if (lapse := order.lapses_at(self.renewed_at)) is not None and lapse <= steady_s():
            self._end(name, "lost", None, CUT_OFF)
            return
        secrets = [order.environment[variable] for variable in order.secrets]
        output = Output(partial(self._tell, "output", name), capped=order.capped, secrets=secrets)
        try:
            attempt = Attempt(name, order, output, steady_s())
        except CannotStartError as error:
            self._end(
                name,
                "failed" if error.exit_code else "lost",
                error.exit_code,
                str(error)[:LONGEST_MESSAGE],
            )
            return
        self._attempts[name] = self._by_pid[attempt.pid] = attempt
        self._by_mark[orphans.mark_for(name)] = attempt
        for pipe in attempt.pipes:
            self.pipes.register(pipe, selectors.EVENT_READ, attempt)
        entry.pid, entry.identity = attempt.pid, identity(attempt.pid)
        entry.started_at_ms = now_ms()
        self._journal.save(name)
        self._tell("started", name, entry.started_at_ms)

    def stop(self, name: str) -> None:
        # One that has just exited by itself keeps its own result.
        self._reap()
        if attempt := self._attempts.get(name):
            attempt.stop("stopped", SHUT_DOWN, steady_s())

    def stop_all(self) -> None:
        for name in self._attempts:
            self.stop(name)

    def kill_all(self) -> None:
        for attempt in self._attempts.values():
            attempt.kill(steady_s())

    def forget(self, names: list[str]) -> None:
        for name in names:
            if name not in self._attempts and name in self._journal.entries:
                del self._journal.entries[name]
                self._journal.save(name)

    def read_output(self) -> None:
        for key, _ in self.pipes.select(0):
            self._read(key.data, key.fd)

    def watch(self) -> float | None:
        """Reap, enforce deadlines and report ends. Returns the time until it is next needed."""
        self._reap()
        now = steady_s()
        lapses = [a.check_contact(self.renewed_at, now) for a in self._attempts.values()]
        due = [a for a in self._attempts.values() if a.status is not None or _is_due(a, now)]
        if due or self._unclaimed:
            strays = self._strays(now)
            for attempt in due:
                if attempt.enforce(strays[attempt.name], now):
                    self._see_out(attempt)
            self._kill_unclaimed()
        waits = [_RECHECK_S] if self._unclaimed and not self._attempts else []
        waits += self._mend_journal(now)
        waits += [lapse - now for lapse in lapses if lapse is not None]
        for attempt in self._attempts.values():
            if attempt.status is not None:
                waits.append(_RECHECK_S)
            elif (deadline := attempt.next_deadline()) is not None:
                waits.append(max(deadline - now, _RECHECK_S))
        return min(waits, default=None)

    def _mend_journal(self, now: float) -> list[float]:
        """Returns when to try again, if the disk is still full."""
        if self._journal.is_damaged and now >= self._mend_at:
            self._journal.rewrite()
            self._mend_at = now + _MEND_EVERY_S
        return [_MEND_EVERY_S] if self._journal.is_damaged else []

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if attempt := self._by_pid.get(child[0]):
                    attempt.exited(os.waitstatus_to_exitcode(child[1]), steady_s())

    def _strays(self, now: float) -> dict[str, list[int]]:
        """The adopted processes, by attempt."""
        strays: dict[str, list[int]] = defaultdict(list)
        unclaimed = {}
        for pid in orphans.children():
            if pid in self._by_pid:
                continue
            with suppress(ProcessLookupError):
                owner = self._by_pid.get(os.getsid(pid)) or self._by_mark.get(orphans.mark_of(pid))
                if owner:
                    strays[owner.name].append(pid)
                else:
                    unclaimed[pid] = self._unclaimed.get(pid, now)
        self._unclaimed = unclaimed
        return strays

    def _kill_unclaimed(self) -> None:
        """Each goes once every attempt that could have started it has."""
        oldest = next(iter(self._attempts.values()), None)
        for pid, seen_at in list(self._unclaimed.items()):
            if (oldest is None or oldest.launched_at > seen_at) and not orphans.send(
                pid, signal.SIGKILL
            ):
                del self._unclaimed[pid]

    def _see_out(self, attempt: Attempt) -> None:
        del self._attempts[attempt.name], self._by_pid[attempt.pid]
        del self._by_mark[orphans.mark_for(attempt.name)]
        for pipe in list(attempt.pipes):
            for _ in range(_LAST_READS):
                if not self._read(attempt, pipe):
                    break
        for pipe in attempt.pipes:
            self.pipes.unregister(pipe)
        attempt.output.close()
        result = attempt.result()
        attempt.clean_up()
        self._end(attempt.name, *result)

    def _read(self, attempt: Attempt, pipe: int) -> bool:
        try:
            data = os.read(pipe, _READ_BYTES)
        except BlockingIOError:
            return False
        if data:
            attempt.output.add(attempt.pipes[pipe], data)
        else:
            self.pipes.unregister(pipe)
            del attempt.pipes[pipe]
            os.close(pipe)
        return bool(data)

    def _end(self, name: str, state: str, exit_code: int | None, message: str) -> None:
        end = self._journal.entries[name].end = [state, exit_code, message, now_ms()]
        self._journal.save(name)
        self._tell("ended", name, *end)

    def _recover(self) -> None:
        kill_leftovers(Path())
        for name in [name for name, entry in self._journal.entries.items() if entry.end is None]:
            self._end(name, "lost", None, "its node or its executor's keeper restarted")
        shutil.rmtree("scratch", ignore_errors=True)


def _is_due(attempt: Attempt, now: float) -> bool:
    deadline = attempt.next_deadline()
    return deadline is not None and deadline <= now
