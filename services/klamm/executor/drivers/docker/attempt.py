"""One container, from the pull of its image to its removal."""

import asyncio
import math
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from klamm.executor.driver import Task
from klamm.executor.drivers.common.causes import SHUT_DOWN, out_of_memory, timed_out
from klamm.executor.drivers.common.containers import (
    CANNOT_CREATE,
    ContainerLog,
    OnStart,
    Outcome,
    TrackedAttempt,
    to_ms,
)
from klamm.executor.drivers.common.metadata import AttemptInfo, name_of
from klamm.executor.drivers.docker.calls import in_thread, retry_on_outage
from klamm.executor.drivers.docker.engine import (
    Engine,
    OutageError,
    RefusedError,
    StopReason,
    stop_reason_of,
)
from klamm.executor.drivers.docker.relay import relay
from klamm.model.node_faults import CUT_OFF
from klamm.service.wall_clock import now_ms, steady_s

_NO_ENGINE = "its node's Docker engine did not answer"
_LAST_OUTPUT_S = 30


class Container(TrackedAttempt):
    def __init__(
        self,
        engine: Engine,
        info: AttemptInfo,
        task: Task | None = None,
        config: dict[str, Any] | None = None,
        is_cut_off: Callable[[AttemptInfo], bool] = lambda _: False,
    ) -> None:
        super().__init__(info, task)
        self.id = name_of(info.present.attempt)
        """The container's id, or its name until it has been created."""
        self._engine = engine
        self._config = config
        self._is_cut_off = is_cut_off
        self._stop_reason: StopReason | None = None
        self._kill_at = math.inf
        self._engine_was_away = False

    def kill(self) -> None:
        self._kill_at = 0
        self.stop()

    async def run(self, on_start: OnStart) -> Outcome:
        if self._config and (outcome := await self._launch(self._config)):
            return outcome
        try:
            return await self._wait_for_outcome(on_start)
        except RefusedError:
            return Outcome("lost", None, "its container was removed")

    async def remove(self) -> None:
        # If this fails, the next executor adopts it and tries again.
        with suppress(RefusedError):
            await retry_on_outage(self._engine.remove, self.id)

    async def _launch(self, config: dict[str, Any]) -> Outcome | None:
        engine, image = self._engine, config["Image"]
        failure = f"cannot pull {image}"
        try:
            if not await in_thread(engine.has_image, image):
                await self._unless_stopped(in_thread(engine.pull, image))
            failure = "cannot start its container"
            if not self.is_stopped:
                self.id = await in_thread(engine.create, self.id, config)
            if self.is_stopped:
                return Outcome("stopped", None, SHUT_DOWN)
            if self._is_cut_off(self.info):
                return Outcome("lost", None, CUT_OFF)
            await in_thread(engine.start, self.id)
        except RefusedError as error:
            if error.is_disk_full:
                return Outcome("lost", None, f"{failure}: {error}")
            return Outcome("failed", CANNOT_CREATE, f"{failure}: {error}")
        except OutageError:
            # It is never started a second time, and is removed once this end is reported.
            return Outcome("lost", None, _NO_ENGINE)
        return None

    async def _unless_stopped(self, work: "asyncio.Future[None]") -> None:
        work.add_done_callback(lambda _: self.changed.set())
        while not (work.done() or self.is_stopped):
            await self.next_change(None)
        if not work.cancel():
            work.result()

    async def _wait_for_outcome(self, on_start: OnStart) -> Outcome:
        details = await retry_on_outage(self._engine.inspect, self.id)
        if details["State"]["Status"] == "created":
            return Outcome("lost", None, "its executor restarted before it started")
        started_at_ms = to_ms(details["State"]["StartedAt"])
        pairs = (entry.partition("=") for entry in details["Config"]["Env"] or ())
        secrets = [value for name, _, value in pairs if name in self.info.secrets]
        container_log = on_start(started_at_ms, secrets)
        exiting = asyncio.create_task(self._exit())
        reading = asyncio.create_task(self._read(container_log, exiting))
        try:
            await self._enforce(exiting, steady_s() - (now_ms() - started_at_ms) / 1000)
            details = exiting.result()
            await asyncio.wait([reading], timeout=_LAST_OUTPUT_S)
        finally:
            exiting.cancel()
            reading.cancel()
        container_log.close()
        return self._outcome(details)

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
                await retry_on_outage(self._engine.inspect, self.id)

    async def _enforce(self, exiting: "asyncio.Task[Any]", started_at: float) -> None:
        exiting.add_done_callback(lambda _: self.changed.set())
        timeout_at = started_at + (self.info.timeout_s or math.inf)
        while not exiting.done():
            now = steady_s()
            if self._stop_reason is None and (self.is_stopped or now >= timeout_at):
                self._stop_reason = "stopped" if self.is_stopped else "timed-out"
                timeout_at = math.inf
                await retry_on_outage(self._engine.record_stop_reason, self.info, self._stop_reason)
                await retry_on_outage(self._engine.send, self.id, signal.SIGTERM)
                self._kill_at = min(self._kill_at, now + self.info.grace_s)
            elif now >= self._kill_at:
                await retry_on_outage(self._engine.send, self.id, signal.SIGKILL)
                self._kill_at = steady_s() + 1
            else:
                due = min(timeout_at, self._kill_at)
                await self.next_change(None if due == math.inf else due - now)

    async def _read(self, container_log: ContainerLog, exiting: "asyncio.Task[Any]") -> None:
        """Reads the log again after each break, until it has read an exited container's to the
        end."""
        while True:
            was_over = exiting.done()
            container_log.rewind()
            with suppress(OutageError, RefusedError):
                await relay(self._engine, self.id, container_log)
            if was_over:
                return
            await asyncio.wait([exiting], timeout=1)

    def _outcome(self, details: dict[str, Any]) -> Outcome:
        state = details["State"]
        code, at_ms, stop_reason = (
            state["ExitCode"],
            to_ms(state["FinishedAt"]),
            stop_reason_of(details),
        )
        if stop_reason == "cut-off":
            return Outcome("lost", code, CUT_OFF, at_ms)
        if stop_reason == "timed-out":
            return Outcome("failed", code, timed_out(self.info.timeout_s or 0), at_ms)
        if stop_reason == "stopped":
            return Outcome("stopped", code, SHUT_DOWN, at_ms)
        if code and state["OOMKilled"]:
            return Outcome("failed", code, out_of_memory(None, None), at_ms)
        if code and self._engine_was_away:
            return Outcome("lost", code, "its node's Docker engine restarted", at_ms)
        return Outcome("failed" if code else "succeeded", code, "", at_ms)
