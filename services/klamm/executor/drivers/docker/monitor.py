"""Takes readings of a running container: what it uses, and whether it gets anywhere."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from klamm.executor.drivers.common.containers import ContainerLog
from klamm.executor.drivers.common.usage import FIRST_SAMPLE_AFTER_S, Readings
from klamm.executor.drivers.docker.calls import in_thread
from klamm.executor.drivers.docker.engine import Engine, OutageError, RefusedError
from klamm.executor.drivers.docker.outbox import Outbox
from klamm.service.wall_clock import steady_s
from klamm_schemas.private.leases import AttemptSample, Present
from klamm_schemas.status import AttemptUsage, Progress

_FIRST_READING_AFTER_S = 0.5


class Sampling(NamedTuple):
    send: Callable[[AttemptSample], None]
    interval_s: Callable[[], float]


class Monitor:
    def __init__(
        self, engine: Engine, container: str, outbox: Outbox, log: ContainerLog, started_at: float
    ) -> None:
        self._engine = engine
        self._container = container
        self._outbox = outbox
        self._log = log
        self._started_at = started_at
        self._progress_at = 0.0
        self._readings = Readings(started_at)

    @property
    def active_at(self) -> float:
        return max(self._log.active_at, self._progress_at)

    @property
    def usage(self) -> AttemptUsage | None:
        """As of the last reading, since the engine knows nothing of a container that has ended."""
        cpu_s, peak = self._readings.cpu_seconds, self._readings.max_memory_bytes
        return AttemptUsage(cpu_seconds=cpu_s, max_memory_bytes=peak) if peak else None

    async def run(self, present: Present, sampling: Sampling) -> None:
        await asyncio.sleep(_FIRST_READING_AFTER_S)
        while True:
            began_at = steady_s()
            await self._read_usage()
            due_at = self._started_at + FIRST_SAMPLE_AFTER_S
            if steady_s() >= due_at:
                await self.read_progress()
                sampling.send(self._sample(present))
                due_at = began_at + sampling.interval_s()
            await asyncio.sleep(due_at - steady_s())

    async def read_progress(self) -> None:
        try:
            if await in_thread(self._outbox.read_progress):
                self._progress_at = steady_s()
        except OutageError:
            # No output arrives either, and that is not the attempt's fault.
            self._progress_at = steady_s()
        except RefusedError:
            pass

    async def _read_usage(self) -> None:
        with suppress(OutageError, RefusedError):
            stats = await in_thread(self._engine.stats, self._container)
            memory = stats.get("memory_stats", {})
            # Not if it has just ended, or the engine has no control groups.
            if "usage" in memory:
                counts = memory.get("stats", {})
                cache = counts.get("active_file", 0) + counts.get("inactive_file", 0)
                cpu_s = stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9
                used, peak = max(0, memory["usage"] - cache), memory.get("max_usage", 0) - cache
                self._readings.add(steady_s(), cpu_s, used, peak)

    def _sample(self, present: Present) -> AttemptSample:
        usage, line = self.usage, self._outbox.progress
        return AttemptSample(
            present.attempt,
            present.node,
            usage,
            self._readings.cores if usage else None,
            self._readings.memory_bytes if usage else None,
            Progress(fraction=line.fraction, message=line.message) if line else None,
        )
