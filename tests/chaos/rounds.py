"""One round: jobs are published without a pause while faults strike, several at a time."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

from tests.chaos import leaks
from tests.chaos.checker import History, violations
from tests.chaos.load import QUEUES, SCHEDULES, Load
from tests.support.waiting import lines_of

_FAULTS_AT_ONCE = 4
_SHARES_AHEAD = 25
"""The next fault waits while the jobs of more than this many faults are unfinished."""
_BURSTS_PER_FAULT = 10
_BURST_S = 0.4
_STALLED_S = 300
_SETTLED_S = 90
_SETTLED_S_PER_JOB = 0.005
"""The view may have been lost just before the end, and is rebuilt job by job."""
_DELETES_AT_ONCE = 10_000


class StalledError(Exception):
    pass


class Round:
    def __init__(self, cluster, seed):
        self._cluster, self._outsider = cluster, cluster.outsider
        self._random = Random(seed)
        self._marks = cluster.folder / "marks"
        self._load = Load(self._marks, Random(seed))
        self._counts = Counter()
        self._began_at = self._moved_at = time.monotonic()
        self._resent = 0
        self.struck = Counter()
        self.longest_stall_s = 0

    def history(self):
        return History(self._load.jobs, self._outsider.events, lines_of(self._marks), self._resent)

    def play(self, faults, jobs):
        """Returns the violations."""
        self._outsider.send(*({"type": "apply_queue", "queue": queue} for queue in QUEUES))
        self._outsider.send(*self._load.schedules())
        try:
            self._strike(faults, jobs)
            self._outsider.send(*({"type": "delete_schedule", "name": name} for name in SCHEDULES))
            self._await("schedule_deleted", len(SCHEDULES))
            self._await("finished", len(self._load.jobs))
            found = self._settled(lambda: leaks.after_finishing(self._cluster, self.history()))
            deletes = [{"type": "delete", "id": name} for name in self._load.jobs]
            for first in range(0, len(deletes), _DELETES_AT_ONCE):
                self._outsider.send(*deletes[first : first + _DELETES_AT_ONCE])
            self._await("deleted", len(self._load.jobs))
            found += self._settled(lambda: leaks.after_deleting(self._cluster))
            sent = (
                self._outsider.published + Counter(self._cluster.odd_records.values())["commands"]
            )
            self._resent = self._outsider.count_written("commands") - sent
        except StalledError as error:
            found = [("stalled", str(error))]
        return [*self._cluster.findings, *found, *violations(self.history())]

    def _strike(self, faults, jobs):
        share, bursts = jobs // len(faults), len(faults) * _BURSTS_PER_FAULT
        with ThreadPoolExecutor(_FAULTS_AT_ONCE) as pool:
            striking, finished = set(), 0
            for burst in range(bursts):
                if burst % _BURSTS_PER_FAULT == 1:
                    # A fault must find jobs on the move, and not a cluster that is still down.
                    published = len(self._load.jobs)
                    self._await("finished", min(finished + 1, published))
                    self._await("finished", published - _SHARES_AHEAD * share)
                    finished = self._counts["finished"]
                    striking = self._await_fewer(striking, _FAULTS_AT_ONCE)
                    fault, seed = faults[burst // _BURSTS_PER_FAULT], self._random.random()
                    striking.add(pool.submit(self._apply, fault, Random(seed)))
                count = max(0, jobs * (burst + 1) // bursts - len(self._load.jobs))
                self._outsider.publish(*self._load.commands(count))
                self._watch(_BURST_S)
            self._await_fewer(striking, 1)
        self._outsider.publish(*self._load.commands(0))

    def _apply(self, fault, random):
        began_s = time.monotonic() - self._began_at
        detail = fault(self._cluster, random)
        self.struck[fault.__name__] += 1
        print(
            f"{began_s:5.0f} s  fault {self.struck.total()}, {fault.__name__}: {detail} "
            f"({self._counts['finished']} of {len(self._load.jobs)} jobs finished)",
            flush=True,
        )

    def _await_fewer(self, striking, limit):
        while True:
            for done in [future for future in striking if future.done()]:
                striking.remove(done)
                done.result()
            if len(striking) < limit:
                return striking
            # A trap for a commit needs some to be made.
            self._outsider.publish(*self._load.commands(2))
            self._watch(_BURST_S)

    def _await(self, kind, count):
        while self._counts[kind] < count:
            self._outsider.publish(*self._load.commands(0))
            self._watch(0.1)
            if time.monotonic() - self._moved_at > _STALLED_S:
                raise StalledError(f"{self._counts[kind]} of {count} {kind} events came")

    def _watch(self, seconds):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            events = self._outsider.poll()
            for event in events:
                if event["type"] == "run_started":
                    self._load.note_run(event["run_id"])
            fresh = Counter(event["type"] for event in events)
            self._counts += fresh
            now = time.monotonic()
            if fresh["finished"]:
                self.longest_stall_s = max(self.longest_stall_s, now - self._moved_at)
            self._moved_at = now if fresh["finished"] or fresh["deleted"] else self._moved_at
        for instance in self._cluster.crashed():
            last_words = f"{instance.label}: {lines_of(instance.log)[-1:]}"
            self._cluster.findings.append(("crashed", last_words))
            # The round has failed, and nobody should wait for an hour to hear so.
            print(f"crashed: {last_words}", flush=True)
            instance.start()

    def _settled(self, find):
        """What it still finds once the cluster has had time to tidy up."""
        deadline = time.monotonic() + _SETTLED_S + _SETTLED_S_PER_JOB * len(self._load.jobs)
        while (found := list(find())) and time.monotonic() < deadline:
            self._watch(1)
        self._moved_at = time.monotonic()
        return found
