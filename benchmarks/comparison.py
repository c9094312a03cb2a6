"""Klamm and each peer in turn, on the same work."""

import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import cluster
from benchmarks.cluster import INSTANT
from benchmarks.peers import hyperqueue, kubernetes, nomad
from benchmarks.timing import start_latency_ms

PEERS = {"kubernetes": kubernetes, "hyperqueue": hyperqueue, "nomad": nomad}

_RUNS = 3
_STARTS = 100


class Work(NamedTuple):
    peer: str
    jobs: int
    indexes: int
    target: float
    """The least ratio of Klamm's rate to the peer's."""

    @property
    def is_instant(self) -> bool:
        return self.peer == "kubernetes"

    def __str__(self) -> str:
        what = "indexes" if self.jobs == 1 else "jobs"
        return f"{self.jobs * self.indexes:,} {'instant' if self.is_instant else 'real'} {what}"


_WORKS = (
    Work("kubernetes", 10_000, 1, 20),
    Work("kubernetes", 1, 10_000, 10),
    Work("hyperqueue", 3000, 1, 1),
    Work("hyperqueue", 1, 3000, 1),
    Work("nomad", 300, 1, 20),
    Work("nomad", 1, 300, 20),
)
_LATENCY_TARGETS = {"median": 2, "p99": 1}


def compare(programs: dict[str, Path]) -> dict[str, Any]:
    """`programs` has what each peer's `fetch` gave. A ratio above 1 is in Klamm's favour."""
    with cluster.running() as own, _scratch() as folder:
        own.add_nodes()
        # The JVM compiles as it goes.
        own.producer.rate(10_000, 1, queue=INSTANT)
        rates = {work: _median(_runner(own, work)) for work in _WORKS}
        latency = start_latency_ms(own.producer.submit, folder, _STARTS)

    rows = {f"{work} a second": {"klamm": rate} for work, rate in rates.items()}
    rows |= {f"submit to start, {name} ms": {"klamm": ms} for name, ms in latency.items()}
    for name, program in programs.items():
        with _scratch() as folder, PEERS[name].running(program, folder) as peer:
            if name != "kubernetes":
                for figure, ms in start_latency_ms(peer.submit, folder, _STARTS).items():
                    row = rows[f"submit to start, {figure} ms"]
                    row[name] = ms
                    if name == "nomad":
                        row |= _verdict(ms / latency[figure], _LATENCY_TARGETS[figure])
            for work in (work for work in _WORKS if work.peer == name):
                runs = _RUNS if name == "hyperqueue" else 1
                rate = statistics.median(peer.rate(work.jobs, work.indexes) for _ in range(runs))
                rows[f"{work} a second"] |= {name: rate} | _verdict(rates[work] / rate, work.target)
    return rows


def _runner(own: cluster.Cluster, work: Work) -> Callable[[], float]:
    queue = INSTANT if work.is_instant else "default"
    return lambda: own.producer.rate(work.jobs, work.indexes, queue=queue)


def _median(run: Callable[[], float]) -> float:
    return statistics.median(run() for _ in range(_RUNS))


def _verdict(ratio: float, target: float) -> dict[str, Any]:
    return {"ratio": ratio, "target": target, "met": ratio >= target}


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="klamm-bench-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)
