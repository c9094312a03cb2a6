"""Klamm and each peer in turn, on the same work."""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import cluster
from benchmarks.cluster import INSTANT
from benchmarks.peers import hyperqueue, kubernetes, nomad, slurm
from benchmarks.timing import start_latency_ms

PEERS = {"kubernetes": kubernetes, "hyperqueue": hyperqueue, "nomad": nomad, "slurm": slurm}

_RUNS = 3
_STARTS = 100


class Work(NamedTuple):
    peer: str
    jobs: int
    indexes: int
    target: float | None = None
    """The least ratio of Klamm's rate to the peer's."""

    def __str__(self) -> str:
        what = "indexes" if self.jobs == 1 else "jobs"
        how = "instant" if self.peer == "kubernetes" else "real"
        return f"{self.jobs * self.indexes:,} {how} {what}, a second"


_WORKS = (
    Work("kubernetes", 10_000, 1, 20),
    Work("kubernetes", 1, 10_000, 10),
    Work("hyperqueue", 3000, 1, 1.5),
    Work("hyperqueue", 1, 3000, 1.5),
    Work("nomad", 300, 1, 20),
    Work("nomad", 1, 300, 20),
    Work("slurm", 1000, 1),
    Work("slurm", 1, 1000),
)
_LATENCY_TARGETS = {
    ("nomad", "submit to start, median ms"): 2,
    ("nomad", "submit to start, p99 ms"): 1,
}


def compare(programs: dict[str, Path]) -> dict[str, Any]:
    """`programs` has what each peer's `fetch` gave. A ratio above 1 is in Klamm's favour."""
    results = {}
    for name in PEERS:
        # Anew just before each peer, since a shared machine's speed drifts.
        with cluster.running() as own, cluster.scratch() as folder:
            own.warm_up()
            rate = partial(own.producer.rate, queue=INSTANT if name == "kubernetes" else "default")
            mine = _measure(name, own.producer, rate, _RUNS, folder)
        results[name] = rows = {label: {"klamm": figure} for label, figure in mine.items()}
        if name not in programs:
            continue
        theirs = _measure_peer(name, programs[name])
        # A whole run takes long, and a later peer may fail.
        print(f"klamm: {mine}\n{name}: {theirs}", flush=True)
        targets = {str(work): work.target for work in _WORKS if work.peer == name}
        for label, row in rows.items():
            ratio = mine[label] / theirs[label]
            row |= {name: theirs[label], "ratio": ratio if label in targets else 1 / ratio}
            if target := targets.get(label) or _LATENCY_TARGETS.get((name, label)):
                row |= {"target": target, "met": row["ratio"] >= target}
    return results


def _measure_peer(name: str, program: Path) -> dict[str, float]:
    with cluster.scratch() as folder, PEERS[name].running(program, folder) as peer:
        return _measure(name, peer, peer.rate, _RUNS if name == "hyperqueue" else 1, folder)


def _measure(
    peer: str, system: Any, rate: Callable[[int, int], float], runs: int, folder: Path
) -> dict[str, float]:
    """The work on which Klamm is compared with that peer. Kubernetes starts no process here."""
    starts = {} if peer == "kubernetes" else start_latency_ms(system.submit, folder, _STARTS)
    return {f"submit to start, {name} ms": ms for name, ms in starts.items()} | {
        str(work): statistics.median(rate(work.jobs, work.indexes) for _ in range(runs))
        for work in _WORKS
        if work.peer == peer
    }
