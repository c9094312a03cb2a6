"""Runs jobs on three brokers under faults, and checks that none is lost, doubled or leaked."""

import argparse
import gc
import json
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from random import Random

from klamm.local.cluster.toolchain import find_toolchain
from tests.chaos import faults, planted
from tests.chaos.cluster import Cluster
from tests.chaos.machines import find_faketime
from tests.chaos.rounds import Round
from tests.chaos.servers import Servers
from tests.support.isolation import isolate

_FEWEST_JOBS = 500
"""So that there is one of each kind to plant a fault in."""
_SHOWN_PER_RULE = 5


def main():
    parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=110)
    parser.add_argument("--jobs", type=int, default=20_000, help="at least")
    parser.add_argument("--only", choices=faults.KINDS, help="no other kind of fault")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--keep", action="store_true", help="the logs, even if all is well")
    options = parser.parse_args()
    if options.faults < 1 or options.jobs < _FEWEST_JOBS:
        parser.error(f"a round needs a fault, and {_FEWEST_JOBS} jobs")
    tools, faketime = find_toolchain(lambda what: nullcontext()), find_faketime()
    isolate()

    folder = Path(tempfile.mkdtemp(prefix="klamm-chaos-"))
    print(f"seed {options.seed}; logs are in {folder}", flush=True)
    plan = faults.plan(options.faults, Random(options.seed))
    servers = Servers(tools, folder)
    servers.redis_server.start()
    servers.start_brokers()
    cluster = Cluster(servers, folder, faketime)
    cluster.start()

    began_at, played = time.monotonic(), Round(cluster, options.seed)
    found = played.play([faults.KINDS.get(options.only, f) for f in plan], options.jobs)
    history = played.history()
    # Or the collector walks the whole history again and again while the checker reads it.
    gc.freeze()
    _summarize(played, history, time.monotonic() - began_at)
    if not found:
        found = [("checker is blind to", rule) for rule in planted.unnoticed(history)]
    _show(found)
    if found or options.keep:
        (folder / "history.json").write_text(json.dumps(vars(history)))
    else:
        _remove(folder, cluster)
    if found:
        sys.exit(f"FAILED; the logs and the history are in {folder}")
    print(f"no violation, and the checker caught all {len(planted.PLANTS)} planted faults")


def _summarize(played, history, seconds):
    ends = Counter(e["state"] for e in history.events if e["type"] == "attempt_ended")
    print(f"{played.struck.total()} faults in {seconds:.0f} s: {dict(played.struck)}")
    print(f"{len(history.jobs)} jobs, {ends.total()} attempts: {dict(ends)}")
    runs = Counter(e["type"] for e in history.events if e["type"].startswith("run_"))
    print(f"runs of schedules: {runs['run_started']} started, {runs['run_skipped']} skipped")
    print(f"commands that the producer wrote again: {history.resent}")
    print(f"longest time in which no job finished: {played.longest_stall_s:.0f} s")


def _show(found):
    for rule, count in Counter(rule for rule, _ in found).items():
        print(f"{rule}: {count}")
        for detail in [detail for name, detail in found if name == rule][:_SHOWN_PER_RULE]:
            print(f"    {detail}")


def _remove(folder, cluster):
    for process in (*cluster.instances, *cluster.servers.brokers):
        process.kill()
    for machine in cluster.machines.values():
        subprocess.run(["umount", "--lazy", machine.disk], check=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
