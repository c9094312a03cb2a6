"""The small text files that travel with a job."""

from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from klamm_schemas.limits import MAX_FILE_BYTES, MAX_FILES
from klamm_schemas.names import as_text
from klamm_schemas.values import Text

_MOST_NAME_BYTES = 255


def leads_outside(name: str) -> bool:
    path = PurePosixPath(name)
    return path.is_absolute() or ".." in path.parts


def as_file_name(value: object) -> str:
    """Returns a relative path in its normal form, which cannot lead out of its folder."""
    name = as_text(value)
    path = PurePosixPath(name)
    if leads_outside(name):
        raise ValueError(f"{name!r} leads outside the working directory")
    if not path.parts or name.endswith("/") or not name.isprintable():
        raise ValueError(f"{name!r} cannot name a file")
    if len(name.encode()) > _MOST_NAME_BYTES:
        raise ValueError(f"the name is longer than the limit of {_MOST_NAME_BYTES} bytes")
    return str(path)


def _with_distinct_names(value: object) -> object:
    if isinstance(value, dict) and len(value) <= MAX_FILES:
        seen: dict[PurePosixPath, object] = {}
        for name in value:
            if (first := seen.setdefault(PurePosixPath(as_text(name)), name)) != name:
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
        for folder in map(str, PurePosixPath(name).parents):
            if folder in files:
                raise ValueError(f"{folder!r} cannot be both a file and the folder of {name!r}")
    return files


JobFiles = Annotated[
    dict[Annotated[str, BeforeValidator(as_file_name)], Text],
    Field(max_length=MAX_FILES),
    BeforeValidator(_with_distinct_names),
    AfterValidator(_checked),
]
