"""How long the scheduler's core takes to place a large gang on blocks, racks and hosts."""

import time
from random import Random
from statistics import median
from typing import Any

from klamm.runtime.core import Clock, PartitionId
from klamm.runtime.memory import MemoryRecord
from klamm.scheduler.core import Scheduler
from klamm.scheduler.state.jobs import NodeKey
from klamm.service import collector
from klamm_schemas.codec import encode
from klamm_schemas.private import messages as m
from klamm_schemas.private.leases import AttemptId, Inventory, NodeSpec, Report
from klamm_schemas.private.records import PlacementRecord
from klamm_schemas.private.spec import Needs

_NODES = 10_000
_MEMBERS = 1000
_LEVELS = ("block", "rack", "host")
_NODES_PER_RACK = 20
_NODES_PER_BLOCK = 2000
_BUSY_SHARE = 0.3
_RUNS = 5
_CLOCK = Clock(0, 0, 0)


def topology() -> dict[str, Any]:
    """The milliseconds in which a core places a gang of 1,000 among 10,000 nodes, and leases it."""
    collector.tune()
    results = {}
    for name, required_levels in (("required block", 1), ("preferred", 0)):
        times_ms = [_placing_ms(required_levels, Random(run)) for run in range(_RUNS)]
        results[name] = {"median_ms": median(times_ms), "most_ms": max(times_ms)}
    return results


def _placing_ms(required_levels: int, random: Random) -> float:
    """In a new core, so that nothing is known of the gang's needs. Each member takes a node."""
    core = Scheduler(PartitionId(0, 1, random))
    core.step([], [_first_report(number) for number in range(_NODES)], _CLOCK)
    busy = random.sample(range(_NODES), round(_BUSY_SHARE * _NODES))
    for number in busy:
        # Straight onto its node, since a selector for each would take most of the benchmark.
        node = core.state.pools["p"].nodes.by_key[NodeKey(f"e{number}", f"n{number}")]
        record = PlacementRecord(node=node.spec.name, resources_milli=(("cpu", 1000),), stray=True)
        executor = core.state.executors.registered(f"p/e{number}")
        core.state.add_placement(executor, AttemptId("busy", number, 1), record)
    core.step([], [], _CLOCK)

    needs = Needs((("cpu", 8000),), gang=_MEMBERS, levels=_LEVELS, required_levels=required_levels)
    run = m.Run(
        "gang", "q", 0, [(0, _MEMBERS - 1, 1)], m.Work("gang", 1, "p", 0, True, needs, "{}")
    )
    began_at = time.perf_counter()
    core.step([run], [], _CLOCK)
    took_s = time.perf_counter() - began_at
    if len(core.state.jobs["gang"].placements) != _MEMBERS:
        raise RuntimeError("the gang was not placed")
    return 1000 * took_s


def _first_report(number: int) -> MemoryRecord:
    values = number // _NODES_PER_BLOCK, number // _NODES_PER_RACK, number
    labels = dict(zip(_LEVELS, map(str, values), strict=True))
    inventory = Inventory([NodeSpec(f"n{number}", (("cpu", 8000),), labels)], [])
    report = Report(pool="p", executor=f"e{number}", generation=1, seq=1, inventory=inventory)
    return MemoryRecord(0, None, encode(report))
