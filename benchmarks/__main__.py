"""Measures Klamm on a cluster of its own, started by `klamm up`."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import psutil

from benchmarks.hop import hop_ms
from benchmarks.instant_executor import POOL
from benchmarks.workloads import Bench

FLOOR_JOBS_PER_S = 300

Processes = dict[str, psutil.Process]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=20_000, help="in each run of instant jobs")
    parser.add_argument("--runs", type=int, default=3, help="the median of them is reported")
    parser.add_argument("--million", action="store_true", help="run one huge job instead")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    with cluster() as (kafka, processes), closing(Bench(kafka)) as bench:
        if options.million:
            results = _million(bench, processes)
        else:
            results = {"hop_ms": asyncio.run(hop_ms(kafka))}
            results |= _rates(bench, processes, options.jobs, options.runs)
    print(json.dumps(results, indent=2) if options.json else _report(results))
    if not options.million and results["instant_jobs_per_s"] < FLOOR_JOBS_PER_S:
        sys.exit(f"below the floor of {FLOOR_JOBS_PER_S} jobs/s")


def _rates(bench: Bench, processes: Processes, jobs: int, runs: int) -> dict[str, Any]:
    def median(work: Callable[[], float]) -> float:
        return statistics.median(work() for _ in range(runs))

    small = {"cpu": "10m"}
    bench.single_jobs(jobs // 10, queue=POOL)
    results: dict[str, Any] = {"submit_to_start_ms": bench.start_latency_ms(200)}
    before = _cpu_s(processes)
    results["instant_jobs_per_s"] = median(lambda: bench.single_jobs(jobs, queue=POOL))
    results["cpu_us_per_instant_job"] = {
        name: 1e6 * (used - before[name]) / (jobs * runs)
        for name, used in _cpu_s(processes).items()
    }
    results["instant_indexes_per_s"] = median(lambda: bench.indexes(2 * jobs, queue=POOL))
    results["real_jobs_per_s"] = median(lambda: bench.single_jobs(jobs // 10, resources=small))
    results["real_indexes_per_s"] = median(lambda: bench.indexes(jobs // 10, resources=small))
    return results


def _million(bench: Bench, processes: Processes) -> dict[str, Any]:
    return {
        "seconds": bench.alternating_failures_s(1_000_000),
        "resident_mib": {name: p.memory_info().rss / 2**20 for name, p in processes.items()},
    }


@contextmanager
def cluster() -> Iterator[tuple[str, Processes]]:
    with tempfile.TemporaryDirectory(prefix="klamm-bench-") as folder:

        def klamm(*arguments: str) -> bytes:
            command = [sys.executable, "-m", "klamm", *arguments, "--dir", folder]
            return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

        klamm("up", "--detach")
        try:
            described = json.loads(klamm("ps", "--json"))
            instant = psutil.Popen(
                [sys.executable, "-m", "benchmarks.instant_executor"],
                env=os.environ | {"KLAMM_KAFKA": described["kafka"]},
                stderr=subprocess.DEVNULL,
            )
            processes = {p["name"]: psutil.Process(p["pid"]) for p in described["processes"]}
            try:
                yield described["kafka"], processes | {"executor": instant}
            finally:
                instant.terminate()
                instant.wait()
        finally:
            klamm("down")


def _cpu_s(processes: Processes) -> dict[str, float]:
    return {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}


def _report(results: dict[str, Any]) -> str:
    lines = []
    for name, value in results.items():
        if isinstance(value, dict):
            figures = ", ".join(f"{part} {figure:,.1f}" for part, figure in value.items())
        else:
            figures = f"{value:,.0f}"
        lines.append(f"{name:<24}{figures}")
    return "\n".join(lines)


if __name__ == "__main__":
    main()
