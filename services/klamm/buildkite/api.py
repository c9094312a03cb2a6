"""Buildkite's Stacks API, with its paging, its batches and its rate limits."""

import asyncio
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any, TypeVar

import httpx
from msgspec import DecodeError, Struct, json

T = TypeVar("T")

_BATCH = 1000
_TRIES = 5
_LONGEST_WAIT_S = 60
_DETAIL_BYTES = 4000


class OutageError(Exception):
    """Buildkite did not answer, or kept asking for the request to be tried later."""


class RefusedError(Exception):
    """Asking again would not help."""


class Origin(Struct):
    """A job's pipeline, build or step."""

    slug: str | None = None
    number: int | None = None
    branch: str | None = None
    key: str | None = None


class Scheduled(Struct):
    id: str
    priority: int | None = None
    agent_query_rules: list[str] | None = None
    pipeline: Origin | None = None
    build: Origin | None = None
    step: Origin | None = None


class _Cursor(Struct):
    has_next_page: bool | None = None
    end_cursor: str | None = None


class _Queue(Struct):
    # The documentation has the first name, and Buildkite's own client the second.
    dispatch_paused: bool | None = None
    paused: bool | None = None


class _Page(Struct):
    jobs: list[Scheduled] | None = None
    page_info: _Cursor | None = None
    cluster_queue: _Queue | None = None


class _Stack(Struct):
    cluster_queue_key: str


class _Reservation(Struct):
    reserved: list[str] | None = None


class _States(Struct):
    states: dict[str, str | None] | None = None


class Stacks:
    def __init__(self, http: httpx.AsyncClient, key: str) -> None:
        self._http = http
        self._key = key
        self._queue = ""
        self._not_before: dict[str, float] = {}
        """When each route may next be called, since each has a rate limit of its own."""

    async def register(self, queue: str) -> str:
        """Returns the key of the queue, which for the default one is not what was asked for."""
        body = {"key": self._key, "type": "custom", "queue_key": queue, "metadata": {}}
        stack = await self._call(_Stack, "POST", "/stacks/register", json=body)
        self._queue = stack.cluster_queue_key
        return self._queue

    async def scheduled(self) -> list[Scheduled] | None:
        """Returns the waiting jobs, oldest first, or None if the queue is paused."""
        jobs: dict[str, Scheduled] = {}
        query: dict[str, Any] = {"queue_key": self._queue, "limit": _BATCH}
        while True:
            page = await self._call(_Page, "GET", self._path("scheduled-jobs"), params=query)
            if (queue := page.cluster_queue) and (queue.dispatch_paused or queue.paused):
                return None
            jobs |= {job.id: job for job in page.jobs or ()}
            cursor = page.page_info or _Cursor()
            if not cursor.has_next_page or cursor.end_cursor in (None, query.get("after")):
                return list(jobs.values())
            query["after"] = cursor.end_cursor

    async def reserve(self, ids: Sequence[str], seconds: int) -> set[str]:
        """Returns those that are now this stack's. Reserving again extends the time."""
        reserved: set[str] = set()
        path = self._path("scheduled-jobs/batch-reserve")
        for batch in _batches(ids):
            body = {"job_uuids": batch, "reservation_expiry_seconds": seconds}
            reserved.update((await self._call(_Reservation, "PUT", path, json=body)).reserved or ())
        return reserved

    async def states(self, ids: Sequence[str]) -> dict[str, str | None]:
        states: dict[str, str | None] = {}
        path = self._path("jobs/get-states")
        for batch in _batches(ids):
            answer = await self._call(_States, "POST", path, json={"job_uuids": batch})
            states |= answer.states or {}
        return states

    async def fail(self, job_id: str, detail: str) -> None:
        detail = detail.encode()[:_DETAIL_BYTES].decode(errors="ignore")
        body = {"exit_status": -1, "detail": detail}
        await self._send("POST", self._path(f"jobs/{job_id}/finish"), json=body)

    def _path(self, rest: str) -> str:
        return f"/stacks/{self._key}/{rest}"

    async def _call(self, kind: type[T], method: str, path: str, **options: Any) -> T:
        try:
            return json.decode(await self._send(method, path, **options), type=kind)
        except DecodeError as error:
            raise OutageError(f"cannot read Buildkite's answer to {path}: {error}") from None

    async def _send(self, method: str, path: str, **options: Any) -> bytes:
        route = path.rpartition("/")[2]
        for tries in range(_TRIES):
            await asyncio.sleep(self._not_before.get(route, 0) - time.monotonic())
            wait_s = 2**tries * random.uniform(1, 1.5)
            try:
                response = await self._http.request(method, path, **options)
            except httpx.HTTPError as error:
                cause = f"Buildkite does not answer: {error or type(error).__name__}"
            else:
                if response.is_success:
                    if response.headers.get("RateLimit-Remaining") == "0":
                        self._wait(route, _seconds(response, "RateLimit-Reset") or 1)
                    return response.content
                cause = f"Buildkite answers {response.status_code}: {_message(response)}"
                is_busy = response.status_code == HTTPStatus.TOO_MANY_REQUESTS
                if not (is_busy or response.is_server_error):
                    raise RefusedError(cause)
                reset_s = _seconds(response, "RateLimit-Reset") if is_busy else 0
                wait_s = _seconds(response, "Retry-After") or reset_s or wait_s
            self._wait(route, wait_s)
        raise OutageError(cause)

    def _wait(self, route: str, seconds: float) -> None:
        self._not_before[route] = time.monotonic() + min(seconds, _LONGEST_WAIT_S)


def _batches(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[first : first + _BATCH] for first in range(0, len(ids), _BATCH))


def _seconds(response: httpx.Response, header: str) -> int:
    text = response.headers.get(header, "")
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def _message(response: httpx.Response) -> str:
    with suppress(ValueError, KeyError, TypeError):
        return str(response.json()["message"])[:300]
    return response.reason_phrase
