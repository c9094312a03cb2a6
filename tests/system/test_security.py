"""Kafka over TLS and SCRAM with the ACLs that the manual lists, and Redis with a password."""

import re
from contextlib import closing

import pytest
import trustme
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from cryptography.hazmat.primitives import serialization

from klamm.local.names import SERVICES
from tests.support.deployment import Deployment
from tests.support.engine import ROOT
from tests.support.outsider import Outsider
from tests.support.ports import new_ports
from tests.support.servers import local_servers
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

ROLES = ("producer", "executor", "service")
KINDS = {
    "topic": ResourceType.TOPIC,
    "group": ResourceType.GROUP,
    "transactional id": ResourceType.TRANSACTIONAL_ID,
}


def documented_acls():
    page = (ROOT / "docs" / "how-to" / "secure.md").read_text()
    rows = re.findall(rf"^\| ({'|'.join(ROLES)}) \| (.*?) \| (.*?) \| (.*?) \|$", page, re.M)
    return [
        AclBinding(
            KINDS[kind],
            name.removesuffix("*"),
            ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL,
            f"User:{role}",
            "*",
            AclOperation[re.sub("(?<=.)([A-Z])", r"_\1", operation).upper()],
            AclPermissionType.ALLOW,
        )
        for role, operations, kind, names in rows
        for operation in operations.split(", ")
        for name in re.findall("`(.*?)`", names)
    ]


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The plain listener is for the broker itself, and for the test as its administrator."""
    folder, authority = tmp_path_factory.mktemp("secured"), trustme.CA(key_type=trustme.KeyType.RSA)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    key = certificate.private_key_pem.bytes()
    (folder / "broker.pem").write_bytes(pkcs8(key) + certificate.cert_chain_pems[0].bytes())
    plain, controller, redis, secure = new_ports(4)
    listeners = f"PLAINTEXT://127.0.0.1:{plain},SASL_SSL://127.0.0.1:{secure}"
    broker = {
        "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
        "advertised.listeners": listeners,
        "listener.security.protocol.map": (
            "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT"
        ),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "broker.pem",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    users = tuple(f"--add-scram=SCRAM-SHA-512=[name={r},password={r}-secret]" for r in ROLES)
    password = ["--requirepass", "redis-secret"]
    with (
        local_servers(folder, [plain, controller, redis], broker, users, password) as servers,
        Deployment(
            servers,
            folder,
            topic_prefix="klamm.",
            kafka=f"127.0.0.1:{secure}",
            kafka_protocol="SASL_SSL",
            kafka_ca_file=folder / "ca.pem",
            kafka_username="service",
            kafka_password="service-secret",
            redis=f"redis://:redis-secret@127.0.0.1:{redis}",
            trim_after="500ms",
        ) as deployment,
    ):
        for created in deployment.outsider.admin.create_acls(documented_acls()).values():
            created.result()
        for name in SERVICES:
            role = "executor" if name == "executor" else "service"
            deployment.spawn(name, kafka_username=role, kafka_password=f"{role}-secret")
        for instance in deployment.instances:
            instance.wait_until_ready()
        yield deployment


def pkcs8(pem):
    """The only form of key that Kafka reads."""
    key = serialization.load_pem_private_key(pem, None)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def client_config(secured, role):
    return {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": secured.env["KLAMM_KAFKA_CA_FILE"],
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": role,
        "sasl.password": f"{role}-secret",
    }


def test_a_job_runs_with_no_more_than_the_documented_rights(secured):
    config = client_config(secured, "producer")
    with closing(Outsider(secured.env["KLAMM_KAFKA"], **config)) as producer:
        producer.submit({"id": "a", "command": "env; echo done"})
        producer.expect("finished", job_id="a", state="succeeded")
    secured.klamm("wait", "a")
    output = secured.klamm("logs", "a").stdout
    assert output.endswith("done\n")
    wait_until(lambda: not secured.outsider.read("commands"), "the inbox to be trimmed")
    assert {finding["level"] for finding in secured.klamm_json("doctor")["findings"]} == {"ok"}
    assert "secret" not in output + "".join(i.log.read_text() for i in secured.instances)

    secured.klamm("backup", secured.folder / "backup")
    elsewhere = {"KLAMM_TOPIC_PREFIX": "klamm.restored.", "KLAMM_PARTITIONS": 1}
    assert secured.klamm_json("restore", secured.folder / "backup", env=elsewhere)["jobs"] == 1


@pytest.mark.parametrize(
    ("role", "topic"),
    [("producer", "events"), ("executor", "commands"), ("executor", "scheduler-inbox")],
)
def test_those_rights_do_not_reach_further(secured, role, topic):
    config = {"bootstrap.servers": secured.env["KLAMM_KAFKA"], "log_level": 0}
    errors = []
    with Producer(config | client_config(secured, role)) as producer:
        producer.produce(f"klamm.{topic}", "{}", on_delivery=lambda error, _: errors.append(error))
        producer.flush(30)
    assert [error.code() for error in errors] == [KafkaError.TOPIC_AUTHORIZATION_FAILED]


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("KLAMM_KAFKA_PASSWORD", "wrong", "Authentication failed"),
        ("KLAMM_KAFKA_CA_FILE", "", "certificate verify failed"),
        ("KLAMM_REDIS", None, "invalid username-password"),
    ],
)
def test_wrong_credentials_are_named_as_the_cause(secured, monkeypatch, variable, value, cause):
    wrong = secured.env[variable].replace("redis-secret", "wrong") if value is None else value
    monkeypatch.setitem(secured.env, variable, wrong)
    assert cause in secured.klamm("doctor", expect=1).stdout
