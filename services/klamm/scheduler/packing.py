"""Places attempts so that the GPUs that are left stay of use to the jobs that are likely to come.

Recent jobs stand in for those. A node's state is worth, to each of their shapes, the free GPU
that the shape could use, plus the GPU that copies of it could fill within the free CPU and memory.
An attempt goes where that worth falls least, of a bounded number of nodes that fit it best.
"""

from collections import Counter, deque
from typing import NamedTuple

from klamm.model.fit import DEVICE, GPU
from klamm.scheduler.room import Gpus, Room
from klamm_schemas.private.spec import Amounts

_RECENT_JOBS = 1000
_TYPICAL_SHAPES = 32
_FILLABLE_WEIGHT = 3
_MOST_REMEMBERED = 50_000


class _Shape(NamedTuple):
    gpu: int
    cpu: int
    memory: int

    @classmethod
    def of(cls, resources_milli: Amounts) -> "_Shape":
        amounts = dict(resources_milli)
        return cls(amounts.get(GPU, 0), amounts.get("cpu", 0), amounts.get("memory", 0))


_State = tuple[int, int, int, tuple[int, ...]]
"""The free CPU and memory, the idle devices, and what is free of the others."""


class Packing:
    def __init__(self) -> None:
        self._recent: deque[_Shape] = deque(maxlen=_RECENT_JOBS)
        self._unheeded = 0
        self._typical: list[tuple[_Shape, int]] = []
        self._worths: dict[_State, float] = {}

    @property
    def expects_gpus(self) -> bool:
        return bool(self._typical)

    def note(self, resources_milli: Amounts) -> None:
        """Of each new job."""
        if (shape := _Shape.of(resources_milli)).gpu:
            self._recent.append(shape)
            self._unheeded += 1
            # Not each time, since that voids all that is remembered.
            if self._unheeded * 4 >= len(self._recent):
                self._typical = Counter(self._recent).most_common(_TYPICAL_SHAPES)
                self._unheeded = 0
                self._worths.clear()

    def loss(self, room: Room, resources_milli: Amounts) -> tuple[float, Gpus]:
        """How much the worth falls if the attempt gets the best devices, and which those are."""
        gpu, cpu, memory = _Shape.of(resources_milli)
        shared = {n: DEVICE - used for n, used in room.in_use.items() if used < DEVICE}
        idle = room.devices - len(room.in_use)
        free_cpu, free_memory = room.free.get("cpu", 0), room.free.get("memory", 0)
        parts = tuple(sorted(shared.values()))
        before = self._worth((free_cpu, free_memory, idle, parts))
        left = free_cpu - cpu, free_memory - memory
        if gpu % DEVICE == 0:
            return before - self._worth((*left, idle - gpu // DEVICE, parts)), room.idle_gpus(
                gpu // DEVICE
            )
        options = []
        for device, free in shared.items():
            if free >= gpu:
                rest = [f - gpu * (n == device) for n, f in shared.items()]
                options.append(
                    (before - self._worth((*left, idle, tuple(sorted(rest)))), free, device)
                )
        if idle > 0:
            after = self._worth((*left, idle - 1, tuple(sorted((*parts, DEVICE - gpu)))))
            options.append((before - after, DEVICE, room.idle_gpus(1)[0]))
        loss, _, device = min(options)
        return loss, (device,)

    def _worth(self, state: _State) -> float:
        if (worth := self._worths.get(state)) is not None:
            return worth
        free_cpu, free_memory, idle, parts = state
        worth = 0.0
        for (gpu, cpu, memory), count in self._typical:
            usable = idle * DEVICE + sum(free for free in parts if free >= gpu)
            if cpu <= free_cpu and memory <= free_memory and gpu <= usable:
                by_cpu = gpu * free_cpu / cpu if cpu else usable
                by_memory = gpu * free_memory / memory if memory else usable
                worth += count * (usable + _FILLABLE_WEIGHT * min(usable, by_cpu, by_memory))
        if len(self._worths) > _MOST_REMEMBERED:
            self._worths.clear()
        self._worths[state] = worth
        return worth
