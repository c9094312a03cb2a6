"""A broker as others run it: with OAuth, a policy on topics, and peers that are not up."""

import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest

from klamm.local.cluster.servers import kafka_command, redis_command
from klamm.local.cluster.toolchain import find_toolchain
from klamm.testing.servers import ProcessServer, running
from tests.support.deployment import Deployment
from tests.support.oauth import CLIENT_ID, CLIENT_SECRET, token_endpoint, unsigned_token
from tests.support.ports import new_ports
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

TOKEN_LIFETIME_S = 10


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """`sasl` is the address for OAuth. The plain one is for the test itself."""
    folder, tools = tmp_path_factory.mktemp("broker"), find_toolchain(lambda what: nullcontext())
    plain, controller, redis, sasl = new_ports(4)
    listeners = f"PLAINTEXT://127.0.0.1:{plain},SASL_PLAINTEXT://127.0.0.1:{sasl}"
    broker = {
        "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
        "advertised.listeners": listeners,
        "listener.security.protocol.map": (
            "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT"
        ),
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;"
        ),
        # It then closes each connection whose token has expired.
        "connections.max.reauth.ms": "3600000",
        "default.replication.factor": "3",
    }
    jars, source = f"{tools.kafka_jars}/*", Path(__file__).with_name("Policy.java")
    javac = [tools.java, "-m", "jdk.compiler/com.sun.tools.javac.Main"]
    (clients_jar,) = tools.kafka_jars.glob("kafka-clients-*.jar")
    subprocess.run([*javac, "-cp", clients_jar, "-d", folder, source], check=True)
    command = kafka_command(tools, folder, (plain, controller), broker)
    # Only now, since formatting the folder would not find the class.
    with (folder / "server.properties").open("a") as properties:
        print("create.topic.policy.class.name=Policy", file=properties)
    command[command.index(jars)] = f"{jars}:{folder}"
    kafka = ProcessServer("kafka", command, folder, plain)
    cache = ProcessServer("redis", redis_command(tools, redis), folder, redis)
    with running(kafka, cache) as started:
        started.sasl = f"127.0.0.1:{sasl}"
        yield started


def with_oauth(servers, folder, **settings):
    oauth = {"kafka_protocol": "SASL_PLAINTEXT", "kafka_sasl_mechanism": "OAUTHBEARER"}
    return Deployment(servers, folder, kafka=servers.sasl, replicas=1, **oauth, **settings)


def test_every_service_works_with_oauth_beyond_the_life_of_a_token(servers, tmp_path):
    client = {"kafka_username": CLIENT_ID, "kafka_password": CLIENT_SECRET, "partitions": 1}
    with (
        token_endpoint(TOKEN_LIFETIME_S) as endpoint,
        with_oauth(servers, tmp_path, kafka_oauth_token_url=endpoint.url, **client) as cluster,
    ):
        cluster.start().outsider.submit(
            {"id": "long", "command": f"sleep {TOKEN_LIFETIME_S}; echo done"},
            {"id": "after", "command": "true", "depends_on": ["long"]},
        )
        cluster.outsider.expect("finished", job_id="after", state="succeeded")
        (job,) = cluster.klamm_json("wait", "long")["jobs"]
        assert (len(job["attempts"]), cluster.logs("long")) == (1, "done\n")
        wait_until(lambda: cluster.outsider.read("usage-by-hour"), "accounting")
        assert len(endpoint.forms) > len(cluster.instances)
        assert CLIENT_SECRET not in "".join(each.log.read_text() for each in cluster.instances)


def test_a_token_that_the_broker_refuses_is_named_and_a_fresh_one_is_taken_up(servers, tmp_path):
    (token := tmp_path / "token").write_text(unsigned_token(-30))
    settings = {"kafka_oauth_token_file": token, "kafka_oauth_extensions": "logicalCluster=a"}
    with with_oauth(servers, tmp_path, partitions=1, **settings) as cluster:
        deduper = cluster.spawn("deduper")
        wait_until(lambda: "refused the OAuth token" in deduper.log.read_text(), "the cause")
        token.write_text(unsigned_token(600))
        deduper.wait_until_ready()


def test_a_setting_that_the_policy_refuses_stops_the_service_and_is_named(servers, tmp_path):
    with Deployment(servers, tmp_path, topic_prefix="strict.", partitions=1, replicas=1) as cluster:
        deduper = cluster.spawn("deduper")
        assert deduper.process.wait(60) == 1
        said = deduper.log.read_text()
        assert "with retention.ms=-1: Not on this plan.\nKlamm could lose jobs without" in said


def test_no_topic_is_created_while_too_few_of_the_brokers_are_up(servers, tmp_path):
    with Deployment(servers, tmp_path) as cluster:
        deduper = cluster.spawn("deduper")
        wait_until(lambda: "are set up for 3 replicas" in deduper.log.read_text(), "the cause")
        topics = cluster.outsider.admin.list_topics(timeout=30).topics
        assert not any(name.startswith(cluster.prefix) for name in topics)
