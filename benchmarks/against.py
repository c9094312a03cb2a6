"""The working tree and an earlier commit, by turns, since a machine's speed drifts."""

import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from benchmarks import cluster, pressure
from benchmarks.cluster import INSTANT, SERVICES, Cluster
from benchmarks.costs import at_peak
from benchmarks.timing import SLOTS, start_latency_ms
from benchmarks.versions import WORKING_TREE, Version
from benchmarks.workloads import distinct_jobs, identical_jobs

Figures = dict[str, float]
Measure = Callable[[Cluster], Figures]

_TURNS = 5
_TURNS_FOR_CPU = 20
_JOBS_IN_A_TURN = 10_000
"""Many short turns, since the ratio of one long one can be off by a fifth."""
_STARTS = 20
_QUEUED = 100_000
_PROCESSES = 3000


def compare(other: Version) -> dict[str, Any]:
    """Each figure is the median of its turns, and so is the working tree's ratio to the commit."""
    versions = (WORKING_TREE, other)
    rows: dict[str, Any] = {}
    with _warm(versions) as clusters:
        rows |= _by_turns(clusters, _starts) | _by_turns(clusters, _processes)
        for measure in (_identical_jobs, _distinct_jobs):
            rows |= _by_turns(clusters, measure, _TURNS_FOR_CPU)
    with _warm(versions) as clusters:
        rows |= _by_turns(clusters, _memory, turns=1) | _by_turns(clusters, _pause, turns=3)
    with _warm(versions) as clusters:
        rows |= _by_turns(clusters, _flood, turns=1)
    with _warm(versions, slots=None) as clusters:
        rows |= _by_turns(clusters, _beside_xargs, turns=3)
    return rows


@contextmanager
def _warm(versions: Sequence[Version], slots: int | None = SLOTS) -> Iterator[list[Cluster]]:
    with ExitStack() as stack:
        clusters = [stack.enter_context(cluster.running(version=v, slots=slots)) for v in versions]
        for each in clusters:
            each.warm_up()
        yield clusters


def _by_turns(clusters: list[Cluster], measure: Measure, turns: int = _TURNS) -> dict[str, Any]:
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(turns):
        for each in clusters:
            for label, figure in measure(each).items():
                figures[label][each.version.name].append(figure)
    rows = {}
    for label, by_version in figures.items():
        medians = {name: statistics.median(values) for name, values in by_version.items()}
        ratios = [mine / theirs for mine, theirs in zip(*by_version.values(), strict=True)]
        rows[label] = medians | {"ratio": statistics.median(ratios)}
        if turns > 1:
            rows[label] |= {"least": min(ratios), "most": max(ratios)}
    # A whole run takes long, and a later part may fail.
    print(rows, flush=True)
    return rows


def _starts(own: Cluster) -> Figures:
    with cluster.scratch() as folder:
        starts = start_latency_ms(own.producer.submit, folder, _STARTS)
    return {f"submit to start, {name} ms": ms for name, ms in starts.items()}


def _processes(own: Cluster) -> Figures:
    return {
        "real jobs, a second": own.producer.rate(_PROCESSES, 1),
        "real indexes, a second": own.producer.rate(1, _PROCESSES),
    }


def _identical_jobs(own: Cluster) -> Figures:
    return _cost("identical", at_peak(own, identical_jobs([INSTANT], "true"), _JOBS_IN_A_TURN))


def _distinct_jobs(own: Cluster) -> Figures:
    return _cost("distinct", at_peak(own, distinct_jobs([INSTANT], "true"), _JOBS_IN_A_TURN))


def _cost(kind: str, peak: dict[str, Any]) -> Figures:
    return {
        f"{kind} jobs, a second": peak["jobs_per_s"],
        f"{kind} jobs, CPU µs each": sum(peak["cpu_us_per_job"][name] for name in SERVICES),
    }


def _memory(own: Cluster) -> Figures:
    """The growth from the first half of the jobs to all, which leaves out what any load costs."""
    pressure.queue_up(own, _QUEUED // 2, [INSTANT])
    before = own.resident_mib()
    pressure.queue_up(own, _QUEUED // 2, [INSTANT])
    after = own.resident_mib()
    return {
        f"{name}, bytes for each queued job": (after[name] - before[name]) * 2**20 / (_QUEUED // 2)
        for name in ("redis", "rescheduler", "scheduler")
    }


def _pause(own: Cluster) -> Figures:
    seconds = pressure.pause_s(own, "rescheduler")
    own.wait_until_idle()
    return {"rescheduler's pause after kill -9, s": seconds}


def _flood(own: Cluster) -> Figures:
    flood = pressure.during_flood(own)
    waits = {name: flood["other_queue_s"][name] for name in ("median", "most")}
    return {"flood of 100,000, s": flood["flood_s"]["finished"]} | {
        f"another queue's job meanwhile, {name} s": seconds for name, seconds in waits.items()
    }


def _beside_xargs(own: Cluster) -> Figures:
    """On a node that offers only the cores that it has."""
    began_at = time.perf_counter()
    lines = b"line\n" * _PROCESSES
    subprocess.run(["xargs", "-P2", "-n1", "true"], input=lines, check=True)
    of_xargs = _PROCESSES / (time.perf_counter() - began_at)
    rate = own.producer.rate(1, _PROCESSES, parallelism=None)
    return {"plain klamm up, indexes a second": rate, "that, over xargs -P2": rate / of_xargs}
