"""One container, from the pull of its image to its removal."""

import asyncio
import math
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from klamm.executor.driver import Task
from klamm.executor.drivers.common.causes import SHUT_DOWN, out_of_memory, stalled, timed_out
from klamm.executor.drivers.common.containers import (
    CANNOT_CREATE,
    ContainerLog,
    OnStart,
    Outcome,
    TrackedAttempt,
    to_ms,
)
from klamm.executor.drivers.common.metadata import AttemptInfo, name_of
from klamm.executor.drivers.common.pulls import is_registry_busy
from klamm.executor.drivers.common.results import ResultError
from klamm.executor.drivers.docker.calls import in_thread, retry_on_outage
from klamm.executor.drivers.docker.engine import (
    Engine,
    OutageError,
    RefusedError,
    StopReason,
    stop_reason_of,
)
from klamm.executor.drivers.docker.files import directory_for_files, put_files
from klamm.executor.drivers.docker.monitor import Monitor, Sampling
from klamm.executor.drivers.docker.outbox import Outbox
from klamm.executor.drivers.docker.pull import pull
from klamm.executor.drivers.docker.relay import relay
from klamm.model.node_faults import CUT_OFF
from klamm.service.wall_clock import now_ms, steady_s
from klamm_schemas.status import AttemptUsage

_NO_ENGINE = "its node's Docker engine did not answer"
_LAST_OUTPUT_S = 30


class Container(TrackedAttempt):
    def __init__(
        self,
        engine: Engine,
        info: AttemptInfo,
        sampling: Sampling,
        task: Task | None = None,
        config: dict[str, Any] | None = None,
        is_cut_off: Callable[[AttemptInfo], bool] = lambda _: False,
        pull_timeout_s: float = 0,
    ) -> None:
        super().__init__(info, task)
        self.id = name_of(info.present.attempt)
        """The container's id, or its name until it has been created."""
        self._engine = engine
        self._sampling = sampling
        self._config = config
        self._is_cut_off = is_cut_off
        self._pull_timeout_s = pull_timeout_s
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
                pulling = pull(engine, image, self._pull_timeout_s, self.on_delay)
                await self._unless_stopped(asyncio.create_task(pulling))
            failure = "cannot start its container"
            if not self.is_stopped:
                await in_thread(self._create, config)
            if self.is_stopped:
                return Outcome("stopped", None, SHUT_DOWN)
            if self._is_cut_off(self.info):
                return Outcome("lost", None, CUT_OFF)
            await in_thread(engine.start, self.id)
        except TimeoutError:
            return Outcome("lost", None, f"{failure}: it took over {self._pull_timeout_s:g}s")
        except RefusedError as error:
            if error.is_disk_full or is_registry_busy(str(error)):
                return Outcome("lost", None, f"{failure}: {error}")
            return Outcome("failed", CANNOT_CREATE, f"{failure}: {error}")
        except OutageError:
            # It is never started a second time, and is removed once this end is reported.
            return Outcome("lost", None, _NO_ENGINE)
        return None

    def _create(self, config: dict[str, Any]) -> None:
        engine = self._engine
        if not (self.task and self.task.launch.files):
            self.id = engine.create(self.id, config)
            return
        directory = directory_for_files(engine, config["Image"], config["WorkingDir"])
        self.id = engine.create(self.id, config | {"WorkingDir": str(directory.path)})
        put_files(engine, self.id, directory, self.task.launch.files)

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
        started_at = steady_s() - (now_ms() - started_at_ms) / 1000
        outbox = Outbox(self._engine, self.id, secrets)
        monitor = Monitor(self._engine, self.id, outbox, container_log, started_at)
        monitoring = asyncio.create_task(monitor.run(self.info.present, self._sampling))
        exiting = asyncio.create_task(self._exit())
        reading = asyncio.create_task(self._read(container_log, exiting))
        try:
            await self._enforce(exiting, started_at, monitor)
            monitoring.cancel()
            outcome = self._outcome(exiting.result(), monitor.usage)
            if outcome.state == "succeeded":
                outcome = await self._with_result(outcome, outbox)
            await asyncio.wait([reading], timeout=_LAST_OUTPUT_S)
        finally:
            monitoring.cancel()
            exiting.cancel()
            reading.cancel()
        container_log.close()
        return outcome

    async def _with_result(self, outcome: Outcome, outbox: Outbox) -> Outcome:
        try:
            return outcome._replace(result=await retry_on_outage(outbox.result))
        except ResultError as error:
            return outcome._replace(state="failed", message=str(error))
        except RefusedError as error:
            # A proxy may forbid the call, and the job may know nothing of results.
            return outcome._replace(message=f"it has no result: the engine answered {error}")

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

    async def _enforce(
        self, exiting: "asyncio.Task[Any]", started_at: float, monitor: Monitor
    ) -> None:
        exiting.add_done_callback(lambda _: self.changed.set())
        timeout_at = started_at + (self.info.timeout_s or math.inf)
        stall_s = self.info.stall_s or math.inf
        while not exiting.done():
            now, due = steady_s(), self._kill_at
            if self._stop_reason is None:
                due = min(timeout_at, monitor.active_at + stall_s)
            if self._stop_reason is None and self.is_stopped:
                await self._terminate("stopped")
            elif now < due:
                await self.next_change(None if due == math.inf else due - now)
            elif self._stop_reason:
                await retry_on_outage(self._engine.send, self.id, signal.SIGKILL)
                self._kill_at = steady_s() + 1
            elif now >= timeout_at:
                await self._terminate("timed-out")
            else:
                await monitor.read_progress()
                if now >= monitor.active_at + stall_s:
                    await self._terminate("stalled")

    async def _terminate(self, stop_reason: StopReason) -> None:
        self._stop_reason = stop_reason
        self._kill_at = min(self._kill_at, steady_s() + self.info.grace_s)
        await retry_on_outage(self._engine.record_stop_reason, self.info, stop_reason)
        await retry_on_outage(self._engine.send, self.id, signal.SIGTERM)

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

    def _outcome(self, details: dict[str, Any], usage: AttemptUsage | None) -> Outcome:
        state, stop_reason = details["State"], stop_reason_of(details)
        code = state["ExitCode"]
        failed = Outcome("failed", code, "", to_ms(state["FinishedAt"]), usage=usage)
        if stop_reason == "cut-off":
            return failed._replace(state="lost", message=CUT_OFF)
        if stop_reason == "timed-out":
            return failed._replace(message=timed_out(self.info.timeout_s or 0), cause="timeout")
        if stop_reason == "stalled":
            return failed._replace(message=stalled(self.info.stall_s or 0), cause="stall")
        if stop_reason == "stopped":
            return failed._replace(state="stopped", message=SHUT_DOWN)
        if code and state["OOMKilled"]:
            limit = self.info.memory_limit_bytes
            # It is killed on reaching its limit, which the last reading came too early to see.
            peak = limit or (usage.max_memory_bytes if usage else 0)
            usage = replace(usage, max_memory_bytes=peak) if usage else None
            message = out_of_memory(limit, peak)
            return failed._replace(message=message, cause="out_of_memory", usage=usage)
        if code and self._engine_was_away:
            return failed._replace(state="lost", message="its node's Docker engine restarted")
        return failed if code else failed._replace(state="succeeded")
