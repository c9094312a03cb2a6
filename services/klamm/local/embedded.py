"""`klamm run`: the four cores and a real executor in one process, over the in-memory bus."""

import asyncio
import json
import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any, Protocol

from msgspec.structs import replace

from klamm.executor.agent import Agent
from klamm.executor.driver import RealDriver
from klamm.executor.drivers.common.context import RunContext
from klamm.executor.host import find_cgroups, host_drivers
from klamm.executor.node import gpu_names
from klamm.executor.settings import DriverSettings
from klamm.local.cores import cores
from klamm.local.links import MemoryLinks
from klamm.runtime.core import Clock
from klamm.runtime.memory import MemoryBus
from klamm.service.signals import stop_signals
from klamm.service.wall_clock import now_ms
from klamm.view.memory import MemoryView
from klamm_schemas.codec import decode
from klamm_schemas.commands import applying
from klamm_schemas.job import Job
from klamm_schemas.private.leases import LogChunk, NodeSpec
from klamm_schemas.private.records import SAMPLES_KEY, ExecutorSamples
from klamm_schemas.queue import Alias, Definition, Flavor, PriorityClass, Queue
from klamm_schemas.status import JobStatus
from klamm_schemas.topics import CATALOG, COMMANDS

_POOL = "default"
_JOBS_WITH_PROGRESS = 3


class RunListener(Protocol):
    is_gone: bool
    """Whether the output was closed, as by `| head`. The jobs are then stopped."""

    def event(self, event: dict[str, Any]) -> None: ...

    def output(self, job_id: str, chunk: LogChunk) -> None: ...

    def progress(self, jobs: list[JobStatus]) -> None: ...

    def interrupted(self) -> None: ...


class EmbeddedRun:
    def __init__(self, node: NodeSpec, settings: DriverSettings, listener: RunListener) -> None:
        self._settings = settings
        self._node = replace(node, address="127.0.0.1")
        self._listener = listener
        self._bus = MemoryBus(cores(), Random())
        self._links = MemoryLinks(self._bus)
        self.view = MemoryView(self._bus, self._on_event)
        self._bus.listen(CATALOG, self._on_catalog)
        self._with_progress: list[str] = []
        """The uids of jobs whose progress the listener has yet to hear of."""
        self._unfinished: dict[str, str] = {}
        """Job ids, by uid."""
        self._news = asyncio.Event()
        self.stopped_by: int | None = None
        """The signal that cancelled the jobs."""
        self.was_refused = False

    async def run(self, jobs: list[Job], definitions: list[Definition]) -> list[JobStatus]:
        """Returns once every job has finished, or can never start."""
        named = {job.queue for job in jobs} | {d.queue for d in definitions if isinstance(d, Alias)}
        missing = named - {d.name for d in definitions if isinstance(d, Queue)}
        made: list[Definition] = [Queue(name=name) for name in sorted(missing)]
        # Those that the files define are applied later, and so replace these.
        classes = {job.priority_class for job in jobs if job.priority_class}
        made += [PriorityClass(name=name, value=0) for name in sorted(classes)]
        for command in applying(map(_for_this_machine, (*made, *definitions))):
            self._command(command)
        self._settle()
        if self.was_refused:
            return []
        context = RunContext(dict(os.environ), gpu_names(self._node), Path.cwd())
        with tempfile.TemporaryDirectory(prefix="klamm-", ignore_cleanup_errors=True) as home:
            is_limited = any(job.enforced and not job.image for job in jobs)
            cgroups = find_cgroups(self._settings, Path(home)) if is_limited else None
            has_images = any(job.image for job in jobs)
            async with host_drivers(
                Path(home), context, self._settings, cgroups, with_docker=has_images
            ) as driver:
                node = replace(self._node, features=driver.features)
                agent = Agent(_POOL, node.name, [node], driver, now_ms)
                await driver.catch_up(agent, self._on_output)
                self._links.attach(agent)
                agent.on_news = lambda: self._wake(agent)
                self._settle()
                for job in jobs:
                    self._command({"type": "submit", "job": job.as_data()})
                await self._drive(agent, driver)
        return self.view.statuses()

    async def _drive(self, agent: Agent, driver: RealDriver) -> None:
        loop = asyncio.get_running_loop()
        for number in stop_signals():
            loop.add_signal_handler(number, self._interrupt, number, driver)

        listening = asyncio.create_task(driver.listen())
        listening.add_done_callback(lambda _: self._news.set())
        try:
            while not listening.done():
                if self._listener.is_gone and self.stopped_by is None:
                    self._interrupt(signal.SIGPIPE, driver)
                self._settle()
                if not agent.running and not self._waits_for_a_time():
                    return
                if uids := self._with_progress:
                    self._with_progress = []
                    self._listener.progress([self.view.status(uid) for uid in uids])
                self._news.clear()
                wake_at_ms = self._bus.wake_at_ms()
                with suppress(TimeoutError):
                    async with asyncio.timeout(wake_at_ms and (wake_at_ms - now_ms()) / 1000):
                        await self._news.wait()
            listening.result()
        finally:
            listening.cancel()

    def _settle(self) -> None:
        # The one executor cannot be cut off, so no time ever counts as silence.
        while self._links.pump() | self._bus.step_all(Clock(now_ms(), 0, 0)):
            pass

    def _waits_for_a_time(self) -> bool:
        return any(self.view.waits_for_a_time(uid) for uid in self._unfinished)

    def _wake(self, agent: Agent) -> None:
        self._links.wake(agent.address)
        self._news.set()

    def _interrupt(self, number: int, driver: RealDriver) -> None:
        if self.stopped_by is not None:
            if number != signal.SIGHUP:
                driver.kill_all()
            return
        self.stopped_by = number
        for job_id in self._unfinished.values():
            self._command({"type": "cancel", "id": job_id})
        self._news.set()
        self._listener.interrupted()

    def _command(self, command: dict[str, Any]) -> None:
        value = json.dumps(command, ensure_ascii=False, separators=(",", ":"))
        self._bus.produce(COMMANDS, "", value.encode())

    def _on_output(self, job_id: str, chunk: LogChunk) -> None:
        self._listener.output(job_id, chunk)
        if self._listener.is_gone:
            self._news.set()

    def _on_catalog(self, key: bytes, value: bytes | None) -> None:
        if value and key.startswith(SAMPLES_KEY.encode()):
            samples = decode(ExecutorSamples, value).samples
            uids = dict.fromkeys(sample.attempt.uid for sample in samples if sample.progress)
            self._with_progress = list(uids)[:_JOBS_WITH_PROGRESS]

    def _on_event(self, event: dict[str, Any]) -> None:
        if event["type"] == "accepted":
            self._unfinished[event["uid"]] = event["job_id"]
        elif event["type"] == "finished":
            del self._unfinished[event["uid"]]
        self.was_refused |= event["type"] == "rejected" and event["uid"] is None
        self._listener.event(event)


def _for_this_machine(definition: Definition) -> Definition:
    """Rewrites a definition so that this machine serves as every pool and every flavor."""
    if isinstance(definition, Flavor):
        return definition.model_copy(update={"pool": None, "node_labels": {}, "topology": None})
    if isinstance(definition, Queue):
        return definition.model_copy(update={"pool": _POOL})
    return definition
