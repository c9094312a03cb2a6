"""The rescheduler writes its commonest events from structs, and users read them as dataclasses."""

import pytest

from klamm.rescheduler.handlers import events as written
from klamm_schemas import events
from klamm_schemas.codec import encode
from klamm_schemas.status import AttemptUsage

ATTEMPT = {"index": 1, "number": 2, "node": "n", "started_at": "t"}
END = {"state": "failed", "exit_code": 3, "message": "é", "ended_at": "u", "follow_up_id": None}
FIELDS = {
    "Accepted": {"arrival": 7},
    "Admitted": {"slots": 2, "flavors": ("spot",)},
    "AttemptStarted": ATTEMPT,
    "AttemptEnded": ATTEMPT | END | {"usage": AttemptUsage(cpu_seconds=1.5, max_memory_bytes=9)},
    "Finished": {"state": "failed", "reason": "r", "message": "", "succeeded": 0, "failed": 1},
}


@pytest.mark.parametrize("name", FIELDS)
def test_both_give_the_same_bytes(name):
    as_struct, as_dataclass = (getattr(each, name)(**FIELDS[name]) for each in (written, events))
    assert encode(as_struct) == encode(as_dataclass)
