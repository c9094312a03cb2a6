"""The invariants after each step of a world under faults, and the rules on what really ran."""

from collections import Counter

from klamm.model.definitions import DEFINITION_KEYS, Definitions
from klamm.runtime.core import ADMISSION, SCHEDULER
from klamm_schemas.topics import PLACEMENTS
from tests.support.invariants import Invariants


class Rules(Invariants):
    def __init__(self, world):
        super().__init__(world.bus)
        self.world = world
        self.results = Counter()
        self.launched = set()
        self.standbys = set()
        self.succeeded_ids = set()
        self.granted = []
        self.newly_admitted = []
        self.newly_taken = []
        self.preemptions = 0
        self.placements_changed = False
        world.on_launch = self.on_launch
        world.on_exit = self.on_exit
        world.on_hand_over = self.exited_from_shared_room.add
        world.after_step = self.after_step
        world.bus.listen(PLACEMENTS, self.on_placements)

    def on_launch(self, driver, task):
        attempt = task.present.attempt
        assert attempt not in self.launched, "an attempt was launched twice"
        self.launched.add(attempt)
        self._check_room(driver)
        if task.launch.stop_after_disconnect_ms and attempt in driver.running:
            drivers = self.world.drivers.values()
            running = [(each.uid, each.index) for other in drivers for each in other.running]
            copies = running.count((attempt.uid, attempt.index))
            assert copies == 1, "two copies of an index overlap"

    def _check_room(self, driver):
        (address,) = (address for address, each in self.world.drivers.items() if each is driver)
        free = Counter(dict(self.world.nodes[address][1].resources_milli))
        for attempt in driver.running:
            free.subtract(dict(driver.known[attempt][0].resources_milli))
        assert min(free.values()) >= 0, "more runs on a node than it has room for"

    def on_exit(self, end):
        if str(end.attempt) in self.standbys:
            self.exited_from_shared_room.add(end.attempt)
        if end.state == "succeeded":
            self.exited_well.add(end.attempt)

    def on_report(self, report):
        """The drivers say what has exited well, so that the executors' reports are checked too."""

    def on_event(self, event):
        super().on_event(event)
        if event["request_id"]:
            self.results[event["request_id"]] += 1
        if event["type"] == "admitted":
            assert set(event["labels"].get("after", "").split()) <= self.succeeded_ids
        elif event["type"] == "finished" and event["state"] == "succeeded":
            self.succeeded_ids.add(event["job_id"])
        elif event["type"] == "attempt_ended" and event["state"] == "preempted":
            self.preemptions += 1

    def on_charge(self, key, job):
        before = self.charges.get(key)
        # A budget that renews is announced by a grant of no slots.
        is_new = job and (not before or all(job[n] != before[n] for n in ("grants", "slots")))
        is_grant = is_new and job["slots"]
        if is_grant and not self.is_news_of_taken_slots(job):
            self.granted.append(job)
            if not (before and (before["slots"] or before["promised"])):
                self.newly_admitted.append(job)
        super().on_charge(key, job)

    def on_taken(self, record):
        super().on_taken(record)
        self.newly_taken.append(record["claim"]["queue"])

    def on_placements(self, key, value):
        if key != b"~checkpoint":
            self.placements_changed = True
        if value and b'"is_standby":true' in value:
            self.standbys.add(key.decode().rsplit("/", 2)[0])

    def after_step(self, partition):
        self.check_attempts_have_slots()
        while self.newly_taken:
            self._check_admits_all(self.newly_taken.pop(), partition)
        if partition.service is ADMISSION:
            recount = self.check_quota(partition)
            while self.granted:
                recount.check_grant(self.granted.pop())
            while self.newly_admitted:
                recount.check_user(self.newly_admitted.pop())
        elif partition.service is SCHEDULER and self.placements_changed:
            self.placements_changed = False
            self.check_pools(partition)

    def _check_admits_all(self, name, partition):
        known = Definitions()
        known.restore(self._stored(partition))
        queue = known.queue_or_default(name)
        limits = queue.quotas(), queue.max_running_jobs, queue.max_running_jobs_per_user
        assert limits == ({}, None, None), "a job took slots in a queue with limits"
        assert queue.stop_policy == "none", "a job took slots in a queue that is held"

    def unfinished(self):
        histories = self.histories.values()
        return [history.events[0]["job_id"] for history in histories if not history.finished]

    def leftovers(self):
        """The stored keys that belong to jobs, and the attempts that nodes still hold."""
        lasting = (
            "~checkpoint",
            "~executor/",
            "~outline/",
            "~meter/",
            "~user-meter/",
            *DEFINITION_KEYS,
        )
        lasting += ("~past-use/", "~budget/")
        topics = self.world.bus.stored.values()
        stored = [key for keys in topics for key in keys if not key.startswith(lasting)]
        return stored + [a for driver in self.world.drivers.values() for a in driver.known]
