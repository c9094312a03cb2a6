"""The base of everything that users write, and plain words for what is wrong with it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from operator import eq
from typing import Any, NoReturn

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from klamm_schemas.released import first_fields

FieldPath = tuple[str | int, ...]

_LONGEST_CAUSE = 300
_SYNONYMS = {
    "name": ("id",),
    "retries": ("backoff_limit_per_index",),
    "environment": ("env",),
    "cwd": ("working_dir",),
    "ttl": ("ttl_after_finished",),
    "deadline": ("active_deadline",),
}
_CAUSES = {
    "missing": "is required",
    "model_type": "must be a mapping of fields",
    "dict_type": "must be a mapping of names to values",
    "list_type": "must be a list",
    "int_type": "must be a whole number",
    "int_parsing": "must be a whole number, not {input}",
    "int_from_float": "must be a whole number, not {input}",
    "float_type": "must be a number",
    "float_parsing": "must be a number, not {input}",
    "finite_number": "must be a finite number",
    "string_type": "must be text",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false, not {input}",
    "literal_error": "must be {expected}, not {input}",
    "greater_than_equal": "must be at least {ge}",
    "greater_than": "must be more than {gt}",
    "less_than_equal": "must be at most {le}",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
    "too_long": "has {actual_length} entries; the limit is {max_length}",
    "string_too_long": "is longer than the limit of {max_length} characters",
}

# Pydantic's own context would not reach a form that a validator reads with `model_validate`.
_passed_over: ContextVar[list[str] | None] = ContextVar("passed_over", default=None)


class Form(BaseModel):
    """Refuses unknown fields, with a suggestion, and reads a null as a field left out.

    A field that was added after the form's first release is written only if it differs from its
    default, so that an older release can read whatever uses no newer feature.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, use_attribute_docstrings=True
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        released = first_fields(cls)
        if released is None:
            return
        if not cls.__pydantic_fields_complete__:
            # Pydantic would make the field anew later, without the rule that is set below.
            raise TypeError(f"define the types of {cls.__name__}'s fields before the form itself")
        for name, field in cls.__pydantic_fields__.items():
            if name not in released:
                field.exclude_if = partial(eq, field.get_default(call_default_factory=True))

    @model_validator(mode="before")
    @classmethod
    def _check_field_names(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields = cls.__pydantic_fields__
        if not data.keys() <= fields.keys():
            known = [field.alias or name for name, field in fields.items()]
            unknown = [printable(str(name)) for name in data if name not in known]
            passed_over = _passed_over.get()
            if passed_over is not None:
                passed_over += unknown
                data = {name: value for name, value in data.items() if name in known}
            elif unknown:
                raise _refusal(
                    Problem((name,), f"unknown field{suggestion(name, known)}")
                    for name in unknown[:10]
                )
        return {name: value for name, value in data.items() if value is not None}


@contextmanager
def passing_over_unknown_fields() -> Iterator[list[str]]:
    """For Klamm's own records, which a newer release may have written. Yields the names."""
    names: list[str] = []
    token = _passed_over.set(names)
    try:
        yield names
    finally:
        _passed_over.reset(token)


@dataclass(frozen=True, slots=True)
class Problem:
    path: FieldPath
    cause: str

    def __str__(self) -> str:
        field = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in self.path)
        return f"{field.removeprefix('.')}: {self.cause}" if field else self.cause


def refuse(cause: str, *path: str | int) -> NoReturn:
    """Fail the validation under way, blaming the field at `path`."""
    raise _refusal([Problem(path, cause)])


def problems(error: ValidationError) -> list[Problem]:
    return [
        Problem(
            tuple(p if isinstance(p, int) else printable(p) for p in e["loc"] if p != "[key]"),
            printable(_cause(e)),
        )
        for e in error.errors(include_url=False)
    ]


def describe(error: ValueError) -> str:
    """One line for any error that reading user input can raise."""
    if isinstance(error, ValidationError):
        return "; ".join(map(str, problems(error)[:10]))
    return printable(str(error))


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = [name for name in _SYNONYMS.get(word, ()) if name in known]
    close = close or get_close_matches(word[:100].lower(), known, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def printable(text: str) -> str:
    """Make a user's text safe to quote in a message: short, and with no control characters."""
    if len(text) > _LONGEST_CAUSE:
        text = f"{text[: _LONGEST_CAUSE // 3]}…{text[-_LONGEST_CAUSE // 2 :]}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _cause(error: ErrorDetails) -> str:
    if template := _CAUSES.get(error["type"]):
        shown = error["input"] if isinstance(error["input"], str | int | float) else "that"
        return template.format(input=repr(shown), **_context(error))
    return error["msg"].removeprefix("Value error, ")


def _context(error: ErrorDetails) -> dict[str, Any]:
    context = {name: _plain(value) for name, value in error.get("ctx", {}).items()}
    if error["type"] == "too_long" and context["actual_length"] is None:
        # Pydantic stops counting a mapping at its limit.
        return context | {"actual_length": len(error["input"])}
    return context


def _plain(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _refusal(found: Iterable[Problem]) -> ValidationError:
    details = [
        InitErrorDetails(
            type=PydanticCustomError("refused", "{cause}", {"cause": printable(problem.cause)}),
            loc=problem.path,
            input=None,
        )
        for problem in found
    ]
    return ValidationError.from_exception_data("input", details)
