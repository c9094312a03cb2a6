"""What a backup holds, or what was restored of one."""

from typing import Any

from klamm.backup.snapshot import Snapshot
from klamm_schemas.durations import format_instant

_NOUNS = {"jobs": "job", "definitions": "definition", "tokens": "token"}


def backup_summary(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "taken_at": format_instant(snapshot.taken_at_ms),
        "partitions": snapshot.partitions,
        "jobs": snapshot.jobs,
        "waiting_commands": snapshot.waiting_commands,
        "definitions": snapshot.definitions,
        "tokens": len(snapshot.tokens),
    }


def summary_line(verb: str, summary: dict[str, Any]) -> str:
    contents = ", ".join(_counted(summary[field], noun) for field, noun in _NOUNS.items())
    partitions = _counted(summary["partitions"], "partition")
    line = f"{verb} {contents} and the usage as of {summary['taken_at']}, in {partitions}"
    if waiting := summary["waiting_commands"]:
        line += f"\nalso {verb} {_counted(waiting, 'command')} that had not been carried out yet"
    if interrupted := summary.get("interrupted_attempts"):
        line += f"\n{_counted(interrupted, 'attempt')} that had a node counted as lost"
    return line


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
