"""The driver that runs attempts as processes, through the keeper."""

import asyncio
import json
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
from klamm.executor.drivers.common.environment import arguments, variables
from klamm.executor.drivers.common.metadata import seconds
from klamm.executor.drivers.common.python import python_environment
from klamm.executor.drivers.process import keeper
from klamm.executor.drivers.process.keeper import SOCKET_NAME, VERSION
from klamm.executor.drivers.process.keeper.recovery import kill_leftovers
from klamm_schemas.private.leases import AttemptId, End, LogChunk, Present, Start
from klamm_schemas.private.spec import Feature

_LONGEST_LINE = 4 * 1024 * 1024


class KeeperDiedError(KlammError):
    pass


class ProcessDriver:
    features: tuple[Feature, ...] = ("watchdogs",)
    _observer: Observer
    _on_output: OnOutput

    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        context: RunContext,
        cgroups: ControlGroups | None,
    ) -> None:
        self._keeper_is_old = False
        self._cgroups = cgroups
        self._reader = reader
        self._writer = writer
        self._context = context
        self._job_ids: dict[AttemptId, str] = {}

    @classmethod
    @asynccontextmanager
    async def start(
        cls, home: Path, context: RunContext, cgroups: ControlGroups | None
    ) -> AsyncIterator["ProcessDriver"]:
        """Connects to the keeper of a directory, and starts one if none is running there."""
        connection = _connect(home.absolute(), tied=context.is_embedded)
        reader, writer = await asyncio.open_unix_connection(sock=connection, limit=_LONGEST_LINE)
        try:
            yield cls(reader, writer, context, cgroups)
        except KeeperDiedError:
            kill_leftovers(home)
            raise
        finally:
            writer.close()

    def launch(self, task: Task) -> None:
        launch, context, values = task.launch, self._context, variables(task, self._context.gpus)
        self._job_ids[task.present.attempt] = task.job_id
        request: dict[str, object] = {
            "arguments": arguments(launch, values),
            "environment": {**context.environment, **values, **task.secrets},
            "directory": str(Path(context.directory or "", launch.working_dir or "")),
            "scratch": not context.is_embedded,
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
        if self._cgroups and launch.limits_milli and not self._keeper_is_old:
            request["groups"] = self._cgroups.groups_for(task.present.attempt, launch.limits_milli)
        if context.user:
            request["user"] = context.user[1:]
        if task.secrets:
            request["secrets"] = list(task.secrets)
        self._send("launch", str(task.present.attempt), request)

    def stop(self, attempt: AttemptId) -> None:
        self._send("stop", str(attempt))

    def forget(self, attempts: list[AttemptId]) -> None:
        for attempt in attempts:
            self._job_ids.pop(attempt, None)
        self._send("forget", [str(attempt) for attempt in attempts])

    def renew(self, at_s: float) -> None:
        self._send("renew", at_s)

    def kill_all(self) -> None:
        self._send("kill")

    async def catch_up(self, observer: Observer, on_output: OnOutput) -> None:
        self._observer, self._on_output = observer, on_output
        while await self._take() != "hello":
            pass
        if self._keeper_is_old and (self._context.user or self._context.has_secrets):
            raise KlammError(
                "the keeper of an earlier release still holds attempts here; start without "
                "KLAMM_JOB_USER and KLAMM_SECRETS_DIR, and restart once they have ended"
            )

    async def listen(self) -> None:
        while True:
            await self._take()

    async def _take(self) -> str:
        line, observer = b"", self._observer
        with suppress(ConnectionError):
            line = await self._reader.readline()
        if not line.endswith(b"\n"):
            raise KeeperDiedError("the process that keeps this executor's attempts has died")
        message: list[Any] = json.loads(line)
        match message:
            case ["held", name, [job_id, node, resources, gpus]]:
                attempt = AttemptId.parse(name)
                self._job_ids[attempt] = job_id
                present = Present(attempt, node, tuple(map(tuple, resources)), tuple(gpus))
                observer.adopt(present, job_id)
            case ["started", name, at_ms]:
                observer.started(Start(AttemptId.parse(name), at_ms))
            case ["ended", name, *end]:
                observer.ended(End(AttemptId.parse(name), *end))
            case ["output", name, seq, stream, text]:
                chunk = LogChunk(attempt=AttemptId.parse(name), seq=seq, stream=stream, text=text)
                self._on_output(self._job_ids[chunk.attempt], chunk)
            case ["hello", *version]:
                self._keeper_is_old = version < [VERSION]
        return str(message[0])

    def _send(self, *message: object) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")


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
