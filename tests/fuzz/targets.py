"""What must hold for any bytes: a parser refuses them with its own error, or gives a value that
can be printed and read back. Each target returns whether it took them."""

import json
import tempfile
from pathlib import Path

from klamm.deduper.intake import BadCommand, read_record
from klamm.deduper.normalize import digest_of
from klamm.errors import BadInputError
from klamm.files.jobs import read_files
from klamm_schemas.codec import decode, encode
from klamm_schemas.commands import applying
from klamm_schemas.durations import format_duration, parse_duration
from klamm_schemas.index_sets import format_index_set, parse_index_set
from klamm_schemas.private.messages import Envelope, Submission
from klamm_schemas.private.spec import Launch
from klamm_schemas.quantities import format_milli, parse_quantity, to_milli
from klamm_schemas.selection import Selection

_ROOT = Path(__file__).parents[2]
_INDEXES = 5000


def _reads_back(data, parse, show):
    try:
        value = parse(data.decode(errors="surrogateescape"))
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        return False
    assert parse(show(value)) == value
    return True


def duration(data):
    return _reads_back(data, parse_duration, format_duration)


def quantity(data):
    return _reads_back(data, lambda text: to_milli(parse_quantity(text)), format_milli)


def index_set(data):
    def bits(text):
        found = Selection.parse(text, _INDEXES).bits
        if not text.startswith("z:"):
            intervals = parse_index_set(text)
            assert found == sum((1 << last + 1) - (1 << first) for first, last in intervals)
            assert Selection.parse(format_index_set(intervals), _INDEXES).bits == found
        return found

    return _reads_back(data, bits, lambda found: str(Selection(found)))


def command(data):
    """The deduper must be able to pass it on, or its partition would stop."""
    message = read_record(data)
    if isinstance(message, BadCommand):
        assert json.loads(encode(message))["cause"]
        return False
    (received,) = decode(Envelope, encode(Envelope(sender="s", seq=1, messages=[message]))).messages
    assert encode(received) == encode(message)
    if isinstance(message, Submission):
        assert digest_of(received) == digest_of(message)
        decode(Launch, message.spec.launch)
    return True


def job_file(data):
    """What the CLI takes, the cluster takes too."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        try:
            contents = read_files([file.name])
        except BadInputError as error:
            assert str(error).startswith(file.name)  # noqa: PT017
            return False
    submits = [{"type": "submit", "job": job.as_data()} for job in contents.jobs]
    for each in (*submits, *applying(contents.definitions)):
        assert command(json.dumps(each).encode())
    return True


def _files():
    paths = (*_ROOT.glob("examples/*.yaml"), *_ROOT.glob("tests/conformance/cases/*/*.yaml"))
    return [path.read_bytes() for path in sorted(paths)]


_JOB = {
    "id": "a",
    "command": ["x", 1],
    "resources": {"cpu": "500m", "gpu": 0.5},
    "matrix": {"A": [1, 2, 3]},
    "indexes": "0,2",
    "tolerations": ["k=v:NoSchedule"],
    "reschedule": {"delay": "1s", "attempts": 2},
    "success_policy": [{"succeeded_indexes": "0-2"}],
}
_COMMANDS = [
    {"type": "submit", "job": _JOB},
    {"type": "update", "id": "a", "priority": 5, "request_id": "r"},
    {"type": "apply_queue", "queue": {"name": "q", "weight": 2, "quota": {"cpu": {"nominal": 1}}}},
]
SAMPLES = {
    duration: [b"1h30m", b"500ms", b"1.5", b"7d 12h"],
    quantity: [b"500m", b"1.5Gi", b"1e3", b"+12k"],
    index_set: [b"0,2-4", b"1 - 9, 4999", str(Selection(1 << 4000 | 5)).encode()],
    command: [json.dumps(each).encode() for each in _COMMANDS],
    job_file: [json.dumps(_JOB).encode(), *_files()],
}
"""Valid input for each target, to start from."""
