"""Reads a pod's output through breaks and rotations, and says where some may be missing."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Any

from klamm.executor.drivers.common.containers import ContainerLog
from klamm.executor.drivers.kubernetes import status
from klamm.executor.drivers.kubernetes.api import Api, Object, OutageError, RefusedError
from klamm.executor.drivers.kubernetes.log_cursor import KubeletError, LogCursor
from klamm.service.tasks import end_tasks
from klamm.service.wall_clock import now_ms, steady_s

_RETRY_S = 1
_LAST_OUTPUT_S = 10
"""How long the kubelet may be silent while the last of a log is awaited."""
_LONGEST_FINISH_S = 60
_OTHERS_LINES, _OTHERS_BYTES = 1000, 64 * 1024
_CUT_SHORT = b"\n[klamm: the rest of the log could not be read, so output may be missing]\n"
_ERRORS = (OutageError, RefusedError, KubeletError)


class PodLog:
    def __init__(self, api: Api, pod: Object, log: ContainerLog, *, is_adopted: bool) -> None:
        self._api = api
        self._name, self._namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        self._container = pod["spec"]["containers"][0]["name"]
        self._log = log
        self._is_adopted = is_adopted
        self._cursor = LogCursor()
        self._is_over = asyncio.Event()
        self._reading: asyncio.Task[None] | None = None
        self._whole_until_ms: float = 0
        """When a reading last came to the end of the log. That alone proves little, since the API
        server also ends a stream without an error if the kubelet goes away."""
        self._read_at = self._unreadable_until = 0.0

    @property
    def active_at(self) -> float:
        """A silence counts only from when the log could be read."""
        return max(self._log.active_at, self._unreadable_until)

    def follow(self, *, is_urgent: bool) -> None:
        self._reading = asyncio.create_task(self._follow(_RETRY_S if is_urgent else 30 * _RETRY_S))

    def cancel(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def finish(self, pod: Object) -> None:
        """Call this once the pod has ended."""
        assert self._reading is not None
        self._is_over.set()
        self._read_at = steady_s()
        latest = self._read_at + _LONGEST_FINISH_S
        while not self._reading.done() and steady_s() < min(latest, self._read_at + _LAST_OUTPUT_S):
            await asyncio.wait([self._reading], timeout=_RETRY_S)
        await end_tasks([self._reading])
        # A deleted pod's log goes with it, so the last reading may well have failed.
        is_whole = self._whole_until_ms >= (status.finished_at_ms(pod) or math.inf)
        if not is_whole:
            self._log.add("stderr", _CUT_SHORT)
        for container in pod["spec"]["containers"][1:]:
            with suppress(TimeoutError, *_ERRORS):
                await asyncio.wait_for(self._add_end_of(container["name"]), _LAST_OUTPUT_S)
        may_have_gaps = self._is_adopted or self._cursor.has_rotated
        self._log.close(was_given_all=is_whole and not may_have_gaps)

    async def _follow(self, longest_wait_s: float) -> None:
        """Reads the log again after each break, until it has read an ended pod's to the end."""
        wait_s: float = _RETRY_S
        while True:
            was_over = self._is_over.is_set()
            try:
                async for data in self._read(self._cursor, container=self._container, follow=True):
                    self._log.add("stdout", data)
            except _ERRORS:
                self._unreadable_until = steady_s() + wait_s
            else:
                if not self._cursor.has_lost_its_place:
                    self._whole_until_ms = math.inf if was_over else now_ms()
            if was_over:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_over.wait(), wait_s)
            wait_s = min(2 * wait_s, longest_wait_s)

    async def _add_end_of(self, container: str) -> None:
        """Only so much that it leaves room for the end of the job's own output."""
        end = b""
        async for data in self._read(LogCursor(), container=container, tail_lines=_OTHERS_LINES):
            end = (end + data)[-_OTHERS_BYTES:]
        self._log.add("stderr", f"\n[klamm: the last output of container {container}]\n".encode())
        self._log.add("stdout", end)

    async def _read(self, cursor: LogCursor, **options: Any) -> AsyncIterator[bytes]:
        cursor.rewind()
        async with aclosing(self._api.log(self._name, self._namespace, **options)) as stream:
            async for data in stream:
                self._read_at = steady_s()
                yield cursor.fresh(data)
        # It may have held back an error.
        cursor.fresh(b"")
