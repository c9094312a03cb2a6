"""What must hold in any run of the cores, judged from what they write to their topics.

Events are checked as they are written. The rest is recounted from the stored records on demand:
after each step in the seeded simulation, and at the end of every story.
"""

import json
from collections import Counter, defaultdict

from klamm.runtime.core import ADMISSION, SCHEDULER
from klamm_schemas.private.progress import StoredJob
from klamm_schemas.topics import ASSIGNED_QUEUES, EVENTS, JOB_PROGRESS, REPORTS
from tests.support.recounts import PoolRecount, QuotaRecount


class History:
    """The events of one uid."""

    def __init__(self):
        self.events = []
        self.ends = []
        self.ends_by_index = defaultdict(list)
        self.finished = None
        self.gang = 0

    def add(self, event):
        kind = event["type"]
        assert event["seq"] == len(self.events) + 1, "events must be numbered without gaps"
        assert (kind == "accepted") == (not self.events), "a job is accepted first, and once"
        assert not self.events or self.events[-1]["type"] != "deleted", "deleted is the last event"
        if self.finished:
            assert kind in ("duplicate", "rejected", "deleted"), f"{kind} after the job finished"
        else:
            assert kind != "deleted", "a job finishes before it is deleted"
        self.events.append(event)
        if kind == "attempt_ended":
            self._add_end(event)
        elif kind == "finished":
            self.finished = event

    def _add_end(self, end):
        earlier = self.ends_by_index[end["index"]]
        assert end["number"] == len(earlier) + 1, "each attempt ends once, and in order"
        if self.gang:
            assert not self.ends or self.ends[-1]["number"] <= end["number"], "two runs overlap"
        else:
            assert not earlier or earlier[-1]["state"] != "succeeded", "an index has one result"
        earlier.append(end)
        self.ends.append(end)

    def check_counts(self):
        scheduled = [e["follow_up_id"] for e in self.events if e["type"] == "follow_up_scheduled"]
        assert scheduled == [end["follow_up_id"] for end in self.ends if end["follow_up_id"]]
        assert len(set(scheduled)) == len(scheduled), "two follow-ups have one id"
        finished = self.finished
        if finished and not self.gang:
            successes = [end for end in self.ends if end["state"] == "succeeded"]
            assert finished["succeeded"] == len(successes), "successes were miscounted"
        elif finished and finished["reason"] == "CompletionsReached":
            number = self.ends[-1]["number"]
            last_run = {(end["number"], end["state"]) for end in self.ends[-self.gang :]}
            assert last_run == {(number, "succeeded")}, "a gang succeeded in part"
            assert finished["failed"] < number, "a gang's run costs one retry"


class Invariants:
    def __init__(self, bus):
        self.bus = bus
        self.histories = defaultdict(History)
        self.charges = {}
        self.taken = {}
        """By uid: the record of each job that took slots of which admission has yet to hear."""
        self.exited_well = set()
        self.exited_from_shared_room = set()
        self._epochs = Counter()
        self._parts = defaultdict(dict)
        self._changed = set()
        self._live = {}
        bus.listen(EVENTS, lambda _, value: self.on_event(json.loads(value)))
        bus.listen(JOB_PROGRESS, self._on_progress)
        bus.listen(ASSIGNED_QUEUES, self._on_assigned_queues)
        bus.listen(REPORTS, lambda _, value: self.on_report(json.loads(value)))

    def on_event(self, event):
        if event["uid"] is None:
            return
        self.histories[event["uid"]].add(event)
        if event["type"] == "attempt_ended" and event["state"] == "succeeded":
            attempt = event["uid"], event["index"], event["number"]
            assert attempt in self.exited_well, "an attempt succeeded that did not exit well"

    def on_report(self, report):
        for end in report["ends"]:
            if end["state"] == "succeeded":
                self.exited_well.add(tuple(end["attempt"]))

    def on_charge(self, key, job):
        _keep(self.charges, key, job)
        if job and self.is_news_of_taken_slots(job):
            del self.taken[job["uid"]]

    def on_taken(self, record):
        self.taken[record["uid"]] = record

    def is_news_of_taken_slots(self, job):
        return job["uid"] in self.taken and job["epoch"] >= self.taken[job["uid"]]["epoch"]

    def _on_progress(self, key, value):
        uid, _, part = key.decode().partition("/")
        if uid.startswith("~"):
            return
        self._changed.add(uid)
        _keep(self._parts[uid], part, value)
        if part == "plan" and value:
            self.histories[uid].gang = json.loads(value)["needs"].get("gang", 0)
        elif part == "job" and value:
            self._on_job_record(json.loads(value))

    def _on_job_record(self, record):
        uid, epoch, claim = record["uid"], record.get("epoch", 0), record.get("claim")
        if not claim:
            self.taken.pop(uid, None)
        elif epoch > self._epochs[uid] and claim.get("answered"):
            # Admission cannot have answered within the step that asked.
            self.on_taken(record)
        self._epochs[uid] = epoch

    def _on_assigned_queues(self, key, value):
        if not key.startswith(b"~"):
            self.on_charge(key, value and json.loads(value))

    def check_everything(self):
        """For a run in which no message is under way."""
        self.check_attempts_have_slots()
        self.check_slots_are_in_use()
        self.check_counts()
        for partition in self.bus.partitions.values():
            if partition.service is ADMISSION:
                self.check_quota(partition)
            elif partition.service is SCHEDULER:
                self.check_pools(partition)

    def check_attempts_have_slots(self):
        charged = Counter()
        for job in self.charges.values():
            charged[job["uid"], job["queue"], *job["flavors"]] += job["slots"]
        for uid, record in self.taken.items():
            charged[uid, record["claim"]["queue"]] += record["claim"]["slots"]
        for uid, (record, attempts) in self._live_attempts().items():
            slots = charged[uid, record.claim.queue, *record.request.flavors]
            assert attempts <= slots, "an attempt has no slot"

    def check_slots_are_in_use(self):
        """This holds only while no message is under way."""
        held = {job["uid"]: job["slots"] for job in self.charges.values() if job["slots"]}
        live = {uid: attempts for uid, (_, attempts) in self._live_attempts().items()}
        assert held == live, "a slot is held that no attempt uses"

    def check_counts(self):
        for history in self.histories.values():
            history.check_counts()

    def check_quota(self, partition):
        recount = QuotaRecount(self._stored(partition))
        recount.check_usage(partition.core.state)
        return recount

    def check_pools(self, partition):
        recount = PoolRecount(self._stored(partition))
        recount.check_nodes(self.exited_from_shared_room)
        recount.check_gangs(self.exited_well)
        recount.check_shares(partition.core.state)

    def _stored(self, partition):
        return self.bus.stored[partition.service.state.name, partition.id.number]

    def _live_attempts(self):
        """By uid: the record of each job that has any, and their number."""
        for uid in self._changed:
            self._live.pop(uid, None)
            if self._parts[uid]:
                job = StoredJob.read(self._parts[uid])
                if attempts := len(list(job.live_attempts())):
                    self._live[uid] = job.record, attempts
        self._changed.clear()
        return self._live


def _keep(mapping, key, value):
    if value is None:
        mapping.pop(key, None)
    else:
        mapping[key] = value
