"""The `concurrent.futures.Executor` that users see."""

import concurrent.futures
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from klamm.client.blocking import Client
from klamm.futures.call_job import CallJob
from klamm.futures.jobs import Arguments, JobMaker
from klamm.futures.tracker import Tracker
from klamm_schemas.quantities import parse_quantity

P = ParamSpec("P")
T = TypeVar("T")

_FEW_CALLS = 100
_LARGEST_CHUNKSIZE = 100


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
        self._client = client or Client()
        self._tracker = Tracker(self._client, self._maker.labels)
        if client is None:
            # The tracker may outlive both this object and `shutdown`.
            weakref.finalize(self._tracker, self._client.close)
        self._lock = threading.Lock()
        self._is_shut_down = False
        self._unfinished: set[Future[Any]] = set()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """Call `fn` in a job of its own. Raises `BadInputError` if the call cannot be sent."""
        (future,) = self._start(self._maker.jobs(fn, [(args, kwargs)], 1), 1, is_map=False)
        return future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int | None = None,
    ) -> Iterator[T]:
        """Call `fn` in one indexed job, or in several if its arguments do not fit one.

        Each index is a process that makes `chunksize` calls. Without one, many calls are sent in
        chunks for as long as they prove trivial. Leaving the loop cancels the rest.
        """
        if chunksize is not None and chunksize < 1:
            raise ValueError("chunksize must be at least 1")
        deadline = None if timeout is None else time.monotonic() + timeout
        calls: list[Arguments] = [(args, {}) for args in zip(*iterables, strict=False)]
        size = chunksize or self._largest_harmless_chunksize(len(calls))
        made = self._maker.jobs(fn, calls, size, may_put_off=chunksize is None and size > 1)
        return _in_order(deque(self._start(made, len(calls), is_map=True)), deadline)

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

    def _largest_harmless_chunksize(self, calls: int) -> int:
        """It leaves a chunk for each CPU of the cluster, in case the calls are long."""
        if calls <= _FEW_CALLS:
            return 1
        nodes = self._client.nodes()
        cpus = sum(parse_quantity(node.resources.get("cpu", "0")) for node in nodes)
        return max(1, min(_LARGEST_CHUNKSIZE, int(calls // cpus))) if cpus else 1

    def _start(
        self, made: Iterable[tuple[dict[str, Any], list[int]]], calls: int, *, is_map: bool
    ) -> list[Future[Any]]:
        futures: list[Future[Any]] = [Future() for _ in range(calls)]
        left = iter(futures)
        # All are made before any is sent, so that a bad argument starts nothing.
        jobs = [CallJob(spec, sizes, left, is_map=is_map) for spec, sizes in made]
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._unfinished.update(futures)
            for future in futures:
                future.add_done_callback(self._unfinished.discard)
            for job in jobs:
                self._tracker.add(job)
        return futures


def _in_order(futures: deque[Future[T]], deadline: float | None) -> Iterator[T]:
    try:
        while futures:
            value = futures[0].result(None if deadline is None else deadline - time.monotonic())
            futures.popleft()
            yield value
    finally:
        for future in futures:
            future.cancel()
