"""The keeper: one small process for each executor, and the parent of all its attempts.

It outlives the executor, so an executor that is killed loses neither a running attempt nor an
exit code: the next one connects and is told everything. It loads little beyond the standard
library, to start quickly and stay small.

It is also the watchdog of `stop_after_disconnect`, so that works with the executor frozen or dead.

The two talk in lines of JSON over a socket in the executor's directory. An attempt is named by
its id as text. `note` is opaque data that the keeper stores and hands back to the executor. A
keeper may be older than the executor that adopts it, so these names must not change.

    to the keeper     ["launch", id, {LaunchRequest}]   ["stop", id]   ["kill"]
                      ["forget", [id, ...]]   ["renew", time]
    to the executor   ["held", id, note]   ["hello", version]   ["started", id, at_ms]
                      ["output", id, seq, stream, text, run, ...]
                      ["sample", id, usage, cores, memory_bytes, progress]
                      ["details", {"cause", "usage", "result"}], which are of the next
                      ["ended", id, state, exit_code, message, at_ms]
"""

import json
from typing import Any

VERSION = 3
"""The version of these messages. A keeper that sends none predates groups, users and secrets, and
one of version 2 predates files, stalls, samples and details."""

SOCKET_NAME = "keeper.sock"
PID_NAME = "keeper.pid"


def split_messages(data: bytes) -> tuple[list[list[Any]], bytes]:
    """Returns those that are whole, and the start of the next. One call parses them all."""
    lines, _, rest = data.rpartition(b"\n")
    return json.loads(b"[" + lines.replace(b"\n", b",") + b"]"), rest
