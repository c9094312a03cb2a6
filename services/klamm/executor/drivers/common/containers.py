"""The base of the Docker and Kubernetes drivers, which track each attempt in a coroutine."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Coroutine
from contextlib import suppress
from datetime import datetime
from typing import Any, Generic, Literal, NamedTuple, TypeVar, cast

from klamm.executor.driver import Observer, OnOutput, Task
from klamm.executor.drivers.common.causes import LONGEST_MESSAGE
from klamm.executor.drivers.common.metadata import AttemptInfo
from klamm.executor.drivers.common.output import Output
from klamm.service.tasks import end_tasks
from klamm.service.wall_clock import now_ms, steady_s
from klamm_schemas.private.leases import (
    REPLAY_STEP,
    AttemptId,
    Delay,
    End,
    EndCause,
    LogChunk,
    Start,
)
from klamm_schemas.private.spec import PROTOCOL
from klamm_schemas.status import AttemptUsage, EndState

CANNOT_CREATE = 125
"""The exit code that `docker run` gives when it cannot create the container."""

FOLDER_FOR_FILES = "/klamm"
"""The working directory of a job with files, if no other is known."""


class Outcome(NamedTuple):
    state: EndState
    exit_code: int | None
    message: str = ""
    at_ms: int | None = None
    cause: EndCause | None = None
    usage: AttemptUsage | None = None
    result: str | None = None


class ContainerLog:
    """A container's log. Every reading of it starts at the beginning, so repeats are dropped."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._seen = self._to_skip = 0
        self._timer: asyncio.TimerHandle | None = None
        self.active_at = steady_s()
        """When the last output came, or else when this executor began to watch."""

    def rewind(self) -> None:
        self._to_skip = self._seen

    def add(self, stream: str, data: bytes) -> None:
        fresh, self._to_skip = data[self._to_skip :], max(0, self._to_skip - len(data))
        self._seen += len(fresh)
        if fresh:
            self.active_at = steady_s()
        self._output.add(stream, fresh)
        if self._timer is None:
            self._send_held()

    def close(self, *, was_given_all: bool = True) -> None:
        self._output.close(was_given_all=was_given_all)

    def _send_held(self) -> None:
        self._timer = None
        if (wait_s := self._output.send_held()) is not None:
            self._timer = asyncio.get_running_loop().call_later(wait_s, self._send_held)


class TrackedAttempt(ABC):
    """One container or pod. It has no task if it was adopted from an earlier executor."""

    def __init__(self, info: AttemptInfo, task: Task | None) -> None:
        self.info = info
        self.task = task
        self.is_stopped = False
        self.changed = asyncio.Event()
        self.on_delay: Callable[[str], None] = lambda _: None
        """Takes the reason why it has not started yet."""

    def stop(self) -> None:
        self.is_stopped = True
        self.changed.set()

    async def next_change(self, timeout_s: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self.changed.wait()
        self.changed.clear()

    @abstractmethod
    async def run(self, on_start: "OnStart") -> Outcome: ...

    @abstractmethod
    async def remove(self) -> None: ...


OnStart = Callable[[int, Collection[str]], ContainerLog]
"""Takes the time at which the container started, and the values of its secrets."""

F = TypeVar("F", bound=TrackedAttempt)


class ContainerDriver(ABC, Generic[F]):
    protocol = PROTOCOL
    _observer: Observer
    _on_output: OnOutput

    def __init__(self, *, capped: bool) -> None:
        self.attempts: dict[AttemptId, F] = {}
        self._capped = capped
        self._tasks: set[asyncio.Task[None]] = set()
        self._failures: asyncio.Queue[BaseException] = asyncio.Queue()

    async def catch_up(self, observer: Observer, on_output: OnOutput) -> None:
        self._observer, self._on_output = observer, on_output

    async def listen(self) -> None:
        raise await self._failures.get()

    def stop(self, attempt: AttemptId) -> None:
        if tracked := self.attempts.get(attempt):
            tracked.stop()

    def forget(self, attempts: list[AttemptId]) -> None:
        for attempt in attempts:
            if tracked := self.attempts.pop(attempt, None):
                self.spawn(tracked.remove())

    def track(self, tracked: F) -> None:
        info = tracked.info
        self.attempts[info.present.attempt] = tracked
        if tracked.task is None:
            self._observer.adopt(info.present, info.job_id)
        self.spawn(self._run_attempt(tracked))

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_done)

    async def close(self, timeout_s: float = 0) -> None:
        if self._tasks and timeout_s:
            await asyncio.wait(self._tasks, timeout=timeout_s)
        await end_tasks(list(self._tasks))

    def _on_done(self, task: "asyncio.Task[None]") -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._failures.put_nowait(error)

    async def _run_attempt(self, tracked: F) -> None:
        attempt = tracked.info.present.attempt

        def send(seq: int, stream: str, text: str, runs: tuple[int, ...]) -> None:
            known = cast(Literal["stdout", "stderr"], stream)
            chunk = LogChunk(attempt=attempt, seq=seq, stream=known, text=text, runs=runs)
            self._on_output(tracked.info.job_id, chunk)

        def on_start(at_ms: int, secrets: Collection[str]) -> ContainerLog:
            self._observer.started(Start(attempt, at_ms))
            first = 0
            if tracked.task is None:
                first = int(time.time()) * REPLAY_STEP + 1
                # Even if the node has kept nothing, readers must learn that there is a gap.
                send(first - 1, "stdout", "", ())
            return ContainerLog(Output(send, capped=self._capped, secrets=secrets, first_seq=first))

        tracked.on_delay = lambda why: self._observer.delayed(Delay(attempt, why[:LONGEST_MESSAGE]))
        state, exit_code, message, at_ms, cause, usage, result = await tracked.run(on_start)
        message, at_ms = message[:LONGEST_MESSAGE], at_ms or now_ms()
        self._observer.ended(End(attempt, state, exit_code, message, at_ms, cause, usage, result))


def to_ms(timestamp: str) -> int:
    return int(datetime.fromisoformat(timestamp).timestamp() * 1000)
