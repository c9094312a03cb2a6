"""The progress of the jobs that a command waits for, on standard error."""

import os
import sys

from klamm.cli.render.text import print_note
from klamm.cli.render.use import progress_text
from klamm_schemas.status import JobStatus

_CLEAR_LINE = "\r\x1b[K"
_SHORTEST_GAP_S = 2
_LONGEST_GAP_S = 60


def progress_line(job: JobStatus) -> str:
    """Empty for a job of one index that reports nothing."""
    parts = []
    if job.completions > 1:
        parts += [f"{job.succeeded}/{job.completions} done", f"{job.running} running"]
        if job.failed:
            parts.append(f"{job.failed} failed attempts")
    if reported := progress_text(job.progress):
        parts.append(reported)
    return f"{job.id}: {', '.join(parts)}" if parts else ""


class ProgressDisplay:
    """A terminal has one line, which is drawn over. A file gets each line that has changed, and
    gets them less often the longer the wait lasts, so that a long wait does not flood a log."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._shown: list[str] = []
        self._next_at_s = 0.0

    def is_due(self, waited_s: float) -> bool:
        return waited_s >= self._next_at_s

    def show(self, lines: list[str], waited_s: float) -> None:
        if self._is_terminal and lines:
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            print(_CLEAR_LINE + "; ".join(lines)[: width - 1], end="", file=sys.stderr, flush=True)
        elif self._is_terminal:
            self.clear()
        elif changed := [line for line in lines if line not in self._shown]:
            print_note("\n".join(changed))
            self._next_at_s = waited_s + min(_LONGEST_GAP_S, max(_SHORTEST_GAP_S, waited_s / 5))
        self._shown = lines

    def clear(self) -> None:
        """Call it before anything else is printed."""
        if self._is_terminal and self._shown:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
            self._shown = []
