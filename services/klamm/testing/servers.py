"""A real Kafka and a real Redis, which a test can also kill."""

import asyncio
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from socket import create_connection
from typing import Any, Literal

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from klamm.errors import KlammError
from klamm.local.cluster.folder import HOST
from klamm.testing.waiting import run_apart, wait_until

Kind = Literal["kafka", "redis"]

_ANSWER_TIMEOUT_S = 2


class Process:
    def __init__(
        self, command: Sequence[str], log: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        """It runs in the log's folder."""
        self.log = log
        with log.open("ab") as file:
            self.popen = subprocess.Popen(
                command,
                cwd=log.parent,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )

    def check_alive(self) -> None:
        if (code := self.popen.poll()) is not None:
            tail = self.log.read_text(errors="replace").splitlines()[-10:]
            raise KlammError("\n".join([f"{self.log.stem} exited with code {code}:", *tail]))

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()


class Server(ABC):
    def __init__(self, kind: Kind, port: int) -> None:
        self.kind, self.port = kind, port
        self.address = f"{HOST}:{port}"

    @abstractmethod
    def launch(self) -> None: ...

    @abstractmethod
    def check_alive(self) -> None: ...

    @abstractmethod
    def kill(self) -> None:
        """It keeps its data, and can be started again."""

    def start(self) -> None:
        self.launch()
        wait_until(self._is_up, self.kind)

    def _is_up(self) -> bool:
        self.check_alive()
        with suppress(OSError), create_connection((HOST, self.port), _ANSWER_TIMEOUT_S) as link:
            if self.kind == "kafka":
                return run_apart(_has_a_broker(self.address))
            link.sendall(b"PING\r\n")
            return bool(link.recv(1))
        return False


class ProcessServer(Server):
    def __init__(self, kind: Kind, command: Sequence[str], folder: Path, port: int) -> None:
        super().__init__(kind, port)
        self.command, self.folder = command, folder

    def launch(self) -> None:
        self.process = Process(self.command, self.folder / f"{self.kind}.log")

    def check_alive(self) -> None:
        self.process.check_alive()

    def kill(self) -> None:
        self.process.kill()


@dataclass
class Servers:
    kafka: str
    """`host:port`."""
    redis: str
    """A URL."""
    by_kind: Mapping[Kind, Server]
    network: Any = None
    """Of their containers, if they have any."""

    @contextmanager
    def killed(self, kind: Kind) -> Iterator[None]:
        """Keeps `kafka` or `redis` dead for the length of a block."""
        self.by_kind[kind].kill()
        try:
            yield
        finally:
            self.by_kind[kind].start()


@contextmanager
def running(kafka: Server, redis: Server, network: Any = None) -> Iterator[Servers]:
    with ExitStack() as stack:
        for server in (kafka, redis):
            stack.callback(server.kill)
            server.start()
        by_kind: dict[Kind, Server] = {"kafka": kafka, "redis": redis}
        yield Servers(kafka.address, f"redis://{redis.address}", by_kind, network)


async def _has_a_broker(address: str) -> bool:
    admin = AIOKafkaAdminClient(bootstrap_servers=address)
    try:
        async with asyncio.timeout(_ANSWER_TIMEOUT_S):
            await admin.start()
            return bool((await admin.describe_cluster())["brokers"])
    except (KafkaError, OSError):
        return False
    finally:
        await admin.close()
