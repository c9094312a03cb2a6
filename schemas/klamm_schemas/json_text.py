"""JSON from users: bounded in depth, with fractions kept as typed and no key given twice."""

import json
from typing import Any

from klamm_schemas.limits import MAX_DEPTH

_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"has the key {key!r} twice")
            seen.add(key)
    return mapping


_DECODER = json.JSONDecoder(parse_float=str, parse_constant=str, object_pairs_hook=_mapping)


def read_json_at(text: str, start: int) -> tuple[Any, int]:
    """Read the value at `start`; return it and where it ends. Raises `ValueError`."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    # Few brackets cannot nest deeply, which spares nearly every record the walk.
    if text.count("{", start, end) + text.count("[", start, end) > MAX_DEPTH:
        _check_depth(value)
    return value, end


def read_json(data: bytes) -> Any:
    try:
        text = data.decode("utf-8-sig").strip()
        value, end = read_json_at(text, 0)
    except UnicodeDecodeError as error:
        raise ValueError(f"is not UTF-8 (byte {error.start})") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"is not JSON ({error})") from None
    if end < len(text):
        raise ValueError(f"is not JSON (more text follows the value, at character {end})")
    return value


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = []
        for container in containers:
            children = container.values() if isinstance(container, dict) else container
            level.extend(children)
    raise ValueError(_TOO_DEEP)
