"""Plain Kafka producers, well behaved and not."""

import asyncio
import json
import re
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from confluent_kafka import Producer

from klamm.local.cluster.toolchain import from_conda
from klamm_schemas.topics import partition_of
from tests.support.examples import example
from tests.support.waiting import lines_of, wait_until


def submit(job_id, **job):
    return json.dumps({"type": "submit", "job": {"id": job_id, "command": "true", **job}}).encode()


def send_with_aiokafka(cluster, records):
    async def send():
        async with AIOKafkaProducer(bootstrap_servers=cluster.servers.kafka) as producer:
            topic = cluster.prefix + "commands"
            sent = [await producer.send(topic, value, key.encode()) for key, value in records]
            return [result.partition for result in await asyncio.gather(*sent)]

    return asyncio.run(send())


def test_two_clients_that_partition_an_id_differently_make_one_job(cluster):
    marks, ids = cluster.folder / "marks", [f"both-{number}" for number in range(20)]
    job = {"command": f"echo $KLAMM_JOB_ID >> {marks}", "labels": {"test": "both"}}
    cluster.outsider.submit(*({"id": job_id, **job} for job_id in ids))
    partitions = send_with_aiokafka(cluster, [(job_id, submit(job_id, **job)) for job_id in ids])
    assert partitions != [partition_of(job_id, 4) for job_id in ids]
    cluster.outsider.expect("duplicate", 20, labels=job["labels"], spec_differs=False)
    cluster.outsider.expect("finished", 20, labels=job["labels"])
    assert sorted(lines_of(marks)) == sorted(ids)


def test_one_producers_commands_for_one_key_keep_their_order_when_forwarded(cluster):
    ids, labels = [f"again-{number}" for number in range(8)], {"test": "again"}
    records = []
    for job_id in ids:
        records.append((job_id, submit(job_id, command="sleep 300", labels=labels)))
        records.append((job_id, json.dumps({"type": "delete", "id": job_id}).encode()))
        records.append((job_id, submit(job_id, labels=labels)))
    send_with_aiokafka(cluster, records)
    cluster.outsider.expect("finished", 8, labels=labels, state="succeeded")
    assert len(cluster.outsider.expect("deleted", 8, labels=labels)) == 8


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_records_are_read(cluster, codec):
    with Producer(cluster.outsider.config | {"compression.type": codec}) as producer:
        producer.produce(cluster.prefix + "commands", submit(codec, env={"A": "a" * 5000}), codec)
    assert cluster.outsider.expect("finished", job_id=codec)[0]["state"] == "succeeded"


@pytest.mark.slow
def test_records_that_unpack_to_a_gigabyte_are_refused_in_little_memory(deployment):
    deployment.start("deduper", "rescheduler")
    commands, sizes_mb = deployment.prefix + "commands", [20] * 50 + [100]
    config = {"compression.type": "zstd", "message.max.bytes": 10**9}
    # The whole of it waits for the deduper, as after an outage.
    deployment["deduper"].stop()
    with Producer(deployment.outsider.config | config) as producer:
        values = {size: submit("huge", env={"A": "a" * size * 10**6}) for size in set(sizes_mb)}
        for size in sizes_mb:
            producer.produce(commands, values[size], partition=0)
            producer.flush()
        producer.produce(commands, submit("behind"), partition=0)
    deduper = deployment["deduper"].start()

    deployment.outsider.expect("accepted", job_id="behind")
    assert len(deployment.outsider.expect("rejected", 50, job_id="huge")) == 50
    causes = [json.loads(value)["cause"] for _, value in deployment.outsider.read("dead-letters")]
    assert ["too large" in cause for cause in causes] == [True] * 50 + [False]
    assert "batch unpacks to more than" in causes[-1]
    status = Path(f"/proc/{deduper.process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) < 300_000


@pytest.mark.parametrize("codec", [None, "gzip"])
def test_a_header_name_that_is_not_utf_8_is_no_obstacle(cluster, codec):
    class Latin1(str):
        def encode(self, *_):
            return str.encode(self, "latin-1")

    ids = [f"header-{codec}-{number}" for number in range(3)]

    async def send():
        servers = cluster.servers.kafka
        async with AIOKafkaProducer(bootstrap_servers=servers) as producer:
            batch = producer.create_batch()
            # The compiled builder would not call `encode`.
            batch._builder = _DefaultRecordBatchBuilderPy(2, int(bool(codec)), 0, -1, -1, 0, 10_000)
            for job_id, name in zip(ids, ["plain", Latin1("café"), "plain"], strict=True):
                batch.append(key=None, value=submit(job_id), timestamp=None, headers=[(name, b"")])
            topic = cluster.prefix + "commands"
            await producer.partitions_for(topic)
            await (await producer.send_batch(batch, topic, partition=0))

    asyncio.run(send())
    for job_id in ids:
        assert cluster.outsider.expect("finished", job_id=job_id)
        assert not cluster.outsider.expect("duplicate", 0, job_id=job_id)


def test_an_aborted_transaction_submits_nothing(cluster):
    with Producer(cluster.outsider.config | {"transactional.id": cluster.prefix + "user"}) as user:
        user.init_transactions()
        for job_id, end in [("aborted", user.abort_transaction), ("kept", user.commit_transaction)]:
            user.begin_transaction()
            user.produce(cluster.prefix + "commands", submit(job_id), job_id, partition=0)
            user.flush()
            end()
    cluster.outsider.expect("finished", job_id="kept")
    assert "aborted" not in cluster.outsider.state("job-existence")


def test_bad_records_become_dead_letters_and_stop_no_partition(cluster):
    bad = {
        b"\xff": (b"\xff\xfe not text", "not UTF-8"),
        b"words": (b"run it please", "not JSON"),
        b"tombstone": (None, "has no value"),
        b"null": (b"null", "must be an object"),
        b"deep": (b"[" * 400_000, "levels deep"),
        b"large": (submit("large", env={"A": "a" * 900_000}), "too large"),
        b"controls": (b"\x01" * 900_000, "not JSON"),
        b"misspelt": (submit("misspelt", completons=2), "did you mean 'completions'?"),
    }
    outsider, commands = cluster.outsider, cluster.prefix + "commands"
    for key, (value, _) in bad.items():
        outsider.producer.produce(commands, value, key, partition=1)
    for topic in ("reports", "scheduler-inbox"):
        outsider.producer.produce(
            cluster.prefix + topic, b"junk", topic, partition_of("default", 4)
        )
    outsider.producer.produce(commands, submit("keyless"), partition=1)
    outsider.producer.flush()

    assert outsider.expect("finished", job_id="keyless")[0]["state"] == "succeeded"
    assert "completions" in outsider.expect("rejected", job_id="misspelt")[0]["message"]
    letters = {key: json.loads(value) for key, value in outsider.read("dead-letters")}
    for key, (value, cause) in bad.items():
        letter = letters.pop(key.decode(errors="backslashreplace").encode())
        assert cause in letter["cause"]
        assert letter["size_bytes"] == len(value or b"")
    assert sorted(letters) == [b"reports", b"scheduler-inbox"]

    # A slow service commits a letter after a newer one of another.
    for partition in range(4):
        slow = letters[b"reports"] | {"time": f"2020-01-01T00:00:0{partition}.000Z"}
        outsider.producer.produce(
            cluster.prefix + "dead-letters", json.dumps(slow), None, partition
        )
    outsider.producer.flush()
    listed = cluster.klamm_json("dead-letters")["dead_letters"]
    assert [d["time"] for d in listed] == sorted((d["time"] for d in listed), reverse=True)
    paged, query = [], {"limit": 3}
    while query.get("before", "") is not None:
        page = cluster.http.get("/v1/dead-letters", params=query).json()
        paged, query["before"] = paged + page["dead_letters"], page["next"]
    assert sorted(paged, key=json.dumps) == sorted(listed, key=json.dumps)
    assert len(listed) == len(bad) + 2 + 4
    assert "did you mean 'completions'?" in cluster.klamm("dead-letters").stdout


def test_the_documented_kcat_commands_work(cluster):
    programs = ""
    if not shutil.which("kcat"):
        programs = from_conda(
            "kcat", ["kafkacat"], "bin", "install kcat", lambda what: nullcontext()
        )
    example("how-to/produce.md", "kcat submit").run(cluster, programs)
    cluster.outsider.expect("finished", job_id="report-7")
    lines = example("how-to/produce.md", "kcat events").run(cluster, programs).splitlines()
    assert [json.loads(line)["type"] for line in lines][::4] == ["accepted", "finished"]


@pytest.mark.parametrize("library", ["aiokafka", "confluent"])
def test_the_documented_program_submits_a_job_once(cluster, library):
    program = example("how-to/produce.md", library)
    assert program.run(cluster).split() == ["accepted", "succeeded"]
    assert program.run(cluster).split() == ["duplicate", "succeeded"]


def test_the_public_state_topics_end_with_a_tombstone_for_each_job(cluster):
    outsider = cluster.outsider
    jobs = [
        {"id": "expires", "command": "true", "ttl_after_finished": "100ms"},
        {"id": "never-starts", "command": ["no-such-program"], "ttl_after_finished": "100ms"},
    ]
    for round_number in (1, 2):
        outsider.submit(*jobs)
        for job in jobs:
            outsider.expect("deleted", round_number, job_id=job["id"])
    assert outsider.expect("finished", 2, job_id="never-starts")[1]["state"] == "failed"

    def last_values(topic):
        state = outsider.state(topic)
        return [v for k, v in state.items() if k.split("/")[0] in ("expires", "never-starts")]

    assert last_values("job-existence") == [None] * 2
    wait_until(lambda: last_values("assigned-queues") == [None] * 4, "the charges to go")
