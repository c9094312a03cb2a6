"""What each release recorded of itself opens whole. `tests.release.recording.state` says what."""

import json
from collections import Counter

import pytest

from klamm.auth.keyring import hash_of, read_keyring
from klamm.local.scripted import ScriptedOutcome
from klamm.local.simulation import Simulation
from klamm_schemas.codec import decode
from klamm_schemas.private.leases import Lease, LeasedJob, Registration, Report
from klamm_schemas.private.messages import Envelope
from tests.release.comparing import assert_kept, with_defaults
from tests.release.installation import RECORDING
from tests.release.playing import STATE_TOPICS, Play, read_scenario

RECORDINGS = {RECORDING, *(path.parent for path in RECORDING.parent.glob("*/records.jsonl"))}
LEASES = {"registration": Registration, "job": LeasedJob, "lease": Lease}
RELEASING_COMMANDS = [
    {"type": "resume", "id": "suspended"},
    {"type": "apply_queue", "queue": {"name": "later"}},
]


@pytest.fixture(params=sorted(RECORDINGS), ids=lambda folder: folder.name)
def folder(request):
    return request.param


class Reopened(Simulation):
    """Its jobs come from records, so no step describes them."""

    def _script(self, task):
        return ScriptedOutcome(1000, 0)

    def _on_event(self, event):
        pass


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def shown_by_release(folder):
    return json.loads((folder / "view.json").read_text())["view"]


def reopened(folder, commands=()):
    """Its executors are new, so attempts that were running are lost and run again."""
    large = {"name": "large", "resources": {"cpu": 100}}
    nodes = [*read_scenario()["nodes"], large]
    steps = [{"at": "1s", "command": command} for command in commands]
    # With the seed of the recording, a new job would get the uid of a stored one.
    play = Play({"nodes": nodes, "steps": steps, "until": "1h"}, Reopened, seed=1)
    play.simulation.timeline.advance(json.loads((folder / "view.json").read_text())["now_ms"])
    for topic, partition, key, value in rows_of(folder / "records.jsonl"):
        play.bus.append({(topic, partition): [(key.encode(), json.dumps(value).encode())]})
    play.restore()
    return play


def events_of(play, kind):
    events = (json.loads(value) for topic, _, value in play.records if topic == "events")
    return [event for event in events if event["type"] == kind]


def test_jobs_queues_and_nodes_are_shown_as_the_release_showed_them(folder):
    before = shown_by_release(folder)
    states = {job["state"] for job in before["jobs"].values()}
    assert states == {"queued", "running", "suspended", "succeeded", "failed", "cancelled"}
    assert_kept(before, reopened(folder).view())


def test_finished_jobs_stay_as_they_are_and_the_others_succeed(folder):
    before = shown_by_release(folder)["jobs"]
    play = reopened(folder, RELEASING_COMMANDS).run()
    after = play.view()["jobs"]

    finished = {job_id: job for job_id, job in before.items() if job["finished_at"]}
    assert_kept(finished, after)
    others = [*(before.keys() - finished.keys()), "in-backlog"]
    ends = Counter((event["job_id"], event["state"]) for event in events_of(play, "finished"))
    assert ends == Counter((job_id, "succeeded") for job_id in others)
    for job_id in others:
        assert after[job_id]["succeeded"] == after[job_id]["completions"], job_id


def test_follow_ups_dependencies_cordons_and_held_changes_still_apply(folder):
    (follow_up,) = shown_by_release(folder)["jobs"]["backing-off"]["follow_ups"]
    play = reopened(folder).run()
    view = play.view()
    jobs = view["jobs"]

    assert jobs["backing-off"]["attempts"][1]["started_at"] == follow_up["due_at"]
    assert jobs["dependent"]["attempts"][0]["started_at"] == jobs["running"]["finished_at"]
    assert [node["name"] for node in view["nodes"] if node["state"] == "cordoned"] == ["n-1"]
    assert [event["name"] for event in events_of(play, "queue_deleted")] == ["unused"]
    for topic in STATE_TOPICS:
        assert "~queue/unused" not in play.latest(topic), topic


def test_usage_goes_on_from_what_was_metered(folder):
    play = reopened(folder)
    meter = play.latest("placements")["~meter/default/narrow"]
    (metered,) = meter["hours"].values()
    reading = play.run().latest("usage")["narrow"]["reading"]
    assert reading["revision"] > meter["revision"]
    assert reading["resource_seconds"]["cpu"] > metered["cpu"] / 1e6 > 90


def test_a_stored_job_that_is_submitted_again_is_a_plain_duplicate(folder):
    records = rows_of(folder / "records.jsonl")
    jobs = [json.loads(value["job"]) for _, _, key, value in records if key.endswith("/spec")]
    changed = jobs[0] | {"env": {"CHANGED": "yes"}}
    commands = [{"type": "submit", "job": job} for job in (*jobs, changed)]
    # The stored form of a manifest is the job that it stood for, so it is sent as written too.
    for step in read_scenario()["steps"]:
        if step.get("command", {}).get("job", {}).get("kind") == "Job":
            commands.append(step["command"])

    duplicates = events_of(reopened(folder, commands).run(), "duplicate")
    assert len(duplicates) == len(commands)
    assert {event["job_id"] for event in duplicates} == shown_by_release(folder)["jobs"].keys()
    assert [event["job_id"] for event in duplicates if event["spec_differs"]] == [changed["id"]]


def test_each_message_report_and_lease_is_read_whole(folder):
    for topic, kind, value in rows_of(folder / "messages.jsonl"):
        if topic == "reports":
            form, record = Report, value
        elif topic == "leases":
            form, record = LEASES[kind], value
        else:
            form, record = Envelope, {"sender": "older/0", "seq": 1, "messages": [value]}
        assert_kept(record, with_defaults(decode(form, json.dumps(record))))


def test_tokens_keep_their_secrets_and_their_limits(folder):
    before = json.loads((folder / "tokens.json").read_text())
    tokens = read_keyring(folder / "keyring.yaml")
    assert_kept(before["tokens"], [token.model_dump() for token in tokens])
    hashes = {name: hash_of(secret.encode()) for name, secret in before["secrets"].items()}
    assert {token.name: token.sha256 for token in tokens} == hashes
