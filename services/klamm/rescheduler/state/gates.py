"""Which indexes of a job may start, if it depends on other jobs index by index.

An index is cleared once the same index of each of those parents has succeeded. Indexes are cleared
in any order, so a bitmap says which have begun, where other jobs need only `next_index`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import and_

from sortedcontainers import SortedSet

from klamm_schemas.private.progress import CHUNK_SIZE, GateRecord, selected_in, selection_of
from klamm_schemas.private.spec import JobSpec


@dataclass(slots=True)
class _Gate:
    """Bitmaps of the indexes of one chunk."""

    met: list[int]
    """One for each parent."""
    begun: int = 0
    cleared: int = 0


class Gates:
    def __init__(self, spec: JobSpec) -> None:
        self._parents = spec.index_parents
        self.completions = spec.completions
        self._selection = selection_of(spec)
        self._gates: dict[int, _Gate] = {}
        """By the number of the chunk."""
        self._open: SortedSet[int] = SortedSet()
        """The chunks with an index that is cleared and has not begun."""
        self.cleared = 0
        """How many indexes are, whether or not they have begun."""

    @property
    def chunks(self) -> list[int]:
        return list(self._gates)

    def restore(self, records: Mapping[int, GateRecord]) -> None:
        for chunk, record in records.items():
            met = [int(bits, 16) for bits in record.met]
            self._gates[chunk] = _Gate(met, int(record.begun, 16))
            self._clear(chunk)

    def record(self, chunk: int) -> GateRecord:
        gate = self._gates[chunk]
        return GateRecord(met=tuple(f"{bits:x}" for bits in gate.met), begun=f"{gate.begun:x}")

    def selected(self, chunk: int) -> int:
        return selected_in(chunk, self.completions, self._selection)

    def met(self, parent_id: str, chunk: int) -> int:
        gate = self._gates.get(chunk)
        return gate.met[self._parents.index(parent_id)] if gate else 0

    def meet(self, parent_id: str, chunk: int, succeeded: int) -> None:
        gate = self._gates.setdefault(chunk, _Gate([0] * len(self._parents)))
        gate.met[self._parents.index(parent_id)] |= succeeded
        self._clear(chunk)

    def begin_next(self) -> int:
        """The lowest index that is cleared and has not begun. There must be one."""
        chunk = self._open[0]
        gate = self._gates[chunk]
        left = gate.cleared & ~gate.begun
        lowest = left & -left
        gate.begun |= lowest
        if left == lowest:
            self._open.remove(chunk)
        return chunk * CHUNK_SIZE + lowest.bit_length() - 1

    def _clear(self, chunk: int) -> None:
        gate = self._gates[chunk]
        cleared = reduce(and_, gate.met, self.selected(chunk))
        self.cleared += cleared.bit_count() - gate.cleared.bit_count()
        gate.cleared = cleared
        if cleared & ~gate.begun:
            self._open.add(chunk)
