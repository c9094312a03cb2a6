"""A local cluster's folder holds its data, its token and a record of what is running."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from klamm.auth.token import ensure_token
from klamm.client.discovery import local_folder, no_cluster
from klamm.errors import KlammError
from klamm.identity import identity, works_elsewhere
from klamm_schemas.codec import FormatError, decode, encode

HOST = "127.0.0.1"


@dataclass(frozen=True)
class ProcessRecord:
    name: str
    pid: int
    identity: str | None
    instance: int = 0
    restarts: int = 0
    health: str | None = None

    @property
    def is_alive(self) -> bool:
        return self.identity is not None and identity(self.pid) == self.identity


@dataclass
class ClusterState:
    """What `up` has started."""

    version: Literal[1] = 1
    ports: dict[str, int] = field(default_factory=dict)
    """The ports are kept after `down`, so that the next `up` can use the same addresses."""
    is_ready: bool = False
    supervisor: ProcessRecord | None = None
    processes: list[ProcessRecord] = field(default_factory=list)

    @property
    def is_supervised(self) -> bool:
        return self.supervisor is not None and self.supervisor.is_alive

    def address(self, name: str) -> str:
        return f"{HOST}:{self.ports[name]}"


class Folder:
    def __init__(self, path: Path | None) -> None:
        self.path = local_folder(path)
        self.token_file = self.path / "token"
        self.keyring_file = self.path / "keyring.yaml"
        self.logs = self.path / "logs"
        self.executors = self.path / "executors"
        self._state_file = self.path / "cluster.json"

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.logs.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise KlammError(f"cannot use {self.path}: {error.strerror}") from None
        ensure_token(self.token_file)

    def read_state(self) -> ClusterState:
        """In a copy of a running cluster's folder, nothing runs."""
        try:
            state = decode(ClusterState, self._state_file.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return ClusterState()
        except (OSError, FormatError) as error:
            raise KlammError(f"cannot read {self._state_file}: {error}") from None
        alive = [p for p in (state.supervisor, *state.processes) if p and p.is_alive]
        if any(works_elsewhere(process.pid, self._state_file) for process in alive):
            return ClusterState()
        return state

    def read_running_state(self) -> ClusterState:
        state = self.read_state()
        if not any(process.is_alive for process in state.processes):
            raise no_cluster(self.path)
        return state

    def save(self, state: ClusterState) -> None:
        fresh = self._state_file.with_suffix(".new")
        with fresh.open("wb") as file:
            file.write(encode(state))
            file.flush()
            os.fsync(file.fileno())
        fresh.replace(self._state_file)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Locks the folder, since two brokers on one folder would corrupt it."""
        with (self.path / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise KlammError(f"a cluster is already running in {self.path}") from None
            yield
