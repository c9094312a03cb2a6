"""A record that leaves out its defaults means the same to the release only if they are the same."""

import json

import msgspec
import pytest

from tests.release.accepting import RELEASED, kinds_that_omit_defaults

DEFAULTS = json.loads((RELEASED / "defaults.json").read_text())


def default_of(field):
    return field.default_factory() if field.default is msgspec.NODEFAULT else field.default


@pytest.mark.parametrize(("kind", "struct"), kinds_that_omit_defaults().items())
def test_each_default_of_the_release_has_kept_its_key_and_its_value(kind, struct):
    fields = {field.encode_name: field for field in msgspec.structs.fields(struct)}
    assert DEFAULTS[kind].keys() <= fields.keys()
    for key, value in DEFAULTS[kind].items():
        assert msgspec.convert(value, fields[key].type) == default_of(fields[key]), key
