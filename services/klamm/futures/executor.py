"""The `concurrent.futures.Executor` that users see."""

import concurrent.futures
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from klamm.client.blocking import Client
from klamm.futures.call_job import CallJob
from klamm.futures.jobs import Arguments, JobMaker
from klamm.futures.tracker import Tracker

P = ParamSpec("P")
T = TypeVar("T")


class Executor(concurrent.futures.Executor):
    """Runs each call as a job with these fields, such as `queue`, `resources` or `image`.

    `python` names the interpreter on the nodes. By default it is the caller's, if a node has that
    path and the job has no image, and otherwise `python3`.
    """

    def __init__(
        self,
        client: Client | None = None,
        *,
        python: str | os.PathLike[str] | None = None,
        **job_fields: Any,
    ) -> None:
        self._maker = JobMaker(job_fields, python)
        own_or_given = client or Client()
        self._tracker = Tracker(own_or_given, self._maker.labels)
        if client is None:
            # The tracker may outlive both this object and `shutdown`.
            weakref.finalize(self._tracker, own_or_given.close)
        self._lock = threading.Lock()
        self._is_shut_down = False
        self._unfinished: set[Future[Any]] = set()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Call `fn` in a job of its own. Raises `BadInputError` if the call cannot be sent."""
        (future,) = self._start(fn, [(args, kwargs)], 1, is_map=False)
        return future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[T]:
        """Call `fn` in one indexed job, or in several if its arguments do not fit one.

        Each index is a process that makes `chunksize` calls. Leaving the loop cancels the rest.
        """
        if chunksize < 1:
            raise ValueError("chunksize must be at least 1")
        deadline = None if timeout is None else time.monotonic() + timeout
        calls: Iterable[Arguments] = ((args, {}) for args in zip(*iterables, strict=False))
        return _in_order(deque(self._start(fn, calls, chunksize, is_map=True)), deadline)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._is_shut_down = True
        if cancel_futures:
            for future in self._unfinished.copy():
                future.cancel()
        if wait:
            self._tracker.is_idle.wait()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        """Ctrl-C does not reach the jobs as it would reach child processes, so it cancels them."""
        try:
            # Under asyncio it arrives as a `CancelledError`.
            if error is None or isinstance(error, Exception | SystemExit):
                self.shutdown()
        finally:
            self._tracker.cancel()
            self.shutdown()

    def _start(
        self, fn: Callable[..., T], calls: Iterable[Arguments], chunksize: int, *, is_map: bool
    ) -> list[Future[T]]:
        # All are made before any is sent, so that a bad argument starts nothing.
        made = self._maker.jobs(fn, calls, chunksize)
        jobs = [CallJob(spec, sizes, is_map=is_map) for spec, sizes in made]
        futures = []
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            for job in jobs:
                own = [future for chunk in job.waiting.values() for future in chunk]
                self._unfinished.update(own)
                for future in own:
                    future.add_done_callback(partial(self._on_done, job.id))
                self._tracker.add(job)
                futures += own
        return futures

    def _on_done(self, job_id: str, future: Future[Any]) -> None:
        self._unfinished.discard(future)
        if future.cancelled():
            self._tracker.cancel(job_id)


def _in_order(futures: deque[Future[T]], deadline: float | None) -> Iterator[T]:
    try:
        while futures:
            value = futures[0].result(None if deadline is None else deadline - time.monotonic())
            futures.popleft()
            yield value
    finally:
        for future in futures:
            future.cancel()
