"""Faults planted in a real history, to show that the checker can fail."""

from dataclasses import replace

from tests.chaos.checker import violations


def unnoticed(history):
    """The rules whose breach the checker misses."""
    return [
        rule
        for rule, plant in PLANTS.items()
        if rule not in (found for found, _ in violations(plant(history)))
    ]


def _first(history, kind, **fields):
    fields["type"] = kind
    return next(event for event in history.events if fields.items() <= event.items())


def _without(history, event):
    return replace(history, events=[other for other in history.events if other is not event])


def _with(history, events=(), marks=()):
    return replace(history, events=[*history.events, *events], marks=[*history.marks, *marks])


def _success(history):
    """Of a job that has one index."""
    ends = (e for e in history.events if e["type"] == "attempt_ended" and e["state"] == "succeeded")
    return next(end for end in ends if end["job_id"].startswith("quick"))


def _forge_result(history):
    end = _success(history)
    mark = f"{end['uid']} 0 {end['number']} exit 0"
    return replace(history, marks=[other for other in history.marks if other != mark])


def _forge_ending(history):
    real = _first(history, "finished", state="failed")
    return _with(_without(history, real), [real | {"state": "succeeded"}])


def _overlap(history):
    uid = next(e["uid"] for e in history.events if (e["job_id"] or "").startswith("fenced"))
    return _with(history, marks=[f"{uid} 0 98 start", f"{uid} 0 99 start", f"{uid} 0 98 alive"])


def _hasten_child(history, field):
    child = next(job_id for job_id, job in history.jobs.items() if job[field])
    uid = _first(history, "accepted", job_id=child)["uid"]
    return replace(history, marks=sorted(history.marks, key=lambda mark: not mark.startswith(uid)))


PLANTS = {
    "lost": lambda h: _without(h, _first(h, "finished")),
    "finished twice": lambda h: _with(h, [_first(h, "finished")]),
    "not accepted once": lambda h: _with(h, [_first(h, "accepted") | {"uid": "another"}]),
    "command read twice": lambda h: _with(h, [_first(h, "duplicate")] * (h.resent + 1)),
    "events out of sequence": lambda h: _without(h, _first(h, "admitted")),
    "wrong ending": _forge_ending,
    "launched twice": lambda h: _with(h, marks=[h.marks[0]]),
    "ran unaccepted": lambda h: _with(h, marks=["stranger 0 1 start"]),
    "attempt without one end": lambda h: _with(h, marks=[f"{_success(h)['uid']} 0 99 start"]),
    "attempt after the end": lambda h: _with(h, [_success(h) | {"number": 99}]),
    "index without one result": lambda h: _with(h, [_success(h) | {"number": 99}]),
    "result not on disk": _forge_result,
    "overlapped its replacement": _overlap,
    "ran before its parent": lambda h: _hasten_child(h, "parents"),
    "ran before its index": lambda h: _hasten_child(h, "index_parent"),
    "time without one run": lambda h: _without(h, _first(h, "run_started", name="allow")),
    "runs overlapped": lambda h: _without(h, _first(h, "run_finished", name="skip")),
}
