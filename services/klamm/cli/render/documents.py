"""Jobs and definitions as YAML that `submit` and `apply` read back as they were."""

import sys
from collections.abc import Iterable
from typing import Any

import yaml

_NEVER_WRAP = 2**30


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def represent_text(self, text: str) -> Any:
        """A script reads best as a block, but only quotes keep other control characters."""
        style = None
        if not text.replace("\n", "").isprintable():
            style = '"'
        elif "\n" in text:
            style = "|"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def print_yaml(documents: Iterable[object]) -> None:
    text = yaml.dump_all(
        documents, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=_NEVER_WRAP
    )
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def as_applied(definition: dict[str, Any]) -> dict[str, Any]:
    """Takes a definition as the gateway lists it."""
    fields = {name: value for name, value in definition.items() if name != "status"}
    return {"type": fields["type"], "name": fields["name"], **_without_nulls(fields)}


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nulls(part) for name, part in value.items() if part is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value
