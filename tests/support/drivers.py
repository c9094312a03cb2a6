"""Runs jobs on a real driver, with no scheduler and no broker."""

import asyncio
import os
from collections import defaultdict
from contextlib import asynccontextmanager
from functools import wraps
from itertools import count

from klamm.deduper.normalize import submission_of
from klamm.executor.driver import Task
from klamm.service.tasks import end_tasks
from klamm_schemas.codec import decode
from klamm_schemas.commands import SubmitJob
from klamm_schemas.private.leases import AttemptId, Present
from klamm_schemas.private.spec import Launch

CHECKPOINT = """#!/bin/sh
trap 'kill -KILL $! 2>/dev/null; sleep 0.2; echo saved; exit $1' TERM
sleep 300 &
echo up
wait
"""
"""It takes a while to save when it is stopped, and then exits with its argument."""

_NUMBERS = count(10_000 * os.getpid())
"""A keeper finds leftovers by their ids, so no other process of the tests may use the same."""


def in_a_loop(test):
    return wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


def task_of(row=None, secret_values=None, **job):
    spec = submission_of(SubmitJob(type="submit", job={"id": "a", **job})).spec
    present = Present(AttemptId(f"u{next(_NUMBERS)}", 0, 1), "n", spec.needs.resources_milli)
    return Task(present, "a", decode(Launch, spec.launch), secrets=secret_values or {}, row=row)


class Watcher:
    """The driver's observer. It keeps what it is told by attempt."""

    def __init__(self, driver):
        self.driver = driver
        self.ends, self.samples, self.logs = {}, defaultdict(list), defaultdict(str)
        self.delays = defaultdict(list)
        self.listening = None

    def adopt(self, present, job_id):
        pass

    def delayed(self, delay):
        self.delays[delay.attempt].append(delay.cause)

    def started(self, start):
        pass

    def sampled(self, sample):
        self.samples[sample.attempt].append(sample)

    def ended(self, end):
        self.ends[end.attempt] = end

    def on_output(self, job_id, chunk):
        self.logs[chunk.attempt] += chunk.text

    def launch(self, **job):
        self.driver.launch(task := task_of(**job))
        return task.present.attempt

    async def until(self, condition):
        async with asyncio.timeout(90):
            while not (value := condition()):
                assert not self.listening.done(), self.listening.exception()
                await asyncio.sleep(0.02)
        return value

    async def end_of(self, attempt):
        return await self.until(lambda: self.ends.get(attempt))

    async def run(self, **job):
        return await self.end_of(self.launch(**job))


@asynccontextmanager
async def watching(starting, *, keep=False):
    """With `keep`, the attempts are left to the next driver, as by an executor that is killed."""
    async with starting as driver:
        watcher = Watcher(driver)
        await driver.catch_up(watcher, watcher.on_output)
        watcher.listening = asyncio.create_task(driver.listen())
        try:
            yield watcher
        finally:
            if not keep:
                driver.kill_all()
                driver.forget(list(watcher.ends))
            await end_tasks([watcher.listening])
