"""Reads the events of an executor's jobs, in a thread that lives until they have all finished."""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing

from klamm.client.blocking import Client
from klamm_schemas.events import Event

_TYPES = ("attempt_started", "attempt_ended", "finished")


class Listener:
    def __init__(
        self, client: Client, labels: Mapping[str, str], tell: Callable[[Event | Exception], None]
    ) -> None:
        self._client, self._labels, self._tell = client, labels, tell
        self._lock = threading.Lock()
        self._expected: set[str] = set()
        self._cursor: str | None = None
        self._is_reading = False

    def expect(self, job_ids: Iterable[str]) -> None:
        """Call it before the jobs are sent, so that none of their events is missed."""
        with self._lock:
            if not self._is_reading and not self._expected:
                self._cursor = self._client.cursor()
            self._expected.update(job_ids)

    def forget(self, job_id: str) -> None:
        with self._lock:
            self._expected.discard(job_id)

    def start(self) -> None:
        """Call it once a job is accepted, since only a job's end stops the thread."""
        with self._lock:
            if self._expected and not self._is_reading:
                self._is_reading = True
                threading.Thread(target=self._read, name="klamm-events", daemon=True).start()

    def _read(self) -> None:
        events = self._client.events(labels=self._labels, types=_TYPES, after=self._cursor)
        try:
            with closing(events):
                for event, _ in events:
                    is_last = event.type == "finished" and self._was_last(event.job_id or "")
                    self._tell(event)
                    if is_last:
                        return
        except Exception as error:
            with self._lock:
                self._is_reading = False
                self._tell(error)

    def _was_last(self, job_id: str) -> bool:
        with self._lock:
            self._expected.discard(job_id)
            self._is_reading = bool(self._expected)
            return not self._expected
