"""What must hold throughout, judged from the topics and from what really ran."""

import json
from collections import Counter, defaultdict

from klamm.model.definitions import DEFINITION_KEYS
from klamm_schemas.private.progress import StoredJob
from klamm_schemas.topics import ASSIGNED_QUEUES, EVENTS, JOB_PROGRESS, PLACEMENTS
from tests.simulation.recounts import QuotaRecount, check_pools


class Rules:
    def __init__(self, world):
        self.world = world
        self.events = defaultdict(list)
        self.results = Counter()
        self.launched = set()
        self.succeeded_ids = set()
        self.exited_well = set()
        self.parts = defaultdict(dict)
        self.live = {}
        self.changed = set()
        self.charges = {}
        self.granted = []
        self.preemptions = 0
        self.placements_changed = False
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
        self.preemptions += event["state"] == "preempted"
        if "gang" in event["labels"]:
            assert all(e["number"] <= event["number"] for e in earlier), "two runs overlap"
        else:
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
            job, before = value and json.loads(value), self.charges.get(key)
            if job and job["slots"] and (not before or job["grants"] != before["grants"]):
                self.granted.append(job)
            _keep(self.charges, key, job)

    def placement(self, key, value):
        self.placements_changed |= key != b"~checkpoint"

    def check(self, partition):
        for uid in self.changed:
            job = self.parts[uid] and StoredJob.read(self.parts[uid])
            attempts = list(job.live_attempts()) if job else []
            _keep(self.live, uid, (job.record, len(attempts)) if attempts else None)
        self.changed.clear()

        charged = Counter()
        for job in self.charges.values():
            charged[job["uid"], job["queue"], *job["flavors"]] += job["slots"]
        for uid, (record, attempts) in self.live.items():
            slots = charged[uid, record.claim.queue, *record.posting.flavors]
            assert attempts <= slots, "an attempt has no slot"

        stored = self.world.bus.stored[partition.service.state.name, partition.id.number]
        if partition.service.name == "admission":
            recount = QuotaRecount(stored)
            recount.check_books(partition.core)
            while self.granted:
                recount.check_grant(self.granted.pop())
        elif partition.service.name == "scheduler" and self.placements_changed:
            self.placements_changed = False
            check_pools(stored, partition.core, self.world.nodes, self.exited_well)

    def check_at_rest(self):
        """With no message under way, every slot is in use."""
        held = {job["uid"]: job["slots"] for job in self.charges.values() if job["slots"]}
        assert held == {uid: attempts for uid, (_, attempts) in self.live.items()}

    def unfinished(self):
        return [h[0]["job_id"] for h in self.events.values() if not _has(h, "finished")]

    def check_counts(self):
        for history in self.events.values():
            finished = _has(history, "finished")
            ends = [e for e in history if e["type"] == "attempt_ended"]
            if "gang" not in finished["labels"]:
                assert finished["succeeded"] == sum(e["state"] == "succeeded" for e in ends)
            elif finished["state"] == "succeeded":
                last = ends[-int(finished["labels"]["gang"]) :]
                assert {(e["number"], e["state"]) for e in last} == {
                    (last[0]["number"], "succeeded")
                }
                assert finished["failed"] < last[0]["number"], "a gang's run costs one retry"
            follow_ups = [e["follow_up_id"] for e in history if e["type"] == "follow_up_scheduled"]
            assert follow_ups == [e["follow_up_id"] for e in ends if e["follow_up_id"]]
            assert len(set(follow_ups)) == len(follow_ups)

    def leftovers(self):
        """The stored keys that belong to jobs, and the attempts that nodes still hold."""
        lasting = ("~checkpoint", "~executor/", "~outline/", "~meter/", *DEFINITION_KEYS)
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
