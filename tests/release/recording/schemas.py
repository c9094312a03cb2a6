"""Gathers the release's JSON Schemas in one file, with one line for each kind of record."""

import json
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import msgspec

from klamm_schemas import private

INPUT = "Input"
"""Follows the name of a form as users write it, since Klamm's records hold the same forms."""

_OF_USERS = ("job", "queue", "cohort", "flavor", "alias", "command", "scenario")
_OF_NO_TOPIC = ("status", "explanation")
_PROSE = ("title", "description", "default", "discriminator")


def gather(folder):
    kinds = {}
    for path in sorted(folder.rglob("*.json")):
        if path.stem not in _OF_USERS + _OF_NO_TOPIC:
            for name, kind in _kinds_of(json.loads(path.read_text())).items():
                known = kinds.setdefault(name, kind).get("properties", {})
                assert known.keys() == kind.get("properties", {}).keys(), f"two are named {name}"
    commands = json.loads((folder / "command.json").read_text())
    kinds |= _kinds_of(commands, INPUT)
    kinds |= _kinds_of(msgspec.json.schema(_launch_struct()))
    events = json.loads((folder / "event.json").read_text())
    kinds["commands"] = {"anyOf": _bare(commands["anyOf"], INPUT)}
    kinds["events"] = {"anyOf": events["anyOf"]}
    kinds["messages"] = kinds["Envelope"]["properties"]["messages"]["items"]

    # The published schema takes any object as a job, since it might be a manifest.
    manifest = {"required": ["apiVersion", "kind"]}
    job = {"$ref": f"#/$defs/Job{INPUT}"}
    kinds[f"SubmitJob{INPUT}"]["properties"]["job"] = {"anyOf": [job, manifest]}
    _describe_embedded_json(kinds, job)
    return kinds


def _describe_embedded_json(kinds, job):
    for kind in kinds.values():
        for name, field in kind.get("properties", {}).items():
            if field.get("type") == "string" and name == "launch":
                field["contentSchema"] = {"$ref": "#/$defs/Launch"}
            elif field.get("type") == "string" and name in ("spec", "job"):
                field["contentSchema"] = job


def _launch_struct():
    """It travels as text, so no published schema has it."""
    for found in iter_modules(private.__path__, "klamm_schemas.private."):
        if launch := getattr(import_module(found.name), "Launch", None):
            return launch
    raise LookupError("no module has Launch")


def _kinds_of(document, suffix=""):
    return {name + suffix: _bare(kind, suffix) for name, kind in document.get("$defs", {}).items()}


def _bare(schema, suffix):
    """Without what has no bearing on validity."""
    if isinstance(schema, list):
        return [_bare(item, suffix) for item in schema]
    if not isinstance(schema, dict):
        return schema
    bare = {}
    for keyword, value in schema.items():
        if keyword == "properties":
            bare[keyword] = {name: _bare(field, suffix) for name, field in value.items()}
        elif keyword == "$ref":
            bare[keyword] = value + suffix
        elif keyword not in _PROSE:
            bare[keyword] = _bare(value, suffix)
    return bare


def gather_defaults(folder):
    defaults = {}
    for path in sorted((folder / "private").glob("*.json")):
        for name, kind in json.loads(path.read_text()).get("$defs", {}).items():
            fields = kind.get("properties", {})
            defaults[name] = {
                key: each["default"] for key, each in fields.items() if "default" in each
            }
    return defaults


def _write(target, found):
    lines = [f"{json.dumps(name)}: {json.dumps(found[name])}" for name in sorted(found)]
    target.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    source, released = map(Path, sys.argv[1:])
    _write(released / "schemas.json", gather(source / "schemas" / "json"))
    _write(released / "defaults.json", gather_defaults(source / "schemas" / "json"))
