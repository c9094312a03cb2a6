"""The executor's side of the lease protocol, with no I/O of its own.

An attempt is launched at most once because a lease names one generation, a generation is never
used by two processes, and within it each lease is acted on once. A new generation learns of older
attempts only from its driver, and the scheduler takes those that it does not list for lost.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from klamm.errors import KlammError
from klamm.executor.driver import Driver, Task
from klamm.executor.drivers.common.causes import SHUT_DOWN
from klamm.executor.samples import Samples
from klamm.executor.standbys import Standbys
from klamm.executor.watchdog import Watchdog
from klamm_schemas.codec import decode, encode
from klamm_schemas.private.leases import (
    AttemptId,
    AttemptSample,
    Delay,
    End,
    Inventory,
    Lease,
    LeasedJob,
    NodeSpec,
    Present,
    Registration,
    Report,
    Start,
    address_of,
)
from klamm_schemas.private.spec import Launch

HEARTBEAT_S = 1.0
_INVENTORY_EVERY = 30
"""A full inventory is sent after this many heartbeats."""
_ENDS_PER_REPORT = 2000
_BURST_OF_ENDS = 8
_DELAYS_PER_REPORT = 200
_RESULT_BYTES_PER_REPORT = 1024 * 1024
_NO_ROOM = "it never started: the attempts before it on its node took too long"


class FencedError(KlammError):
    pass


@dataclass(slots=True)
class _Held:
    present: Present
    job_id: str
    start: Start | None = None
    end: End | None = None
    revoked: bool = False
    end_is_sent: bool = False


class Agent:
    def __init__(
        self,
        pool: str,
        name: str,
        nodes: list[NodeSpec],
        driver: Driver,
        now_ms: Callable[[], int],
        watchdog: Watchdog | None = None,
    ) -> None:
        """Without a watchdog, the driver must know by itself whether it is cut off."""
        self._watchdog = watchdog
        self.pool = pool
        self.address = address_of(pool, name)
        self.on_news: Callable[[], None] = lambda: None
        """Called when there is something to report."""
        self._name = name
        self._nodes = nodes
        self._driver = driver
        self._now_ms = now_ms
        self._jobs: dict[str, tuple[LeasedJob, Launch]] = {}
        self._held: dict[AttemptId, _Held] = {}
        self._standbys = Standbys()
        self._awaiting_tombstone: set[AttemptId] = set()
        self._heartbeats = 0
        self._is_leaving = False
        self.generation = 0
        self.is_accepted = False
        self._inventory_is_due = False
        self._seq = 0
        self._starts: list[Start] = []
        self._ends: list[End] = []
        self._delays: dict[str, Delay] = {}
        """The latest of each job, which is all that its status shows. They go with a heartbeat."""
        self._samples = Samples(now_ms)
        self._register(above=0)

    @property
    def running(self) -> int:
        return sum(1 for held in self._held.values() if held.end is None)

    @property
    def heartbeat_s(self) -> float:
        """The interval is short enough for the shortest `stop_after_disconnect` among its jobs."""
        limits = (launch.stop_after_disconnect_ms for _, launch in self._jobs.values())
        return min([HEARTBEAT_S, *(limit_ms / 4000 for limit_ms in limits if limit_ms)])

    @property
    def has_news(self) -> bool:
        return self._has_changes or (self.is_accepted and self._samples.are_due)

    @property
    def _has_changes(self) -> bool:
        return self._inventory_is_due or (self.is_accepted and bool(self._starts or self._ends))

    @property
    def can_wait(self) -> bool:
        """Whether no room stands idle if its next report comes later."""
        return not self._inventory_is_due and len(self._standbys) >= 2 * len(self._ends)

    @property
    def expects_more_ends(self) -> bool:
        """Attempts that start together end together, and most of them just have."""
        return len(self._ends) >= _BURST_OF_ENDS and 0 < self.running < len(self._ends)

    def job_id_of(self, attempt: AttemptId) -> str | None:
        held = self._held.get(attempt)
        return held.job_id if held else None

    # Calls from the driver.

    def adopt(self, present: Present, job_id: str) -> None:
        self._held[present.attempt] = _Held(present, job_id)
        self._samples.are_shown = True
        self._inventory_is_due = True
        self.on_news()

    def offer(self, nodes: list[NodeSpec]) -> None:
        if nodes != self._nodes:
            self._nodes, self._inventory_is_due = nodes, True
            self.on_news()

    def delayed(self, delay: Delay) -> None:
        self._delays[delay.attempt.uid] = delay

    def started(self, start: Start) -> None:
        self._held[start.attempt].start = start
        self._starts.append(start)
        self.on_news()

    def sampled(self, sample: AttemptSample) -> None:
        self._samples.put(sample)
        if self._samples.are_due:
            self.on_news()

    def ended(self, end: End) -> None:
        self._samples.drop(end.attempt)
        held, standby = self._held[end.attempt], None
        if end.state == "succeeded" and not held.revoked:
            standby = self._standbys.take_next(held.present, self._now_ms())
        held.end = replace(end, successor=standby.present.attempt) if standby else end
        self._ends.append(held.end)
        if standby:
            self._launch(standby)
        self.on_news()

    def _launch(self, task: Task) -> None:
        self._held[task.present.attempt] = _Held(task.present, task.job_id)
        self._driver.launch(task)

    def _give_back(self, standbys: list[AttemptId], cause: str) -> None:
        self._ends += [End(attempt, "stopped", None, cause, self._now_ms()) for attempt in standbys]
        self._awaiting_tombstone.update(standbys)

    # Leases from the scheduler.

    def read(self, records: Iterable[tuple[bytes | None, bytes | None]]) -> None:
        """Applies records of `leases`. A lease that these records also revoke is never launched."""
        address, tasks = self.address.encode(), dict[AttemptId, Task]()
        for key, value in records:
            if key == address and value:
                self._on_registration(decode(Registration, value), tasks)
            elif key and key.startswith(address + b"/"):
                name = key[len(address) + 1 :].decode()
                if "/" not in name:
                    self._on_job(name, value)
                elif value is None:
                    tasks.pop(attempt := AttemptId.parse(name), None)
                    self._on_tombstone(attempt)
                else:
                    self._on_lease(AttemptId.parse(name), decode(Lease, value), tasks)
        for task in tasks.values():
            self._launch(task)
        if self.has_news:
            self.on_news()

    def _on_registration(self, registration: Registration, tasks: dict[AttemptId, Task]) -> None:
        if registration.generation < self.generation:
            return
        if registration.generation > self.generation and self.is_accepted:
            raise FencedError(
                f"another executor has registered as {self._name} in pool {self.pool}; "
                "give each executor its own KLAMM_NODE_NAME"
            )
        if registration.lost or registration.generation > self.generation:
            self._register(above=registration.generation)
            # Their replacements need not wait for them to die.
            self._ends += [End(a, "lost", None, "it never started", self._now_ms()) for a in tasks]
            tasks.clear()
        else:
            self.is_accepted = True
            if self._watchdog:
                self._watchdog.confirmed(registration)

    def _on_job(self, uid: str, value: bytes | None) -> None:
        if value is None:
            self._jobs.pop(uid, None)
        else:
            job = decode(LeasedJob, value)
            self._jobs[uid] = job, decode(Launch, job.launch)

    def _on_lease(self, attempt: AttemptId, lease: Lease, tasks: dict[AttemptId, Task]) -> None:
        task = self._task(attempt, lease)
        if task and lease.is_standby:
            self._standbys.add(task, self._now_ms())
        elif task:
            self._standbys.remove(attempt)
            tasks[attempt] = task

    def _task(self, attempt: AttemptId, lease: Lease) -> Task | None:
        is_known = attempt in self._held or attempt in self._awaiting_tombstone
        if lease.generation != self.generation or is_known or self._is_leaving:
            return None
        if attempt.uid not in self._jobs:
            self._ends.append(End(attempt, "lost", None, "its lease named no job", self._now_ms()))
            return None
        job, launch = self._jobs[attempt.uid]
        present = Present(attempt, lease.node, job.resources_milli, lease.gpus)
        return Task(present, job.job_id, launch, lease.gang, job.queue, row=lease.row)

    def _on_tombstone(self, attempt: AttemptId) -> None:
        if held := self._held.get(attempt):
            if held.end is None and not held.revoked:
                self._driver.stop(attempt)
            held.revoked = True
        elif attempt in self._awaiting_tombstone:
            self._awaiting_tombstone.remove(attempt)
        else:
            self._standbys.remove(attempt)
            self._ends.append(End(attempt, "stopped", None, "", self._now_ms()))

    # Reports to the scheduler.

    def report(self, *, last: bool = False) -> Report:
        """Returns the next report, which is a plain heartbeat if nothing has changed."""
        self._give_back(self._standbys.take_overdue(self._now_ms()), _NO_ROOM)
        if not self._has_changes:
            self._heartbeats += 1
        has_inventory = (
            self._inventory_is_due or not self.is_accepted or self._heartbeats >= _INVENTORY_EVERY
        )
        starts: list[Start] = []
        ends: list[End] = []
        # Until then they could be acknowledged by Kafka and yet ignored by the scheduler.
        # The last report is their last chance.
        if self.is_accepted or last:
            starts, self._starts = self._starts, []
            # A large cluster's inventory nearly fills a record, so results and samples wait.
            ends = self._take_ends(0 if has_inventory and not last else _RESULT_BYTES_PER_REPORT)
        for end in ends:
            if held := self._held.get(end.attempt):
                held.end_is_sent = True
        inventory = None
        if has_inventory:
            self._inventory_is_due, self._heartbeats = False, 0
            present = [held.present for held in self._held.values() if not held.end_is_sent]
            inventory = Inventory([] if self._is_leaving else self._nodes, present)
        self._seq += 1
        if self._watchdog:
            self._watchdog.sending()
        return Report(
            pool=self.pool,
            executor=self._name,
            generation=self.generation,
            seq=self._seq,
            starts=starts,
            ends=ends,
            inventory=inventory,
            in_doubt=self._watchdog is not None and self._watchdog.is_in_doubt,
            leaving=last,
            samples=None if has_inventory else self._samples.take(),
            delays=[] if has_inventory else self._take_delays(),
        )

    def _take_delays(self) -> list[Delay]:
        return [self._delays.pop(uid) for uid in list(self._delays)[:_DELAYS_PER_REPORT]]

    def _take_ends(self, result_bytes: int) -> list[End]:
        count = 0
        for end in self._ends[:_ENDS_PER_REPORT]:
            if end.result is not None:
                result_bytes -= len(encode(end.result))
                if result_bytes < 0:
                    break
            count += 1
        ends, self._ends = self._ends[:count], self._ends[count:]
        return ends

    def acknowledged(self, report: Report) -> None:
        """Call this once Kafka has the report, so that the scheduler is sure to read it."""
        if self._watchdog and report.generation == self.generation:
            self._watchdog.acknowledged(report.seq)
        done = [end.attempt for end in report.ends if end.attempt in self._held]
        for attempt in done:
            if (held := self._held.pop(attempt, None)) and not held.revoked:
                self._awaiting_tombstone.add(attempt)
        if done:
            self._driver.forget(done)

    def leave(self) -> None:
        """Withdraw the nodes and stop every attempt. Those are lost, and run again elsewhere."""
        self._is_leaving = self._inventory_is_due = True
        self._give_back(self._standbys.take_all(), SHUT_DOWN)
        for attempt, held in list(self._held.items()):
            if held.end is None:
                self._driver.stop(attempt)
        self.on_news()

    def _register(self, above: int) -> None:
        # The clock makes it exceed those of earlier processes, which nobody here remembers.
        self.generation = max(above + 1, self._now_ms())
        self.is_accepted = False
        self._inventory_is_due = True
        self._seq = 0
        if self._watchdog:
            self._watchdog.registering()
        self._awaiting_tombstone.clear()
        self._standbys.take_all()
        self._starts = [held.start for held in self._held.values() if held.start]
        self._ends = [held.end for held in self._held.values() if held.end]
        for held in self._held.values():
            held.end_is_sent = False
