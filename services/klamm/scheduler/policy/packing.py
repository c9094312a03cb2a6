"""Scores nodes so that the GPUs that are left stay of use to the jobs that are likely to come.

Recent jobs stand in for those. A node's state is worth, to each of their shapes, the free GPU
that the shape could use, plus the GPU that copies of it could fill within the free CPU and memory.
An attempt goes where that worth falls least.
"""

from typing import NamedTuple

from klamm.model.room import DEVICE, GPU, Gpus, Room
from klamm.scheduler.state.nodes import Node
from klamm.scheduler.state.pool import Pool
from klamm.scheduler.state.recent_shapes import FreeGpus, GpuShape, RecentShapes
from klamm_schemas.private.spec import Needs

_UNBROKEN_SHARE = 1 / 6
_FILLABLE_WEIGHT = 3
_MOST_REMEMBERED = 50_000


class _Option(NamedTuple):
    """The least is the best."""

    worth_lost: float
    free_on_device: int
    gpus: Gpus


def whole_nodes_broken(node: Node, needs: Needs, pool: Pool) -> float:
    """The last nodes with no GPU in use are kept for the jobs that need a whole one."""
    if not _is_packed(node, pool):
        return 0
    are_scarce = pool.nodes.unbroken_gpus * DEVICE < _UNBROKEN_SHARE * pool.nodes.total[GPU]
    return node.unbroken_gpus if are_scarce else 0


def gpu_worth_lost(node: Node, needs: Needs, pool: Pool) -> float:
    if not _is_packed(node, pool):
        return 0
    return _best_option(node.room, needs, pool.recent_shapes).worth_lost


def pick_gpus(node: Node, needs: Needs, pool: Pool) -> Gpus:
    if not _is_packed(node, pool):
        return node.room.pick_gpus(needs.resources_milli)
    return _best_option(node.room, needs, pool.recent_shapes).gpus


def _is_packed(node: Node, pool: Pool) -> bool:
    """Without free GPUs, or recent jobs that wanted any, plain best fit decides."""
    return bool(pool.recent_shapes.typical and node.room.free.get(GPU))


def _best_option(room: Room, needs: Needs, recent: RecentShapes) -> _Option:
    wanted = GpuShape.of(needs.resources_milli)
    partly_free = {device: DEVICE - used for device, used in room.in_use.items() if used < DEVICE}
    idle = room.devices - len(room.in_use)
    cpu, memory = room.free.get("cpu", 0), room.free.get("memory", 0)
    parts = tuple(sorted(partly_free.values()))
    before = _worth(FreeGpus(cpu, memory, idle, parts), recent)

    def lost(idle_after: int, parts_after: tuple[int, ...]) -> float:
        after = FreeGpus(cpu - wanted.cpu, memory - wanted.memory, idle_after, parts_after)
        return before - _worth(after, recent)

    whole, fraction = divmod(wanted.gpu, DEVICE)
    if not fraction:
        return _Option(lost(idle - whole, parts), DEVICE, room.idle_gpus(whole))
    options = []
    for device, free in partly_free.items():
        if free >= wanted.gpu:
            after = partly_free | {device: free - wanted.gpu}
            options.append(_Option(lost(idle, tuple(sorted(after.values()))), free, (device,)))
    if idle > 0:
        parts_after = tuple(sorted((*parts, DEVICE - wanted.gpu)))
        options.append(_Option(lost(idle - 1, parts_after), DEVICE, room.idle_gpus(1)))
    return min(options)


def _worth(free: FreeGpus, recent: RecentShapes) -> float:
    if (worth := recent.worths.get(free)) is not None:
        return worth
    free_cpu, free_memory, idle_devices, partly_free = free
    worth = 0.0
    for (gpu, cpu, memory), count in recent.typical:
        usable = idle_devices * DEVICE + sum(part for part in partly_free if part >= gpu)
        if cpu <= free_cpu and memory <= free_memory and gpu <= usable:
            by_cpu = gpu * free_cpu / cpu if cpu else usable
            by_memory = gpu * free_memory / memory if memory else usable
            worth += count * (usable + _FILLABLE_WEIGHT * min(usable, by_cpu, by_memory))
    if len(recent.worths) > _MOST_REMEMBERED:
        recent.worths.clear()
    recent.worths[free] = worth
    return worth
