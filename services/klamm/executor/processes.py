"""The driver that runs attempts as processes, through the keeper."""

import asyncio
import fcntl
import json
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, chdir, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from klamm.errors import KlammError
from klamm.executor.driver import Observer, Task
from klamm.executor.environment import arguments, variables
from klamm.executor.keeper import SOCKET_NAME
from klamm.executor.keeper.recovery import kill_leftovers
from klamm_schemas.private.leases import AttemptId, End, LogChunk, Present, Start

OnOutput = Callable[[str, LogChunk], None]
"""Takes the job's id and what one of its attempts printed."""

_LONGEST_LINE = 4 * 1024 * 1024
_FOR_PYTHON = ("LD_LIBRARY_PATH", "PYTHONHOME")


class KeeperDiedError(KlammError):
    pass


@dataclass(frozen=True)
class Surroundings:
    """What attempts inherit."""

    environment: Mapping[str, str]
    gpus: Sequence[str] = ()
    """The names of the node's devices."""
    directory: Path | None = None
    """For `klamm run`: the user's own. Attempts then end with the executor, and their output is
    passed on whole."""


class ProcessDriver:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, around: Surroundings
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._around = around
        self._job_ids: dict[AttemptId, str] = {}

    @classmethod
    @asynccontextmanager
    async def start(cls, home: Path, around: Surroundings) -> AsyncIterator["ProcessDriver"]:
        """Connect to the keeper of a directory, starting one if none is left there."""
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = (home / "executor.lock").open("w")
        except OSError as error:
            raise KlammError(f"cannot use {home}; set KLAMM_EXECUTOR_DIR: {error}") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise KlammError(
                    f"another executor is using {home}; give each its own KLAMM_NODE_NAME"
                ) from None
            connection = _connect(home.absolute(), tied=around.directory is not None)
            reader, writer = await asyncio.open_unix_connection(
                sock=connection, limit=_LONGEST_LINE
            )
            try:
                yield cls(reader, writer, around)
            except KeeperDiedError:
                kill_leftovers(home)
                raise
            finally:
                writer.close()

    def launch(self, task: Task) -> None:
        launch, around, values = task.launch, self._around, variables(task, self._around.gpus)
        self._job_ids[task.present.attempt] = task.job_id
        order = {
            "arguments": arguments(launch, values),
            "environment": {**around.environment, **values},
            "directory": str(Path(around.directory or "", launch.working_dir or "")),
            "scratch": around.directory is None,
            "timeout_s": _seconds(launch.timeout_ms),
            "disconnect_s": _seconds(launch.stop_after_disconnect_ms),
            "grace_s": launch.stop_grace_ms / 1000,
            "capped": around.directory is None,
            "note": [
                task.job_id,
                task.present.node,
                task.present.resources_milli,
                task.present.gpus,
            ],
        }
        self._send("launch", str(task.present.attempt), order)

    def stop(self, attempt: AttemptId) -> None:
        self._send("stop", str(attempt))

    def forget(self, attempts: list[AttemptId]) -> None:
        for attempt in attempts:
            self._job_ids.pop(attempt, None)
        self._send("forget", [str(attempt) for attempt in attempts])

    def renew(self, at_s: float) -> None:
        """Attempts under `stop_after_disconnect` count from this time of the steady clock."""
        self._send("renew", at_s)

    def kill_all(self) -> None:
        self._send("kill")

    async def catch_up(self, observer: Observer, on_output: OnOutput) -> None:
        """Learn what the keeper held before this executor started."""
        while await self._take(observer, on_output) != "hello":
            pass

    async def listen(self, observer: Observer, on_output: OnOutput) -> None:
        while True:
            await self._take(observer, on_output)

    async def _take(self, observer: Observer, on_output: OnOutput) -> str:
        line = b""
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
                on_output(self._job_ids[chunk.attempt], chunk)
        return str(message[0])

    def _send(self, *message: object) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")


def _seconds(ms: int | None) -> float | None:
    return None if ms is None else ms / 1000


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
            listener.listen()
            connection.connect(SOCKET_NAME)
            _start_keeper(home, listener.fileno(), tied=tied)
    return connection


def _start_keeper(home: Path, listener: int, *, tied: bool) -> None:
    import_root = Path(__file__).parents[2]
    with (home / "keeper.log").open("ab") as log:
        subprocess.Popen(
            [sys.executable, "-PS", "-m", "klamm.executor.keeper", str(listener)]
            + ["--tied"] * tied,
            pass_fds=[listener],
            # Jobs can read their parent's environment, so it holds nothing of the service's.
            env={"PYTHONPATH": str(import_root), "PYTHONUTF8": "1"}
            | {name: os.environ[name] for name in _FOR_PYTHON if name in os.environ},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
