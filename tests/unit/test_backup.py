"""The backup file, the reading of a state topic, and what a restore makes of the jobs."""

import json
import stat

import pytest

from klamm.backup.cut import RESTORED_HEADER, Inbox, StateLog, make_consistent
from klamm.backup.file import read_snapshot, replacing, write_snapshot
from klamm.backup.repartition import repartition
from klamm.backup.settling import settle
from klamm.backup.snapshot import PartitionCopy, Snapshot, UnreadRecord
from klamm.backup.tokens import add_tokens, check_tokens, read_tokens
from klamm.errors import BadInputError, KlammError
from klamm.runtime.core import DEDUPER, RESCHEDULER, SERVICES, Clock
from klamm.runtime.errors import GapError
from klamm.runtime.memory import MemoryRecord
from klamm_schemas.codec import encode
from klamm_schemas.private.records import BACKLOG_KEY, Checkpoint
from klamm_schemas.topics import (
    ASSIGNED_QUEUES,
    CATALOG,
    COMMANDS,
    EVENTS,
    JOB_EXISTENCE,
    JOB_PROGRESS,
    partition_of,
)
from tests.support.stories import Story, nodes, queue, seconds, submit


def snapshot_of(story):
    bus = story.simulation.bus
    services = {
        service.name: [
            PartitionCopy(
                stored=dict(story.stored(service.state)),
                unread={
                    topic.name: list(map(UnreadRecord.of, bus.unread[topic.name, 0]))
                    for topic in service.reads
                },
            )
        ]
        for service in SERVICES
    }
    return Snapshot(taken_at_ms=story.simulation.timeline.now_ms, partitions=1, services=services)


def events_of(settled, kind):
    events = (json.loads(value) for _, value in settled.published[EVENTS])
    return [event for event in events if event["type"] == kind]


def saved(snapshot, path):
    with replacing(str(path)) as file:
        write_snapshot(snapshot, file)
    return path


def test_a_file_is_read_back_whole_and_any_damage_is_refused(tmp_path):
    snapshot = snapshot_of(Story(submit("a")))
    path = saved(snapshot, tmp_path / "backup")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert read_snapshot(str(path)) == snapshot
    whole = path.read_bytes()
    places = [*range(50), *range(50, len(whole), 97), len(whole) - 1]
    flipped = (whole[:n] + bytes([whole[n] ^ 1]) + whole[n + 1 :] for n in places)
    for damaged in (*(whole[:n] for n in places), *flipped, whole + b"\n"):
        path.write_bytes(damaged)
        with pytest.raises(BadInputError, match=r"damaged|does not know"):
            read_snapshot(str(path))


def test_a_backup_that_fails_leaves_the_earlier_one(tmp_path):
    (path := tmp_path / "backup").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), replacing(str(path)) as file:  # noqa: PT012
        file.write(b"half")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_a_running_attempt_is_lost_at_no_cost_and_waiting_jobs_keep_waiting():
    story = Story(
        queue("one", cpu=1),
        submit("running", queue="one", duration=100, backoff_limit=0, stop_after_disconnect="20s"),
        submit("waiting", at=1, queue="one", active_deadline="1m"),
        nodes=nodes(cpu=4),
        until=5,
    )
    snapshot = snapshot_of(story)
    settled = settle(snapshot, snapshot.taken_at_ms + 60_000)
    (ended,) = events_of(settled, "attempt_ended")
    assert (ended["state"], ended["message"]) == ("lost", "the cluster was restored from a backup")
    assert settled.interrupted_attempts == 1
    # It may have lived until the restore.
    (follow_up,) = events_of(settled, "follow_up_scheduled")
    assert seconds(follow_up["due_at"]) >= seconds(ended["time"]) + 60 + 20
    assert events_of(settled, "finished") == []


def test_no_job_gets_quota_merely_because_the_nodes_are_gone():
    jobs = [submit(f"job-{n}", at=n, queue="one", duration=100) for n in range(4)]
    snapshot = snapshot_of(Story(queue("one", cpu=1), *jobs, until=5))
    admitted = events_of(settle(snapshot, snapshot.taken_at_ms), "admitted")
    assert {event["job_id"] for event in admitted} <= {"job-0"}


def test_the_backlog_and_the_unread_commands_become_jobs_in_their_new_partitions():
    story, ids = Story(), [f"job-{number}" for number in range(2000)]
    bus, now_ms = story.simulation.bus, story.simulation.timeline.now_ms
    for job_id in ids:
        job = {"id": job_id, "command": "x", "depends_on": ["last"]}
        bus.produce(COMMANDS, job_id, json.dumps({"type": "submit", "job": job}).encode())
    bus.produce(COMMANDS, ids[1400], json.dumps({"type": "cancel", "id": ids[1400]}).encode())
    bus.step(bus.partitions[DEDUPER, 0], Clock(now_ms, now_ms, now_ms), most=1500)
    assert any(key.startswith(BACKLOG_KEY) for key in story.stored(JOB_EXISTENCE))

    snapshot = snapshot_of(story)
    assert snapshot.jobs + snapshot.waiting_commands == len(ids) + 1
    settled = settle(snapshot, now_ms)
    assert [event["job_id"] for event in events_of(settled, "accepted")] == ids
    assert [event["job_id"] for event in events_of(settled, "finished")] == [ids[1400]]
    writes = repartition(settled, 3)
    for number in range(3):
        taken = {key.decode() for key, _ in writes[JOB_EXISTENCE.name, number]}
        assert taken == {job_id for job_id in ids if partition_of(job_id, 3) == number}


def test_a_record_of_an_unknown_kind_is_not_dropped_in_silence():
    snapshot = snapshot_of(Story(submit("a")))
    settled = settle(snapshot, snapshot.taken_at_ms)
    settled.stored[JOB_PROGRESS.name, 0]["~novelty"] = b"{}"
    with pytest.raises(KlammError, match="cannot place the record ~novelty of job-progress"):
        repartition(settled, 2)


def test_a_charge_whose_job_is_gone_does_not_stand_in_the_way():
    snapshot = snapshot_of(Story(submit("a", duration=100), until=5))
    settled = settle(snapshot, snapshot.taken_at_ms)
    assert repartition(settled, 1)[ASSIGNED_QUEUES.name, 0]
    settled.stored[JOB_PROGRESS.name, 0].clear()
    assert not repartition(settled, 1)[ASSIGNED_QUEUES.name, 0]


def checkpoint(offset, **fields):
    return MemoryRecord(offset, b"~checkpoint", encode(Checkpoint(**fields)))


def test_a_state_moves_by_whole_transactions():
    log = StateLog(DEDUPER, 0)
    log.add([MemoryRecord(0, b"a", b"1"), checkpoint(1), MemoryRecord(3, b"a", None)])
    log.advance_to(10)
    assert (log.stored["a"], log.is_in_doubt) == (b"1", False)
    log.add([checkpoint(4)])
    log.reach(6)
    log.advance_to(10)
    assert ("a" in log.stored, log.is_in_doubt) == (False, False)


@pytest.mark.parametrize(
    ("records", "end"),
    [
        ([checkpoint(1)], 3),
        ([checkpoint(0), checkpoint(3)], 5),
        ([checkpoint(0)], 4),
        ([MemoryRecord(0, b"a", b"1", [RESTORED_HEADER])], 1),
    ],
)
def test_a_hole_that_compaction_could_have_left_or_a_restore_calls_for_another_pass(records, end):
    log = StateLog(DEDUPER, 0)
    log.add(records)
    log.reach(end)
    assert log.is_in_doubt


def test_a_cluster_that_has_lost_records_is_not_saved_as_if_it_were_whole():
    sender, receiver = StateLog(DEDUPER, 0), StateLog(RESCHEDULER, 0)
    sender.add([checkpoint(0, sent={receiver.inbox: 1})])
    sender.advance()
    inbox = Inbox(receiver, {log.name: log.checkpoint for log in (sender, receiver)})
    with pytest.raises(GapError, match="rescheduler/0 lacks envelope 1 of deduper/0"):
        inbox.check_is_whole()
    receiver.add([checkpoint(0, received={sender.name: 2})])
    receiver.advance()
    with pytest.raises(KlammError, match="has had envelope 2 of deduper/0"):
        make_consistent([sender, receiver])


def test_tokens_join_those_of_the_keyring_unless_one_differs(tmp_path):
    def token(name, digit):
        return json.dumps({"name": name, "role": "read", "sha256": digit * 64}, separators=",:")

    keyring = tmp_path / "keyring.yaml"
    add_tokens([token("own", "0")], keyring)
    for _ in range(2):
        add_tokens([token("saved", "1")], keyring)
    assert read_tokens(keyring) == [token("own", "0"), token("saved", "1")]
    with pytest.raises(BadInputError, match=r"the token own in .* differs"):
        check_tokens([token("own", "2")], keyring)


def test_a_schedule_and_its_unfinished_run_move_together_and_are_shown_again():
    schedule = {"name": "nightly", "cron": "* * * * *", "job": {"command": "x"}}
    step = {"command": {"type": "apply_schedule", "schedule": schedule}, "duration": 100}
    snapshot = snapshot_of(Story(step, until=70))
    writes = repartition(settle(snapshot, snapshot.taken_at_ms), 7)
    keys = ["~schedule/nightly", "~schedule/nightly/spec"]
    stored = {key.decode() for key, _ in writes[JOB_EXISTENCE.name, partition_of("nightly", 7)]}
    assert stored >= {*keys, "~schedule/nightly/run/nightly@2026-01-01T00:01:00Z"}
    for key in keys:
        assert key.encode() in dict(writes[CATALOG.name, partition_of(key, 7)])
    assert snapshot.definitions == 1
