"""Reads a container's result and its progress through the engine. These calls block."""

from collections.abc import Collection

from klamm.executor.drivers.common.environment import OutboxPaths
from klamm.executor.drivers.common.progress import END_BYTES, ProgressLine, last_line
from klamm.executor.drivers.common.results import (
    MOST_RESULT_BYTES,
    NOT_REGULAR,
    ResultError,
    check_result_size,
    result_text,
)
from klamm.executor.drivers.docker.engine import Engine, FileStatus, RefusedError

OUTBOX = OutboxPaths("/tmp/.klamm-result", "/tmp/.klamm-progress")
"""Any user can write there, so a container needs no preparation."""

_MOST_PROGRESS_BYTES = 16 * 1024 * 1024
"""The engine cannot send only the end of a file."""


class Outbox:
    def __init__(self, engine: Engine, container: str, secrets: Collection[str]) -> None:
        self._engine = engine
        self._container = container
        self._secrets = secrets
        self._progress_status: FileStatus | None = None
        self.progress: ProgressLine | None = None

    def result(self) -> str | None:
        """Raises `ResultError`, or `RefusedError` if the engine will not look for the file."""
        if (status := self._engine.stat_file(self._container, OUTBOX.result)) is None:
            return None
        if not status.is_regular:
            raise ResultError(NOT_REGULAR)
        check_result_size(status.size)
        try:
            data = self._engine.read_end(self._container, OUTBOX.result, MOST_RESULT_BYTES)
        except RefusedError as error:
            raise ResultError(f"cannot be read: {error}") from None
        return result_text(data, self._secrets)

    def read_progress(self) -> bool:
        """Returns whether the file has been written since the last call."""
        status = self._engine.stat_file(self._container, OUTBOX.progress)
        if status is None or not status.is_regular or status == self._progress_status:
            return False
        if status.size > _MOST_PROGRESS_BYTES:
            self.progress = ProgressLine(None, "[klamm: the progress file is too large]")
        else:
            end = self._engine.read_end(self._container, OUTBOX.progress, END_BYTES)
            line = last_line(end, self._secrets, is_whole=len(end) < END_BYTES)
            self.progress = line or self.progress
        self._progress_status = status
        return True
