"""One pod, from its creation to its deletion."""

import asyncio
import math
from base64 import b64decode
from collections.abc import Callable, Collection
from contextlib import suppress
from http import HTTPStatus

import structlog

from klamm.executor.driver import Task
from klamm.executor.drivers.common.causes import stalled, timed_out
from klamm.executor.drivers.common.containers import (
    CANNOT_CREATE,
    ContainerLog,
    OnStart,
    Outcome,
    TrackedAttempt,
)
from klamm.executor.drivers.common.metadata import AttemptInfo, name_of
from klamm.executor.drivers.kubernetes import status
from klamm.executor.drivers.kubernetes.api import Api, Object, OutageError, RefusedError
from klamm.executor.drivers.kubernetes.fields import InvalidPodError
from klamm.executor.drivers.kubernetes.logs import PodLog
from klamm.executor.drivers.kubernetes.outbox import with_result
from klamm.executor.drivers.kubernetes.pods import secret_of
from klamm.executor.drivers.kubernetes.settings import PodSettings
from klamm.executor.drivers.kubernetes.starting import StartWatch
from klamm.service.wall_clock import steady_s

_RETRY_S = 1
_KUBELET_SLACK_S = 120
"""If a deleted pod outlasts its grace period by this long, its node is taken to be broken."""
_SILENT = "its node does not answer, so its container may still be running"
_UNCONFIRMED = "its node has not confirmed that its container has stopped"
_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)

log = structlog.get_logger()

Prepare = Callable[["Pod", Task], Object | None]
"""Returns the pod to create, or None while it must wait. It may raise `InvalidPodError`."""


class Pod(TrackedAttempt):
    def __init__(
        self,
        api: Api,
        settings: PodSettings,
        info: AttemptInfo,
        task: Task | None,
        prepare: Prepare,
        silent_nodes: Collection[str],
    ) -> None:
        super().__init__(info, task)
        self.name = name_of(info.present.attempt)
        self.latest: Object | None = None
        self.is_gone = False
        self.start_watch = StartWatch(settings, steady_s())
        self._api = api
        self._namespace = settings.pod_namespace
        self._prepare = prepare
        self._silent_nodes = silent_nodes
        self._has_started = False
        self._deleted_at = math.inf
        self._timeout_at = math.inf
        """Only if the kubelet could not be told of the timeout."""
        self._stop_reason: Outcome | None = None
        self._log: PodLog | None = None

    def update(self, pod: Object | None, *, is_gone: bool = False) -> None:
        # Once it has ended, a deletion changes nothing about how.
        if pod and not (self.latest and status.has_ended(self.latest)):
            self.latest = pod
        self.is_gone |= is_gone
        self.changed.set()

    async def run(self, on_start: OnStart) -> Outcome:
        if self.task and (outcome := await self._create(self.task)):
            return outcome
        secrets: list[str] | None = []
        try:
            while True:
                assert self.latest is not None
                if not self._has_started and (at_ms := status.started_at_ms(self.latest)):
                    self._has_started, secrets = True, await self._secrets()
                    self._follow_log(self.latest, on_start(at_ms, secrets or ()), secrets)
                    await self._set_deadline(self.latest)
                if outcome := await self._check_outcome(self.latest):
                    break
                is_timed = min(self._deleted_at, self._timeout_at) < math.inf or self.info.stall_s
                is_starting = status.is_starting(self.latest)
                await self.next_change(_RETRY_S if is_timed or is_starting else None)
            if outcome.state == "succeeded":
                outcome = with_result(outcome, self.latest, secrets)
            if self._log:
                await self._log.finish(self.latest)
            return outcome
        finally:
            if self._log:
                self._log.cancel()

    async def remove(self) -> None:
        if not self.is_gone:
            await self._delete()

    async def _create(self, task: Task) -> Outcome | None:
        try:
            while not self.is_stopped and (wanted := self._prepare(self, task)) is None:
                if self.start_watch.is_overdue(steady_s()):
                    cause = "its node has no room for another pod, or its gang's leader no address"
                    return Outcome("lost", None, cause)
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
        namespace, core = self._namespace, self._api.core
        try:
            return await self._api.call(core.create_namespaced_pod, namespace, wanted)
        except OutageError as outage:
            try:
                return await self._api.call_until_answered(
                    core.read_namespaced_pod, self.name, namespace
                )
            except RefusedError as error:
                raise RefusedError(error.status, str(outage)) from None

    async def _create_secret(self, secret: Object) -> None:
        create = self._api.core.create_namespaced_secret
        try:
            await self._api.call_until_answered(create, self._namespace, secret)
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
            secret = await self._api.call_until_answered(read, self.name, self._namespace)
            return [b64decode(value).decode() for value in secret["data"].values()]
        return None

    def _follow_log(
        self, pod: Object, container_log: ContainerLog, secrets: list[str] | None
    ) -> None:
        if secrets is None:
            container_log.add(
                "stderr", b"[klamm: its Secret cannot be read, so no output is shown]\n"
            )
            return
        self._log = PodLog(self._api, pod, container_log, is_adopted=self.task is None)
        self._log.follow(is_urgent=bool(self.info.stall_s))

    async def _set_deadline(self, pod: Object) -> None:
        """The kubelet enforces the timeout, so that holds while no executor runs."""
        if self.info.timeout_s is None or status.has_ended(pod):
            return
        seconds = status.deadline_after(pod, self.info.timeout_s)
        if seconds >= pod["spec"].get("activeDeadlineSeconds", math.inf):
            return
        try:
            await self._api.call_until_answered(
                self._api.core.patch_namespaced_pod,
                self.name,
                self._namespace,
                {"spec": {"activeDeadlineSeconds": seconds}},
                _content_type="application/merge-patch+json",
            )
        except RefusedError as error:
            log.warning("cannot set a pod's deadline", pod=self.name, cause=str(error))
            self._timeout_at = steady_s() + self.info.timeout_s

    async def _check_outcome(self, pod: Object) -> Outcome | None:
        if self._stop_reason is None:
            if outcome := status.outcome(pod, self.info.timeout_s, self.info.memory_limit_bytes):
                return outcome
            if self.is_gone or "deletionTimestamp" in pod["metadata"]:
                disruption = status.disruption(pod) or "its pod was deleted"
                self._stop_reason, self._deleted_at = Outcome("lost", None, disruption), steady_s()
            elif reason := self._why_stop(pod, steady_s()):
                await self._delete()
                self._stop_reason, self._deleted_at = reason, steady_s()
        if self._stop_reason is None and status.is_starting(pod):
            if (outcome := self.start_watch.outcome(pod, steady_s(), self.on_delay)) is None:
                return None
            # First, so that it cannot start after all beside its replacement.
            await self._delete()
            if not self._has_started:
                return outcome
            self._stop_reason, self._deleted_at = outcome, steady_s()
        return self._once_stopped(pod, self._stop_reason) if self._stop_reason else None

    def _why_stop(self, pod: Object, now: float) -> Outcome | None:
        if self.is_stopped:
            return Outcome("stopped", None)
        if self.info.present.node in self._silent_nodes:
            return Outcome("lost", None, _SILENT)
        # After its container has ended, the pod may still wait for its other containers.
        if status.exit_code(pod) is not None:
            return None
        if now >= self._timeout_at:
            return Outcome("failed", None, timed_out(self.info.timeout_s or 0), cause="timeout")
        if self._log and self.info.stall_s and now >= self._log.active_at + self.info.stall_s:
            return Outcome("failed", None, stalled(self.info.stall_s), cause="stall")
        return None

    def _once_stopped(self, pod: Object, reason: Outcome) -> Outcome | None:
        """An attempt is never said to have stopped unless Kubernetes says so."""
        if self.is_gone or status.has_ended(pod):
            return reason._replace(exit_code=reason.exit_code or status.exit_code(pod))
        if self.info.present.node in self._silent_nodes:
            return Outcome("lost", None, _SILENT)
        if steady_s() > self._deleted_at + self.info.grace_s + _KUBELET_SLACK_S:
            return Outcome("lost", None, _UNCONFIRMED)
        return None

    async def _delete(self) -> None:
        delete = self._api.core.delete_namespaced_pod
        while True:
            try:
                await self._api.call_until_answered(delete, self.name, self._namespace)
                return
            except RefusedError as error:
                if error.status == HTTPStatus.NOT_FOUND:
                    self.is_gone = True
                    return
                log.warning("cannot delete a pod; trying again", pod=self.name, cause=str(error))
                await asyncio.sleep(10 * _RETRY_S)


def _is_the_jobs_fault(error: RefusedError) -> bool:
    # Pod Security admission refuses with the same status and reason as a full quota or a missing
    # permission, so only its message tells them apart. A test checks it on a real API server.
    return error.status in _INVALID or "violates PodSecurity" in str(error)
