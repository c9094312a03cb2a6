"""What an executor reports beside starts and ends, how often, and in how many bytes."""

import pytest

from klamm.executor.agent import Agent
from klamm.executor.drivers.common.progress import last_line
from klamm.executor.drivers.common.results import MOST_RESULT_BYTES
from klamm.runtime.kafka.clients import MAX_RECORD_BYTES
from klamm_schemas.codec import encode
from klamm_schemas.limits import MAX_RESULT_BYTES
from klamm_schemas.private.leases import AttemptId, AttemptSample, End, Lease
from klamm_schemas.status import Progress
from tests.unit.test_agent import JOB, Driver, registration


class Executor:
    def __init__(self, count):
        self.now_ms = 100
        self.agent = Agent("p", "e", [], Driver(), lambda: self.now_ms)
        self.agent.report()
        self.attempts = [AttemptId("u", index, 1) for index in range(count)]
        lease = encode(Lease(generation=100, node="n"))
        leases = [(f"p/e/{attempt}".encode(), lease) for attempt in self.attempts]
        self.agent.read([registration(100), JOB, *leases])

    def second(self, message):
        """Returns the samples that the next heartbeat carries."""
        self.now_ms += 1000
        for attempt in self.attempts:
            self.agent.sampled(AttemptSample(attempt, "n", progress=Progress(message=message)))
        return self.agent.report().samples


@pytest.mark.parametrize(
    ("count", "moves", "every_s"), [(1, True, 1), (1, False, 5), (80, True, 4), (80, False, 8)]
)
def test_samples_are_rarer_without_progress_and_with_many_attempts(count, moves, every_s):
    executor = Executor(count)
    sent = [second for second in range(20) if executor.second(str(second * moves))]
    assert sent == list(range(0, 20, every_s))


def test_the_last_end_takes_the_samples_back_and_then_nothing_is_sent():
    executor = Executor(1)
    assert executor.agent.report().samples is None
    executor.second("working")
    executor.agent.ended(End(executor.attempts[0], "succeeded", 0, "", 0))
    assert [executor.agent.report().samples for _ in range(2)] == [[], None]
    assert not executor.agent.has_news


def test_every_report_fits_a_record_and_no_result_is_left_out():
    executor, result = Executor(4000), "\0" * MAX_RESULT_BYTES
    assert len(encode(executor.second("\0" * 200))) < MAX_RECORD_BYTES / 4
    for attempt in executor.attempts[:20]:
        executor.agent.ended(End(attempt, "succeeded", 0, "", 0, result=result))
    reports = []
    while executor.agent.has_news:
        reports.append(executor.agent.report())
    assert max(len(encode(report)) for report in reports) < MAX_RECORD_BYTES / 2
    assert [end.result for report in reports for end in report.ends] == [result] * 20
    assert MOST_RESULT_BYTES == MAX_RESULT_BYTES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"0.1 a\n0.4 epoch 4\n\n", (0.4, "epoch 4")),
        (b"0.1\r1e-1\tb\r\n", (0.1, "b")),
        (b"1", (1, "")),
        (b"nan loss", (None, "nan loss")),
        (b"40 files", (None, "40 files")),
        (b"-0.1", (None, "-0.1")),
        (b"0.5 \xff hunter2", (0.5, "\ufffd [secret]")),
        (b"0.5 " + b"x" * 300, (0.5, "x" * 199 + "…")),
        (b" \n", None),
    ],
)
def test_progress_is_a_fraction_and_a_message(text, expected):
    assert last_line(text, ["hunter2"], is_whole=True) == expected
