"""Slowdown and waits on a supercomputer's log, beside EASY and EASY++. It needs no broker."""

import argparse
import gc
import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import fmean, median
from typing import Any

from benchmarks import easy
from benchmarks.replay import Setup, replay
from klamm.errors import BadInputError
from klamm.files.swf import LoggedJob, read_log
from klamm.local.report import slowdown

RUNS = {
    "limits-nodes": Setup(has_limits=True, has_quota=False),
    "limits-quota": Setup(has_limits=True, has_quota=True),
    "no-limits-nodes": Setup(has_limits=False, has_quota=False),
    "no-limits-quota": Setup(has_limits=False, has_quota=True),
}
_NO_LOG = """\
the benchmark `schedule` needs a log in the Standard Workload Format.
Klamm's figures are for KTH-SP2-1996-2.1-cln.swf.gz, the log of KTH's IBM SP2, which Lars
Malinowsky provided and Dror Feitelson converted. Download it from the Parallel Workloads Archive,
http://www.cs.huji.ac.il/labs/parallel/workload/, and give its path as --log or KLAMM_BENCH_LOG."""


def add_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("options of `schedule`")
    group.add_argument(
        "--log",
        default=os.environ.get("KLAMM_BENCH_LOG"),
        help="a log in the Standard Workload Format; default: $KLAMM_BENCH_LOG",
    )
    group.add_argument(
        "--jobs",
        type=_range,
        default=slice(None),
        metavar="FROM:TO",
        help="only these jobs, counted from 0 and without TO, as in 5000:8000",
    )
    group.add_argument("--run", action="append", choices=RUNS, help="default: all four")
    group.add_argument(
        "--explain-every",
        type=int,
        default=5,
        metavar="N",
        help="ask every Nth job for its start estimate; 0 asks none; default: 5",
    )


def measure(options: argparse.Namespace) -> dict[str, Any]:
    if not options.log:
        raise BadInputError(_NO_LOG)
    log = read_log(options.log)
    jobs, processors = log.jobs[options.jobs], log.nodes().count
    if not jobs:
        raise BadInputError(f"--jobs: selects none of the log's {len(log.jobs)} jobs")
    if (widest := max(jobs, key=lambda job: job.size)).size > processors:
        raise BadInputError(f"{log.name}: job {widest.number} is larger than the machine")
    names = options.run or list(RUNS)
    play = partial(_klamm, jobs, processors, options.explain_every)
    # Cycles are rare, and looking for them among a year of jobs is slow.
    workers = ProcessPoolExecutor(min(len(names), os.cpu_count() or 1), initializer=gc.disable)
    with workers:
        played = workers.map(play, [RUNS[name] for name in names])
        return {
            "jobs": len(jobs),
            "easy": figures(jobs, easy.waits_s(jobs, processors, predicts=False)),
            "easy++": figures(jobs, easy.waits_s(jobs, processors, predicts=True)),
            **{f"klamm {name}": result for name, result in zip(names, played, strict=True)},
        }


def figures(jobs: Sequence[LoggedJob], waits_s: Mapping[int, float]) -> dict[str, float]:
    return {
        "mean_slowdown": fmean(slowdown(waits_s[job.number], job.run_s) for job in jobs),
        "mean_wait_s": fmean(waits_s.values()),
        "longest_wait_h": max(waits_s.values()) / 3600,
    }


def _klamm(
    jobs: Sequence[LoggedJob], processors: int, explain_every: int, setup: Setup
) -> dict[str, Any]:
    began_s = time.process_time()
    waits_s, estimates_s = replay(jobs, processors, setup, explain_every)
    results: dict[str, Any] = {"schedule": figures(jobs, waits_s)}
    if estimates_s:
        results["estimates"] = _estimate_figures(waits_s, estimates_s)
    return results | {"cpu_s": time.process_time() - began_s}


def _estimate_figures(
    waits_s: Mapping[int, float], estimates_s: Mapping[int, float | None]
) -> dict[str, float]:
    given = {number: wait_s for number, wait_s in estimates_s.items() if wait_s is not None}
    results: dict[str, float] = {"asked": len(estimates_s), "given": len(given)}
    if given:
        results["median_error_s"] = float(median(abs(given[n] - waits_s[n]) for n in given))
        results["median_wait_s"] = float(median(waits_s[number] for number in given))
    return results


def _range(text: str) -> slice:
    first, colon, last = text.partition(":")
    if not colon or not all(part.isdecimal() for part in (first, last) if part):
        raise argparse.ArgumentTypeError(f"{text!r} is not a range such as 5000:8000")
    return slice(int(first) if first else None, int(last) if last else None)
