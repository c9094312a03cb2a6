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
from klamm.executor.drivers.common.containers import (
    CANNOT_CREATE,
    Ending,
    Followed,
    OnStart,
    Transcript,
)
from klamm.executor.drivers.common.metadata import Note, name_of
from klamm.executor.drivers.kubernetes import status
from klamm.executor.drivers.kubernetes.api import Api, Method, Object, OutageError, RefusedError
from klamm.executor.drivers.kubernetes.fields import UnfitError
from klamm.executor.drivers.kubernetes.pods import secret_of
from klamm.executor.drivers.kubernetes.settings import PodSettings
from klamm.service.wall_clock import steady_s

_RETRY_S = 1
_LAST_OUTPUT_S = 10
_KUBELET_SLACK_S = 30
"""Beyond its grace, after which a pod that is being deleted is taken to be on a dead node."""
_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)

log = structlog.get_logger()

Prepare = Callable[["Pod", Task], Object | None]
"""Gives what to create, or nothing while the node has no room. Raises `UnfitError`."""


class Pod(Followed):
    def __init__(
        self, api: Api, settings: PodSettings, note: Note, task: Task | None, prepare: Prepare
    ) -> None:
        super().__init__(note, task)
        self.name = name_of(note.present.attempt)
        self.seen: Object | None = None
        self.is_gone = False
        self._api = api
        self._settings = settings
        self._prepare = prepare
        self._since = steady_s()
        self._troubled_since = self._leaving_since = math.inf
        self._verdict: Ending | None = None
        self._is_over = asyncio.Event()

    def see(self, pod: Object | None, *, is_gone: bool = False) -> None:
        # Once it has ended, a deletion changes nothing about how.
        if pod and not (self.seen and status.has_ended(self.seen)):
            self.seen = pod
        self.is_gone |= is_gone
        self.changed.set()

    async def run(self, on_start: OnStart) -> Ending:
        if self.task and (ending := await self._create(self.task)):
            return ending
        reading: asyncio.Task[None] | None = None
        try:
            while True:
                assert self.seen is not None
                if reading is None and (at_ms := status.started_at_ms(self.seen)):
                    secrets = await self._secrets()
                    transcript = on_start(at_ms, secrets or ())
                    reading = asyncio.create_task(self._read(transcript, secrets is not None))
                if ending := await self._judge(self.seen):
                    break
                is_timed = reading is None or self._leaving_since < math.inf
                await self.next_change(_RETRY_S if is_timed else None)
            self._is_over.set()
            if reading:
                await asyncio.wait([reading], timeout=_LAST_OUTPUT_S)
                transcript.close()
            return ending
        finally:
            if reading:
                reading.cancel()

    async def remove(self) -> None:
        if not self.is_gone:
            await self._delete()

    async def _create(self, task: Task) -> Ending | None:
        try:
            while not self.is_stopped and (wanted := self._prepare(self, task)) is None:
                if self._is_overdue():
                    return Ending("lost", None, "its node has no room for another pod")
                await self.next_change(_RETRY_S)
            if self.is_stopped:
                return Ending("stopped", None)
            made = await self._create_once(wanted)
            self.seen = self.seen or made
            if task.secrets:
                await self._create_secret(secret_of(task, made))
        except UnfitError as error:
            return Ending("failed", CANNOT_CREATE, str(error))
        except RefusedError as error:
            if error.status in _INVALID or "violates PodSecurity" in str(error):
                return Ending("failed", CANNOT_CREATE, f"Kubernetes refused its pod: {error}")
            return Ending("lost", None, f"its pod could not be created: {error}")
        return None

    async def _create_once(self, wanted: Object | None) -> Object:
        """Never repeated: by then the first pod could have run and been deleted."""
        namespace, core = self._settings.pod_namespace, self._api.core
        try:
            return await self._api.call(core.create_namespaced_pod, namespace, wanted)
        except OutageError as outage:
            try:
                return await self._insist(core.read_namespaced_pod, self.name, namespace)
            except RefusedError as error:
                raise RefusedError(error.status, str(outage)) from None

    async def _create_secret(self, secret: Object) -> None:
        create = self._api.core.create_namespaced_secret
        try:
            await self._insist(create, self._settings.pod_namespace, secret)
        except RefusedError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise

    async def _secrets(self) -> list[str] | None:
        """None if they cannot be known, and then its output cannot be shown."""
        if self.task or not self.note.secrets:
            return list(self.task.secrets.values()) if self.task else []
        read = self._api.core.read_namespaced_secret
        with suppress(RefusedError):
            secret = await self._insist(read, self.name, self._settings.pod_namespace)
            return [b64decode(value).decode() for value in secret["data"].values()]
        return None

    async def _judge(self, pod: Object) -> Ending | None:
        now = steady_s()
        if self._verdict is None and (ending := status.ending(pod, self.note.timeout_s)):
            return ending
        if self._verdict is None and (self.is_gone or "deletionTimestamp" in pod["metadata"]):
            disruption = status.disruption(pod) or "its pod was deleted"
            self._verdict, self._leaving_since = Ending("lost", None, disruption), now
        if self._verdict is None and self.is_stopped:
            await self._delete()
            self._verdict, self._leaving_since = Ending("stopped", None), steady_s()
        if self._verdict:
            is_late = now > self._leaving_since + self.note.grace_s + _KUBELET_SLACK_S
            if self.is_gone or status.has_ended(pod) or is_late:
                return self._verdict._replace(exit_code=status.exit_code(pod))
        elif status.started_at_ms(pod) is None and (cause := self._why_not_starting(pod, now)):
            # First, so that it cannot start after all beside its replacement.
            await self._delete()
            return Ending("lost", None, f"its pod cannot start: {cause}")
        return None

    def _why_not_starting(self, pod: Object, now: float) -> str | None:
        trouble = status.trouble(pod)
        self._troubled_since = min(now, self._troubled_since) if trouble else math.inf
        if now >= self._troubled_since + self._settings.pod_error_grace.total_seconds():
            return trouble
        return "it was pending for too long" if self._is_overdue() else None

    def _is_overdue(self) -> bool:
        return steady_s() > self._since + self._settings.pod_start_timeout.total_seconds()

    async def _delete(self) -> None:
        delete = self._api.core.delete_namespaced_pod
        while True:
            try:
                await self._insist(delete, self.name, self._settings.pod_namespace)
                return
            except RefusedError as error:
                if error.status == HTTPStatus.NOT_FOUND:
                    self.is_gone = True
                    return
                log.warning("cannot delete a pod; trying again", pod=self.name, cause=str(error))
                await asyncio.sleep(10 * _RETRY_S)

    async def _read(self, transcript: Transcript, can_be_shown: bool) -> None:
        """Again after a break, until one reading has gone to the end of a pod that is over."""
        assert self.seen is not None
        if not can_be_shown:
            transcript.add("stderr", b"[klamm: its Secret cannot be read, so no output is shown]\n")
            return
        container, wait_s = self.seen["spec"]["containers"][0]["name"], _RETRY_S
        while True:
            was_over = self._is_over.is_set()
            transcript.rewind()
            with suppress(OutageError, RefusedError):
                async for data in self._api.log(self.name, self._settings.pod_namespace, container):
                    transcript.add("stdout", data)
            if was_over:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_over.wait(), wait_s)
            wait_s = min(2 * wait_s, 30 * _RETRY_S)

    async def _insist(self, method: Method, *arguments: Any) -> Object:
        while True:
            with suppress(OutageError):
                return await self._api.call(method, *arguments)
            await asyncio.sleep(_RETRY_S)
