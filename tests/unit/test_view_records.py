"""What the view makes of samples and results that come late, twice or out of order."""

from klamm.projector.changes import of_progress
from klamm.runtime.memory import MemoryRecord
from klamm.view.keys import Keys
from klamm_schemas.codec import encode
from klamm_schemas.private.leases import AttemptId, AttemptSample
from klamm_schemas.private.progress import ResultRecord
from klamm_schemas.private.records import SAMPLES_KEY, ExecutorSamples
from klamm_schemas.status import AttemptUsage, Progress
from klamm_schemas.topics import CATALOG, JOB_PROGRESS
from tests.support.stories import Story, submit


def test_only_the_samples_of_live_attempts_count():
    story = Story(submit("a", completions=2, parallelism=1, duration=10), until=15)
    uid, usage = story["a"].uid, AttemptUsage(cpu_seconds=2, max_memory_bytes=5)
    samples = [
        AttemptSample(AttemptId(uid, index, 1), "n", usage, progress=Progress(fraction=0.5))
        for index in (0, 1)
    ]
    record = encode(ExecutorSamples(at_ms=0, samples=samples))
    story.simulation.bus.produce(CATALOG, f"{SAMPLES_KEY}default/n", record)
    job = story.simulation.view.status(uid)
    assert [attempt.usage for attempt in job.attempts] == [None, usage]
    assert (job.usage, job.progress) == (usage, Progress(fraction=0.75))


def test_the_later_result_of_an_index_counts():
    story = Story(submit("a", each=[{"X": "1"}, {"X": "2"}]))
    uid = story["a"].uid
    for number, text in enumerate(("first", "second")):
        record = encode(ResultRecord(index=1, text=text))
        story.simulation.bus.produce(JOB_PROGRESS, f"{uid}/result/{number}", record)
    rows = story.simulation.view.results(uid).results
    assert [(row.env["X"], row.result) for row in rows] == [("1", None), ("2", "second")]


def test_in_redis_the_later_result_sorts_last_and_the_jobs_hash_has_none():
    records = [
        MemoryRecord(
            key=f"u/result/{n}".encode(), value=encode(ResultRecord(index=3, text=text)), offset=0
        )
        for n, text in ((10, "later"), (9, "sooner"))
    ]
    keys = Keys("cluster", 0)
    changes = of_progress(keys, records)
    assert {change[:3] for change in changes} == {("ZADD", keys.results("u"), "3")}
    assert "later" in max(change[3] for change in changes)
