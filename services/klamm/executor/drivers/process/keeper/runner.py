"""Runs the keeper's attempts: it launches them, reads their output and reports their ends."""

import math
import os
import selectors
import signal
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from klamm.executor.drivers.common.causes import LONGEST_MESSAGE, SHUT_DOWN
from klamm.executor.drivers.common.output import Output
from klamm.executor.drivers.process.keeper import orphans, scratch
from klamm.executor.drivers.process.keeper.attempt import Attempt, Ending
from klamm.executor.drivers.process.keeper.journal import Entry, Journal
from klamm.executor.drivers.process.keeper.recovery import kill_leftovers
from klamm.executor.drivers.process.keeper.request import LaunchRequest
from klamm.executor.drivers.process.keeper.sampler import Sampler
from klamm.executor.drivers.process.keeper.spares import Spares
from klamm.executor.drivers.process.keeper.spawning import CannotStartError, find_program
from klamm.identity import identity
from klamm.model.node_faults import CUT_OFF
from klamm.service.wall_clock import now_ms, steady_s

_RECHECK_S = 0.02
_REPAIR_EVERY_S = 1.0

Send = Callable[..., None]


class Runner:
    def __init__(self, send: Send) -> None:
        self._send = send
        self.renewed_at = 0.0
        self.pipes = selectors.EpollSelector()
        self._journal = Journal(Path())
        self._sampler = Sampler(send)
        self._spares = Spares()
        self._repair_at = 0.0
        self._attempts: dict[str, Attempt] = {}
        self._by_pid: dict[int, Attempt] = {}
        self._by_mark: dict[int | None, Attempt] = {}
        self._may_stall: set[Attempt] = set()
        self._new: dict[str, Attempt] = {}
        """Launched since the last poll. Very short ones end by the next, and are never watched."""
        self._unclaimed: dict[int, float] = {}
        """When each orphan was first seen whose attempt cannot be identified."""
        self._recover()

    @property
    def is_empty(self) -> bool:
        return not self._attempts and not self._unclaimed

    def replay(self) -> None:
        """Sends a newly connected executor everything in the journal."""
        for name, entry in self._journal.entries.items():
            self._send("held", name, entry.note)
            if entry.started_at_ms is not None:
                self._send("started", name, entry.started_at_ms)
            if entry.end is not None:
                self._send_end(name, entry)

    def launch(self, requests: dict[str, LaunchRequest]) -> None:
        entries = self._journal.entries
        names = [name for name in requests if name not in entries]
        entries |= {name: Entry(requests[name].note) for name in names}
        # Before the processes exist, so that the next keeper finds them by their marks in any case.
        self._journal.save(*names)
        find_program.cache_clear()
        for name in names:
            self._start(name, requests[name])
        for name in names:
            if (at_ms := entries[name].started_at_ms) is not None:
                self._send("started", name, at_ms)

    def _start(self, name: str, request: LaunchRequest) -> None:
        if (
            cut_off_at := request.disconnect_deadline(self.renewed_at)
        ) is not None and cut_off_at <= steady_s():
            self._end(name, "lost", None, CUT_OFF)
            return
        send = partial(self._send_output, name)
        output = Output(send, capped=request.capped, secrets=request.secret_values)
        try:
            attempt = Attempt(name, request, output, self._spares, steady_s())
        except CannotStartError as error:
            state = "failed" if error.exit_code else "lost"
            self._end(name, state, error.exit_code, str(error)[:LONGEST_MESSAGE])
            return
        self._attempts[name] = self._new[name] = attempt
        self._by_pid[attempt.pid] = self._by_mark[attempt.mark] = attempt
        if request.stall_s is not None:
            self._may_stall.add(attempt)
        self._journal.entries[name].started_at_ms = now_ms()

    def stop(self, name: str) -> None:
        # One that has just exited by itself keeps its own result.
        self._reap()
        if attempt := self._attempts.get(name):
            attempt.stop(Ending("stopped", SHUT_DOWN), steady_s())

    def stop_all(self) -> None:
        for name in self._attempts:
            self.stop(name)

    def kill_all(self) -> None:
        for attempt in self._attempts.values():
            attempt.kill(steady_s())

    def forget(self, names: list[str]) -> None:
        ended = (self._journal.entries.keys() & names) - self._attempts.keys()
        for name in ended:
            del self._journal.entries[name]
        self._journal.save(*ended)

    def close(self) -> None:
        self._spares.remove_old(math.inf)

    def read_output(self) -> None:
        now = steady_s()
        for key, _ in self.pipes.select(0):
            attempt: Attempt = key.data
            if attempt.read_output(key.fd, now) == b"":
                self.pipes.unregister(key.fd)
                del attempt.pipes[key.fd]
                os.close(key.fd)

    def poll(self) -> float | None:
        """Reaps children, enforces deadlines and reports ends. Returns how long it may sleep."""
        self._reap()
        now = steady_s()
        if now >= self._sampler.next_at:
            self._sampler.read_due(self._orphans_by_attempt(now), now)
        stop_times = [a.check_contact(self.renewed_at, now) for a in self._attempts.values()]
        stop_times += [attempt.check_activity(now) for attempt in self._may_stall]
        due = [a for a in self._attempts.values() if a.status is not None or _is_due(a, now)]
        if due or self._unclaimed:
            orphan_pids = self._orphans_by_attempt(now)
            for attempt in due:
                if attempt.enforce(orphan_pids[attempt.name], now):
                    self._finish(attempt, now)
            self._kill_unclaimed()
        self._watch_new()
        waits = [_RECHECK_S] if self._unclaimed and not self._attempts else []
        waits += self._repair_journal(now) + self._spares.remove_old(now)
        waits += [stop_at - now for stop_at in stop_times if stop_at is not None]
        if self._attempts:
            waits.append(self._sampler.next_at - now)
        for attempt in self._attempts.values():
            if (held_s := attempt.output.send_held()) is not None:
                waits.append(held_s)
            if attempt.status is not None:
                waits.append(_RECHECK_S)
            elif (deadline := attempt.next_deadline()) is not None:
                waits.append(max(deadline - now, _RECHECK_S))
        return min(waits, default=None)

    def _watch_new(self) -> None:
        if not self._new:
            return
        for name, attempt in self._new.items():
            self._sampler.add(attempt)
            for pipe in attempt.pipes:
                self.pipes.register(pipe, selectors.EVENT_READ, attempt)
            entry = self._journal.entries[name]
            entry.pid, entry.identity = attempt.pid, identity(attempt.pid)
        self._journal.save(*self._new)
        self._new.clear()

    def _repair_journal(self, now: float) -> list[float]:
        """Returns when to try again, if the disk is still full."""
        if self._journal.is_damaged and now >= self._repair_at:
            self._journal.rewrite()
            self._repair_at = now + _REPAIR_EVERY_S
        return [_REPAIR_EVERY_S] if self._journal.is_damaged else []

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            # An orphan's attempt can be told only until it is reaped.
            while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                attempt = self._by_pid.get(child.si_pid) or self._owner_of(child.si_pid)
                pid, status, usage = os.wait4(child.si_pid, 0)
                if attempt:
                    attempt.reaped(pid, os.waitstatus_to_exitcode(status), usage, steady_s())

    def _owner_of(self, orphan: int) -> Attempt | None:
        with suppress(ProcessLookupError):
            return self._by_pid.get(os.getsid(orphan)) or self._by_mark.get(orphans.mark_of(orphan))
        return None

    def _orphans_by_attempt(self, now: float) -> dict[str, list[int]]:
        """Groups the orphans that the keeper has inherited by the attempt that started them."""
        orphan_pids: dict[str, list[int]] = defaultdict(list)
        unclaimed = {}
        for pid in orphans.children():
            if pid in self._by_pid:
                continue
            if owner := self._owner_of(pid):
                orphan_pids[owner.name].append(pid)
            else:
                unclaimed[pid] = self._unclaimed.get(pid, now)
        self._unclaimed = unclaimed
        return orphan_pids

    def _kill_unclaimed(self) -> None:
        """Kills each such orphan once every attempt that could have started it has ended."""
        oldest = next(iter(self._attempts.values()), None)
        for pid, seen_at in list(self._unclaimed.items()):
            is_ownerless = oldest is None or oldest.launched_at > seen_at
            if is_ownerless and not orphans.send_signal(pid, signal.SIGKILL):
                del self._unclaimed[pid]

    def _finish(self, attempt: Attempt, now: float) -> None:
        del self._attempts[attempt.name], self._by_pid[attempt.pid]
        del self._by_mark[attempt.mark]
        self._may_stall.discard(attempt)
        if self._new.pop(attempt.name, None) is None:
            self._sampler.remove(attempt)
            for pipe in attempt.pipes:
                self.pipes.unregister(pipe)
        attempt.close_output(now)
        ending, exit_code, details = attempt.outcome()
        attempt.clean_up(now, may_have_survivors=bool(self._unclaimed))
        self._end(attempt.name, ending.state, exit_code, ending.message, details)

    def _send_output(
        self, name: str, seq: int, stream: str, text: str, runs: tuple[int, ...]
    ) -> None:
        self._send("output", name, seq, stream, text, *runs)

    def _end(
        self,
        name: str,
        state: str,
        exit_code: int | None,
        message: str,
        details: dict[str, Any] | None = None,
    ) -> None:
        entry = self._journal.entries[name]
        entry.end, entry.details = [state, exit_code, message, now_ms()], details
        self._journal.save(name)
        self._send_end(name, entry)

    def _send_end(self, name: str, entry: Entry) -> None:
        if entry.details:
            self._send("details", entry.details)
        self._send("ended", name, *entry.end or ())

    def _recover(self) -> None:
        kill_leftovers(Path())
        for name in [name for name, entry in self._journal.entries.items() if entry.end is None]:
            self._end(name, "lost", None, "its node or its executor's keeper restarted")
        scratch.remove_leftovers()


def _is_due(attempt: Attempt, now: float) -> bool:
    deadline = attempt.next_deadline()
    return deadline is not None and deadline <= now
