"""Completes the OpenAPI document with what FastAPI cannot see: bodies, the token and errors."""

from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import TypeAdapter

from klamm_schemas.commands import Command
from klamm_schemas.pipeline import Pipeline

_REFERENCE = "#/components/schemas/"
_WRITTEN = "Input"
"""The suffix of a request's schema, since a response may have a schema of the same name."""
_BODIES: dict[str, Any] = {"Command": Command, "Pipeline": Pipeline}
_ERRORS = {
    "401": "The token is missing or wrong.",
    "403": "The token's role does not allow it.",
    "404": "There is no such thing.",
    "413": "The body is too large.",
    "422": "The request is not valid. Nothing was done.",
    "429": "Too many requests. See Retry-After.",
    "503": "Kafka or Redis does not answer.",
}


def takes(form: str, *, or_list: bool = False) -> dict[str, Any]:
    """Describes the body of a route that parses its body by itself."""
    one: dict[str, Any] = {"$ref": f"{_REFERENCE}{form}{_WRITTEN}"}
    schema = {"oneOf": [one, {"type": "array", "items": one}]} if or_list else one
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def describe_api(app: FastAPI) -> None:
    @cache
    def document() -> dict[str, Any]:
        made = get_openapi(title=app.title, version=app.version, routes=app.routes)
        schemas = made["components"]["schemas"]
        forms: dict[str, Any] = {}
        for name, form in _BODIES.items():
            schema = TypeAdapter(form).json_schema(ref_template=f"{_REFERENCE}{{model}}{_WRITTEN}")
            forms |= schema.pop("$defs") | {name: schema}
        fields = forms["UpdateJob"]["properties"]
        changes = {name: fields[name] for name in ("queue", "priority", "parallelism")}
        forms["JobChanges"] = {"type": "object", "properties": changes}
        schemas |= {name + _WRITTEN: form for name, form in forms.items()}
        del schemas["HTTPValidationError"], schemas["ValidationError"]
        detail = {"detail": {"type": "string"}}
        schemas["Error"] = {"type": "object", "properties": detail, "required": ["detail"]}

        error = {"application/json": {"schema": {"$ref": f"{_REFERENCE}Error"}}}
        errors = {code: {"description": text, "content": error} for code, text in _ERRORS.items()}
        for operations in made["paths"].values():
            for operation in operations.values():
                operation["responses"] = errors | operation["responses"] | {"422": errors["422"]}
        made["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return made | {"security": [{"token": []}]}

    app.openapi = document  # type: ignore[method-assign]
