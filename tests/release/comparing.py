"""Compares JSON of the release with JSON of the working tree, which may have more keys."""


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


def assert_kept(old, new):
    found = list(differences(old, new))
    assert not found, "\n".join(found)
