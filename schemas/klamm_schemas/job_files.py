"""The small text files that travel with a job."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from klamm_schemas.limits import MAX_FILE_BYTES, MAX_FILES
from klamm_schemas.names import as_text
from klamm_schemas.values import Text

_MOST_NAME_BYTES = 255


def leads_outside(name: str) -> bool:
    return name.startswith("/") or ".." in _parts(name)


def as_file_name(value: object) -> str:
    """Returns a relative path in its normal form, which cannot lead out of its folder."""
    name = as_text(value)
    if leads_outside(name):
        raise ValueError(f"{name!r} leads outside the working directory")
    if not _parts(name) or name.endswith("/") or not name.isprintable():
        raise ValueError(f"{name!r} cannot name a file")
    if len(name.encode()) > _MOST_NAME_BYTES:
        raise ValueError(f"the name is longer than the limit of {_MOST_NAME_BYTES} bytes")
    return "/".join(_parts(name))


def _parts(name: str) -> list[str]:
    return [part for part in name.split("/") if part not in ("", ".")]


def _with_distinct_names(value: object) -> object:
    if isinstance(value, dict) and len(value) <= MAX_FILES:
        seen: dict[str, object] = {}
        for name in value:
            if (first := seen.setdefault(as_file_name(name), name)) != name:
                raise ValueError(f"{first!r} and {name!r} name the same file")
    return value


def _checked(files: dict[str, str]) -> dict[str, str]:
    size = sum(len(text.encode()) for text in files.values())
    if size > MAX_FILE_BYTES:
        raise ValueError(
            f"they have {size} bytes, and the limit is {MAX_FILE_BYTES}; "
            "keep larger files in a folder that the nodes share, and set working_dir to it"
        )
    for name in files:
        folder = name
        while folder := folder.rpartition("/")[0]:
            if folder in files:
                raise ValueError(f"{folder!r} cannot be both a file and the folder of {name!r}")
    return files


JobFiles = Annotated[
    dict[Annotated[str, BeforeValidator(as_file_name)], Text],
    Field(max_length=MAX_FILES),
    BeforeValidator(_with_distinct_names),
    AfterValidator(_checked),
]
