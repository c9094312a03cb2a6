"""What the keeper knows of each attempt, on disk too, for the keeper that comes after it.

It is not synced: generations see to it that nothing is launched twice. All that a lost write can
cost is an exit code, and then the attempt is reported lost.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_VERSION = 1
_SLACK_LINES = 10_000


@dataclass
class Entry:
    note: Any
    pid: int | None = None
    identity: str | None = None
    started_at_ms: int | None = None
    end: list[Any] | None = None
    """The state, the exit code, the message and the time."""


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.entries: dict[str, Entry] = {}
        with suppress(FileNotFoundError):
            for line in path.read_bytes().splitlines():
                # The last line may have been cut short.
                with suppress(ValueError):
                    self._replay(json.loads(line))
        self._file = path.open("ab", buffering=0)
        self._rewrite()

    def save(self, attempt: str) -> None:
        """Store the entry as it stands, or that it is gone."""
        # A full disk must not stop the keeper from watching its attempts.
        with suppress(OSError):
            self._file.write(self._line(attempt))
        self._lines += 1
        if self._lines > 2 * len(self.entries) + _SLACK_LINES:
            self._rewrite()

    def _replay(self, line: dict[str, Any]) -> None:
        if line["version"] != _VERSION:
            raise SystemExit(f"{self._path.resolve()} was written by a newer Klamm")
        if line["entry"] is None:
            self.entries.pop(line["attempt"], None)
        else:
            self.entries[line["attempt"]] = Entry(**line["entry"])

    def _line(self, attempt: str) -> bytes:
        entry = self.entries.get(attempt)
        line = {"version": _VERSION, "attempt": attempt, "entry": vars(entry) if entry else None}
        return json.dumps(line).encode() + b"\n"

    def _rewrite(self) -> None:
        self._lines = len(self.entries)
        with suppress(OSError):
            fresh = self._path.with_suffix(".new")
            fresh.write_bytes(b"".join(map(self._line, self.entries)))
            fresh.replace(self._path)
            replaced, self._file = self._file, self._path.open("ab", buffering=0)
            replaced.close()
