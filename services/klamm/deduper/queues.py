"""The definitions of queues, which deduper partition 0 owns.

A queue is served by the admission partition of its root cohort. Before it moves to another, the
old one must confirm that it holds none of its jobs, or one job could be charged in both.
"""

from dataclasses import replace

from klamm.runtime.core import ADMISSION, RESCHEDULER, Batch
from klamm_schemas.durations import format_instant
from klamm_schemas.events import Event, QueueApplied, Rejected
from klamm_schemas.private.messages import QueueChanged, QueueOrder, RetireAnswer, RetireQueue
from klamm_schemas.private.records import QUEUE_KEY, QueueRecord, initial_queues
from klamm_schemas.topics import CATALOG, EVENTS

_MOST_HELD_ORDERS = 100


class QueueRegistry:
    def __init__(self, partitions: int) -> None:
        self._partitions = partitions
        self.records = initial_queues()

    def apply(self, order: QueueOrder, batch: Batch, now_ms: int) -> None:
        known = self.records.get(order.queue.name)
        if known and len(known.orders) >= _MOST_HELD_ORDERS:
            message = "too many changes to this queue wait for admission; is it running?"
            _answer(order, Rejected(message=message), batch, now_ms)
        elif known and (known.orders or known.queue.root != order.queue.root):
            if not known.orders:
                batch.send(ADMISSION, known.queue.root, RetireQueue(known.queue.name))
            self._store(replace(known, orders=(*known.orders, order)), batch)
        else:
            self._define(order, batch, now_ms)

    def retired(self, answer: RetireAnswer, batch: Batch, now_ms: int) -> None:
        known = self.records[answer.name]
        order, *later = known.orders
        self._store(replace(known, orders=()), batch)
        if answer.jobs:
            message = (
                f"queue {answer.name} cannot change its cohort while jobs hold or wait for its "
                f"quota, and {answer.jobs} do; let them finish, or suspend them"
            )
            _answer(order, Rejected(message=message), batch, now_ms)
        else:
            self._define(order, batch, now_ms)
        for order in later:
            self.apply(order, batch, now_ms)

    def _define(self, order: QueueOrder, batch: Batch, now_ms: int) -> None:
        queue = order.queue
        known = self.records.get(queue.name)
        record = QueueRecord(queue=queue, revision=known.revision + 1 if known else 1)
        self._store(record, batch)
        batch.publish(CATALOG, QUEUE_KEY + queue.name, record)
        change = QueueChanged(queue, record.revision)
        batch.send(ADMISSION, queue.root, change)
        for partition in range(self._partitions):
            batch.send(RESCHEDULER, partition, change)
        _answer(order, QueueApplied(revision=record.revision), batch, now_ms)

    def _store(self, record: QueueRecord, batch: Batch) -> None:
        self.records[record.queue.name] = record
        batch.put(QUEUE_KEY + record.queue.name, record)


def _answer(order: QueueOrder, event: Event, batch: Batch, now_ms: int) -> None:
    event.queue, event.request_id = order.queue.name, order.request_id
    event.time = format_instant(now_ms)
    batch.publish(EVENTS, order.queue.name, event)
