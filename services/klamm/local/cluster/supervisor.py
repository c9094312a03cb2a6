"""Starts a local cluster's processes, restarts one that dies, and stops them all on a signal."""

import os
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

import httpx

from klamm.errors import KlammError
from klamm.identity import identity
from klamm.local.cluster.children import Child, plan_children
from klamm.local.cluster.folder import Folder, ProcessRecord
from klamm.local.cluster.stopping import stop_children
from klamm.local.cluster.toolchain import Progress, Toolchain
from klamm.service.signals import stop_signals

_START_TIMEOUT_S = 600
_TICK_S = 0.1
_STEADY_AFTER_S = 10
_LONGEST_PAUSE_S = 10


class Supervisor:
    def __init__(
        self, folder: Folder, progress: Progress, print_note: Callable[[str], None]
    ) -> None:
        self._folder = folder
        self._progress = progress
        self._print_note = print_note
        self._signals = 0
        self._children: list[Child] = []
        self._state = folder.read_state()

    def run(self, tools: Toolchain, scale: Mapping[str, int], on_ready: Callable[[], None]) -> None:
        with self._folder.locked():
            # That is how a copy of the folder tells that this process is not its own.
            os.chdir(self._folder.path)
            for number in stop_signals():
                signal.signal(number, self._on_signal)
            # What a killed supervisor left running still holds the ports and the data.
            stop_children(self._folder)
            try:
                with self._progress("starting Kafka, Redis and the services"):
                    self._start(tools, scale)
                if not self._signals:
                    on_ready()
                while not self._signals:
                    self._restart_exited()
                    time.sleep(_TICK_S)
            finally:
                stop_children(self._folder, should_kill=lambda: self._signals > 1)
                for child in self._children:
                    if child.process:
                        child.process.poll()

    def _on_signal(self, number: int, frame: object) -> None:
        self._signals += 1
        if self._signals == 1 and number == signal.SIGINT:
            self._print_note("stopping; press Ctrl-C again to kill the running attempts")

    def _start(self, tools: Toolchain, scale: Mapping[str, int]) -> None:
        state = self._state = self._folder.read_state()
        state.supervisor = ProcessRecord("supervisor", os.getpid(), identity(os.getpid()))
        self._folder.save(state)
        self._children = plan_children(self._folder, tools, scale, state)
        for child in self._children:
            state.processes.append(child.start())
            self._folder.save(state)

        # An executor is ready once a scheduler has answered it, so it needs one to be.
        waiting = [m for m in self._children if m.name != "executor" or scale["scheduler"]]
        deadline = time.monotonic() + _START_TIMEOUT_S
        with httpx.Client(trust_env=False, verify=False, timeout=2) as http:
            while waiting and not self._signals:
                for child in self._children:
                    if child.process and child.process.poll() is not None:
                        raise _failure(child, f"exited with code {child.process.returncode}")
                if time.monotonic() > deadline:
                    raise _failure(waiting[0], f"was not ready after {_START_TIMEOUT_S} s")
                if _is_ready(http, waiting[0]):
                    del waiting[0]
                else:
                    time.sleep(_TICK_S)
        state.is_ready = not waiting
        self._folder.save(state)

    def _restart_exited(self) -> None:
        for position, child in enumerate(self._children):
            child.trim_log()
            if child.process is None or child.process.poll() is None:
                continue
            age_s = time.monotonic() - child.started_at
            if age_s < min(0.25 * 2**child.quick_exits, _LONGEST_PAUSE_S):
                continue
            self._print_note(
                f"{child.name} exited with code {child.process.returncode}; "
                f"starting it again (see {child.log})"
            )
            is_steady = age_s > _STEADY_AFTER_S + _LONGEST_PAUSE_S
            child.quick_exits = 0 if is_steady else min(child.quick_exits + 1, 10)
            child.restarts += 1
            self._state.processes[position] = child.start()
            self._folder.save(self._state)


def _is_ready(http: httpx.Client, child: Child) -> bool:
    with suppress(httpx.HTTPError):
        return child.health is None or http.get(f"{child.health}/readyz").is_success
    return False


def _failure(child: Child, what: str) -> KlammError:
    tail = child.log.read_text(errors="replace").splitlines()[-5:]
    return KlammError("\n".join([f"{child.name} {what}. The end of {child.log}:", *tail]))
