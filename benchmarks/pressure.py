"""Klamm with a great many jobs: queued, restored, published in a flood, and over a long time."""

import secrets
import signal
import threading
import time
from itertools import islice
from typing import Any

import psutil

from benchmarks import cluster
from benchmarks.cluster import DECIDERS, INSTANT
from benchmarks.instant_executor import HOLD, SPARE
from benchmarks.timing import spread, wait_for
from benchmarks.workloads import distinct_jobs

_ROUND = 100_000
_DECISIONS = 500
_PAUSE_S = 0.03
_PROBES = 32
"""Enough to fall on every partition."""
_PROBE_EVERY_S = 0.25
_SOAK_MINUTES = 20
_SOAK_JOBS_PER_S = 200
_SOAK_STEP_S = 10


def scale() -> dict[str, Any]:
    """1,000,000 jobs that wait for 10,000 nodes in 1,000 queues, and first a tenth of each."""
    results: dict[str, Any] = {}
    with cluster.running() as own:
        own.add_nodes(cpus=1)
        empty, had = own.resident_mib(), 0
        for jobs in (100_000, 1_000_000):
            queues = [f"team-{number}" for number in range(jobs // 1000)]
            own.producer.apply_queues([{"name": name, "pool": INSTANT} for name in queues])
            executor = own.add_nodes(nodes=(jobs - had) // 100, cpus=1)
            began_at = time.perf_counter()
            # As many again as run, so that this many wait.
            queue_up(own, (jobs - had) * 101 // 100, queues[had // 1000 :])
            seconds, resident = time.perf_counter() - began_at, own.resident_mib()
            results[f"{jobs:,} queued"] = {
                "queued_per_s": (jobs - had) / seconds,
                "bytes_per_job": {
                    name: (resident[name] - empty[name]) * 2**20 / jobs
                    for name in (*DECIDERS, "projector", "gateway", "redis")
                },
                "cpu_us_per_decision": _cost_of_decisions(own, executor),
            }
            had = jobs
    small, large = (result["cpu_us_per_decision"] for result in results.values())
    return results | {"ratio": {name: large[name] / small[name] for name in small}}


def restore() -> dict[str, Any]:
    """From kill -9 of a service that holds 100,000 jobs until new ones have run to their ends."""
    with cluster.running() as own:
        own.add_nodes(cpus=1000)
        queue_up(own, 100_000, [INSTANT])
        return {"seconds": {name: pause_s(own, name) for name in DECIDERS}}


def pause_s(own: cluster.Cluster, service: str) -> float:
    process, began_at = own.processes()[service], time.perf_counter()
    process.kill()
    _probe(own)
    return time.perf_counter() - began_at


def flood() -> dict[str, Any]:
    """The time from submit to finished of one queue's jobs, while another publishes 100,000."""
    with cluster.running() as own:
        own.warm_up()
        return during_flood(own)


def during_flood(own: cluster.Cluster) -> dict[str, Any]:
    own.producer.apply_queues([{"name": "flood", "pool": INSTANT}])
    sent_at: dict[str, float] = {}
    waits: list[float] = []
    is_over = threading.Event()

    def keep_probing() -> None:
        while not is_over.wait(_PROBE_EVERY_S):
            sent_at[job_id := secrets.token_hex(8)] = time.perf_counter()
            own.producer.submit(["true"], id=job_id, queue=INSTANT)

    def note(job_id: str) -> None:
        if job_id in sent_at:
            waits.append(time.perf_counter() - sent_at.pop(job_id))

    jobs = list(islice(distinct_jobs(["flood"], "true"), 100_000))
    began_at = time.perf_counter()
    flooding = own.producer.submit_all(jobs)
    published_s = time.perf_counter() - began_at
    (prober := threading.Thread(target=keep_probing)).start()
    try:
        own.producer.await_success(flooding, note)
    finally:
        is_over.set()
        prober.join()
    seconds = time.perf_counter() - began_at
    if sent_at:
        own.producer.await_success(set(sent_at), note)
    return {
        "flood_s": {"published": published_s, "finished": seconds},
        "other_queue_s": spread(waits) | {"most": max(waits), "jobs": len(waits)},
    }


def soak() -> dict[str, Any]:
    """Resident MiB under regular bursts of jobs that expire, every tenth a real process."""
    results = {}
    with cluster.running() as own:
        own.add_nodes()
        jobs = distinct_jobs([INSTANT] * 9 + ["default"], "true", ttl_after_finished="10s")
        began_at = time.monotonic()
        for second in range(_SOAK_STEP_S, 60 * _SOAK_MINUTES + 1, _SOAK_STEP_S):
            burst = islice(jobs, _SOAK_JOBS_PER_S * _SOAK_STEP_S)
            own.producer.await_success(own.producer.submit_all(burst))
            time.sleep(max(0, began_at + second - time.monotonic()))
            if second % 120 == 0:
                results[f"after {second * _SOAK_JOBS_PER_S:,} jobs"] = own.resident_mib()
        return results | {"seconds": time.monotonic() - began_at}


def queue_up(own: cluster.Cluster, jobs: int, queues: list[str]) -> None:
    made = distinct_jobs(queues, HOLD)
    for first in range(0, jobs, _ROUND):
        ids = own.producer.submit_all(islice(made, min(_ROUND, jobs - first)))
        own.producer.skip("admitted", len(ids))
    last = _probe(own)
    wait_for(lambda: own.shows_finished(last), "the view to catch up", step_s=1)


def _probe(own: cluster.Cluster) -> str:
    """Runs jobs past those that wait, through the same partitions. Returns the id of one."""
    ids = own.producer.submit_all([{"queue": INSTANT, "resources": {"cpu": 0, SPARE: 1}}] * _PROBES)
    own.producer.await_success(set(ids))
    return ids.pop()


def _cost_of_decisions(own: cluster.Cluster, executor: psutil.Process) -> dict[str, float]:
    """Attempts end one by one, too far apart to share a batch, and each time another starts."""
    with own.cpu_s() as used:
        for _ in range(_DECISIONS):
            executor.send_signal(signal.SIGUSR1)
            next(own.producer.events("finished"))
            time.sleep(_PAUSE_S)
    return {name: 1e6 * used[name] / _DECISIONS for name in DECIDERS[1:]}
