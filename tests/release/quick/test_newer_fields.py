"""What happens to a field that a later release adds to a form."""

import json

import pytest
from msgspec import Struct
from pydantic import Field, ValidationError, create_model

from klamm_schemas.codec import FormatError, decode, encode, encode_changes
from klamm_schemas.commands import applying, read_command
from klamm_schemas.forms import Form
from klamm_schemas.job import Job
from klamm_schemas.private.records import DefinitionRecord
from klamm_schemas.queue import Preemption, Queue, Quota
from klamm_schemas.topics import CATALOG, DEDUPER_INBOX
from tests.release.playing import STATE_TOPICS, Play

QUOTA = {"cpu": {"nominal": "2"}}
NEWER_DEFINITIONS = [
    {"type": "queue", "name": "q", "novelty": 1},
    {"type": "queue", "name": "q", "preemption": {"borrow_within_cohort": {"novelty": [1]}}},
    {"type": "queue", "name": "q", "quota": {"cpu": {"nominal": "2", "novelty": "3"}}},
    {"type": "cohort", "name": "c", "flavors": [{"name": "f", "quota": QUOTA, "novelty": 1}]},
    {"type": "flavor", "name": "f", "node_taints": [{"key": "k", "novelty": {"a": None}}]},
    {"type": "alias", "name": "a", "queue": "q", "novelty": True},
]


def later(form, **fields):
    """The form as a later release defines it."""
    return create_model(form.__name__, __module__=form.__module__, __base__=form, **fields)


class Allowance(Form):
    hours: int = 0


LaterQueue = later(
    Queue,
    novelty=(bool, False),
    allowance=(Allowance, Field(default_factory=Allowance)),
    preemption=(later(Preemption, novelty=(int | None, None)), ...),
    quota=(dict[str, later(Quota, novelty=(list[str], Field(default_factory=list)))], ...),
)


def written(queue):
    """As the services store it, and as a client sends it."""
    stored = json.loads(encode(DefinitionRecord(definition=queue, revision=1)))
    (sent,) = applying([queue])
    assert stored["definition"] == sent["queue"]
    return sent["queue"]


@pytest.mark.parametrize("spelt_out", [{}, {"novelty": False, "allowance": {"hours": 0}}])
def test_it_is_left_out_at_any_depth_while_it_has_its_default(spelt_out):
    fields = {"name": "q", "quota": QUOTA, "preemption": {}}
    assert written(LaterQueue(**fields, **spelt_out)) == written(Queue(**fields))


def test_it_is_written_once_it_is_used():
    quota = {"cpu": {"nominal": 2, "novelty": ["a"]}}
    queue = LaterQueue(name="q", quota=quota, preemption={"novelty": 0}, allowance={"hours": 5})
    found = written(queue)
    assert found["quota"]["cpu"]["novelty"] == ["a"]
    assert found["preemption"]["novelty"] == 0
    assert found["allowance"] == {"hours": 5}


def test_a_job_that_spells_out_its_default_is_passed_on_without_it():
    later_job = later(Job, novelty=(str, "off"))
    job = later_job(id="a", command="x", priority=0, novelty="off")
    command = read_command({"type": "submit", "job": job})
    expected = {"id": "a", "command": "x", "priority": 0}
    assert job.as_data() == expected
    assert command.model_dump(mode="json", exclude_unset=True)["job"] == expected
    assert later_job(command="x", novelty="on").as_data()["novelty"] == "on"


def test_a_field_whose_type_is_not_defined_yet_is_refused():
    with pytest.raises(TypeError, match="define the types of Job's fields"):
        later(Job, novelty=("Undefined | None", None))


def test_it_changes_no_digest_from_within_a_list_of_rules():
    class Rule(Struct):
        action: str
        novelty: bool = False

    class Rules(Struct):
        rules: tuple[Rule, ...]

    assert encode_changes(Rules((Rule("count"),))) == b'{"rules":[{"action":"count"}]}'


@pytest.mark.parametrize("definition", NEWER_DEFINITIONS)
def test_every_service_passes_it_over_and_keeps_it(definition):
    kind, name = definition["type"], definition["name"]
    change = {"type": "define", "kind": kind, "name": name, "request_id": None}
    envelope = {"sender": "newer/1", "seq": 1, "messages": [change | {"definition": definition}]}
    play = Play({"steps": [{"command": {"type": "cancel", "id": "nothing"}}]})
    play.bus.append({(DEDUPER_INBOX.name, 0): [(b"newer/1", json.dumps(envelope).encode())]})
    play.run()
    play.restore()

    for topic in (*STATE_TOPICS, CATALOG.name):
        assert play.latest(topic)[f"~{kind}/{name}"]["definition"] == definition, topic


@pytest.mark.parametrize("definition", NEWER_DEFINITIONS)
def test_a_user_who_writes_it_is_still_refused(definition):
    decode(DefinitionRecord, json.dumps({"definition": definition, "revision": 1}))
    kind = definition["type"]
    with pytest.raises(ValidationError, match="unknown field"):
        read_command({"type": f"apply_{kind}", kind: definition})


def test_a_changed_copy_is_stored_with_its_change():
    queue = Queue.from_record(NEWER_DEFINITIONS[0])
    assert json.loads(encode(queue.model_copy(update={"pool": "other"})))["pool"] == "other"


def test_a_known_field_with_a_bad_value_is_not_passed_over():
    definition = {"type": "queue", "name": "q", "strategy": "newer"}
    with pytest.raises(FormatError, match="strategy"):
        decode(DefinitionRecord, json.dumps({"definition": definition, "revision": 1}))
