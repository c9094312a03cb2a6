"""More Redis servers on loopback, for a test that breaks them or has several."""

from contextlib import contextmanager, nullcontext, suppress

from redis import Redis, RedisError

from klamm.local.cluster.toolchain import find_toolchain
from klamm.testing.servers import ProcessServer
from tests.support.ports import new_ports
from tests.support.waiting import wait_until


class OwnRedis(ProcessServer):
    def __init__(self, folder, settings, options):
        folder.mkdir()
        (self.port,) = new_ports(1)
        lines = ["bind 127.0.0.1", f"port {self.port}", *settings]
        (folder / "redis.conf").write_text("\n".join(lines) + "\n")
        program = find_toolchain(lambda what: nullcontext()).redis
        super().__init__("redis", [program, "redis.conf", *options], folder, self.port)
        self.url = f"redis://{self.address}"
        self.client = Redis.from_url(self.url, decode_responses=True)

    def follow(self, primary):
        self.client.replicaof("127.0.0.1", primary.port)
        wait_until(lambda: self.client.info().get("master_link_status") == "up", "the replica")


@contextmanager
def own_redis(folder, *settings):
    """It saves only when it is told to."""
    with _running(
        OwnRedis(folder, ['save ""', "repl-diskless-sync-delay 0", *settings], [])
    ) as one:
        yield one


@contextmanager
def sentinel(folder, primary):
    """Watches `primary` under the name `view`, and is yielded once it knows a replica."""
    settings = [
        f"sentinel monitor view 127.0.0.1 {primary.port} 1",
        "sentinel down-after-milliseconds view 2000",
    ]
    with _running(OwnRedis(folder, settings, ["--sentinel"])) as one:

        def knows_a_replica():
            with suppress(RedisError):
                return any(
                    r["master-link-status"] == "ok" for r in one.client.sentinel_slaves("view")
                )

        wait_until(knows_a_replica, "the Sentinel")
        yield one


@contextmanager
def _running(server):
    try:
        server.start()
        yield server
    finally:
        server.client.close()
        server.kill()
