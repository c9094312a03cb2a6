import json
from collections import defaultdict
from functools import partial
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from klamm.files.jobs import read_files
from klamm_schemas.codec import FormatError, decode
from klamm_schemas.private.records import Existence
from klamm_schemas.topics import TOPICS
from schemas.generate import HERE, documents, schema_of_topic
from tests.simulation.test_faults import Run

EXAMPLES = Path(__file__).parents[2] / "examples"


def validator(name):
    return Draft202012Validator(json.loads((HERE / "json" / f"{name}.json").read_text()))


def test_the_generated_files_are_up_to_date():
    on_disk = [HERE / "asyncapi.yaml", *(HERE / "json").rglob("*.json")]
    found = {str(path.relative_to(HERE)): path.read_text() for path in on_disk}
    assert found == documents(), "run `make schemas`"


def test_the_examples_are_valid_by_the_models_and_by_the_json_schemas():
    assert read_files(map(str, EXAMPLES.glob("*.yaml"))).jobs
    validator("job").validate(yaml.safe_load((EXAMPLES / "hello.yaml").read_text()))
    validator("scenario").validate(yaml.safe_load((EXAMPLES / "scenario.yaml").read_text()))
    assert not validator("job").is_valid({"comand": "x"})


def test_every_record_that_klamm_writes_has_a_version_and_fits_its_schema():
    run, written = Run(seed=1), defaultdict(list)
    for topic in TOPICS:
        run.world.bus.listen(topic, partial(lambda t, _, value: written[t].append(value), topic))
    run.play()
    assert len(written) >= 11
    for topic, values in written.items():
        check = validator(schema_of_topic(topic)).validate
        records = [json.loads(value) for value in values if value]
        assert topic.name == "commands" or {record["version"] for record in records} == {1}
        for record in records[:: len(records) // 40 + 1]:
            check(record)


def test_a_record_of_a_newer_format_is_refused_by_name():
    with pytest.raises(FormatError, match=r"format version 2.*upgrade Klamm"):
        decode(Existence, b'{"version": 2, "job_id": "a", "uid": "u", "digest": "d"}')
