"""Compares JSON of the release with JSON of the working tree, which may have more keys."""

import json

from msgspec import Struct, structs

from klamm_schemas.codec import encode


def differences(old, new, path=""):
    """Yields each place at which `new` lacks or changes something of `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from differences(value, new[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for position, value in enumerate(old):
            yield from differences(value, new[position], f"{path}[{position}]")
    elif old != new:
        yield f"{path} was {old!r}, and is {new!r}"


def with_defaults(value):
    """As JSON data, with the fields that its encoding leaves out."""
    if isinstance(value, list | tuple):
        return [with_defaults(item) for item in value]
    data = json.loads(encode(value))
    if isinstance(value, Struct) and isinstance(data, dict):
        for field in structs.fields(value):
            data[field.encode_name] = with_defaults(getattr(value, field.name))
    return data


def assert_kept(old, new):
    found = list(differences(old, new))
    assert not found, "\n".join(found)
