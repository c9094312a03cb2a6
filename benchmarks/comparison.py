"""Klamm and each peer in turn, on the same work."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import cluster
from benchmarks.cluster import INSTANT
from benchmarks.peers import hyperqueue, kubernetes, nomad, slurm
from benchmarks.timing import start_latency_ms

PEERS = {"kubernetes": kubernetes, "hyperqueue": hyperqueue, "nomad": nomad, "slurm": slurm}

Figures = dict[str, float]

_RUNS = 3
_TURNS = 15
"""The ratio of one turn can be off by a tenth."""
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
        mine, theirs = _measure_both(name, programs.get(name))
        # A whole run takes long, and a later peer may fail.
        print(f"klamm: {mine}\n{name}: {theirs}", flush=True)
        results[name] = rows = {label: {"klamm": figure} for label, figure in mine.items()}
        targets = {str(work): work.target for work in _works_of(name)}
        for label, figure in theirs.items():
            ratio = mine[label] / figure if label in targets else figure / mine[label]
            rows[label] |= {name: figure, "ratio": ratio}
            if target := targets.get(label) or _LATENCY_TARGETS.get((name, label)):
                rows[label] |= {"target": target, "met": ratio >= target}
    return results


def _measure_both(name: str, program: Path | None) -> tuple[Figures, Figures]:
    """Klamm is measured anew for each peer, since a shared machine's speed drifts."""
    with cluster.running() as own:
        own.warm_up()
        if program and name == "hyperqueue":
            return _by_turns(own, name, program)
        rate = partial(own.producer.rate, queue=INSTANT if name == "kubernetes" else "default")
        mine = _starts(name, own.producer, own.folder) | _rates(name, rate, _RUNS)
    if program is None:
        return mine, {}
    with _running(name, program) as (peer, folder):
        return mine, _starts(name, peer, folder) | _rates(name, peer.rate, runs=1)


def _by_turns(own: cluster.Cluster, name: str, program: Path) -> tuple[Figures, Figures]:
    """For a peer that is so close that the drift within a minute would decide."""
    with _running(name, program) as (peer, folder):
        mine, theirs = _starts(name, own.producer, own.folder), _starts(name, peer, folder)
    for work in _works_of(name):
        turns = []
        for _ in range(_TURNS):
            of_klamm = own.producer.rate(work.jobs, work.indexes)
            own.wait_until_idle()
            # A new one each time, since HyperQueue gets slower with the tasks that it has run.
            with _running(name, program) as (peer, _):
                turns.append((of_klamm, peer.rate(work.jobs, work.indexes)))
        print(f"{work}, by turns: {turns}", flush=True)
        mine[str(work)], theirs[str(work)] = map(statistics.median, zip(*turns, strict=True))
    return mine, theirs


@contextmanager
def _running(name: str, program: Path) -> Iterator[tuple[Any, Path]]:
    with cluster.scratch() as folder, PEERS[name].running(program, folder) as peer:
        yield peer, folder


def _works_of(peer: str) -> list[Work]:
    return [work for work in _WORKS if work.peer == peer]


def _starts(peer: str, system: Any, folder: Path) -> Figures:
    """The folder must be the system's own, since Nomad's tasks run as another user."""
    if peer == "kubernetes":
        # It starts no process here.
        return {}
    starts = start_latency_ms(system.submit, folder, _STARTS)
    return {f"submit to start, {name} ms": ms for name, ms in starts.items()}


def _rates(peer: str, rate: Callable[[int, int], float], runs: int) -> Figures:
    return {
        str(work): statistics.median(rate(work.jobs, work.indexes) for _ in range(runs))
        for work in _works_of(peer)
    }
