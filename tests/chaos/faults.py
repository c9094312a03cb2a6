"""Each fault does its harm, lets it last, undoes it, and says what it hit.

The sleeps here are how long a fault lasts. Nothing that is checked depends on them.
"""

import os
import signal
import time
from contextlib import contextmanager, suppress

from confluent_kafka import KafkaException
from redis import RedisError

from klamm.executor.drivers.process.keeper import PID_NAME
from klamm.local.names import SERVICES
from tests.chaos import restoring
from tests.chaos.cluster import NODE_TIMEOUT_S, SCALABLE
from tests.chaos.servers import PATIENCE_S
from tests.support.waiting import wait_until

_SESSION_TIMEOUT_S = 6
_SKEWS_S = (-2 * 86400, -7200, -40, 40, 7200, 2 * 86400)


def _instance(cluster, random, *names):
    name = random.choice(names)
    return cluster.claiming(lambda: cluster.named(name), random)


@contextmanager
def _brokers(cluster, random):
    """One such fault at a time: three brokers survive the loss of one."""
    with cluster.claiming(lambda: ["brokers"], random):
        yield cluster.servers.brokers
        wait_until(lambda: _is_replicated(cluster), "the replicas to catch up", PATIENCE_S)


def _is_replicated(cluster):
    with suppress(KafkaException):
        topics = cluster.outsider.admin.list_topics(timeout=60).topics.values()
        return all(len(p.isrs) == 3 for topic in topics for p in topic.partitions.values())


def kill(cluster, random):
    with _instance(cluster, random, *SERVICES) as instance:
        instance.kill()
        time.sleep(random.choice((0, 1, NODE_TIMEOUT_S + 2)))
        instance.start()
        return instance.label


def freeze(cluster, random):
    """For long enough that it wakes as a zombie: its partitions have moved, or its node is lost."""
    with _instance(cluster, random, *SERVICES) as instance:
        instance.process.send_signal(signal.SIGSTOP)
        time.sleep(max(_SESSION_TIMEOUT_S, NODE_TIMEOUT_S) + random.uniform(2, 6))
        instance.process.send_signal(signal.SIGCONT)
        return instance.label


def kill_keeper(cluster, random):
    with _instance(cluster, random, "executor") as executor:
        wait_until(executor.is_ready, f"{executor.label} to be ready", PATIENCE_S)
        pid, _ = (cluster.machines[executor].keeper_home() / PID_NAME).read_text().split()
        os.kill(int(pid), signal.SIGKILL)
        executor.process.wait(PATIENCE_S)
        executor.start()
        return executor.label


def scale(cluster, random):
    """Up to three instances, down to one, or an executor away and back."""
    name = random.choice((*SCALABLE, "executor"))
    with cluster.claiming(lambda: [name], random):
        if name != "executor" and len(cluster.named(name)) <= random.choice((1, 2)):
            return f"{cluster.add(name).label} added"
        with _instance(cluster, random, name) as instance:
            wait_until(
                lambda: instance.probe("/healthz"), f"{instance.label} to answer", PATIENCE_S
            )
            instance.stop()
            if name == "executor":
                instance.start()
            else:
                cluster.instances.remove(instance)
            return f"{instance.label} stopped"


def kill_broker(cluster, random):
    with _brokers(cluster, random) as brokers:
        broker = random.choice(brokers)
        broker.kill()
        time.sleep(random.uniform(1, 10))
        broker.start()
        return broker.folder.name


def restart_brokers(cluster, random):
    with _brokers(cluster, random) as brokers:
        for broker in brokers:
            broker.kill()
        cluster.servers.start_brokers()
        return "all three"


def lose_commit_reply(cluster, random):
    return cluster.servers.proxy.lose_reply().result(PATIENCE_S)


def delay_commit(cluster, random):
    return cluster.servers.proxy.delay_commit().result(PATIENCE_S)


def stop_redis(cluster, random):
    with cluster.claiming(lambda: [cluster.servers.redis_server], random) as server:
        server.kill()
        time.sleep(random.uniform(0, 5))
        server.start()
        return "it comes back empty"


def flush_redis(cluster, random):
    with (
        cluster.claiming(lambda: [cluster.servers.redis_server], random),
        cluster.servers.open_redis() as redis,
    ):
        count = redis.dbsize()
        redis.flushall()
        return f"{count} keys"


def roll_back_redis(cluster, random):
    """As after a crash with snapshots on, or a failover to a replica that lags."""
    with cluster.claiming(lambda: [cluster.servers.redis_server], random) as server:
        with cluster.servers.open_redis() as redis:
            redis.save()
        behind_s = random.uniform(2, 8)
        time.sleep(behind_s)
        server.kill()
        server.start()
        wait_until(lambda: _has_loaded(cluster), "Redis to load its snapshot", PATIENCE_S)
        (server.folder / "dump.rdb").unlink()
        return f"by {behind_s:.0f} s"


def _has_loaded(cluster):
    with suppress(RedisError), cluster.servers.open_redis() as redis:
        return redis.ping()


def send_odd_records(cluster, random):
    """Each has a tag, by which its dead letter is known."""
    outsider, tags = cluster.outsider, [f"odd-{random.getrandbits(64):016x}" for _ in range(20)]
    for tag in tags:
        nested = "[" * (depth := random.randrange(950, 1000)) + "]" * depth
        topic, value = random.choice(
            [
                ("commands", f'{{"tag": "{tag}", "job": {{"id": {nested}}}}}'.encode()),
                ("commands", tag.encode() + random.randbytes(200)),
                ("reports", f'{{"tag": "{tag}", "pool": {nested}}}'.encode()),
                ("reports", f'{{"pool": "{tag}/", "executor": "", "seq": -1}}'.encode()),
            ]
        )
        cluster.odd_records[tag] = topic
        outsider.producer.produce(outsider.prefix + topic, value)
    return f"{len(tags)} of them"


def fill_disk(cluster, random):
    with (
        _instance(cluster, random, "executor") as executor,
        cluster.machines[executor].disk_full() as fill,
    ):
        until = time.monotonic() + random.uniform(4, 8)
        while time.monotonic() < until:
            fill()
            time.sleep(0.05)
        return executor.label


def remove_program(cluster, random):
    """Then an operator puts it back, and ends the quarantine if it has come to one."""
    with _instance(cluster, random, "executor") as executor:
        with cluster.machines[executor].shell_missing():
            time.sleep(random.uniform(6, 12))
        uncordon = {"type": "uncordon", "node": executor.label, "pool": executor.env["KLAMM_POOL"]}
        cluster.outsider.publish(uncordon)
        return executor.label


def back_up_and_restore(cluster, random):
    # It fails, and says so, if the brokers stay away.
    with _brokers(cluster, random):
        return f"{restoring.back_up_and_restore(cluster)} jobs"


def skew_clock(cluster, random):
    """It stays wrong until the next such fault there, through restarts too."""
    with _instance(cluster, random, "executor") as executor:
        ahead_s = random.choice(_SKEWS_S)
        cluster.machines[executor].set_clock(ahead_s)
        time.sleep(2)
        return f"{executor.label} by {ahead_s:+d} s"


_WEIGHTS = {
    kill: 7,
    freeze: 5,
    scale: 3,
    lose_commit_reply: 2,
    delay_commit: 2,
    kill_broker: 1,
    restart_brokers: 1,
    kill_keeper: 1,
    stop_redis: 1,
    flush_redis: 1,
    roll_back_redis: 1,
    send_odd_records: 1,
    fill_disk: 1,
    remove_program: 1,
    skew_clock: 1,
    back_up_and_restore: 0.25,
}
KINDS = {fault.__name__: fault for fault in _WEIGHTS}


def plan(count, random):
    """One of each kind, as far as the count goes, and the rest by their weights."""
    each = random.sample(list(_WEIGHTS), min(count, len(_WEIGHTS)))
    each += random.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=count - len(each))
    return random.sample(each, count)
