"""Backs the cluster up in the middle of a round, and checks a copy that is restored from it."""

import json
import secrets
import subprocess
from collections import Counter

from tests.support.command import KLAMM
from tests.support.outsider import Outsider

_PARTITIONS = 3
"""Not the number that the cluster has, so every record must find its new place."""


def back_up_and_restore(cluster):
    """Returns the number of jobs in the copy, and adds what is wrong to the cluster's findings."""
    events = list(cluster.outsider.events)
    accepted = {e["job_id"]: e["uid"] for e in events if e["type"] == "accepted"}
    file, prefix = cluster.folder / "backup", f"copy-{secrets.token_hex(3)}."
    _run(cluster, "backup", file)
    _run(cluster, "restore", file, KLAMM_TOPIC_PREFIX=prefix, KLAMM_PARTITIONS=str(_PARTITIONS))

    copy = Outsider(cluster.servers.kafka, prefix)
    uids = {key: json.loads(value)["uid"] for key, value in copy.state("job-existence").items()}
    progress = copy.state("job-progress")
    stored = [json.loads(job)["job_id"] for key, job in progress.items() if key.endswith("/job")]
    cluster.findings += _differences(accepted, uids, stored)
    topics = [name for name in copy.admin.list_topics(timeout=60).topics if name.startswith(prefix)]
    for deleted in copy.admin.delete_topics(topics).values():
        deleted.result()
    copy.close()
    return len(uids)


def _differences(accepted, uids, stored):
    """`uids` is what the copy's deduper knows, and `stored` the ids that its rescheduler has."""
    for job_id, uid in accepted.items() - uids.items():
        yield "not restored", f"{job_id} was accepted as {uid} before the backup"
    copies = Counter(stored)
    for job_id in copies.keys() | uids.keys():
        if copies[job_id] != 1 or job_id not in uids:
            yield "not restored once", f"{job_id} is stored {copies[job_id]} times"


def _run(cluster, command, file, **settings):
    # The traps of the proxy are for the services' commits.
    env = cluster.env | {"KLAMM_KAFKA": cluster.servers.kafka} | settings
    subprocess.run(
        [*KLAMM, command, file, "--no-tokens"], env=env, check=True, stdout=subprocess.DEVNULL
    )
