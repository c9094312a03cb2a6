"""Says whether the release could read a record, by its frozen JSON Schemas."""

import json
import re
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match
from msgspec import StructMeta

from klamm_schemas.private import messages, progress, spec
from tests.release.installation import RECORDING

RELEASED = Path(__file__).with_name("released")

_SCHEMAS = json.loads((RELEASED / "schemas.json").read_text())
_RELEASED_NAMES = {"JobSpec": "Plan", "SchedulerRequest": "Posting"}

_PASSED_OVER = None
_DEFINITIONS = {r"~(queue|cohort|flavor|alias)/.+": "DefinitionRecord"}
_OF_ANY_SERVICE = {"~checkpoint": "Checkpoint", **_DEFINITIONS}

KINDS_BY_KEY = {
    "job-existence": {
        **_OF_ANY_SERVICE,
        r"~held/\d+": "HeldChange",
        r"~backlog/.+": "Bundle",
        r"~.*": _PASSED_OVER,
        r".+": "Existence",
    },
    "assigned-queues": {
        **_OF_ANY_SERVICE,
        r"~retirement": "Retirement",
        r"~outline/.+": "OutlineRecord",
        r"~.*": _PASSED_OVER,
        r"[^/]+/\w+/\d+": "Assignment",
    },
    # The release would take any other key for a part of a job, and leave it behind on a delete.
    "job-progress": {
        **_OF_ANY_SERVICE,
        r"~watch/.+": "WatchRecord",
        r"\w+/plan": "Plan",
        r"\w+/spec": "SpecRecord",
        r"\w+/job": "JobRecord",
        r"\w+/chunk/\d+": "Chunk",
        r"\w+/index/\d+": "IndexRecord",
    },
    "placements": {
        **_OF_ANY_SERVICE,
        r"~executor/.+": "ExecutorRecord",
        r"~meter/.+": "Meter",
        r"~.*/.*": _PASSED_OVER,
        r"[\w~]+/work": "WorkRecord",
        r"[\w~]+/demand": "Demand",
        r"\w+/\d+/\d+/.+": "Placement",
    },
    "catalog": {
        **_DEFINITIONS,
        r"~executor/.+": "NodeList",
        r"~load/.+": "NodeLoad",
        r"~use/.+": "QueueUse",
        r"~share/.+": "QueueShare",
        r".*": _PASSED_OVER,
    },
    "leases": {
        r"[^/]+/[^/]+": "Registration",
        r"[^/]+/[^/]+/\w+": "LeasedJob",
        r"[^/]+/[^/]+/\w+/\d+/\d+": "Lease",
    },
    "reports": {r".*": "Report"},
    "usage": {r".*": "HourlyUsage"},
}
"""What the release reads a record as. The first pattern that matches its key decides."""

_WRITTEN_WITHOUT_DEFAULTS = re.compile(".*Input|Launch|PodFields")
_PROJECTED_EVENT = re.compile("attempt_.*|deleted")


class RefusedError(Exception):
    pass


def check_record(topic, key, value):
    """Returns what the release would take it for: the names of kinds, or the tags of messages."""
    data = json.loads(value)
    if topic.endswith("-inbox"):
        return _check_envelope(topic, data)
    if topic == "commands":
        return {_validate(_kind_of_tag(data["type"], "commands"), data)}
    if topic == "events":
        return _check_event(data, value)
    if topic not in KINDS_BY_KEY:
        # The release reads no topic that was added after it.
        return set()
    for pattern, kind in KINDS_BY_KEY[topic].items():
        if re.fullmatch(pattern, key):
            return {_validate(kind, data)} if kind else set()
    raise RefusedError(f"the release knows no key like {key}")


@cache
def released_messages():
    """Each inbox with each tag that it takes. A service stops at a message for another."""
    rows = map(json.loads, (RECORDING / "messages.jsonl").read_text().splitlines())
    return {(topic, tag) for topic, tag, _ in rows if topic.endswith("-inbox")}


def message_tags():
    return set(_kinds_by_tag("messages"))


@cache
def kinds_that_omit_defaults():
    """Today's structs, by the release's name for each."""
    kinds = {}
    for module in (messages, progress, spec):
        for name, struct in vars(module).items():
            if isinstance(struct, StructMeta) and struct.__struct_config__.omit_defaults:
                tagged = _kinds_by_tag("messages").get(struct.__struct_config__.tag)
                kinds[tagged or _RELEASED_NAMES.get(name, name)] = struct
    # The release left out the defaults of the others too, so its stored records check those.
    in_full = (kind for kind in _SCHEMAS if not _WRITTEN_WITHOUT_DEFAULTS.fullmatch(kind))
    return {kind: kinds[kind] for kind in in_full if kind in kinds}


def _check_envelope(topic, envelope):
    _validate("Envelope", envelope | {"messages": []})
    for message in envelope["messages"]:
        if (topic, message["type"]) not in released_messages():
            raise RefusedError(f"the release takes no message {message['type']!r} here")
        _validate(_kind_of_tag(message["type"], "messages"), message)
    return {message["type"] for message in envelope["messages"]}


def _check_event(event, value):
    is_projected = _PROJECTED_EVENT.fullmatch(event["type"])
    if is_projected and not value.startswith(b'{"version":1,"type":"'):
        raise RefusedError("the release's projector finds this event by its first bytes")
    is_new = event["type"] not in _kinds_by_tag("events")
    if is_new and not is_projected and event["request_id"] is None:
        # Consumers ignore types that they do not know.
        return set()
    return {_validate(_kind_of_tag(event["type"], "events"), event)}


def _kind_of_tag(tag, family):
    if tag not in _kinds_by_tag(family):
        raise RefusedError(f"the release knows no {family} of type {tag!r}")
    return _kinds_by_tag(family)[tag]


@cache
def _kinds_by_tag(family):
    kinds = {}
    for choice in _SCHEMAS[family]["anyOf"]:
        kind = choice["$ref"].removeprefix("#/$defs/")
        tag = _SCHEMAS[kind]["properties"]["type"]
        for option in tag.get("anyOf", [tag]):
            kinds |= dict.fromkeys(option.get("enum") or [option["const"]], kind)
    return kinds


def _validate(kind, data):
    error = best_match(_validator(kind).iter_errors(data))
    if error:
        raise RefusedError(f"as {kind}, at {error.json_path}: {error.message}")
    return kind


def _content_schema(validator, schema, text, _):
    # Work that only watches for nodes has an empty launch.
    if text:
        yield from validator.descend(json.loads(text), schema)


_Validator = validators.extend(Draft202012Validator, {"contentSchema": _content_schema})


@cache
def _validator(kind):
    """It wants every key that the release wrote. Users read those of the public topics, and in the
    others the release would take the default for a key that has been renamed. For the kinds
    that leave out their defaults, `test_defaults.py` notices that."""
    kinds = dict(_SCHEMAS)
    for name, schema in _SCHEMAS.items():
        if name in kinds_that_omit_defaults():
            version = ["version"] if "version" in schema["properties"] else []
            kinds[name] = schema | {"required": schema["required"] + version}
        elif not _WRITTEN_WITHOUT_DEFAULTS.fullmatch(name):
            kinds[name] = schema | {"required": list(schema.get("properties", ()))}
    return _Validator({"$defs": kinds, **kinds[kind]})
