"""Compares what Klamm said in `events` with what was published, and what the jobs wrote to disk.

It uses none of Klamm's code.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

_ENDINGS = {"doomed": "failed", "cancelled": "cancelled"}
_NO_SUCH_PROGRAM = 127
_PERIODS_S = {"allow": 5, "skip": 3}
"""Of the schedules, which are named after their `overlap`."""


@dataclass
class History:
    jobs: dict
    """As in `Load.jobs`."""
    events: list
    marks: list
    """Lines of `<uid> <index> <number> start|alive|exit <code>`, in the order of writing."""
    resent: int = 0
    """The commands that Kafka has beyond those published. Even an idempotent producer writes a
    batch again if a broker has forgotten it."""


@dataclass
class _Run:
    """What one attempt wrote."""

    first_line: int
    last_line: int = 0
    starts: int = 0
    exit_code: int | None = None


def violations(history):
    """Yields the name of each broken rule, and where it is broken."""
    events, runs = defaultdict(list), defaultdict(dict)
    for event in history.events:
        events[event["job_id"]].append(event)
    for line, mark in enumerate(history.marks):
        uid, index, number, what, *code = mark.split()
        run = runs[uid].setdefault((int(index), int(number)), _Run(line))
        run.last_line, run.starts = line, run.starts + (what == "start")
        run.exit_code = int(code[0]) if code else run.exit_code

    uids = {e["job_id"]: e["uid"] for e in history.events if e["type"] == "accepted"}
    for uid in runs.keys() - set(uids.values()):
        yield "ran unaccepted", uid
    duplicates = sum(event["type"] == "duplicate" for event in history.events)
    repeats = sum(job["copies"] - 1 for job in history.jobs.values())
    if duplicates > repeats + history.resent:
        yield "command read twice", f"{duplicates} duplicates of {repeats} + {history.resent}"
    for job_id, job in history.jobs.items():
        own = runs[uids.get(job_id)]
        parents = [runs[uids.get(parent)] for parent in job["parents"]]
        found = (
            *_of_life(job, events[job_id]),
            *_of_attempts(job, events[job_id], own),
            *_of_order(job, own, parents),
            *_of_indexes(own, runs[uids.get(job["index_parent"])] if job["index_parent"] else None),
        )
        yield from ((rule, f"{job_id}: {detail}") for rule, detail in found)
    for name, period_s in _PERIODS_S.items():
        own = [event for event in history.events if event.get("name") == name]
        yield from _of_schedule(name, period_s, own)


def _of_schedule(name, period_s, events):
    def seconds(text):
        return datetime.fromisoformat(text).timestamp()

    answers = [event for event in events if event["type"] in ("run_started", "run_skipped")]
    times = Counter(seconds(event["run_id"].partition("@")[2]) for event in answers)
    first = min((seconds(e["next_at"]) for e in events if e.get("next_at")), default=0)
    last = max((seconds(e["time"]) for e in events if e["type"] == "schedule_deleted"), default=0)
    # A step that comes after an outage may leave some times to the next one.
    until = max(times, default=last)
    for time in times.keys() | set(range(int(first), int(until) + 1, period_s)):
        if times[time] != 1:
            yield "time without one run", f"{name} has {times[time]} at {time}"
    unfinished = 0
    for event in events:
        unfinished += {"run_started": 1, "run_finished": -1}.get(event["type"], 0)
        if name == "allow" and event["type"] == "run_skipped":
            yield "time without one run", event["message"]
        if name == "skip" and unfinished > 1:
            yield "runs overlapped", event["run_id"]


def _of_indexes(runs, parent):
    for (index, _), run in runs.items() if parent is not None else ():
        done = (r for (i, _), r in parent.items() if i == index and r.exit_code == 0)
        if not any(earlier.last_line < run.first_line for earlier in done):
            yield "ran before its index", f"{index} at line {run.first_line}"


def _of_life(job, events):
    counts = Counter(event["type"] for event in events)
    if not counts["finished"]:
        yield "lost", f"it has only {dict(counts)}"
    if counts["finished"] > 1:
        yield "finished twice", f"{counts['finished']} finished events"
    if counts["accepted"] != 1 or counts["duplicate"] < job["copies"] - 1:
        yield "not accepted once", f"published {job['copies']} times, it has {dict(counts)}"
    seqs = [event["seq"] for event in events if event["uid"]]
    if seqs != list(range(1, len(seqs) + 1)):
        yield "events out of sequence", str(seqs)
    for event in events:
        if event["type"] == "finished" and event["state"] != _ENDINGS.get(job["kind"], "succeeded"):
            yield "wrong ending", f"{event['state']}: {event['message']}"


def _of_attempts(job, events, runs):
    told = defaultdict(lambda: defaultdict(list))
    is_over = False
    for event in events:
        is_over |= event["type"] == "finished"
        if event["type"].startswith("attempt_"):
            told[event["index"], event["number"]][event["type"]].append(event)
            if is_over:
                yield "attempt after the end", str(event)

    successes = Counter()
    for attempt in told.keys() | runs.keys():
        run, ends = runs.get(attempt), told[attempt]["attempt_ended"]
        if (run and run.starts > 1) or len(told[attempt]["attempt_started"]) > 1:
            yield "launched twice", str(attempt)
        if len(ends) != 1:
            yield "attempt without one end", f"{attempt} has {len(ends)}"
        for end in ends:
            successes[attempt[0]] += end["state"] == "succeeded"
            wrote = run.exit_code if run else None
            if not run and job["kind"] == "needy" and end["exit_code"] == _NO_SUCH_PROGRAM:
                continue
            if end["state"] in ("succeeded", "failed") and end["exit_code"] not in (wrote, None):
                yield "result not on disk", f"{attempt} wrote {wrote}, and the event is {end}"

    for index in range(job["indexes"]) if job["kind"] not in _ENDINGS else ():
        # A gang that is broken runs again as a whole.
        if successes[index] == 0 or (successes[index] > 1 and job["kind"] != "gang"):
            yield "index without one result", f"{index} succeeded {successes[index]} times"


def _of_order(job, runs, parents):
    if job["kind"] == "fenced":
        for attempt, run in runs.items():
            if any(a > attempt and r.first_line < run.last_line for a, r in runs.items()):
                yield "overlapped its replacement", str(attempt)
    began = min((run.first_line for run in runs.values()), default=None)
    for parent in parents if began is not None else ():
        done = {i for (i, _), run in parent.items() if run.exit_code == 0 and run.last_line < began}
        if not done or done != {index for index, _ in parent}:
            yield "ran before its parent", f"at line {began}"
