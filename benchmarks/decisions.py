"""The cost of one decision in a core alone, with no broker to hide it, at two sizes.

Each step brings the end of one attempt, and so a decision. Every queue has jobs of four sizes.
The steps are 10 ms apart on the core's clock, so what it does by the second is counted too.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count, islice
from random import Random
from typing import Any

from klamm.admission.core import Admission
from klamm.runtime.core import Batch, Clock, Core, PartitionId
from klamm.runtime.memory import MemoryRecord
from klamm.scheduler.core import Scheduler
from klamm.service import collector
from klamm_schemas.codec import encode
from klamm_schemas.private import messages as m
from klamm_schemas.private.leases import AttemptId, End, Inventory, NodeSpec, Report
from klamm_schemas.private.proposals import Proof, Propose
from klamm_schemas.private.spec import Needs
from klamm_schemas.queue import Cohort, Queue

_STEP_MS = 10
_NEEDS = [Needs((("cpu", 1000 * cpus),)) for cpus in (1, 2, 4, 8)]
_NODE = NodeSpec("node", (("cpu", 8000),))
_JOBS_PER_QUEUE = 1000
_NODES_PER_QUEUE = 10
_SIZES = (100, 1000)
"""In queues."""
_WARM_UP_PER_QUEUE = 5
_TURNS = 20
_DECISIONS_PER_TURN = 100

_times_ms = count(0, _STEP_MS)

Steps = Iterator[object]
"""Is ready after its first item, and has made another step at each later one."""
_steps: Steps
"""Those of this process."""


def decisions() -> dict[str, Any]:
    """The microseconds of one decision in a core, with 1,000,000 jobs queued and with a tenth."""
    reclaiming = {"reclaim_within_cohort": "any"}
    layouts: dict[str, Callable[[int], Steps]] = {
        "scheduler, one pool": partial(_placing, {}),
        "scheduler, a tree four deep": partial(_placing, {}, depth=4),
        "scheduler, a tree four deep with a half-life": partial(
            _placing, {}, depth=4, half_life="7d"
        ),
        "scheduler, all preempt for fair share": partial(_placing, {"for_fair_share": True}),
        "admission, no cohorts": partial(_admitting, 0, {}),
        "admission, cohorts of ten that reclaim": partial(_admitting, 10, reclaiming),
        "admission, one cohort": partial(_admitting, 1000, {}),
        "admission, one cohort that reclaims": partial(_admitting, 1000, reclaiming),
    }
    results = {}
    for name, layout in layouts.items():
        small, large = _costs_us(layout)
        results[name] = {"tenth": small, "whole": large, "ratio": large / small}
    return results


def _costs_us(layout: Callable[[int], Steps]) -> list[float]:
    """Of each size, in a process of its own. They take turns, since a machine's speed drifts."""
    with ExitStack() as stack:
        workers = [stack.enter_context(ProcessPoolExecutor(1)) for _ in _SIZES]
        starting = [w.submit(_begin, layout, size) for w, size in zip(workers, _SIZES, strict=True)]
        for started in starting:
            started.result()
        turns = [[worker.submit(_turn_s).result() for worker in workers] for _ in range(_TURNS)]
    return [1e6 * sum(each) / (_TURNS * _DECISIONS_PER_TURN) for each in zip(*turns, strict=True)]


def _begin(layout: Callable[[int], Steps], queues: int) -> None:
    global _steps
    collector.tune()
    _steps = layout(queues)
    # A queue's first decisions cost more, so each queue gets as many of them at either size.
    for _ in islice(_steps, _WARM_UP_PER_QUEUE * queues):
        pass


def _turn_s() -> float:
    began_at = time.process_time()
    for _ in islice(_steps, _DECISIONS_PER_TURN):
        pass
    return time.process_time() - began_at


def _placing(
    preemption: dict[str, Any], queues: int, depth: int = 0, half_life: str | None = None
) -> Steps:
    core, random = Scheduler(PartitionId(0, 1, Random(0))), Random(1)
    running: list[tuple[str, AttemptId]] = []
    stopping: list[tuple[str, AttemptId]] = []
    ended: set[AttemptId] = set()

    def report(executor: str, **fields: Any) -> MemoryRecord:
        sent = Report(pool="p", executor=executor, generation=1, seq=1, **fields)
        return MemoryRecord(0, None, encode(sent))

    def step(messages: list[m.Message], reports: list[MemoryRecord]) -> None:
        for batch in _settle(core, messages, reports):
            for key, value in ((item.key, item.value) for item in batch.published):
                if key.count("/") == 4:
                    _, executor, attempt = key.split("/", 2)
                    place = executor, AttemptId.parse(attempt)
                    if value:
                        running.append(place)
                    elif place[1] not in ended:
                        stopping.append(place)

    cohorts, parents = _tree(queues, depth)
    fields = {"pool": "p", "preemption": preemption, "half_life": half_life}
    step([*cohorts, *_definitions(queues, lambda n: fields | {"cohort": parents[n]})], [])
    inventory = Inventory([_NODE], [])
    step([], [report(f"e{n}", inventory=inventory) for n in range(queues * _NODES_PER_QUEUE)])
    for jobs in _rounds(queues):
        runs: list[m.Message] = []
        for arrival, uid, queue, needs in jobs:
            work = m.Work(uid, 1, "p", arrival, True, needs, "{}")
            runs.append(m.Run(uid, queue, 0, [(0, 0, 1)], work))
        step(runs, [])
    while True:
        yield None
        executor, attempt = stopping.pop() if stopping else _take_any(running, random)
        while attempt in ended:
            executor, attempt = _take_any(running, random)
        ended.add(attempt)
        step(
            [m.Forget(attempt.uid)], [report(executor, ends=[End(attempt, "succeeded", 0, "", 0)])]
        )


def _admitting(cohort_size: int, preemption: dict[str, Any], queues: int) -> Steps:
    """In a cohort, every tenth queue is idle and lends its quota."""
    core, random = Admission(PartitionId(0, 1, Random(0))), Random(1)
    admitted: list[m.Grant] = []
    evicted: list[m.Evict] = []

    def step(messages: list[m.Message]) -> None:
        while messages:
            batches, messages = _settle(core, messages, []), []
            for answer in (sent.message for batch in batches for sent in batch.sent):
                if isinstance(answer, Propose):
                    messages.append(_agree_to(answer))
                elif isinstance(answer, m.Evict):
                    evicted.append(answer)
                elif isinstance(answer, m.Grant) and answer.slots:
                    admitted.append(answer)

    def fields(number: int) -> dict[str, Any]:
        cohort = f"cohort-{number % queues // cohort_size}" if cohort_size else None
        quota = {"cpu": {"nominal": 8 * _NODES_PER_QUEUE}}
        return {"cohort": cohort, "quota": quota, "preemption": preemption}

    step(_definitions(queues + queues // 10, lambda n: fields(n if n < queues else n * 10)))
    step([m.NodeKinds("default", [(_NODE, queues * _NODES_PER_QUEUE)], answers_proposals=True)])
    for jobs in _rounds(queues):
        step([m.Request(u, u, 1, q, 0, at, needs, 1, 1, 1, True) for at, u, q, needs in jobs])
    # So many jobs at once cause more evictions than the warm-up has steps.
    while evicted:
        step([_release(evicted.pop()) for _ in range(len(evicted))])
    while True:
        yield None
        step([_release(evicted.pop() if evicted else _take_any(admitted, random))])


def _release(answer: m.Grant | m.Evict) -> m.Release:
    return m.Release(answer.uid, 1, 0, 0, 0, answer.grants)


def _agree_to(proposal: Propose) -> Proof:
    """As a scheduler would that finds room where admission's own victims are."""
    chosen = proposal.victims.chosen if proposal.victims else {}
    return Proof(
        uid=proposal.uid,
        epoch=proposal.epoch,
        flavors=proposal.flavors,
        attempts=proposal.attempts,
        victims={uid: list(range(slots)) for uid, slots in chosen.items()},
    )


def _definitions(queues: int, fields: Callable[[int], dict[str, Any]]) -> list[m.Message]:
    made = (Queue.model_validate({"name": f"q{n}", **fields(n)}) for n in range(queues))
    return [m.Defined("queue", queue.name, queue, 1) for queue in made]


def _tree(queues: int, depth: int) -> tuple[list[m.Message], list[str | None]]:
    """Cohorts with weights, and the one of each queue. All have about equally many children."""
    cohorts: list[m.Message] = []
    parents: list[str | None] = [None]
    for level in range(1, depth + 1):
        width = round(queues ** (level / (depth + 1)))
        names = [f"c{level}-{n}" for n in range(width)]
        for n, name in enumerate(names):
            cohort = Cohort(name=name, parent=parents[n % len(parents)], weight=1 + n % 2)
            cohorts.append(m.Defined("cohort", name, cohort, 1))
        parents = list(names)
    return cohorts, [parents[n % len(parents)] for n in range(queues)]


def _rounds(queues: int) -> Iterator[list[tuple[int, str, str, Needs]]]:
    """The arrival, uid, queue and needs of each job, fifty of each queue at a time."""
    random, size = Random(2), 50 * queues
    for first in range(0, queues * _JOBS_PER_QUEUE, size):
        yield [
            (n, f"{random.getrandbits(80):020x}", f"q{n % queues}", random.choice(_NEEDS))
            for n in range(first, first + size)
        ]


def _settle(core: Core, messages: list[m.Message], intake: list[MemoryRecord]) -> list[Batch]:
    # No time passes in which nodes could fall silent.
    clock = Clock(next(_times_ms), 0, 0)
    batches = [core.step(messages, intake, clock)]
    while batches[-1].wake_at_ms == clock.now_ms:
        batches.append(core.step([], [], clock))
    return batches


def _take_any(items: list[Any], random: Random) -> Any:
    chosen = random.randrange(len(items))
    items[chosen], items[-1] = items[-1], items[chosen]
    return items.pop()
