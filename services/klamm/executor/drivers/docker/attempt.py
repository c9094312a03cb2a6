"""One container, from the pull of its image to its removal."""

import asyncio
import math
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from klamm.executor.driver import Task
from klamm.executor.drivers.common.causes import CUT_OFF, OUT_OF_MEMORY, SHUT_DOWN, timed_out
from klamm.executor.drivers.common.containers import (
    CANNOT_CREATE,
    Ending,
    Followed,
    OnStart,
    Transcript,
    to_ms,
)
from klamm.executor.drivers.common.metadata import Note, name_of
from klamm.executor.drivers.docker.calls import in_thread, insist
from klamm.executor.drivers.docker.engine import (
    Engine,
    OutageError,
    RefusedError,
    Verdict,
    verdict_of,
)
from klamm.executor.drivers.docker.relay import relay
from klamm.service.wall_clock import now_ms, steady_s

_NO_ENGINE = "its node's Docker engine did not answer"
_LAST_OUTPUT_S = 30


class Container(Followed):
    def __init__(
        self,
        engine: Engine,
        note: Note,
        task: Task | None = None,
        config: dict[str, Any] | None = None,
        is_cut_off: Callable[[Note], bool] = lambda _: False,
    ) -> None:
        super().__init__(note, task)
        self.id = name_of(note.present.attempt)
        """Until it has one, its name serves."""
        self._engine = engine
        self._config = config
        self._is_cut_off = is_cut_off
        self._verdict: Verdict | None = None
        self._kill_at = math.inf
        self._engine_was_away = False

    def kill(self) -> None:
        self._kill_at = 0
        self.stop()

    async def run(self, on_start: OnStart) -> Ending:
        if self._config and (ending := await self._launch(self._config)):
            return ending
        try:
            return await self._follow(on_start)
        except RefusedError:
            return Ending("lost", None, "its container was removed")

    async def remove(self) -> None:
        # If this fails, the next executor adopts it and tries again.
        with suppress(RefusedError):
            await insist(self._engine.remove, self.id)

    async def _launch(self, config: dict[str, Any]) -> Ending | None:
        engine, image = self._engine, config["Image"]
        failure = f"cannot pull {image}"
        try:
            if not await in_thread(engine.has_image, image):
                await self._unless_stopped(in_thread(engine.pull, image))
            failure = "cannot start its container"
            if not self.is_stopped:
                self.id = await in_thread(engine.create, self.id, config)
            if self.is_stopped:
                return Ending("stopped", None, SHUT_DOWN)
            if self._is_cut_off(self.note):
                return Ending("lost", None, CUT_OFF)
            await in_thread(engine.start, self.id)
        except RefusedError as error:
            if "no space left on device" in str(error):
                return Ending("lost", None, f"{failure}: {error}")
            return Ending("failed", CANNOT_CREATE, f"{failure}: {error}")
        except OutageError:
            # It is never started a second time, and is removed once this end is reported.
            return Ending("lost", None, _NO_ENGINE)
        return None

    async def _unless_stopped(self, work: "asyncio.Future[None]") -> None:
        work.add_done_callback(lambda _: self.changed.set())
        while not (work.done() or self.is_stopped):
            await self.next_change(None)
        if not work.cancel():
            work.result()

    async def _follow(self, on_start: OnStart) -> Ending:
        details = await insist(self._engine.inspect, self.id)
        if details["State"]["Status"] == "created":
            return Ending("lost", None, "its executor restarted before it started")
        started_at_ms = to_ms(details["State"]["StartedAt"])
        pairs = (entry.partition("=") for entry in details["Config"]["Env"] or ())
        secrets = [value for name, _, value in pairs if name in self.note.secrets]
        transcript = on_start(started_at_ms, secrets)
        exiting = asyncio.create_task(self._exit())
        reading = asyncio.create_task(self._read(transcript, exiting))
        try:
            await self._enforce(exiting, steady_s() - (now_ms() - started_at_ms) / 1000)
            details = exiting.result()
            await asyncio.wait([reading], timeout=_LAST_OUTPUT_S)
        finally:
            exiting.cancel()
            reading.cancel()
        transcript.close()
        return self._ending(details)

    async def _exit(self) -> dict[str, Any]:
        while True:
            try:
                await in_thread(self._engine.wait, self.id)
                details = await in_thread(self._engine.inspect, self.id)
                if not details["State"]["Running"]:
                    if details["State"]["Status"] == "removing":
                        raise RefusedError
                    return details
            except OutageError:
                self._engine_was_away = True
                await insist(self._engine.inspect, self.id)

    async def _enforce(self, exiting: "asyncio.Task[Any]", started_at: float) -> None:
        exiting.add_done_callback(lambda _: self.changed.set())
        timeout_at = started_at + (self.note.timeout_s or math.inf)
        while not exiting.done():
            now = steady_s()
            if self._verdict is None and (self.is_stopped or now >= timeout_at):
                self._verdict, timeout_at = "stopped" if self.is_stopped else "timed-out", math.inf
                await insist(self._engine.condemn, self.note, self._verdict)
                await insist(self._engine.send, self.id, signal.SIGTERM)
                self._kill_at = min(self._kill_at, now + self.note.grace_s)
            elif now >= self._kill_at:
                await insist(self._engine.send, self.id, signal.SIGKILL)
                self._kill_at = steady_s() + 1
            else:
                due = min(timeout_at, self._kill_at)
                await self.next_change(None if due == math.inf else due - now)

    async def _read(self, transcript: Transcript, exiting: "asyncio.Task[Any]") -> None:
        """Again after a break, until a reading has gone to the end of a container that is over."""
        while True:
            was_over = exiting.done()
            transcript.rewind()
            with suppress(OutageError, RefusedError):
                await relay(self._engine, self.id, transcript)
            if was_over:
                return
            await asyncio.wait([exiting], timeout=1)

    def _ending(self, details: dict[str, Any]) -> Ending:
        state = details["State"]
        code, at_ms, verdict = state["ExitCode"], to_ms(state["FinishedAt"]), verdict_of(details)
        if verdict == "cut-off":
            return Ending("lost", code, CUT_OFF, at_ms)
        if verdict == "timed-out":
            return Ending("failed", code, timed_out(self.note.timeout_s or 0), at_ms)
        if verdict == "stopped":
            return Ending("stopped", code, SHUT_DOWN, at_ms)
        if code and state["OOMKilled"]:
            return Ending("failed", code, OUT_OF_MEMORY, at_ms)
        if code and self._engine_was_away:
            return Ending("lost", code, "its node's Docker engine restarted", at_ms)
        return Ending("failed" if code else "succeeded", code, "", at_ms)
