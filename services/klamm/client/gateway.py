"""Talks to a gateway."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx
from msgspec import convert

from klamm.runtime.errors import BadInputError, KlammError
from klamm_schemas.codec import decode
from klamm_schemas.explanation import Explanation
from klamm_schemas.result import Result
from klamm_schemas.status import (
    FINAL_STATES,
    JobPage,
    JobStatus,
    JobSummary,
    LogPage,
    NodeStatus,
)
from klamm_schemas.values import as_name

_COMMANDS_PER_REQUEST = 1000
_BYTES_PER_REQUEST = 4 * 1024 * 1024
_PATIENCE_S = 10
_LOG_POLL_S = 0.25


class NotFoundError(KlammError):
    pass


class UnavailableError(KlammError):
    pass


class Gateway:
    def __init__(self, url: str, token: str) -> None:
        self._url = url
        try:
            self._http = httpx.Client(
                base_url=url,
                headers={"Authorization": f"Bearer {token}"},
                timeout=httpx.Timeout(60, connect=5),
                # A proxy cannot reach this machine's loopback, and must not see the token.
                trust_env=httpx.URL(url).host not in ("127.0.0.1", "localhost", "::1"),
                # Loading the certificates takes longer than a request.
                verify=url.startswith("https"),
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise BadInputError(f"KLAMM_GATEWAY or KLAMM_TOKEN is not valid: {error}") from None

    def send(self, commands: Sequence[dict[str, Any]]) -> Iterator[Result]:
        for body in _bodies(commands):
            answer = json.loads(self._request("POST", "/v1/commands", content=body))
            yield from convert(answer["results"], list[Result])

    def rerun(self, job_id: str, new_id: str | None, *, failed: bool) -> Result:
        params = {"failed": str(failed)} | ({"new_id": new_id} if new_id else {})
        return decode(Result, self._request("POST", f"{_job_path(job_id)}/rerun", params=params))

    def summary(self, job_id: str, uid: str | None, patience_s: float = _PATIENCE_S) -> JobSummary:
        return decode(JobSummary, self._get(f"{_job_path(job_id)}/summary", patience_s, uid=uid))

    def status(self, job_id: str, uid: str | None = None, attempts: int | None = None) -> JobStatus:
        """With all of its attempts, unless a limit is given."""
        get = partial(self._get, _job_path(job_id), attempts=attempts or 10_000)
        status = page = decode(JobStatus, get(uid=uid))
        while attempts is None and page.next_attempts is not None:
            page = decode(JobStatus, get(uid=status.uid, attempts_from=page.next_attempts))
            status.attempts.extend(page.attempts)
        return replace(status, next_attempts=page.next_attempts)

    def jobs(self, queue: str | None = None, state: str | None = None) -> Iterator[JobSummary]:
        """The newest first."""
        before = None
        while True:
            answer = self._get("/v1/jobs", queue=queue, state=state, before=before, limit=500)
            page = decode(JobPage, answer)
            yield from page.jobs
            if (before := page.next) is None:
                return

    def logs(self, job_id: str, index: int, attempt: int | None, *, follow: bool) -> Iterator[str]:
        """Following also waits for the attempt to start."""
        path, start = f"{_job_path(job_id)}/logs", 0
        while True:
            try:
                page = decode(LogPage, self._get(path, index=index, attempt=attempt, start=start))
            except NotFoundError:
                job = self.summary(job_id, None) if follow else None
                if job is None:
                    raise
                # If it has finished since, one more look settles it.
                follow = job.state not in FINAL_STATES
            else:
                yield page.text
                attempt, start = page.number, page.next
                if page.more:
                    continue
                if page.ended or not follow:
                    return
            time.sleep(_LOG_POLL_S)

    def explain(self, job_id: str) -> Explanation:
        return decode(Explanation, self._request("GET", f"{_job_path(job_id)}/explanation"))

    def definitions(self, plural: str) -> list[dict[str, Any]]:
        """The queues, cohorts, flavors or aliases."""
        return list(json.loads(self._get(f"/v1/{plural}"))[plural])

    def nodes(self) -> list[NodeStatus]:
        nodes = json.loads(self._get("/v1/nodes"))["nodes"]
        return convert(nodes, list[NodeStatus])

    def _get(self, path: str, patience_s: float = _PATIENCE_S, **query: Any) -> bytes:
        deadline = time.monotonic() + patience_s
        params = {name: value for name, value in query.items() if value is not None}
        while True:
            try:
                return self._request("GET", path, params=params)
            except UnavailableError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.25)

    def _request(self, method: str, path: str, **options: Any) -> bytes:
        try:
            response = self._http.request(method, path, **options)
        except httpx.HTTPError as error:
            raise UnavailableError(f"cannot reach the gateway at {self._url}: {error}") from None
        # A 409 carries a result, like the others, and no error of HTTP.
        if response.is_success or response.status_code == httpx.codes.CONFLICT:
            return response.content
        try:
            detail = response.json()["detail"]
        except (ValueError, KeyError, TypeError):
            detail = f"{self._url} answered {response.status_code}; is it a Klamm gateway?"
        raise _ERRORS.get(response.status_code, KlammError)(detail)


_ERRORS = {404: NotFoundError, 413: BadInputError, 422: BadInputError, 503: UnavailableError}


def _job_path(job_id: str) -> str:
    try:
        return f"/v1/jobs/{quote(as_name(job_id), safe='')}"
    except ValueError as error:
        raise BadInputError(f"the id {error}") from None


def _bodies(commands: Sequence[dict[str, Any]]) -> Iterator[bytes]:
    batch: list[bytes] = []
    size = 0
    for position, command in enumerate(commands, start=1):
        batch.append(json.dumps(command).encode())
        size += len(batch[-1])
        is_full = len(batch) == _COMMANDS_PER_REQUEST or size > _BYTES_PER_REQUEST
        if is_full or position == len(commands):
            yield b"[" + b",".join(batch) + b"]"
            batch, size = [], 0
