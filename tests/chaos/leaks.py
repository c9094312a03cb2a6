"""What is left behind once the jobs have finished, and once they are deleted."""

import json
import re
from contextlib import suppress

import psutil

from klamm.executor.drivers.process.keeper.journal import read_entries

_LASTING = (b"cursor", b"catalog", b"history", b"usage")
_NOT_LASTING = (b"~watch/", b"~backlog/", b"~schedule/")


def after_finishing(cluster, history):
    """Yields a rule and a detail for each."""
    yield from _records(cluster, "assigned-queues", "placements")
    for key, value in cluster.outsider.state("leases").items():
        # An executor's own key has one slash.
        if value is not None and key.count("/") > 1:
            yield "leaked", f"{key} in leases"
    for machine in cluster.machines.values():
        home = machine.keeper_home()
        yield from (("leaked", f"folder {path}") for path in home.glob("scratch/*"))
        yield from (("leaked", f"{name} in a journal") for name in read_entries(home))
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if uid := process.environ().get("KLAMM_UID"):
                yield "leaked", f"process {process.cmdline()} of {uid}"
    for instance in cluster.instances:
        if (answer := instance.probe("/readyz")) is None or not answer.is_success:
            yield "not ready", f"{instance.label}: {answer and answer.text}"
    yield from _dead_letters(cluster)

    told = {e["job_id"]: e["state"] for e in history.events if e["type"] == "finished"}
    for job_id, state in told.items() ^ _view(cluster).items():
        yield "view differs", f"{job_id} is {state} in only one of events and the view"
    metered, accounted = _metered(cluster), _accounted(cluster)
    for hour in metered.keys() | accounted.keys():
        if abs(metered.get(hour, 0) - accounted.get(hour, 0)) > 0.001:
            yield "usage differs", f"{hour}: {metered.get(hour)} s, shown as {accounted.get(hour)}"


def after_deleting(cluster):
    yield from _records(cluster, "job-existence", "job-progress")
    with cluster.servers.open_redis() as redis:
        keys = list(redis.scan_iter(count=10_000))
        expiries = redis.pipeline(transaction=False)
        for key in keys:
            expiries.ttl(key)
        for key, ttl in zip(keys, expiries.execute(), strict=True):
            if ttl == -1 and key.split(b":")[4] not in _LASTING:
                yield "leaked", f"{key.decode()} in Redis"


def _dead_letters(cluster):
    unseen = set(cluster.odd_records)
    for _, letter in cluster.outsider.read("dead-letters"):
        if tag := re.search(r"odd-[0-9a-f]{16}", letter.decode()):
            unseen.discard(tag[0])
        else:
            yield "dead letter", letter.decode()
    for tag in unseen:
        yield "no dead letter", f"{tag} in {cluster.odd_records[tag]}"


def _records(cluster, *topics):
    for topic in topics:
        for key, value in dict(cluster.outsider.read(topic)).items():
            is_of_job = not key.startswith(b"~") or key.startswith(_NOT_LASTING)
            if value is not None and is_of_job:
                yield "leaked", f"{key.decode()} in {topic}"


def _metered(cluster):
    """CPU-seconds by queue and hour, in the scheduler's latest readings."""
    records = [json.loads(value) for _, value in cluster.outsider.read("usage")]
    records.sort(key=lambda usage: usage["reading"]["revision"])
    return {
        (u["queue"], u["hour"][:13]): u["reading"]["resource_seconds"].get("cpu", 0)
        for u in records
    }


def _accounted(cluster):
    found = cluster.http.get("/v1/usage?by=hour").json().get("usage", ())
    return {(u["queue"], u["period"][:13]): 3600 * u["resource_hours"]["cpu"] for u in found}


def _view(cluster):
    states, params = {}, {"limit": 1000}
    while (answer := cluster.http.get("/v1/jobs", params=params)).is_success:
        page = answer.json()
        states |= {job["id"]: job["state"] for job in page["jobs"]}
        if page["next"] is None:
            break
        params["before"] = page["next"]
    return states
