"""Starts a local cluster's processes, restarts one that dies, and stops them all on a signal."""

import os
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import httpx

from klamm.errors import KlammError
from klamm.identity import identity
from klamm.local.cluster.folder import Folder, ProcessNote
from klamm.local.cluster.members import Member, plan_members
from klamm.local.cluster.stopping import stop_members
from klamm.local.cluster.toolchain import Progress, Toolchain
from klamm.service.signals import stop_signals

_START_TIMEOUT_S = 600
_TICK_S = 0.2
_STEADY_AFTER_S = 10
_LONGEST_PAUSE_S = 10


class Supervisor:
    def __init__(self, folder: Folder, progress: Progress, say: Callable[[str], None]) -> None:
        self._folder = folder
        self._progress = progress
        self._say = say
        self._signals = 0
        self._members: list[Member] = []
        self._roll = folder.roll()

    def run(self, tools: Toolchain, scale: Mapping[str, int], on_ready: Callable[[], None]) -> None:
        with self._folder.locked():
            for number in stop_signals():
                signal.signal(number, self._on_signal)
            # What a killed supervisor left running still holds the ports and the data.
            stop_members(self._folder)
            try:
                with self._progress("starting Kafka, Redis and the services"):
                    self._start(tools, scale)
                if not self._signals:
                    on_ready()
                while not self._signals:
                    self._restart_the_dead()
                    time.sleep(_TICK_S)
            finally:
                stop_members(self._folder, in_a_hurry=lambda: self._signals > 1)
                for member in self._members:
                    if member.process:
                        member.process.poll()

    def _on_signal(self, number: int, frame: object) -> None:
        self._signals += 1
        if self._signals == 1 and number == signal.SIGINT:
            self._say("stopping; press Ctrl-C again to kill the running attempts")

    def _start(self, tools: Toolchain, scale: Mapping[str, int]) -> None:
        roll = self._roll = self._folder.roll()
        roll.supervisor = ProcessNote("supervisor", os.getpid(), identity(os.getpid()))
        self._folder.save(roll)
        self._members = plan_members(self._folder, tools, scale, roll)
        for member in self._members:
            roll.processes.append(member.start())
            self._folder.save(roll)

        # An executor is ready once a scheduler has answered it, so it needs one to be.
        waiting = [m for m in self._members if m.name != "executor" or scale["scheduler"]]
        deadline = time.monotonic() + _START_TIMEOUT_S
        with httpx.Client(trust_env=False, verify=False, timeout=2) as http:
            while waiting and not self._signals:
                for member in self._members:
                    if member.process and member.process.poll() is not None:
                        raise _failure(member, f"exited with code {member.process.returncode}")
                if time.monotonic() > deadline:
                    raise _failure(waiting[0], f"was not ready after {_START_TIMEOUT_S} s")
                if _is_ready(http, waiting[0]):
                    del waiting[0]
                else:
                    time.sleep(_TICK_S / 2)
        roll.is_ready = not waiting
        self._folder.save(roll)

    def _restart_the_dead(self) -> None:
        for position, member in enumerate(self._members):
            member.trim_log()
            if member.process is None or member.process.poll() is None:
                continue
            age_s = time.monotonic() - member.started_at
            if age_s < min(0.25 * 2**member.quick_deaths, _LONGEST_PAUSE_S):
                continue
            self._say(
                f"{member.name} exited with code {member.process.returncode}; "
                f"starting it again (see {member.log})"
            )
            is_steady = age_s > _STEADY_AFTER_S + _LONGEST_PAUSE_S
            member.quick_deaths = 0 if is_steady else min(member.quick_deaths + 1, 10)
            member.restarts += 1
            self._roll.processes[position] = member.start()
            self._folder.save(self._roll)


def _is_ready(http: httpx.Client, member: Member) -> bool:
    with suppress(httpx.HTTPError):
        return member.health is None or http.get(f"{member.health}/readyz").is_success
    return False


def _failure(member: Member, what: str) -> KlammError:
    tail = member.log.read_text(errors="replace").splitlines()[-5:]
    return KlammError("\n".join([f"{member.name} {what}. The end of {member.log}:", *tail]))
