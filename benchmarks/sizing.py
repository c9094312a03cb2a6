"""Shows that each service's work divides among its instances, and computes sizes from its costs."""

from itertools import count, islice
from math import ceil
from typing import Any

from benchmarks import cluster
from benchmarks.cluster import SERVERS, SERVICES
from benchmarks.costs import at_peak
from benchmarks.workloads import distinct_jobs
from klamm_schemas.topics import partition_of

_PARTITIONS = 4
_RATES = (10_000, 100_000)
_LOAD = 0.7
"""The share of its one core that an instance is sized to use."""


def instances() -> dict[str, Any]:
    """Each process's CPU for one load, with 1, 2 and 4 instances of each service; and sizes."""
    names = [_name_on(partition) for partition in range(_PARTITIONS)]
    results = {}
    for each in (1, 2, 4):
        with cluster.running(*(f"{name}={each}" for name in SERVICES)) as own:
            for name in names:
                own.add_nodes(name)
            jobs = distinct_jobs(names, "true")
            own.producer.await_success(own.producer.submit_all(islice(jobs, 10_000)))
            results[f"{each} of each"] = at_peak(own, jobs)
    return results | {"computed": _sizes(results["1 of each"]["cpu_us_per_job"])}


def _sizes(cpu_us_per_job: dict[str, float]) -> dict[str, Any]:
    sizes: dict[str, Any] = {}
    for name in (*SERVICES, *SERVERS):
        per_core = 1e6 / cpu_us_per_job[name]
        sizes[name] = {"jobs_per_s_on_one_core": per_core}
        sizes[name] |= {f"cores for {rate:,}/s": ceil(rate / per_core / _LOAD) for rate in _RATES}
    return sizes


def _name_on(partition: int) -> str:
    """For a queue and its pool, so that admission and the scheduler have them on that partition."""
    return next(
        name
        for name in map("part-{}".format, count())
        if all(partition_of(key, _PARTITIONS) == partition for key in (name, f"queue/{name}"))
    )
