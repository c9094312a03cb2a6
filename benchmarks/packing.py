"""How much of a cluster's GPUs the scheduler core allocates, on Alibaba's trace of 2023.

The method is that of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023): the GPU nodes
alone, and the pods shuffled and resampled up to 130% of the GPUs. Each pod is placed or withdrawn
before the next arrives, and none ends.
"""

import argparse
import json
import statistics
import time
from pathlib import Path
from random import Random
from unittest.mock import patch

from klamm.files.tables import read_jobs, read_nodes
from klamm.runtime.core import Clock, PartitionId
from klamm.runtime.memory import MemoryRecord
from klamm.scheduler.core import Scheduler
from klamm.scheduler.state.recent_shapes import RecentShapes
from klamm_schemas.codec import encode
from klamm_schemas.commands import SubmitJob
from klamm_schemas.private import messages as m
from klamm_schemas.private.leases import Inventory, NodeSpec, Report
from klamm_schemas.private.records import PlacementRecord
from klamm_schemas.private.spec import Amounts, Needs
from klamm_schemas.quantities import to_amounts

LOAD = 1.3
CLOCK = Clock(0, 0, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path, help="the folder with the trace's two CSV files")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    groups = read_nodes(str(options.traces / "openb_node_list_all_node.csv"))
    nodes = [NodeSpec(g.name, to_amounts(g.resources)) for g in groups if g.resources["gpu"]]
    steps = read_jobs(str(options.traces / "openb_pod_list_default.csv"))
    pods = [to_amounts(s.command.job.resources) for s in steps if isinstance(s.command, SubmitJob)]

    def measure() -> dict[str, float]:
        runs = [pack(nodes, pods, Random(seed)) for seed in range(options.seeds)]
        return {name: round(statistics.fmean(run[name] for run in runs), 4) for name in runs[0]}

    results = {"klamm": measure()}
    # Without any recent job to go by, the core falls back to best fit.
    with patch.object(RecentShapes, "note"):
        results["best_fit"] = measure()
    print(json.dumps(results, indent=2))


def pack(nodes: list[NodeSpec], pods: list[Amounts], random: Random) -> dict[str, float]:
    capacity = sum(gpu_of(node.resources_milli) for node in nodes)
    arrivals, wanted = list(pods), sum(map(gpu_of, pods))
    while wanted + gpu_of(pod := random.choice(pods)) <= LOAD * capacity:
        arrivals.append(pod)
        wanted += gpu_of(pod)
    random.shuffle(arrivals)

    core = Scheduler(PartitionId(0, 1, random))
    report = Report(pool="p", executor="e", generation=1, seq=1, inventory=Inventory(nodes, []))
    core.step([], [MemoryRecord(0, None, encode(report))], CLOCK)
    placed = []
    began_at = time.perf_counter()
    for number, pod in enumerate(arrivals):
        uid = str(number)
        work = m.Work(uid, 1, "p", number, False, Needs(pod), "{}")
        batch = core.step([m.Run(uid, "default", 0, [(0, 0, 1)], work)], [], CLOCK)
        if any(isinstance(record, PlacementRecord) for record in batch.state.values()):
            placed.append(pod)
        else:
            core.step([m.Withdraw(uid), m.Forget(uid)], [], CLOCK)
    spent_s = time.perf_counter() - began_at

    def large(some: list[Amounts]) -> int:
        return sum(gpu_of(pod) == 8000 for pod in some)

    return {
        "gpu_allocated": sum(map(gpu_of, placed)) / capacity,
        "8_gpu_pods_placed": large(placed) / (large(arrivals) or 1),
        "ms_per_pod": 1000 * spent_s / len(arrivals),
    }


def gpu_of(resources_milli: Amounts) -> int:
    return dict(resources_milli).get("gpu", 0)


if __name__ == "__main__":
    main()
