"""One pod, from its creation to its deletion."""

import asyncio
import math
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import structlog

from klamm.executor.driver import Task
from klamm.executor.drivers.common.causes import stalled
from klamm.executor.drivers.common.containers import (
    CANNOT_CREATE,
    ContainerLog,
    OnStart,
    Outcome,
    TrackedAttempt,
)
from klamm.executor.drivers.common.metadata import AttemptInfo, name_of
from klamm.executor.drivers.kubernetes import status
from klamm.executor.drivers.kubernetes.api import Api, Method, Object, OutageError, RefusedError
from klamm.executor.drivers.kubernetes.fields import InvalidPodError
from klamm.executor.drivers.kubernetes.outbox import with_result
from klamm.executor.drivers.kubernetes.pods import secret_of
from klamm.executor.drivers.kubernetes.settings import PodSettings
from klamm.service.wall_clock import steady_s

_RETRY_S = 1
_LAST_OUTPUT_S = 10
_KUBELET_SLACK_S = 30
"""If a deleted pod outlasts its grace period by this long, its node is taken to be dead."""
_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)

log = structlog.get_logger()

Prepare = Callable[["Pod", Task], Object | None]
"""Returns the pod to create, or None while its node has no room. It may raise `InvalidPodError`."""


class Pod(TrackedAttempt):
    def __init__(
        self,
        api: Api,
        settings: PodSettings,
        info: AttemptInfo,
        task: Task | None,
        prepare: Prepare,
    ) -> None:
        super().__init__(info, task)
        self.name = name_of(info.present.attempt)
        self.latest: Object | None = None
        self.is_gone = False
        self._api = api
        self._settings = settings
        self._prepare = prepare
        self._since = steady_s()
        self._failing_since = self._deleted_at = math.inf
        self._stop_reason: Outcome | None = None
        self._is_over = asyncio.Event()
        self._log: ContainerLog | None = None
        self._unreadable_until = 0.0
        """Until when its log could not be read. A silence counts only from then."""

    def update(self, pod: Object | None, *, is_gone: bool = False) -> None:
        # Once it has ended, a deletion changes nothing about how.
        if pod and not (self.latest and status.has_ended(self.latest)):
            self.latest = pod
        self.is_gone |= is_gone
        self.changed.set()

    async def run(self, on_start: OnStart) -> Outcome:
        if self.task and (outcome := await self._create(self.task)):
            return outcome
        reading: asyncio.Task[None] | None = None
        secrets: list[str] | None = []
        try:
            while True:
                assert self.latest is not None
                if reading is None and (at_ms := status.started_at_ms(self.latest)):
                    secrets = await self._secrets()
                    container_log = on_start(at_ms, secrets or ())
                    reading = asyncio.create_task(self._read(container_log, secrets is not None))
                if outcome := await self._check_outcome(self.latest):
                    break
                is_timed = reading is None or self._deleted_at < math.inf or self.info.stall_s
                await self.next_change(_RETRY_S if is_timed else None)
            self._is_over.set()
            if outcome.state == "succeeded":
                outcome = with_result(outcome, self.latest, secrets)
            if reading:
                await asyncio.wait([reading], timeout=_LAST_OUTPUT_S)
                container_log.close()
            return outcome
        finally:
            if reading:
                reading.cancel()

    async def remove(self) -> None:
        if not self.is_gone:
            await self._delete()

    async def _create(self, task: Task) -> Outcome | None:
        try:
            while not self.is_stopped and (wanted := self._prepare(self, task)) is None:
                if self._is_overdue():
                    return Outcome("lost", None, "its node has no room for another pod")
                await self.next_change(_RETRY_S)
            if self.is_stopped:
                return Outcome("stopped", None)
            made = await self._create_once(wanted)
            self.latest = self.latest or made
            if task.secrets:
                await self._create_secret(secret_of(task, made))
        except InvalidPodError as error:
            return Outcome("failed", CANNOT_CREATE, str(error))
        except RefusedError as error:
            if _is_the_jobs_fault(error):
                return Outcome("failed", CANNOT_CREATE, f"Kubernetes refused its pod: {error}")
            return Outcome("lost", None, f"its pod could not be created: {error}")
        return None

    async def _create_once(self, wanted: Object | None) -> Object:
        """The request is never repeated, since the first pod could have run and been deleted."""
        namespace, core = self._settings.pod_namespace, self._api.core
        try:
            return await self._api.call(core.create_namespaced_pod, namespace, wanted)
        except OutageError as outage:
            try:
                return await self._retry_on_outage(core.read_namespaced_pod, self.name, namespace)
            except RefusedError as error:
                raise RefusedError(error.status, str(outage)) from None

    async def _create_secret(self, secret: Object) -> None:
        create = self._api.core.create_namespaced_secret
        try:
            await self._retry_on_outage(create, self._settings.pod_namespace, secret)
        except RefusedError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise

    async def _secrets(self) -> list[str] | None:
        """Returns the secrets' values, or None if they cannot be read and so cannot be masked."""
        if self.task:
            return list(self.task.secrets.values())
        if not self.info.secrets:
            return []
        read = self._api.core.read_namespaced_secret
        with suppress(RefusedError):
            secret = await self._retry_on_outage(read, self.name, self._settings.pod_namespace)
            return [b64decode(value).decode() for value in secret["data"].values()]
        return None

    async def _check_outcome(self, pod: Object) -> Outcome | None:
        now = steady_s()
        outcome = status.outcome(pod, self.info.timeout_s, self.info.memory_limit_bytes)
        if self._stop_reason is None and outcome:
            return outcome
        if self._stop_reason is None and (self.is_gone or "deletionTimestamp" in pod["metadata"]):
            disruption = status.disruption(pod) or "its pod was deleted"
            self._stop_reason, self._deleted_at = Outcome("lost", None, disruption), now
        if self._stop_reason is None and self.is_stopped:
            await self._delete()
            self._stop_reason, self._deleted_at = Outcome("stopped", None), steady_s()
        if self._stop_reason is None and self._has_stalled(pod, now):
            await self._delete()
            failure = Outcome("failed", None, stalled(self.info.stall_s or 0), cause="stall")
            self._stop_reason, self._deleted_at = failure, steady_s()
        if self._stop_reason:
            is_late = now > self._deleted_at + self.info.grace_s + _KUBELET_SLACK_S
            if self.is_gone or status.has_ended(pod) or is_late:
                return self._stop_reason._replace(exit_code=status.exit_code(pod))
        elif status.started_at_ms(pod) is None and (cause := self._why_not_starting(pod, now)):
            # First, so that it cannot start after all beside its replacement.
            await self._delete()
            return Outcome("lost", None, f"its pod cannot start: {cause}")
        return None

    def _has_stalled(self, pod: Object, now: float) -> bool:
        # After its container has ended, the pod may still wait for its sidecars.
        if self._log is None or self.info.stall_s is None or status.exit_code(pod) is not None:
            return False
        return now >= max(self._log.active_at, self._unreadable_until) + self.info.stall_s

    def _why_not_starting(self, pod: Object, now: float) -> str | None:
        waiting_error = status.waiting_error(pod)
        self._failing_since = min(now, self._failing_since) if waiting_error else math.inf
        if now >= self._failing_since + self._settings.pod_error_grace.total_seconds():
            return waiting_error
        return "it was pending for too long" if self._is_overdue() else None

    def _is_overdue(self) -> bool:
        return steady_s() > self._since + self._settings.pod_start_timeout.total_seconds()

    async def _delete(self) -> None:
        delete = self._api.core.delete_namespaced_pod
        while True:
            try:
                await self._retry_on_outage(delete, self.name, self._settings.pod_namespace)
                return
            except RefusedError as error:
                if error.status == HTTPStatus.NOT_FOUND:
                    self.is_gone = True
                    return
                log.warning("cannot delete a pod; trying again", pod=self.name, cause=str(error))
                await asyncio.sleep(10 * _RETRY_S)

    async def _read(self, container_log: ContainerLog, can_be_shown: bool) -> None:
        """Reads the log again after each break, until it has read an ended pod's to the end."""
        assert self.latest is not None
        if not can_be_shown:
            container_log.add(
                "stderr", b"[klamm: its Secret cannot be read, so no output is shown]\n"
            )
            return
        container, wait_s = self.latest["spec"]["containers"][0]["name"], _RETRY_S
        longest_wait_s = _RETRY_S if self.info.stall_s else 30 * _RETRY_S
        self._log = container_log
        while True:
            was_over = self._is_over.is_set()
            container_log.rewind()
            try:
                async for data in self._api.log(self.name, self._settings.pod_namespace, container):
                    container_log.add("stdout", data)
            except (OutageError, RefusedError):
                self._unreadable_until = steady_s() + wait_s
            if was_over:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_over.wait(), wait_s)
            wait_s = min(2 * wait_s, longest_wait_s)

    async def _retry_on_outage(self, method: Method, *arguments: Any) -> Object:
        while True:
            with suppress(OutageError):
                return await self._api.call(method, *arguments)
            await asyncio.sleep(_RETRY_S)


def _is_the_jobs_fault(error: RefusedError) -> bool:
    # Pod Security admission refuses with the same status and reason as a full quota or a missing
    # permission, so only its message tells them apart. A test checks it on a real API server.
    return error.status in _INVALID or "violates PodSecurity" in str(error)
