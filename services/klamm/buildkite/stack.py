"""Reserves Buildkite's jobs, and tracks each until its agent has it or it cannot start."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import structlog
from prometheus_client import Counter

from klamm.buildkite.api import RefusedError, Stacks
from klamm.buildkite.jobs import STACK_LABEL, Template, is_for
from klamm.buildkite.settings import BuildkiteSettings
from klamm.client.asynchronous import AsyncClient
from klamm.errors import NotFoundError, RejectedError
from klamm_schemas.durations import format_duration
from klamm_schemas.status import FINAL_STATES, JobSummary

_WAITING = ("scheduled", "reserved")
_CANCELLED = ("canceled", "canceling", "expired")

JOBS = Counter("klamm_buildkite_jobs", "Jobs of Buildkite, by what was done.", ["outcome"])

log = structlog.get_logger()


@dataclass
class _Reservation:
    since: float = field(default_factory=time.time)
    """The time from which the job could have started."""
    is_settled: bool = False
    """An agent has it, or Buildkite no longer wants it."""
    is_paused: bool = False
    cause: str = ""
    """Why it will never start, once that is known."""


class Stack:
    def __init__(self, settings: BuildkiteSettings, stacks: Stacks, klamm: AsyncClient) -> None:
        self._settings = settings
        self._stacks = stacks
        self._klamm = klamm
        self._template = Template(settings)
        self._queue: str | None = None
        self._reservations: dict[str, _Reservation] = {}
        self._unsent: list[dict[str, Any]] = []
        self._is_paused = False
        self._checked_at = self._renewed_at = -math.inf

    async def step(self) -> None:
        """Runs one round. It is safe to repeat, wherever the last one was interrupted."""
        settings = self._settings
        if self._queue is None:
            self._queue = await self._stacks.register(settings.buildkite_queue)
            log.info("registered", stack=settings.buildkite_stack, queue=self._queue)
        if time.monotonic() > self._renewed_at + settings.buildkite_reservation.total_seconds() / 3:
            await self._reserve(
                [i for i, reservation in self._reservations.items() if not reservation.is_settled]
            )
            # With none, the next step renews those that an earlier process has left.
            self._renewed_at = time.monotonic() if self._reservations else -math.inf
        scheduled = await self._stacks.scheduled()
        was_paused, self._is_paused = self._is_paused, scheduled is None
        is_due = time.monotonic() > self._checked_at + settings.buildkite_check.total_seconds()
        if is_due or was_paused != self._is_paused:
            await self._check()
            self._checked_at = time.monotonic()
        if scheduled is None:
            return
        await self._submit()
        wanted = [
            j
            for j in scheduled
            if j.id not in self._reservations and is_for(j, settings.buildkite_tags)
        ]
        wanted.sort(key=lambda job: job.priority or 0, reverse=True)
        del wanted[max(0, settings.buildkite_max_in_flight - len(self._reservations)) :]
        reserved = await self._reserve([job.id for job in wanted])
        self._unsent = [self._template.job_for(j, self._queue) for j in wanted if j.id in reserved]
        await self._submit()

    async def _reserve(self, ids: list[str]) -> set[str]:
        seconds = math.ceil(self._settings.buildkite_reservation.total_seconds())
        return await self._stacks.reserve(ids, seconds)

    async def _submit(self) -> None:
        results = await self._klamm.submit_all(self._unsent)
        for job, result in zip(self._unsent, results, strict=True):
            reservation = self._reservations.setdefault(job["id"], _Reservation())
            if result.type == "rejected":
                reservation.cause = f"Klamm rejected it: {result.message}"
            JOBS.labels(result.type).inc()
            log.info("submitted", job_id=job["id"], result=result.type)
        self._unsent = []

    async def _check(self) -> None:
        # Klamm first: a job that had ended there, and still waits in Buildkite after, never ran.
        jobs = await self._in_klamm()
        states = await self._stacks.states(
            [i for i, t in self._reservations.items() if not t.is_settled]
        )
        for job_id, reservation in list(self._reservations.items()):
            job, state = jobs.get(job_id), states.get(job_id)
            if job and job.state not in FINAL_STATES:
                if reservation.is_settled:
                    continue
                # The job may have changed since it was read. The next check sees that.
                with suppress(NotFoundError, RejectedError):
                    await self._reconcile(job, reservation, state)
                continue
            if state == "reserved":
                cause = reservation.cause
                if job and not cause:
                    cause = await self._cause_of(job)
                if cause:
                    await self._report(job_id, cause)
            # Otherwise its reservation lapses, and it is taken anew.
            del self._reservations[job_id]

    async def _in_klamm(self) -> dict[str, JobSummary]:
        jobs: dict[str, JobSummary] = {}
        labels = {STACK_LABEL: self._settings.buildkite_stack}
        for state in ("suspended", "queued", "running"):
            jobs |= {job.id: job async for job in self._klamm.jobs(state=state, labels=labels)}
        for job in jobs.values():
            since = datetime.fromisoformat(job.created_at).timestamp()
            self._reservations.setdefault(
                job.id, _Reservation(since, is_paused=job.state == "suspended")
            )
        for job_id in self._reservations.keys() - jobs.keys():
            with suppress(NotFoundError):
                jobs[job_id] = await self._klamm.summary(job_id, patience_s=0)
        return jobs

    async def _reconcile(
        self, job: JobSummary, reservation: _Reservation, state: str | None
    ) -> None:
        timeout = self._settings.buildkite_start_timeout
        if state in _CANCELLED:
            await self._klamm.cancel(job)
            JOBS.labels("cancelled").inc()
            log.info("cancelled", job_id=job.id, state=state)
            reservation.is_settled = True
        elif state not in _WAITING:
            # From here on Buildkite tells the agent itself of a cancellation.
            if reservation.is_paused:
                await self._klamm.cancel(job)
            reservation.is_settled = True
        elif self._is_paused:
            if job.state == "queued":
                reservation.is_paused = True
                await self._klamm.suspend(job)
        elif reservation.is_paused:
            await self._klamm.resume(job)
            reservation.is_paused, reservation.since = False, time.time()
        elif time.time() > reservation.since + timeout.total_seconds():
            reason = f": it {job.message}" if job.state == "queued" and job.message else ""
            reservation.cause = f"It did not start within {format_duration(timeout)}{reason}"
            await self._klamm.cancel(job)

    async def _cause_of(self, job: JobSummary) -> str:
        cause = f"No agent acquired it, and its job in Klamm ended as {job.state}"
        with suppress(NotFoundError):
            for attempt in (await self._klamm.status(job)).attempts[-1:]:
                cause += f": {attempt.message or f'the agent exited with {attempt.exit_code}'}"
                if lines := (await self._klamm.logs(job)).strip().splitlines():
                    cause += f", and its last line was: {lines[-1]}"
        return f"{cause}. See `klamm logs {job.id}`."

    async def _report(self, job_id: str, cause: str) -> None:
        try:
            await self._stacks.fail(job_id, cause)
        except RefusedError as error:
            log.warning("cannot report a job that could not start", job_id=job_id, cause=str(error))
        else:
            JOBS.labels("could_not_start").inc()
            log.warning("could not start", job_id=job_id, cause=cause)
