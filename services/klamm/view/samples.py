"""What the executors last measured of their attempts. An attempt may have ended since."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from klamm_schemas.codec import decode
from klamm_schemas.private.leases import AttemptSample, address_of
from klamm_schemas.private.progress import StoredJob
from klamm_schemas.private.records import SAMPLES_KEY, ExecutorSamples
from klamm_schemas.status import AttemptUsage, Measurement, NodeStatus, Progress


class Samples:
    def __init__(self, records: Mapping[str, bytes]) -> None:
        """`records` are those of `catalog` under `SAMPLES_KEY`."""
        self._by_job: dict[str, list[AttemptSample]] = defaultdict(list)
        self._by_node: dict[tuple[str, str], list[AttemptSample]] = defaultdict(list)
        for key, value in records.items():
            for sample in decode(ExecutorSamples, value).samples:
                self._by_job[sample.attempt.uid].append(sample)
                self._by_node[key.removeprefix(SAMPLES_KEY), sample.node].append(sample)

    @property
    def uids(self) -> list[str]:
        return list(self._by_job)

    def of_job(self, job: StoredJob) -> list[AttemptSample]:
        """Only those of its live attempts, by index."""
        found = {sample.attempt[1:]: sample for sample in self._by_job.get(job.record.uid, ())}
        if not found:
            return []
        return [found[attempt] for attempt in job.live_attempts() if attempt in found]

    def of_node(self, node: NodeStatus) -> list[AttemptSample]:
        return self._by_node.get((address_of(node.pool, node.executor), node.name), [])


def measurement_of(samples: Collection[AttemptSample]) -> Measurement | None:
    cpu = [sample.cpu for sample in samples if sample.cpu is not None]
    memory = [sample.memory_bytes for sample in samples if sample.memory_bytes is not None]
    if not cpu and not memory:
        return None
    return Measurement(
        cpu=round(sum(cpu), 3) if cpu else None, memory_bytes=sum(memory) if memory else None
    )


def total_usage(usages: Iterable[AttemptUsage | None]) -> AttemptUsage | None:
    known = [usage for usage in usages if usage]
    if not known:
        return None
    return AttemptUsage(
        cpu_seconds=round(sum(usage.cpu_seconds for usage in known), 3),
        max_memory_bytes=max(usage.max_memory_bytes for usage in known),
    )


def progress_of(job: StoredJob, samples: Iterable[AttemptSample]) -> Progress | None:
    """Of the whole job, in which an index that has ended counts as 1."""
    reported = {sample.attempt.index: sample.progress for sample in samples if sample.progress}
    if not reported:
        return None
    index, first = next(iter(reported.items()))
    if job.spec.size == 1:
        return first
    fractions = [each.fraction for each in reported.values() if each.fraction is not None]
    done = job.record.succeeded + job.record.failed_index_count + sum(fractions)
    return Progress(
        fraction=min(1, round(done / job.spec.size, 6)) if fractions else None,
        message=first.message and f"index {index}: {first.message}",
    )
