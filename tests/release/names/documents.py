"""Routes, fields and keys, from the OpenAPI document and the published JSON Schemas."""

import json
from functools import cache
from inspect import signature

from klamm.gateway.app import make_app
from klamm_schemas.topics import TOPICS
from tests.release.names.listing import REQUIRES

_FORMS = ("job", "queue", "cohort", "flavor", "alias", "command", "scenario")
_RECORDS = ("event", "dead-letter", "job-existence", "assigned-queues")
NOT_UNFOLDED = ("explanation", "version")
"""Every result may hold an explanation, whose keys are listed where it stands alone."""


@cache
def _gateway():
    # It serves no request, so it needs none of its parts.
    return make_app(**dict.fromkeys(signature(make_app).parameters))


def openapi():
    return _gateway().openapi()


def routes():
    document = openapi()
    for route in _gateway().routes:
        if not getattr(route, "include_in_schema", True):
            yield "GET, outside the document", [route.path]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield route, []
            for parameter in operation.get("parameters", ()):
                name = parameter["name"]
                yield route, [name]
                yield route + REQUIRES, [name] if parameter["required"] else []
                yield from _keys(parameter["schema"], document, f"{route} {name}")
            if body := _json_schema_of(operation.get("requestBody", {})):
                # The forms within are listed once, among the fields.
                yield from _keys(body, document, f"{route} takes ", depth=1)
            yield f"{route} answers", sorted(operation["responses"])
            yield from _keys(success_schema(operation) or {}, document, f"{route} gives ")


def success_schema(operation):
    return _json_schema_of(operation["responses"]["200"])


def _json_schema_of(message):
    return message.get("content", {}).get("application/json", {}).get("schema")


def fields(source):
    """A form within a command or a scenario is listed where it stands alone."""
    for name in _FORMS:
        schema = _published(source, name)
        nested = {form.title() for form in _FORMS if form != name}
        if name == "scenario":
            nested |= _published(source, "command")["$defs"].keys() - {"Taint"}
        for title in nested & schema.get("$defs", {}).keys():
            schema["$defs"][title] = {}
        yield from _keys(schema, schema, f"{name} ", is_input=True)


def topics(source):
    yield "public topics", [topic.name for topic in TOPICS if topic.public]
    yield "private topics, which ACLs name", [topic.name for topic in TOPICS if not topic.public]
    for name in _RECORDS:
        schema = _published(source, name)
        yield from _keys(schema, schema, f"{name} ")


def _published(source, name):
    return json.loads((source / "schemas" / "json" / f"{name}.json").read_text())


def resolved(schema, document):
    if "$ref" not in schema:
        return schema
    for part in schema["$ref"].split("/")[1:]:
        document = document[part]
    return document


def choices_of(schema, document):
    schema = resolved(schema, document)
    options = schema.get("anyOf") or schema.get("oneOf")
    if not options:
        return [schema]
    return [choice for option in options for choice in choices_of(option, document)]


def values_of(schema, document):
    values = []
    for choice in choices_of(schema, document):
        values += [choice["const"]] if "const" in choice else choice.get("enum", [])
    return [value for value in values if isinstance(value, str) and value]


def _keys(schema, document, path, is_input=False, depth=12):
    """Paths are written as for jq, and `(tag)` picks the objects that have this `type`."""
    if values := values_of(schema, document):
        yield f"{path} is one of", values
    choices = choices_of(schema, document)
    is_union = sum("properties" in choice for choice in choices) > 1
    for choice in choices:
        for inner in (choice.get("items"), choice.get("additionalProperties")):
            if isinstance(inner, dict):
                yield from _keys(inner, document, f"{path}[]", is_input, depth)
        properties = choice.get("properties")
        if not properties or not depth:
            continue
        tags = values_of(properties.get("type", {}), document) if is_union else []
        for own in [f"{path}({tag})" for tag in tags] or [path]:
            yield own.rstrip(), properties
            # Of several forms without a tag, each may require something else.
            if is_input and (tags or not is_union):
                yield own.rstrip() + REQUIRES, choice.get("required", [])
            for name, field in properties.items():
                is_tag = tags and name == "type"
                if depth > 1 and not is_tag and name not in NOT_UNFOLDED:
                    yield from _keys(field, document, f"{own}.{name}", is_input, depth - 1)
