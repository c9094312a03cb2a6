"""The keeper's loop. It runs in the executor's directory, and is given its listening socket.

It exits once no executor is connected and no attempt is left. SIGTERM stops all attempts, and a
second one kills them. With `--tied`, losing the executor does the same as SIGTERM.
"""

import json
import math
import os
import resource
import selectors
import signal
import socket
import sys
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from klamm.executor.drivers.process.keeper import PID_NAME, VERSION, orphans, split_messages
from klamm.executor.drivers.process.keeper.request import LaunchRequest
from klamm.executor.drivers.process.keeper.runner import Runner
from klamm.identity import identity

_FULL_BYTES = 4 * 1024 * 1024
_MOST_WAITING_OUTPUT_BYTES = 32 * 1024 * 1024


class Keeper:
    def __init__(self, listener: socket.socket, *, tied: bool) -> None:
        self._listener = listener
        self._tied = tied
        self._executor: socket.socket | None = None
        self._incoming = b""
        self._outgoing = bytearray()
        self._waiting_output = bytearray()
        """What attempts printed while no executor was connected."""
        self._terminations = 0
        self._runner = Runner(self._send)
        # With no broker, there is nothing to be cut off from.
        self._runner.renewed_at = math.inf if tied else -math.inf
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)

    def run(self) -> None:
        self._accept()
        while True:
            timeout = self._runner.poll()
            self._flush()
            if self._runner.is_empty and (self._executor is None or self._terminations):
                self._runner.close()
                return
            self._wait(timeout)

    def _wait(self, timeout: float | None) -> None:
        sources = {self._signals: self._on_signals, self._listener.fileno(): self._accept}
        # A slow terminal may slow the jobs that write to it. A frozen executor may not, and
        # capped output is bounded anyway.
        if not self._tied or len(self._outgoing) < _FULL_BYTES:
            sources[self._runner.pipes.fileno()] = self._runner.read_output
        with selectors.PollSelector() as selector:
            for descriptor, handler in sources.items():
                selector.register(descriptor, selectors.EVENT_READ, handler)
            if self._executor:
                writing = selectors.EVENT_WRITE if self._outgoing else 0
                selector.register(self._executor, selectors.EVENT_READ | writing, self._receive)
            for key, _ in selector.select(None if timeout is None else min(timeout, 3600)):
                key.data()

    def _on_signals(self) -> None:
        for _ in range(os.read(self._signals, 4096).count(signal.SIGTERM)):
            self._terminate()

    def _terminate(self) -> None:
        self._terminations += 1
        if self._terminations == 1:
            self._runner.stop_all()
        else:
            self._runner.kill_all()

    def _accept(self) -> None:
        # Only one executor can hold the directory, so any earlier one is dead.
        while self._executor and self._receive():
            pass
        self._disconnect()
        self._executor, _ = self._listener.accept()
        self._executor.setblocking(False)
        self._runner.replay()
        self._outgoing += self._waiting_output
        self._waiting_output.clear()
        self._send("hello", VERSION)

    def _receive(self) -> bool:
        if self._executor is None:
            return False
        try:
            data = self._executor.recv(1024 * 1024)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self._disconnect()
            return False
        messages, self._incoming = split_messages(self._incoming + data)
        for verb, in_a_row in groupby(messages, itemgetter(0)):
            if verb != "launch":
                for message in in_a_row:
                    self._handle(*message)
            elif not self._terminations:
                self._runner.launch({name: LaunchRequest(**fields) for _, name, fields in in_a_row})
        return True

    def _handle(self, verb: str, *details: Any) -> None:
        if verb == "stop":
            self._runner.stop(details[0])
        elif verb == "renew":
            self._runner.renewed_at = max(self._runner.renewed_at, details[0])
        elif verb == "kill":
            self._runner.kill_all()
        elif verb == "forget":
            self._runner.forget(details[0])

    def _send(self, *message: object) -> None:
        # For a frozen executor they would pile up without end.
        if message[0] == "sample" and len(self._outgoing) > _FULL_BYTES:
            return
        line = json.dumps(message).encode() + b"\n"
        if self._executor:
            self._outgoing += line
        elif message[0] == "output" and len(self._waiting_output) < _MOST_WAITING_OUTPUT_BYTES:
            self._waiting_output += line

    def _flush(self) -> None:
        if self._executor and self._outgoing:
            # If the executor is gone, the next read finds that out.
            with suppress(OSError):
                del self._outgoing[: self._executor.send(self._outgoing)]

    def _disconnect(self) -> None:
        if self._executor:
            self._executor.close()
            self._executor, self._incoming = None, b""
            self._outgoing.clear()
            if self._tied and not self._terminations:
                self._terminate()


def main() -> None:
    orphans.adopt_orphans()
    with suppress(OSError):
        Path(PID_NAME).write_text(f"{os.getpid()} {identity(os.getpid())}")
    # Each attempt takes two descriptors.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
    listener = socket.socket(fileno=int(sys.argv[1]))
    listener.set_inheritable(False)
    Keeper(listener, tied="--tied" in sys.argv).run()


if __name__ == "__main__":
    main()
