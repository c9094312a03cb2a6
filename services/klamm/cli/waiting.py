"""Waiting for jobs on a cluster."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from klamm.cli.render.progress import ProgressDisplay, progress_line
from klamm.cli.render.text import outcome_line, print_json, print_note
from klamm.client.blocking import Client
from klamm.client.references import JobReference, split
from klamm.client.steps import LONG_PATIENCE_S
from klamm.errors import KlammError, NotFoundError
from klamm_schemas.status import JobSummary, state_of_run

_ORDINARY_WAITS = ("", "WaitingForQuota", "WaitingForNode", "Stopping")
_LONGEST_PAUSE_S = 1.0
_SWEEP_EVERY_S = 60
_PROGRESS_EVERY_S = 1
_JOBS_WITH_PROGRESS = 3
_TIMED_OUT = 124
"""The exit code of timeout(1)."""


def wait_for(
    client: Client, jobs: Iterable[JobReference], *, as_json: bool, timeout_s: float = math.inf
) -> int:
    """Returns the exit code."""
    by_id = {split(job)[0]: job for job in jobs}
    waiter, pause_s, swept_at = _Waiter(client, by_id, as_json), 0.02, -math.inf
    deadline, is_late = time.monotonic() + timeout_s, False
    while waiter.pending and not is_late:
        is_late = time.monotonic() >= deadline
        # Mostly only the first is polled, but each must be seen before its TTL takes it away.
        is_sweep = is_late or time.monotonic() - swept_at > _SWEEP_EVERY_S
        for job_id in list(waiter.pending):
            if not waiter.poll(job_id) and not is_sweep:
                break
        if is_sweep:
            swept_at = time.monotonic()
        if waiter.pending and not is_late:
            waiter.show_progress()
            time.sleep(max(0, min(pause_s, deadline - time.monotonic())))
        pause_s = min(1.3 * pause_s, _LONGEST_PAUSE_S)
    waiter.display.clear()
    finished = [waiter.finished[job_id] for job_id in by_id if job_id in waiter.finished]
    if as_json:
        print_json({"jobs": finished})
    if waiter.pending:
        print_note(f"error: gave up waiting for {', '.join(waiter.pending)}")
        return _TIMED_OUT
    state = state_of_run((status.state, status.reason) for status in finished)
    return 0 if state == "succeeded" and len(finished) == len(by_id) else 1


class _Waiter:
    def __init__(self, client: Client, jobs: dict[str, JobReference], as_json: bool) -> None:
        self._client = client
        self._as_json = as_json
        self._last_printed: dict[str, str] = {}
        self._began_at = self._progress_read_at = time.monotonic()
        self.display = ProgressDisplay()
        self.pending = dict(jobs)
        self.finished: dict[str, JobSummary] = {}

    def show_progress(self) -> None:
        """Of the first few jobs. A job that ends within a second costs no request for it."""
        now = time.monotonic()
        waited_s = now - self._began_at
        if now - self._progress_read_at < _PROGRESS_EVERY_S or not self.display.is_due(waited_s):
            return
        self._progress_read_at = now
        lines = []
        # The next poll reports whatever is wrong, and is more patient.
        with suppress(KlammError):
            for job in islice(self.pending.values(), _JOBS_WITH_PROGRESS):
                if isinstance(job, JobSummary) and not (job.running or job.succeeded):
                    continue
                status = self._client.status(job, attempts=0, from_index=0)
                if status.finished_at is None and (status.running or status.succeeded):
                    lines.append(progress_line(status))
        self.display.show([line for line in lines if line], waited_s)

    def poll(self, job_id: str) -> bool:
        """Returns whether there is nothing more to wait for."""
        try:
            status = self._client.summary(self.pending[job_id], patience_s=LONG_PATIENCE_S)
        except NotFoundError as error:
            self.display.clear()
            print_note(f"error: {error}")
            del self.pending[job_id]
            return True
        line = outcome_line(job_id, status.state, status.message)
        if status.finished_at is None:
            self.pending[job_id] = status
            if status.reason not in _ORDINARY_WAITS and self._last_printed.get(job_id) != line:
                self._last_printed[job_id] = line
                self.display.clear()
                print_note(line)
            return False
        self.display.clear()
        del self.pending[job_id]
        self.finished[job_id] = self._client.status(status) if self._as_json else status
        if not self._as_json:
            print(line, flush=True)
        return True
