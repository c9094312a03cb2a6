"""What the keeper knows of each attempt, on disk too, for the keeper that comes after it.

It is not synced: generations see to it that nothing is launched twice. All that a lost write can
cost is an exit code, and then the attempt is reported lost.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

JOURNAL_NAME = "journal"
_VERSION = 1
_SLACK_LINES = 10_000
_SLACK_BYTES = 16 * 1024 * 1024


@dataclass
class Entry:
    note: Any
    pid: int | None = None
    identity: str | None = None
    started_at_ms: int | None = None
    end: list[Any] | None = None
    """The state, the exit code, the message and the time."""
    details: dict[str, Any] | None = None
    """The end's cause, usage and result. They are stored beside the entry, where the keeper of an
    earlier release passes over them."""


def read_entries(home: Path) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    with suppress(FileNotFoundError):
        for text in (home / JOURNAL_NAME).read_bytes().splitlines():
            try:
                line = json.loads(text)
            except ValueError:
                # A crash or a full disk cut it short.
                continue
            if line["version"] != _VERSION:
                raise SystemExit(f"{(home / JOURNAL_NAME).resolve()} was written by a newer Klamm")
            if line["entry"] is None:
                entries.pop(line["attempt"], None)
            else:
                entries[line["attempt"]] = Entry(**line["entry"], details=line.get("details"))
    return entries


class Journal:
    def __init__(self, home: Path) -> None:
        self._path = home / JOURNAL_NAME
        self.entries = read_entries(home)
        self._file = self._path.open("ab", buffering=0)
        self.is_damaged = False
        """Whether a write has failed, so that the file may lack a line or have half of one."""
        self.rewrite()

    def save(self, *attempts: str) -> None:
        """Appends each attempt's current entry, or a record that it has been removed."""
        lines, written = b"".join(map(self._line, attempts)), 0
        # A full disk must not stop the keeper from watching its attempts.
        with suppress(OSError):
            written = self._file.write(lines)
        self.is_damaged |= written < len(lines)
        self._lines += len(attempts)
        self._bytes_left -= len(lines)
        if self._lines > 2 * len(self.entries) + _SLACK_LINES or self._bytes_left < 0:
            self.rewrite()

    def _line(self, attempt: str) -> bytes:
        entry = self.entries.get(attempt)
        line: dict[str, Any] = {"version": _VERSION, "attempt": attempt, "entry": None}
        if entry:
            line["entry"] = fields = dict(vars(entry))
            line["details"] = fields.pop("details")
        return json.dumps(line).encode() + b"\n"

    def rewrite(self) -> None:
        content = b"".join(map(self._line, self.entries))
        self._lines = len(self.entries)
        self._bytes_left = len(content) + _SLACK_BYTES
        with suppress(OSError):
            fresh = self._path.with_suffix(".new")
            fresh.write_bytes(content)
            fresh.replace(self._path)
            replaced, self._file = self._file, self._path.open("ab", buffering=0)
            replaced.close()
            self.is_damaged = False
