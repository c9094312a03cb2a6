"""The driver that runs attempts as processes, through the keeper."""

import asyncio
import json
import math
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, chdir, suppress
from pathlib import Path
from typing import Any

from klamm.errors import KlammError
from klamm.executor.driver import Observer, OnOutput, Task
from klamm.executor.drivers.common.cgroups import ControlGroups
from klamm.executor.drivers.common.context import RunContext
from klamm.executor.drivers.common.environment import OutboxPaths, arguments, variables
from klamm.executor.drivers.common.metadata import seconds
from klamm.executor.drivers.common.python import python_environment
from klamm.executor.drivers.process import keeper
from klamm.executor.drivers.process.keeper import SOCKET_NAME, VERSION, split_messages
from klamm.executor.drivers.process.keeper.recovery import kill_leftovers
from klamm.executor.drivers.process.keeper.scratch import SCRATCH
from klamm_schemas.private.leases import AttemptId, AttemptSample, End, LogChunk, Present, Start
from klamm_schemas.private.spec import PROTOCOL, Feature
from klamm_schemas.status import AttemptUsage, Progress

_READ_BYTES = 1024 * 1024
_WITH_GROUPS_AND_USERS = 2
"""The first version of the keeper that has them."""


class KeeperDiedError(KlammError):
    pass


class ProcessDriver:
    features: tuple[Feature, ...] = ("watchdogs",)
    _observer: Observer
    _on_output: OnOutput
    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter

    def __init__(self, home: Path, context: RunContext, cgroups: ControlGroups | None) -> None:
        self._home = home
        self._scratch = str(home / SCRATCH)
        self._keeper_version = VERSION
        self._cgroups = cgroups
        self._context = context
        self._held: dict[AttemptId, tuple[str, str]] = {}
        """The job's id and the node of each attempt."""
        self._renewed_at = -math.inf
        self._details: dict[str, Any] = {}
        self._incoming = b""
        self._outgoing: list[bytes] = []
        self._is_replacing_keeper = False
        """Meanwhile what is to be sent waits for the new one."""

    @classmethod
    @asynccontextmanager
    async def start(
        cls, home: Path, context: RunContext, cgroups: ControlGroups | None
    ) -> AsyncIterator["ProcessDriver"]:
        """Connects to the keeper of a directory, and starts one if none is running there."""
        driver = cls(home.absolute(), context, cgroups)
        await driver._open()
        try:
            yield driver
        except KeeperDiedError:
            kill_leftovers(home)
            raise
        finally:
            driver._flush()
            driver._writer.close()

    @property
    def protocol(self) -> int:
        return PROTOCOL if self._keeper_version >= VERSION else 1

    def launch(self, task: Task) -> None:
        launch, context, attempt = task.launch, self._context, task.present.attempt
        # Under `klamm run` too, or the job's files would overwrite the user's.
        has_scratch = not context.is_embedded or bool(launch.files)
        outbox = self._outbox_of(attempt, has_scratch) if self.protocol == PROTOCOL else None
        values = variables(task, context.gpus, outbox)
        directory = launch.working_dir or "."
        if context.directory and not has_scratch:
            directory = str(context.directory / directory)
        request: dict[str, object] = {
            "arguments": arguments(launch, values),
            "environment": {**context.environment, **values, **task.secrets},
            "directory": directory,
            "scratch": has_scratch,
            "timeout_s": seconds(launch.timeout_ms),
            "disconnect_s": seconds(launch.stop_after_disconnect_ms),
            "grace_s": launch.stop_grace_ms / 1000,
            "capped": not context.is_embedded,
            "note": [
                task.job_id,
                task.present.node,
                task.present.resources_milli,
                task.present.gpus,
            ],
        }
        if self._cgroups and launch.limits_milli and self._keeper_version >= _WITH_GROUPS_AND_USERS:
            request["groups"] = self._cgroups.groups_for(attempt, launch.limits_milli)
        if context.user:
            request["user"] = context.user[1:]
        if task.secrets:
            request["secrets"] = list(task.secrets)
        if outbox:
            request["outbox"] = outbox
            request["is_shell"] = isinstance(launch.command, str)
        if outbox and (launch.files or launch.stall_timeout_ms):
            request["files"] = launch.files
            request["stall_s"] = seconds(launch.stall_timeout_ms)
        self._held[attempt] = task.job_id, task.present.node
        self._send("launch", str(attempt), request)

    def _outbox_of(self, attempt: AttemptId, has_scratch: bool) -> OutboxPaths:
        """The files have no folder of their own, which every attempt would have to pay for."""
        name = str(attempt).replace("/", "-")
        start = f"{self._scratch}/{name}/" if has_scratch else f"{self._home}/{name}"
        return OutboxPaths(f"{start}.klamm-result", f"{start}.klamm-progress")

    def stop(self, attempt: AttemptId) -> None:
        self._send("stop", str(attempt))

    def forget(self, attempts: list[AttemptId]) -> None:
        for attempt in attempts:
            self._held.pop(attempt, None)
        self._send("forget", [str(attempt) for attempt in attempts])
        self._retire_old_keeper()

    def renew(self, at_s: float) -> None:
        self._renewed_at = max(self._renewed_at, at_s)
        self._send("renew", at_s)

    def kill_all(self) -> None:
        self._send("kill")

    async def catch_up(self, observer: Observer, on_output: OnOutput) -> None:
        self._observer, self._on_output = observer, on_output
        while "hello" not in await self._receive():
            pass
        self._retire_old_keeper()
        is_too_old = self._keeper_version < _WITH_GROUPS_AND_USERS
        if is_too_old and (self._context.user or self._context.has_secrets):
            raise KlammError(
                "the keeper of an earlier release still holds attempts here; start without "
                "KLAMM_JOB_USER and KLAMM_SECRETS_DIR, and restart once they have ended"
            )

    async def listen(self) -> None:
        while True:
            await self._receive()

    async def _receive(self) -> list[str]:
        """Returns the kinds of the messages that it has taken in."""
        data = b""
        with suppress(ConnectionError):
            data = await self._reader.read(_READ_BYTES)
        if not data:
            if not self._is_replacing_keeper:
                raise KeeperDiedError("the process that keeps this executor's attempts has died")
            await self._replace_keeper()
        messages, self._incoming = split_messages(self._incoming + data)
        for message in messages:
            self._take(message)
        return [kind for kind, *_ in messages]

    def _take(self, message: list[Any]) -> None:
        observer = self._observer
        match message:
            case ["held", name, [job_id, node, resources, gpus]]:
                attempt = AttemptId.parse(name)
                self._held[attempt] = job_id, node
                present = Present(attempt, node, tuple(map(tuple, resources)), tuple(gpus))
                observer.adopt(present, job_id)
            case ["started", name, at_ms]:
                observer.started(Start(AttemptId.parse(name), at_ms))
            case ["details", details]:
                self._details = details
            case ["ended", name, state, exit_code, text, at_ms]:
                details, self._details = self._details, {}
                cause, result = details.get("cause"), details.get("result")
                usage = _usage(*details["usage"]) if "usage" in details else None
                attempt = AttemptId.parse(name)
                observer.ended(End(attempt, state, exit_code, text, at_ms, cause, usage, result))
            case ["output", name, seq, stream, text, *runs]:
                attempt = AttemptId.parse(name)
                chunk = LogChunk(
                    attempt=attempt, seq=seq, stream=stream, text=text, runs=tuple(runs)
                )
                self._on_output(self._held[attempt][0], chunk)
            case ["sample", name, so_far, cores, memory_bytes, last]:
                attempt = AttemptId.parse(name)
                _, node = self._held[attempt]
                progress = Progress(fraction=last[0], message=last[1]) if last else None
                observer.sampled(
                    AttemptSample(attempt, node, _usage(*so_far), cores, memory_bytes, progress)
                )
            case ["hello", *version]:
                self._keeper_version = version[0] if version else 1

    def _send(self, *message: object) -> None:
        if not self._outgoing:
            # All at once, since the keeper would wake for each.
            asyncio.get_running_loop().call_soon(self._flush)
        self._outgoing.append(json.dumps(message).encode() + b"\n")

    def _flush(self) -> None:
        if self._is_replacing_keeper:
            return
        lines, self._outgoing = self._outgoing, []
        # If the keeper is gone, the next read finds that out.
        if lines and not self._writer.is_closing():
            self._writer.writelines(lines)

    async def _open(self) -> None:
        connection = _connect(self._home, tied=self._context.is_embedded)
        self._reader, self._writer = await asyncio.open_unix_connection(
            sock=connection, limit=_READ_BYTES
        )
        self._incoming = b""

    def _retire_old_keeper(self) -> None:
        """A keeper exits once it has neither an attempt nor an executor."""
        if self._keeper_version < VERSION and not self._held:
            self._flush()
            self._writer.write_eof()
            self._keeper_version, self._is_replacing_keeper = VERSION, True
            self._send("renew", self._renewed_at)

    async def _replace_keeper(self) -> None:
        self._writer.close()
        # The old one may not have closed its socket yet.
        (self._home / SOCKET_NAME).unlink(missing_ok=True)
        await self._open()
        self._is_replacing_keeper = False
        self._flush()


def _usage(cpu_seconds: float, max_memory_bytes: int) -> AttemptUsage:
    return AttemptUsage(cpu_seconds=cpu_seconds, max_memory_bytes=max_memory_bytes)


def _connect(home: Path, *, tied: bool) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    # By a relative path, since a socket's may have only about 100 bytes.
    with chdir(home):
        with suppress(FileNotFoundError, ConnectionRefusedError):
            connection.connect(SOCKET_NAME)
            return connection
        Path(SOCKET_NAME).unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(SOCKET_NAME)
            Path(SOCKET_NAME).chmod(0o600)
            listener.listen()
            connection.connect(SOCKET_NAME)
            _start_keeper(home, listener.fileno(), tied=tied)
    return connection


def _start_keeper(home: Path, listener: int, *, tied: bool) -> None:
    command = [sys.executable, "-PS", "-m", keeper.__name__, str(listener)]
    if tied:
        command.append("--tied")
    with (home / "keeper.log").open("ab") as log:
        subprocess.Popen(
            command,
            pass_fds=[listener],
            env=python_environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
