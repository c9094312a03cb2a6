"""Stops the scenario midway, and writes what the release has stored by then to a folder.

records.jsonl   the topic, partition, key and value of each record that is stored or unread
view.json       the time, and what the release showed of jobs, queues and nodes
messages.jsonl  of the whole scenario, one of each kind of message, report and lease
keyring.yaml    two tokens, whose secrets are in tokens.json
"""

import json
import sys
from pathlib import Path

from klamm.runtime.core import ADMISSION, DEDUPER, Clock
from klamm_schemas.topics import COMMANDS
from tests.release.playing import FILLER, FLOOD, Play, play_everything, read_scenario
from tests.support.command import klamm_json


def stopped_midway():
    play = Play(read_scenario() | {"until": "100s"}).run()
    now_ms = play.simulation.timeline.now_ms

    def step(service):
        for number in (1, 0):
            play.bus.step(play.bus.partitions[service, number], Clock(now_ms, now_ms, 0))

    def publish(key, command):
        # The simulation looks up a step by the request id.
        play.bus.produce(COMMANDS, key, json.dumps(command | {"request_id": "0"}).encode())

    # This leaves a held change and a retirement, and their answer unread.
    publish("unused", {"type": "delete_queue", "name": "unused"})
    step(DEDUPER)
    step(ADMISSION)
    # And this a backlog, with a job at its end.
    for _ in range(FLOOD):
        publish("flood", FILLER)
    publish("flood", {"type": "submit", "job": {"id": "in-backlog", "command": "x"}})
    play.bus.step(play.bus.partitions[DEDUPER, 1], Clock(now_ms, now_ms, 0))
    return play


def records_of(play):
    for (topic, number), records in play.bus.stored.items():
        for key, value in records.items():
            yield topic, number, key, json.loads(value)
    for (topic, number), records in play.bus.unread.items():
        for record in records:
            yield topic, number, record.key.decode(), json.loads(record.value)
    for key, value in play.latest("catalog").items():
        yield "catalog", 0, key, value
    for topic, key, value in play.records:
        if topic == "events" and json.loads(value)["type"].startswith("attempt_"):
            yield topic, 0, key, json.loads(value)


def messages_of(play):
    """The longest of each kind, since that uses the most fields."""
    kinds = {}
    for topic, key, value in play.records:
        if topic.endswith("-inbox"):
            for message in json.loads(value)["messages"]:
                kinds.setdefault((topic, message["type"]), []).append(message)
        elif topic == "leases" and value:
            kind = {1: "registration", 2: "job", 4: "lease"}[key.count("/")]
            kinds.setdefault((topic, kind), []).append(json.loads(value))
        elif topic == "reports":
            report = json.loads(value)
            parts = [part for part in ("starts", "ends", "inventory") if report[part]]
            kinds.setdefault((topic, "+".join(parts) or "heartbeat"), []).append(report)
    for (topic, kind), values in sorted(kinds.items()):
        yield topic, kind, max(values, key=lambda value: len(json.dumps(value)))


def record_tokens(folder):
    keyring = ("--keyring", folder / "keyring.yaml")
    limits = ("--queue", "narrow", "--queue", "007", "--rate-limit", "2.5")
    made = [
        klamm_json("token", "create", "reader", "--role", "read", *keyring),
        klamm_json("token", "create", "team", "--role", "submit", *limits, *keyring),
    ]
    secrets = {token["name"]: token["token"] for token in made}
    write_json(folder / "tokens.json", klamm_json("token", "list", *keyring) | {"secrets": secrets})


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    stopped = stopped_midway()
    write_lines(folder / "records.jsonl", records_of(stopped))
    now_ms = stopped.simulation.timeline.now_ms
    write_json(folder / "view.json", {"now_ms": now_ms, "view": stopped.view()})
    write_lines(folder / "messages.jsonl", messages_of(play_everything()))
    record_tokens(folder)
