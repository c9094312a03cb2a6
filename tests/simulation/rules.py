"""What must hold throughout, judged from the topics and from what really ran."""

import json
from collections import Counter, defaultdict

from klamm_schemas.private.progress import StoredJob
from klamm_schemas.topics import ASSIGNED_QUEUES, EVENTS, JOB_PROGRESS, PLACEMENTS


class Rules:
    def __init__(self, world, quotas):
        """`quotas` holds the most CPU that each queue is ever given, in thousandths."""
        self.world = world
        self.quotas = quotas
        self.events = defaultdict(list)
        self.results = Counter()
        self.launched = set()
        self.succeeded_ids = set()
        self.exited_well = set()
        self.parts = defaultdict(dict)
        self.live = {}
        self.changed = set()
        self.charges = {}
        self.placements = {}
        world.on_launch, world.on_exit, world.after_step = self.launch, self.exit, self.check
        world.bus.listen(EVENTS, self.event)
        world.bus.listen(JOB_PROGRESS, self.progress)
        world.bus.listen(ASSIGNED_QUEUES, self.charge)
        world.bus.listen(PLACEMENTS, self.placement)

    def launch(self, driver, task):
        assert task.present.attempt not in self.launched, "an attempt was launched twice"
        self.launched.add(task.present.attempt)
        if task.launch.stop_after_disconnect_ms and task.present.attempt in driver.running:
            running = [a[:2] for other in self.world.drivers.values() for a in other.running]
            assert running.count(task.present.attempt[:2]) == 1, "two copies of an index overlap"

    def exit(self, end):
        if end.state == "succeeded":
            self.exited_well.add(end.attempt)

    def event(self, key, value):
        event = json.loads(value)
        if event["request_id"]:
            self.results[event["request_id"]] += 1
        if event["uid"] is None:
            return
        history = self.events[event["uid"]]
        kinds = [earlier["type"] for earlier in history]
        assert event["seq"] == len(history) + 1, "events must be numbered without gaps"
        assert (event["type"] == "accepted") == (not history)
        assert "deleted" not in kinds, "deleted is the last event"
        if "finished" in kinds:
            assert event["type"] in ("duplicate", "rejected", "deleted"), event
        else:
            assert event["type"] != "deleted", "a job finishes before it is deleted"
        if event["type"] == "admitted":
            assert set(event["labels"].get("after", "").split()) <= self.succeeded_ids
        if event["type"] == "finished" and event["state"] == "succeeded":
            self.succeeded_ids.add(event["job_id"])
        if event["type"] == "attempt_ended":
            self._check_end(event, [e for e in history if e["type"] == "attempt_ended"])
        history.append(event)

    def _check_end(self, event, earlier):
        of_index = [e for e in earlier if e["index"] == event["index"]]
        assert event["number"] == len(of_index) + 1, "each attempt ends once, and in order"
        assert all(e["state"] != "succeeded" for e in of_index), "an index has one result"
        if event["state"] == "succeeded":
            assert (event["uid"], event["index"], event["number"]) in self.exited_well

    def progress(self, key, value):
        uid, _, part = key.decode().partition("/")
        if not uid.startswith("~"):
            self.changed.add(uid)
            _keep(self.parts[uid], part, value)

    def charge(self, key, value):
        if not key.startswith(b"~"):
            _keep(self.charges, key, value and json.loads(value))

    def placement(self, key, value):
        if key.count(b"/") == 4:
            _keep(self.placements, key.decode(), value and json.loads(value))

    def check(self):
        for uid in self.changed:
            job = self.parts[uid] and StoredJob.read(self.parts[uid])
            attempts = list(job.live_attempts()) if job else []
            _keep(self.live, uid, (job.record, len(attempts)) if attempts else None)
        self.changed.clear()

        charged, used = Counter(), Counter()
        for record in self.charges.values():
            charged[record["uid"], record["queue"]] += record["slots"]
            used[record["queue"]] += record["slots"] * dict(record["resources_milli"])["cpu"]
        for uid, (record, attempts) in self.live.items():
            assert attempts <= charged[uid, record.claim.queue], "an attempt has no slot"
        for queue, amount in used.items():
            assert amount <= self.quotas.get(queue, amount), f"{queue} is over its quota"

        leased = Counter()
        for key, placement in self.placements.items():
            if not placement["stray"]:
                leased[key.split("/", 3)[3]] += dict(placement["resources_milli"])["cpu"]
        for address, amount in leased.items():
            assert amount <= dict(self.world.nodes[address][1].resources_milli)["cpu"]

    def unfinished(self):
        return [h[0]["job_id"] for h in self.events.values() if not _has(h, "finished")]

    def check_counts(self):
        for history in self.events.values():
            finished = _has(history, "finished")
            ends = [e for e in history if e["type"] == "attempt_ended"]
            assert finished["succeeded"] == sum(e["state"] == "succeeded" for e in ends)
            follow_ups = [e["follow_up_id"] for e in history if e["type"] == "follow_up_scheduled"]
            assert follow_ups == [e["follow_up_id"] for e in ends if e["follow_up_id"]]
            assert len(set(follow_ups)) == len(follow_ups)

    def leftovers(self):
        """The stored keys that belong to jobs, and the attempts that nodes still hold."""
        lasting = ("~checkpoint", "~queue/", "~executor/")
        topics = self.world.bus.stored.values()
        stored = [key for keys in topics for key in keys if not key.startswith(lasting)]
        return stored + [a for driver in self.world.drivers.values() for a in driver.known]


def _has(history, kind):
    return next((event for event in history if event["type"] == kind), None)


def _keep(mapping, key, value):
    if value is None:
        mapping.pop(key, None)
    else:
        mapping[key] = value
