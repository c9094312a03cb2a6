"""The jobs of a round. Each attempt appends to one file as it starts and as it exits."""

from tests.chaos.machines import OWN_SHELL

QUEUES = [
    {"name": "free"},
    {"name": "far", "pool": "other", "preemption": {"within_queue": "lower_priority"}},
    {"name": "lender", "cohort": "lab", "quota": {"cpu": {"nominal": 72}}},
    {
        "name": "owner",
        "cohort": "lab",
        "quota": {"cpu": {"nominal": 48}},
        "preemption": {"reclaim_within_cohort": "any", "within_queue": "lower_priority"},
    },
]

_MARK = 'mark() { echo "$KLAMM_UID $KLAMM_INDEX $KLAMM_ATTEMPT $*" >> "$MARKS"; }'
_PATIENT = {"backoff_limit_per_index": 30, "reschedule": {"delay": "200ms", "max_delay": "1s"}}


def _script(work="", code="0"):
    return f"{_MARK}\nmark start\n{work}\ncode={code}\nmark exit $code\nexit $code"


SCHEDULES = {"allow": "*/5 * * * * *", "skip": "*/3 * * * * *"}
"""The cron expression of one schedule for each `overlap`, after which it is named."""

_KINDS = {
    "quick": (58, {"command": _script("echo hello")}),
    "needy": (10, {"command": [OWN_SHELL, "-c", _script()]}),
    "slow": (6, {"command": _script("sleep 2")}),
    "flaky": (6, {"command": _script(code="$((KLAMM_ATTEMPT == 1 ? 3 : 0))")}),
    "doomed": (
        3,
        {
            "command": _script(code="7"),
            "failure_policy": [{"action": "fail_job", "exit_codes": [7]}],
        },
    ),
    "sweep": (3, {"command": _script("sleep 0.1"), "completions": 10, "parallelism": 4}),
    "gang": (1, {"command": _script("sleep 0.3"), "completions": 3, "gang": True}),
    # These two fill a quota or a node, so that jobs wait, pass each other and are preempted.
    "large": (1, {"command": _script("sleep 1"), "resources": {"cpu": 42}}),
    "urgent": (1, {"command": _script("sleep 0.3"), "resources": {"cpu": 36}, "priority": 1}),
    "fenced": (
        2,
        {
            "command": _script("for n in 1 2 3 4 5 6; do sleep 0.5; mark alive; done"),
            "stop_after_disconnect": "5s",
            "stop_grace": "1s",
        },
    ),
    "forking": (2, {"command": _script("setsid sleep 3600 &")}),
    "dependent": (4, {"command": _script()}),
    "follower": (1, {"command": _script(), "completions": 10}),
    "cancelled": (3, {"command": _script("sleep 3600"), "stop_grace": "1s"}),
}


class Load:
    def __init__(self, marks, random):
        self.jobs = {}
        """By id: the kind, the number of times that it was published, and its parent."""
        self._marks, self._random = marks, random
        self._parent = self._sweep = None
        self._to_cancel = []

    def commands(self, count):
        """For that many new jobs. Also cancels those that the last call left for that."""
        commands = [{"type": "cancel", "id": job_id} for job_id in self._to_cancel]
        self._to_cancel.clear()
        weights = [weight for weight, _ in _KINDS.values()]
        for kind in self._random.choices(list(_KINDS), weights, k=count):
            job = self._job(kind)
            copies = self._random.choice((1, 1, 1, 2))
            commands += [{"type": "submit", "job": job}] * copies
            self.jobs[job["id"]] = {
                "kind": kind,
                "copies": copies,
                "indexes": job.get("completions", 1),
                "parents": job.get("depends_on", []) if kind == "dependent" else [],
                "index_parent": self._sweep if kind == "follower" else None,
            }
        return commands

    def schedules(self):
        job = _PATIENT | {"command": _script("sleep 2"), "env": {"MARKS": str(self._marks)}}
        for name, cron in SCHEDULES.items():
            schedule = {"name": name, "cron": cron, "overlap": name, "job": job | {"queue": "free"}}
            yield {"type": "apply_schedule", "schedule": schedule}

    def note_run(self, run_id):
        """A schedule has published this job."""
        facts = {"copies": 1, "indexes": 1, "parents": [], "index_parent": None}
        self.jobs[run_id] = {"kind": "scheduled", **facts}

    def _job(self, kind):
        job = _PATIENT | _KINDS[kind][1]
        job["id"] = f"{kind}-{len(self.jobs)}"
        job["queue"] = self._random.choice(QUEUES)["name"]
        job["env"] = {"MARKS": str(self._marks)}
        if kind == "dependent" and self._parent:
            job["depends_on"] = [self._parent]
        elif kind == "follower" and self._sweep:
            job["depends_on"] = [{"id": self._sweep, "when": "index"}]
        elif kind == "cancelled":
            self._to_cancel.append(job["id"])
        elif kind in ("slow", "flaky", "sweep"):
            self._parent = job["id"]
            self._sweep = job["id"] if kind == "sweep" else self._sweep
        return job
