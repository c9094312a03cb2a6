"""Shows that each service's work divides among its instances, and computes sizes from its costs."""

from itertools import islice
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
    names = _names_on_all_partitions()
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


def _names_on_all_partitions() -> list[str]:
    """Each is for a queue and its pool. Admission and the scheduler get one on each partition."""
    names, of_pools, of_queues = [], set(), set()
    for name in map("part-{}".format, range(100)):
        of_pool, of_queue = (partition_of(key, _PARTITIONS) for key in (name, f"queue/{name}"))
        if of_pool not in of_pools and of_queue not in of_queues:
            names.append(name)
            of_pools.add(of_pool)
            of_queues.add(of_queue)
    if len(names) < _PARTITIONS:
        raise RuntimeError("these names leave a partition without work")
    return names
