"""Sends an executor's jobs and collects their results, in a thread that lives while it has any.

Events only tell when to look. A result is read by the uid that the job's submit was answered with,
and without its reruns, which anybody may have submitted. So only the caller's own are unpickled.
"""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from klamm.client.blocking import Client
from klamm.client.steps import LONG_PATIENCE_S
from klamm.errors import ForbiddenError, KlammError, NotFoundError, RejectedError, UnavailableError
from klamm.futures.call_job import CallJob
from klamm.futures.listener import Listener
from klamm_schemas.events import Event
from klamm_schemas.result import Result

_SHORTEST_PAUSE_S = 0.02
_LONGEST_PAUSE_S = 1.0


class _Cancel(NamedTuple):
    job_id: str | None
    """None means all."""


_News = CallJob | _Cancel | Event | Exception


class Tracker:
    def __init__(self, client: Client, labels: Mapping[str, str]) -> None:
        self._client = client
        self._inbox: SimpleQueue[_News] = SimpleQueue()
        self._listener = Listener(client, labels, self._tell)
        # The collector may close a map's generator, and so cancel its job, at any point.
        self._lock = threading.RLock()
        self.is_idle = threading.Event()
        self.is_idle.set()
        self._jobs: dict[str, CallJob] = {}
        self._due: dict[str, CallJob] = {}
        """Those that may need a request, in the order of their news."""
        self._down_since: float | None = None
        self._has_made_contact = False

    def add(self, job: CallJob) -> None:
        self._watch(job)
        with self._lock:
            self._inbox.put(job)
            if self.is_idle.is_set():
                self.is_idle.clear()
                # Like other executors' threads, it keeps the program from exiting meanwhile.
                threading.Thread(target=self._run, name="klamm-futures", daemon=False).start()

    def cancel(self, job_id: str | None = None) -> None:
        """Cancels a job, or all of them, with their futures."""
        self._tell(_Cancel(job_id))

    def _watch(self, job: CallJob) -> None:
        for future in job.futures:
            future.add_done_callback(partial(self._on_done, job.id))

    def _on_done(self, job_id: str, future: Future[Any]) -> None:
        if future.cancelled():
            self.cancel(job_id)

    def _tell(self, news: _News) -> None:
        with self._lock:
            if not self.is_idle.is_set():
                self._inbox.put(news)

    def _run(self) -> None:
        pause_s = _SHORTEST_PAUSE_S
        while True:
            try:
                if self._take_news():
                    pause_s = _SHORTEST_PAUSE_S
                self._make_requests()
            except BaseException as error:
                # Whatever it is, nobody must be left waiting.
                self._fail(list(self._jobs.values()), error)
            with self._lock:
                if not self._jobs and self._inbox.empty():
                    self.is_idle.set()
                    return
            time.sleep(pause_s)
            pause_s = min(1.3 * pause_s, _LONGEST_PAUSE_S)

    def _take_news(self) -> bool:
        """Waits for some, unless a request is due. Returns whether there was any."""
        if self._due and self._inbox.empty():
            return False
        self._take(self._inbox.get())
        for _ in range(self._inbox.qsize()):
            self._take(self._inbox.get())
        return True

    def _take(self, news: _News) -> None:
        match news:
            case CallJob():
                self._jobs[news.id] = self._due[news.id] = news
            case _Cancel(job_id=None):
                for job_id in self._jobs:
                    self._take(_Cancel(job_id))
            case _Cancel() if job := self._jobs.get(news.job_id or ""):
                job.cancel()
                self._due[job.id] = job
            case Event() if job := self._jobs.get(news.job_id or ""):
                job.hear(news)
                self._due[job.id] = job
            case Exception():
                self._fail([job for job in self._jobs.values() if job.may_exist], news)

    def _make_requests(self) -> None:
        try:
            self._send([job for job in self._due.values() if job.accepted is None])
            self._cancel([job for job in self._due.values() if job.must_be_cancelled])
            for job in list(self._due.values()):
                if job.accepted:
                    self._collect(job, job.accepted)
        except UnavailableError:
            self._down_since = self._down_since or time.monotonic()
            # A wrong address should not take five minutes to show.
            if not self._has_made_contact or time.monotonic() - self._down_since > LONG_PATIENCE_S:
                self._down_since = None
                raise
        else:
            self._down_since = None

    def _send(self, jobs: list[CallJob]) -> None:
        """A job that gets no answer is sent again, and its id keeps it from running twice."""
        for job in jobs:
            if not job.waiting and not job.may_exist:
                self._drop(job)
        if not (jobs := [job for job in jobs if job.id in self._jobs]):
            return
        self._listener.expect(job.id for job in jobs if not job.may_exist)
        self._has_made_contact = True
        for job in jobs:
            job.may_exist = True
        results = self._client.send({"type": "submit", "job": job.spec} for job in jobs)
        try:
            for job, result in zip(jobs, results, strict=True):
                if result.type == "rejected" or result.spec_differs:
                    self._fail([job], RejectedError(result))
                elif result.uid:
                    job.accepted, job.spec = result, {}
                    self._listener.start()
        except UnavailableError:
            raise
        except KlammError as error:
            self._fail([job for job in jobs if job.accepted is None], error)

    def _cancel(self, jobs: list[CallJob]) -> None:
        """Also those whose submit has no answer yet, since the program may not live to hear it."""
        cancels = [
            {"type": "cancel", "id": job.id, "uid": job.accepted and job.accepted.uid}
            for job in jobs
        ]
        try:
            for job, result in zip(jobs, self._client.send(cancels), strict=True):
                # A token that is bound to queues can cancel only what the view shows.
                job.must_be_cancelled = job.accepted is None or result.type == "not_found"
        except ForbiddenError as error:
            self._fail(jobs, error)

    def _collect(self, job: CallJob, accepted: Result) -> None:
        try:
            if (first := job.first_to_collect) is not None:
                table = self._client.results(accepted, from_index=first, reruns=False)
                for put_off in job.collect(table):
                    # Not through the inbox, where an order to cancel all could be ahead of it.
                    self._take(put_off)
                    self._watch(put_off)
                job.missing_since = None
        except UnavailableError:
            raise
        except NotFoundError as error:
            # The view may be behind the events.
            job.missing_since = job.missing_since or time.monotonic()
            if time.monotonic() - job.missing_since > LONG_PATIENCE_S:
                job.abandon(error)
        except KlammError as error:
            job.abandon(error)
        if job.finished and not job.waiting:
            self._drop(job)
        elif job.first_to_collect is None and not job.must_be_cancelled:
            del self._due[job.id]

    def _fail(self, jobs: list[CallJob], error: BaseException) -> None:
        for job in jobs:
            self._drop(job)
            job.fail(error)

    def _drop(self, job: CallJob) -> None:
        self._jobs.pop(job.id, None)
        self._due.pop(job.id, None)
        self._listener.forget(job.id)
