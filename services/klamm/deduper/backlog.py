"""Keeps one queue's flood of commands from holding up the others.

Topics are read in order, so whatever is passed on stands in the way of all that comes later, at
each hop. Commands are therefore passed on only as fast as the rescheduler takes them. The rest wait
here unparsed, in the state topic, in one lane for each queue, and the lanes take turns.

A command follows the waiting ones with its subject into their lane, which keeps their order. The
subject is found once, when the command arrives or is restored, and stays with it.
"""

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from klamm.deduper import window
from klamm.deduper.headers import known_headers
from klamm.deduper.skimming import skim, weight_of
from klamm.model.numbers import earliest
from klamm.runtime.core import RESCHEDULER, Batch, PartitionId, Record
from klamm_schemas.codec import decode
from klamm_schemas.limits import MAX_COMMAND_BYTES, MAX_TABLE_COMMAND_BYTES
from klamm_schemas.private.messages import Behind
from klamm_schemas.private.records import BACKLOG_KEY, Bundle, WaitingCommand

_BUNDLE_COMMANDS = 32
_FEW = 16
"""So many of a queue that has none waiting may go beyond the window."""
_MOST_BYTES = 256 * 1024 * 1024
_OVERHEAD_BYTES = 300
_KEY_BYTES = 1024
_REMINDER_MS = 1000


class _Waiting(NamedTuple):
    """Commands of one lane, in order, and the subject of each."""

    lane: str
    commands: list[WaitingCommand]
    subjects: list[bytes]


class Backlog:
    def __init__(self, partition: PartitionId) -> None:
        self._partition = partition
        self.size = 0
        self._bytes = 0
        self._lanes: OrderedDict[str, deque[_Waiting]] = OrderedDict()
        self._last_of: dict[bytes, tuple[str, int]] = {}
        """By subject: the lane and the offset of its last command that waits."""
        self.window = window.Window(partition)
        self._reminded_at_ms = 0

    @property
    def wake_at_ms(self) -> int | None:
        if not self._lanes:
            return None
        return earliest(self.window.opens_at_ms, self._reminded_at_ms + _REMINDER_MS)

    def restore(self, records: Mapping[str, bytes]) -> None:
        bundles = [decode(Bundle, v) for k, v in records.items() if k.startswith(BACKLOG_KEY)]
        for bundle in sorted(bundles, key=lambda bundle: bundle.commands[0].offset):
            waiting = _Waiting(bundle.lane, [], [])
            for command in bundle.commands:
                self._append(waiting, command, command.key or skim(command).subject)
            self._add(waiting)

    def exchange(self, intake: Sequence[Record], unread: int, batch: Batch) -> list[Record]:
        """Take in what was read, and return what is to be carried out now.

        `unread` is the number of commands that are still to be read.
        """
        now_ms = batch.now_ms
        room = self.window.room(len(intake), unread, now_ms, has_backlog=bool(self._lanes))
        if not self._lanes and (weight := _weight(intake)) <= room:
            due = list(intake)
        else:
            due = self._sort(intake, room, batch)
            weight = _weight(due)
        self.window.note_passed(weight, batch)
        # Early if it can share a transaction with commands.
        interval_ms = _REMINDER_MS * 2 // 3 if due else _REMINDER_MS
        if self._lanes and abs(now_ms - self._reminded_at_ms) >= interval_ms:
            self._reminded_at_ms = now_ms
            for partition in range(self._partition.count):
                batch.send(RESCHEDULER, partition, Behind())
        batch.is_awaited |= bool(self._lanes)
        return due

    def _sort(self, intake: Sequence[Record], room: int, batch: Batch) -> list[Record]:
        due: list[Record] = []
        arrivals: dict[str, _Waiting] = {}
        for record in intake:
            if len(record.value or b"") > MAX_TABLE_COMMAND_BYTES:
                # It will be rejected, and might not fit a record.
                due.append(record)
                continue
            key = record.key and record.key[:_KEY_BYTES]
            headers = known_headers(record.headers) if record.headers else ()
            command = WaitingCommand(record.offset, key, record.value, headers)
            subject, own_lane = skim(command)
            if own_lane is None and not key:
                # It has no order to keep, and an older release could not take it out again.
                due.append(record)
                continue
            lane = self._last_of[subject][0] if subject in self._last_of else own_lane or ""
            if lane not in arrivals:
                arrivals[lane] = _Waiting(lane, [], [])
            self._append(arrivals[lane], command, subject)

        room -= _weight(due)
        fresh = {}
        for lane, arrived in arrivals.items():
            if self._lanes and (len(self._lanes) > 1 or lane not in self._lanes):
                self.window.note_other_queue(batch)
            is_few = lane not in self._lanes and len(arrived.commands) <= _FEW
            if is_few and (weight := _weight(arrived.commands)) <= room + window.LARGEST:
                due += self._leaving(arrived)
                room -= weight
                continue
            for bundle in _bundles(arrived):
                self._add(bundle)
                fresh[_key(bundle)] = Bundle(lane=lane, commands=bundle.commands)
        while self._lanes and (room > 0 or self._bytes > _MOST_BYTES):
            bundle = self._next()
            due += self._leaving(bundle)
            room -= _weight(bundle.commands)
            if not fresh.pop(_key(bundle), None):
                batch.delete(_key(bundle))
        batch.state.update(fresh)
        return due

    def _append(self, waiting: _Waiting, command: WaitingCommand, subject: bytes) -> None:
        waiting.commands.append(command)
        waiting.subjects.append(subject)
        self._last_of[subject] = waiting.lane, command.offset

    def _add(self, bundle: _Waiting) -> None:
        if bundle.lane not in self._lanes:
            self._lanes[bundle.lane] = deque()
            self._lanes.move_to_end(bundle.lane, last=False)
        self._lanes[bundle.lane].append(bundle)
        self._count(bundle, 1)

    def _next(self) -> _Waiting:
        lane, bundles = self._lanes.popitem(last=False)
        bundle = bundles.popleft()
        self._count(bundle, -1)
        if bundles:
            self._lanes[lane] = bundles
        return bundle

    def _count(self, bundle: _Waiting, sign: int) -> None:
        self.size += sign * len(bundle.commands)
        self._bytes += sign * sum(map(_size, bundle.commands))

    def _leaving(self, waiting: _Waiting) -> list[WaitingCommand]:
        for command, subject in zip(waiting.commands, waiting.subjects, strict=True):
            _, last_offset = self._last_of[subject]
            if last_offset == command.offset:
                del self._last_of[subject]
        return waiting.commands


def _bundles(waiting: _Waiting) -> Iterator[_Waiting]:
    lane, commands, subjects = waiting
    first = size = weight = 0
    for count, command in enumerate(commands, start=1):
        size += _size(command)
        weight += weight_of(command.value)
        is_full = weight >= _BUNDLE_COMMANDS or size > MAX_COMMAND_BYTES
        if is_full or count == len(commands):
            yield _Waiting(lane, commands[first:count], subjects[first:count])
            first, size, weight = count, 0, 0


def _key(bundle: _Waiting) -> str:
    return f"{BACKLOG_KEY}{bundle.commands[0].offset}"


def _weight(commands: Iterable[Record]) -> int:
    return sum(weight_of(command.value) for command in commands)


def _size(command: WaitingCommand) -> int:
    size = len(command.value or b"") + len(command.key or b"") + _OVERHEAD_BYTES
    for name, value in command.headers:
        size += len(name) + len(value)
    return size
