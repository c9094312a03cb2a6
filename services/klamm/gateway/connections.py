"""Cuts off callers that do not read their answers, for whom uvicorn would wait for ever."""

import asyncio
import socket
from contextlib import suppress
from typing import ClassVar

import structlog
from uvicorn.protocols.http.h11_impl import H11Protocol

_UNSENT_IN_KERNEL_BYTES = 128 * 1024

log = structlog.get_logger()


class Connection(H11Protocol):
    patience_s: ClassVar[float] = 30
    least_bytes: ClassVar[int] = 64 * 1024
    """A caller must take this much in each such time, unless less waits for it."""
    most_unsent_bytes: ClassVar[int] = 64 * 1024 * 1024
    """For all callers together. Beyond it, those that have kept the gateway waiting longest go."""

    _blocked: ClassVar[dict["Connection", asyncio.TimerHandle]] = {}
    """The connections with unsent bytes, in the order of their next check."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Any unsent byte must count, since it keeps even a closed transport open.
        transport.set_write_buffer_limits(high=0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_watching()
        super().connection_lost(exc)

    def pause_writing(self) -> None:
        super().pause_writing()
        unsent = self._unsent_bytes + sum(other._unsent_bytes for other in self._blocked)
        for other in list(self._blocked):
            if unsent <= self.most_unsent_bytes:
                break
            unsent -= other._unsent_bytes
            other._cut_off()
        self._watch()

    def resume_writing(self) -> None:
        self._stop_watching()
        super().resume_writing()

    @property
    def _unsent_bytes(self) -> int:
        return self.transport.get_write_buffer_size()

    def _watch(self) -> None:
        self._stop_watching()
        self._blocked[self] = self.loop.call_later(self.patience_s, self._check, self._unsent_bytes)

    def _stop_watching(self) -> None:
        if timer := self._blocked.pop(self, None):
            timer.cancel()

    def _check(self, unsent_before: int) -> None:
        if unsent_before - self._unsent_bytes >= self.least_bytes:
            self._watch()
        else:
            self._cut_off()

    def _cut_off(self) -> None:
        log.info("cut off a caller that does not read", caller=self.client and self.client[0])
        self._stop_watching()
        self.transport.abort()


def limit_unsent_bytes(listener: socket.socket) -> None:
    """The kernel would take megabytes for each caller before the gateway saw that it is stuck."""
    with suppress(OSError):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_IN_KERNEL_BYTES)
