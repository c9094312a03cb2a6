"""Three brokers behind the proxy, and a Redis."""

from concurrent.futures import ThreadPoolExecutor

from redis import Redis

from klamm.local.cluster.servers import kafka_command, new_cluster_id, redis_command
from klamm.testing.servers import ProcessServer
from tests.chaos.proxy import HOST, Proxy
from tests.support.ports import new_ports
from tests.support.servers import BROKER_SETTINGS

PATIENCE_S = 900
"""For what the faults and the checks wait for, which takes long late in a large round."""

_REPLICATED = {
    "inter.broker.listener.name": "DIRECT",
    "listener.security.protocol.map": "PROXIED:PLAINTEXT,DIRECT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "offsets.topic.num.partitions": "3",
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.num.partitions": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
    "leader.imbalance.check.interval.seconds": "20",
}


class Servers:
    def __init__(self, tools, folder, overrides=None):
        *ports, redis_port = new_ports(13)
        direct, proxied, advertised, controllers = (ports[n::4] for n in range(4))
        self.kafka = ",".join(f"{HOST}:{port}" for port in direct)
        self.kafka_by_proxy = ",".join(f"{HOST}:{port}" for port in advertised)
        self.redis = f"redis://{HOST}:{redis_port}"
        self.proxy = Proxy(dict(zip(advertised, proxied, strict=True)))
        self.redis_server = ProcessServer(
            "redis", redis_command(tools, redis_port), folder, redis_port
        )
        self.brokers = []
        cluster_id = new_cluster_id()
        voters = ",".join(f"{n}@{HOST}:{port}" for n, port in enumerate(controllers))
        for n in range(3):
            own = {
                "node.id": str(n),
                "controller.quorum.voters": voters,
                "listeners": f"DIRECT://{HOST}:{direct[n]},PROXIED://{HOST}:{proxied[n]},"
                f"CONTROLLER://{HOST}:{controllers[n]}",
                "advertised.listeners": f"DIRECT://{HOST}:{direct[n]},"
                f"PROXIED://{HOST}:{advertised[n]}",
            }
            home = folder / f"kafka-{n}"
            settings = BROKER_SETTINGS | _REPLICATED | own | (overrides or {})
            command = kafka_command(
                tools, home, (direct[n], controllers[n]), settings, cluster_id=cluster_id
            )
            self.brokers.append(ProcessServer("kafka", command, home, direct[n]))

    def open_redis(self):
        return Redis.from_url(self.redis, socket_timeout=PATIENCE_S)

    def start_brokers(self):
        """Together, since none is up before a majority is."""
        with ThreadPoolExecutor(len(self.brokers)) as pool:
            list(pool.map(ProcessServer.start, self.brokers))
