"""Batches of jobs that leave a mark on disk, and the check that each ran exactly once."""

from collections import Counter

from tests.support.waiting import lines_of


class MarkedBatch:
    def __init__(self, deployment, name, size, queues=("default",)):
        self.outsider = deployment.outsider
        self.marks = deployment.folder / f"{name}.marks"
        self.labels = {"batch": name}
        self.jobs = [
            {
                "id": f"{name}-{number}",
                "queue": queues[number % len(queues)],
                "labels": self.labels,
                "command": 'echo "$KLAMM_JOB_ID" >> "$MARKS"; sleep 0.02',
                "env": {"MARKS": str(self.marks)},
            }
            for number in range(size)
        ]

    def publish_twice(self, part=slice(None)):
        self.outsider.submit(*(job for job in self.jobs[part] for _ in range(2)))

    def expect(self, kind, count):
        return self.outsider.expect(kind, count, labels=self.labels)

    def check_each_ran_once(self):
        once = Counter(job["id"] for job in self.jobs)
        for kind in ("finished", "accepted", "duplicate", "attempt_started"):
            assert Counter(e["job_id"] for e in self.expect(kind, len(once))) == once, kind
        assert {event["state"] for event in self.expect("finished", 1)} == {"succeeded"}
        assert Counter(lines_of(self.marks)) == once
