"""What Klamm costs: for each job, for each index, and doing nothing."""

import asyncio
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from typing import Any

from benchmarks import cluster
from benchmarks.cluster import INSTANT, SERVERS
from benchmarks.hop import hop_ms
from benchmarks.instant_executor import ODD_ONES_FAIL
from benchmarks.timing import wait_for
from benchmarks.versions import WORKING_TREE
from benchmarks.workloads import identical_jobs

_JOBS = 40_000
_SAMPLED_EVERY = 1000
_IDLE_S = 60
_COMMAND_RUNS = 11


def peak() -> dict[str, Any]:
    """The CPU time of each process at the peak rate, and how far the view is behind."""
    with cluster.running() as own:
        own.warm_up()
        hop = asyncio.run(hop_ms(own.kafka))
        return at_peak(own, identical_jobs([INSTANT], "true")) | {"hop_ms": hop}


def idle() -> dict[str, Any]:
    """The share of a core that a cluster takes with no job, and how long two commands take."""
    with cluster.running() as own:
        own.producer.rate(1000, 1)
        time.sleep(10)
        with own.cpu_s() as used:
            time.sleep(_IDLE_S)
    percents = {name: 100 * seconds / _IDLE_S for name, seconds in used.items()}
    return {
        "percent_of_a_core": percents,
        "klamm_together": sum(share for name, share in percents.items() if name not in SERVERS),
        "help_s": _command_s("--help"),
        "run_true_s": _command_s("run", "--", "true"),
    }


def million() -> dict[str, Any]:
    """One job of 1,000,000 instant indexes, of which every other one fails."""
    with cluster.running() as own:
        own.add_nodes()
        began_at = time.perf_counter()
        own.producer.submit(ODD_ONES_FAIL, completions=1_000_000, queue=INSTANT)
        finished = next(own.producer.events("finished"))
        if (finished["succeeded"], finished["failed"]) != (500_000, 500_000):
            raise RuntimeError(f"not every index ran once: {finished}")
        return {"seconds": time.perf_counter() - began_at, "resident_mib": own.resident_mib()}


def at_peak(
    own: cluster.Cluster, made: Iterator[dict[str, Any]], size: int = _JOBS
) -> dict[str, Any]:
    """Call this on a cluster that is warm."""
    jobs = list(islice(made, size))
    numbers, delays = count(1), []

    def view_delay_s(job_id: str, finished_at: float) -> float:
        wait_for(lambda: own.shows_finished(job_id), "the view", step_s=0.1)
        return time.perf_counter() - finished_at

    def sample(job_id: str) -> None:
        if next(numbers) % _SAMPLED_EVERY == 0:
            delays.append(pool.submit(view_delay_s, job_id, time.perf_counter()))

    with own.cpu_s() as used, ThreadPoolExecutor(4) as pool:
        began_at = time.perf_counter()
        own.producer.await_success(own.producer.submit_all(jobs), sample)
        seconds = time.perf_counter() - began_at
    behind = [delay.result() for delay in delays]
    return {
        "jobs_per_s": size / seconds,
        "cpu_us_per_job": {name: 1e6 * spent / size for name, spent in used.items()},
        "view_behind_s": {"median": statistics.median(behind), "most": max(behind)},
    }


def _command_s(*arguments: str) -> float:
    times = []
    for _ in range(_COMMAND_RUNS):
        began_at = time.perf_counter()
        subprocess.run([*WORKING_TREE.klamm, *arguments], check=True, capture_output=True)
        times.append(time.perf_counter() - began_at)
    return statistics.median(times)
