"""What `klamm run` shows while it runs: the jobs' output, what goes wrong, and the progress."""

import math
import os
import sys
import time
from dataclasses import fields
from typing import Any, BinaryIO

from klamm.cli.render.text import outcome_line, print_json, until
from klamm.cli.render.use import cpu_use, memory_use, progress_text
from klamm_schemas.forms import printable
from klamm_schemas.private.leases import AttemptId, LogChunk
from klamm_schemas.status import IndexResult, JobStatus

_LONGEST_LINE = 64 * 1024
_CLEAR_LINE = b"\r\x1b[K"
_PLAIN_PROGRESS_EVERY_S = 5
_NOTABLE_CPU_S = 1
_SHOWN_RESULTS = 20


def print_run_json(jobs: list[JobStatus], results: list[list[IndexResult]]) -> None:
    """Each job has its results too, since there is no cluster to ask for them later."""
    names = [field.name for field in fields(JobStatus)]
    with_results = [
        {name: getattr(job, name) for name in names} | {"results": rows}
        for job, rows in zip(jobs, results, strict=True)
    ]
    print_json({"jobs": with_results})


class RunConsole:
    def __init__(self, completions: dict[str, int], *, keep_stdout: bool) -> None:
        """`completions` gives each job's size by its id. `keep_stdout` sends all to stderr."""
        self.is_gone = False
        self._completions = completions
        self._total = sum(completions.values())
        self._streams: dict[str, BinaryIO] = {
            "stdout": sys.stderr.buffer if keep_stdout else sys.stdout.buffer,
            "stderr": sys.stderr.buffer,
        }
        self._unfinished_lines: dict[tuple[AttemptId, str], str] = {}
        self._running = self._succeeded = self._failed = 0
        # The output of a lone attempt passes through untouched, so nothing may be drawn over it.
        self._is_live = self._total > 1 and sys.stderr.isatty()
        self._shown_at = time.monotonic()
        self._reported: dict[str, str] = {}
        """By job id: the progress that its attempts report."""
        self._shown_reports = ""
        self._reports_shown_at = -math.inf
        self._is_within_line = False

    def event(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "attempt_started":
                self._running += 1
            case "attempt_ended":
                self._attempt_ended(event)
            case "follow_up_scheduled":
                label = self._label(event["job_id"], event["index"])
                self._note(f"{label} runs again in {until(event['due_at'])}")
            case "finished":
                self._reported.pop(event["job_id"], None)
                self._note(outcome_line(event["job_id"], event["state"], event["message"]))
            case "duplicate" | "rejected":
                self._note(f"{event['type']}: {event['message']}")
        if self._is_live:
            self._write("stderr", "")
        elif self._total > 1 and time.monotonic() - self._shown_at > _PLAIN_PROGRESS_EVERY_S:
            self._shown_at = time.monotonic()
            self._note(self._progress())

    def output(self, job_id: str, chunk: LogChunk) -> None:
        if self._total == 1:
            self._write(chunk.stream, chunk.text)
            self._is_within_line = not chunk.text.endswith("\n")
            return
        key = (chunk.attempt, chunk.stream)
        *lines, rest = (self._unfinished_lines.pop(key, "") + chunk.text).split("\n")
        if len(rest) > _LONGEST_LINE:
            lines.append(rest)
        elif rest:
            self._unfinished_lines[key] = rest
        label = self._label(job_id, chunk.attempt.index)
        self._write(chunk.stream, "".join(f"[{label}] {line}\n" for line in lines))

    def progress(self, jobs: list[JobStatus]) -> None:
        self._reported = {job.id: progress_text(job.progress) for job in jobs if job.progress}
        if self._is_live:
            self._write("stderr", "")
            return
        reports, now = self._reports(), time.monotonic()
        is_due = now - self._reports_shown_at > _PLAIN_PROGRESS_EVERY_S and not self._is_within_line
        if is_due and reports and reports != self._shown_reports:
            self._shown_reports, self._reports_shown_at = reports, now
            self._note(reports)

    def summary(self, job: JobStatus, results: list[IndexResult], *, asks: bool) -> None:
        """`asks` is whether the job names its resources. A trifle that does not gets no summary."""
        usage, resources = job.usage, job.resources
        if usage and (asks or job.completions > 1 or usage.cpu_seconds >= _NOTABLE_CPU_S):
            cpu, memory = cpu_use(resources, usage), memory_use(resources, usage)
            self._note(f"{job.id}: cpu: {cpu}; memory: {memory}")
        if results:
            from klamm.cli.render.results import results_table

            self._note(f"{job.id} has these results:\n{results_table(results[:_SHOWN_RESULTS])}")
        if more := len(results[_SHOWN_RESULTS:]):
            self._note(f"and {more} more; --results FILE.csv and --json give them all")

    def interrupted(self) -> None:
        self._note("stopping every job; press Ctrl-C again to kill them")

    def close(self) -> None:
        if self._is_live:
            self._is_live = False
            self._write("stderr", _CLEAR_LINE.decode())

    def _attempt_ended(self, event: dict[str, Any]) -> None:
        attempt = AttemptId(event["uid"], event["index"], event["number"])
        label = self._label(event["job_id"], attempt.index)
        for stream in self._streams:
            if rest := self._unfinished_lines.pop((attempt, stream), None):
                self._write(stream, f"[{label}] {rest}\n")
        if event["started_at"] is not None:
            self._running -= 1
        if event["state"] == "succeeded":
            self._succeeded += 1
        elif event["state"] == "failed":
            self._failed += 1
            cause = event["message"] or f"exit code {event['exit_code']}"
            self._note(f"{label}: attempt {attempt.number} failed: {printable(cause)}")

    def _label(self, job_id: str, index: int) -> str:
        return f"{job_id}/{index}" if self._completions[job_id] > 1 else job_id

    def _progress(self) -> str:
        return (
            f"{self._succeeded}/{self._total} done, {self._running} running, "
            f"{self._failed} failed attempts"
        )

    def _reports(self) -> str:
        return "; ".join(f"{job_id}: {text}" for job_id, text in self._reported.items())

    def _note(self, text: str) -> None:
        self._write("stderr", f"klamm: {text}\n")

    def _write(self, stream: str, text: str) -> None:
        if self._is_live:
            self._put("stderr", _CLEAR_LINE)
        self._put(stream, text.encode(errors="surrogateescape"))
        if self._is_live:
            bar = ("█" * (20 * self._succeeded // self._total)).ljust(20, "░")
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            line = "; ".join(filter(None, (f"{bar} {self._progress()}", self._reports())))
            self._put("stderr", line[: width - 1].encode())

    def _put(self, stream: str, data: bytes) -> None:
        file = self._streams[stream]
        try:
            file.write(data)
            file.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())
            self.is_gone, self._is_live = True, False
