"""An executor's link to Kafka: leases in, reports and logs out."""

import asyncio
import time
from collections import Counter as Tally
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress

import structlog
from prometheus_client import Counter, Gauge

from klamm.executor.agent import Agent
from klamm.runtime.kafka.clients import Clients
from klamm.runtime.kafka.reading import follow, offset_ranges
from klamm.runtime.kafka.retrying import keep_trying
from klamm.runtime.kafka.writing import write
from klamm.runtime.partition import Writes
from klamm.runtime.telemetry import Telemetry
from klamm.service.logs import log_all
from klamm.service.tasks import run_together
from klamm_schemas.codec import encode
from klamm_schemas.private.leases import LogChunk, Report
from klamm_schemas.topics import LEASES, LOGS, REPORTS, partition_of

_STALLED_AFTER_S = 10
_MOST_HELD_S = 0.2
_LINGER_S = 0.004
_LOG_BYTES_PER_SEND = 4 * 1024 * 1024
_MOST_WAITING_LOG_BYTES = 64 * 1024 * 1024

RUNNING = Gauge("klamm_running_attempts", "Attempts that run on this executor.")
ENDED = Counter("klamm_ended_attempts", "Attempts that ended on this executor.", ["state"])

log = structlog.get_logger()


class Link:
    def __init__(self, clients: Clients, partitions: int, agent: Agent) -> None:
        self._clients = clients
        self._partitions = partitions
        self._agent = agent
        self._leases = clients.topic_partition(LEASES.name, partition_of(agent.address, partitions))
        self._telemetry = Telemetry("executor", self._leases.partition)
        self._position = 0
        self._unsent: tuple[Report, Writes] | None = None
        self._logs: deque[tuple[str, bytes]] = deque()
        self._log_bytes = 0
        self._acknowledged_at = 0.0
        self._is_leaving = False
        self._has_left = asyncio.Event()
        self._news = asyncio.Event()
        agent.on_news = self._news.set
        RUNNING.set_function(lambda: agent.running)

    def why_not_ready(self) -> str | None:
        if time.monotonic() - self._acknowledged_at > _STALLED_AFTER_S:
            return "the broker does not answer"
        return None if self._agent.is_accepted else "waiting for the scheduler"

    def add_output(self, job_id: str, chunk: LogChunk) -> None:
        # During a long outage output is dropped, and the attempts go on.
        if self._log_bytes < _MOST_WAITING_LOG_BYTES:
            self._logs.append((job_id, encode(chunk)))
            self._log_bytes += len(self._logs[-1][1])
            self._news.set()

    async def run(self) -> None:
        # No earlier lease can be of this generation, so reading starts at the present end.
        found = await keep_trying(
            "find the leases", lambda: offset_ranges(self._clients, [self._leases])
        )
        self._position = found[self._leases].end
        await run_together(
            keep_trying("read leases", self._read), keep_trying("report", self._send)
        )

    async def leave(self, timeout_s: float) -> None:
        """Stops the attempts, reports their ends and signs off. `run` must be running meanwhile."""
        self._is_leaving = True
        self._agent.leave()
        while self._agent.running:
            await asyncio.sleep(0.05)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_left.wait(), timeout_s)

    async def _read(self) -> None:
        async with self._clients.consumer() as consumer:
            follow(consumer, {self._leases: self._position})
            while True:
                records = (await consumer.getmany(timeout_ms=60_000)).get(self._leases, [])
                generation, was_accepted = self._agent.generation, self._agent.is_accepted
                self._agent.read((record.key, record.value) for record in records)
                self._position = await consumer.position(self._leases)
                behind = (consumer.highwater(self._leases) or 0) - self._position
                self._telemetry.lags(LEASES.name, behind)
                if generation != self._agent.generation:
                    log.warning("the scheduler gave this executor up; registering again")
                elif self._agent.is_accepted and not was_accepted:
                    log.info("registered", executor=self._agent.address, generation=generation)

    async def _send(self) -> None:
        async with self._clients.producer() as producer:
            while not self._has_left.is_set():
                if self._unsent is None:
                    self._unsent = await self._next()
                report, logs = self._unsent
                # Logs go first, so that whoever sees an attempt end can read all that it printed.
                await write(self._clients, producer, logs)
                record = (self._agent.address.encode(), encode(report))
                tp = (REPORTS.name, partition_of(report.pool, self._partitions))
                sent_at = time.monotonic()
                await write(self._clients, producer, {tp: [record]})
                self._unsent, self._acknowledged_at = None, time.monotonic()
                self._telemetry.saved(self._acknowledged_at - sent_at)
                self._record_ends(report)
                self._agent.acknowledged(report)
                if report.leaving:
                    self._has_left.set()

    async def _next(self) -> tuple[Report, Writes]:
        agent = self._agent
        await self._wait_while(
            lambda: not (agent.has_news or self._logs or self._is_done()), agent.heartbeat_s
        )
        # Fewer and larger reports leave the processors to the attempts.
        held_s = self._acknowledged_at + _MOST_HELD_S - time.monotonic()
        await self._wait_while(lambda: agent.can_wait, held_s)
        await self._wait_while(lambda: agent.expects_more_ends, _LINGER_S)
        last = self._is_done()
        logs: Writes = defaultdict(list)
        enough = self._log_bytes - _LOG_BYTES_PER_SEND
        while self._logs and self._log_bytes > enough:
            job_id, value = self._logs.popleft()
            self._log_bytes -= len(value)
            logs[LOGS.name, partition_of(job_id, self._partitions)].append((job_id.encode(), value))
        return agent.report(last=last), logs

    async def _wait_while(self, condition: Callable[[], bool], most_s: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(most_s):
                while condition():
                    self._news.clear()
                    await self._news.wait()

    def _record_ends(self, report: Report) -> None:
        ends = [(end, job) for end in report.ends if (job := self._agent.job_id_of(end.attempt))]
        for state, count in Tally(end.state for end, _ in ends).items():
            ENDED.labels(state).inc(count)
        log_all(
            [
                {
                    "event": "ended",
                    "job_id": job,
                    "attempt": str(e.attempt),
                    "exit_code": e.exit_code,
                }
                for e, job in ends
            ]
        )

    def _is_done(self) -> bool:
        agent = self._agent
        return self._is_leaving and not (agent.running or agent.has_news or self._logs)
