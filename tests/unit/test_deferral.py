import pytest

from klamm.runtime.core import SCHEDULER, Batch
from klamm.runtime.kafka.deferral import Deferral
from klamm_schemas.private.messages import Forget
from klamm_schemas.topics import EVENTS


@pytest.fixture
def deferral():
    deferral = Deferral()
    assert deferral.defers(Batch(1000, {"a": 1, "b": 1}))
    return deferral


@pytest.mark.parametrize(
    "tell",
    [lambda b: b.send(SCHEDULER, "pool", Forget("u")), lambda b: b.publish(EVENTS, "key", None)],
)
def test_a_step_that_tells_anything_is_stored_at_once_with_those_before_it(deferral, tell):
    assert deferral.defers(Batch(1010, {"c": 2}))
    tell(batch := Batch(1020, {"a": None}))
    assert not deferral.defers(batch)
    assert list(batch.state.items()) == [("b", 1), ("c", 2), ("a", None)]
    assert deferral.due_ms is None


@pytest.mark.parametrize("now_ms", [1100, 999], ids=["in time", "clock set back"])
def test_later_steps_do_not_put_off_the_first(deferral, now_ms):
    assert deferral.defers(Batch(1099, {"c": 2}))
    assert deferral.due_ms == 1100
    assert not deferral.defers(batch := Batch(now_ms))
    assert batch.state == {"a": 1, "b": 1, "c": 2}


def test_many_records_and_none_are_not_deferred(deferral):
    assert not deferral.defers(Batch(1000, dict.fromkeys(map(str, range(500)))))
    assert not deferral.defers(Batch(1000))
