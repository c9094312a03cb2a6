"""Carries a container's output from the thread that reads it to the event loop."""

import asyncio
import threading

from klamm.executor.drivers.common.containers import ContainerLog
from klamm.executor.drivers.docker.calls import in_thread
from klamm.executor.drivers.docker.engine import Engine

_GATHER_S = 0.02
_PIECE_BYTES = 64 * 1024


async def relay(engine: Engine, container: str, container_log: ContainerLog) -> None:
    """The engine gives a line at a time. Those that come close together are joined."""
    loop, pieces = asyncio.get_running_loop(), _Pieces()

    def deliver() -> None:
        for stream, data in pieces.take():
            container_log.add(stream, data)

    def read() -> None:
        for stream, data in engine.output(container):
            if pieces.put(stream, data):
                loop.call_soon_threadsafe(loop.call_later, _GATHER_S, deliver)

    try:
        await in_thread(read)
    finally:
        deliver()
        pieces.is_closed = True


class _Pieces:
    def __init__(self) -> None:
        self.is_closed = False
        self._lock = threading.Lock()
        self._pieces: list[tuple[str, bytearray]] = []

    def put(self, stream: str, data: bytes) -> bool:
        """Returns whether it is the first since the last `take`."""
        with self._lock:
            if self.is_closed:
                return False
            is_first = not self._pieces
            if is_first or self._pieces[-1][0] != stream or len(self._pieces[-1][1]) > _PIECE_BYTES:
                self._pieces.append((stream, bytearray()))
            self._pieces[-1][1].extend(data)
            return is_first

    def take(self) -> list[tuple[str, bytes]]:
        with self._lock:
            pieces, self._pieces = self._pieces, []
        return [(stream, bytes(data)) for stream, data in pieces]
