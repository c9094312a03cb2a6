"""What is free on one node. GPUs are devices: an attempt has whole ones, or a part of one."""

import sys
from collections.abc import Iterable
from itertools import islice

from klamm.model.fit import DEVICE, GPU
from klamm_schemas.private.spec import Amounts

Gpus = tuple[int, ...]


class Room:
    __slots__ = ("devices", "free", "in_use")

    def __init__(self, resources_milli: Iterable[tuple[str, int]]) -> None:
        self.free = dict(resources_milli)
        self.devices = -(-self.free.get(GPU, 0) // DEVICE)
        self.in_use: dict[int, int] = {}
        """What is taken of each device that is not idle."""

    def copy(self) -> "Room":
        room = Room(self.free.items())
        room.devices, room.in_use = self.devices, dict(self.in_use)
        return room

    def lack(self, resources_milli: Amounts) -> tuple[str, int] | None:
        """The first of the amounts that does not fit."""
        for name, amount in resources_milli:
            if self.free.get(name, 0) < amount or (name == GPU and not self._gpu_copies(amount)):
                return name, amount
        return None

    def copies(self, resources_milli: Amounts) -> int:
        """How many such attempts fit."""
        copies = sys.maxsize
        for name, amount in resources_milli:
            copies = min(copies, self.free.get(name, 0) // amount)
            if name == GPU:
                copies = min(copies, self._gpu_copies(amount))
        return max(0, copies)

    def pick_gpus(self, resources_milli: Amounts) -> Gpus:
        """For an attempt that fits. A fraction goes to the fullest device that has room."""
        amount = dict(resources_milli).get(GPU, 0)
        shared = [(used, -n) for n, used in self.in_use.items() if used + amount <= DEVICE]
        if amount and shared:
            return (-max(shared)[1],)
        return self.idle_gpus(-(-amount // DEVICE))

    def idle_gpus(self, count: int) -> Gpus:
        return tuple(islice((n for n in range(self.devices) if n not in self.in_use), count))

    def take(self, resources_milli: Amounts, gpus: Gpus, sign: int = 1) -> None:
        for name, amount in resources_milli:
            self.free[name] = self.free.get(name, 0) - sign * amount
            for device in gpus if name == GPU else ():
                self.in_use[device] = self.in_use.get(device, 0) + sign * min(amount, DEVICE)
                if not self.in_use[device]:
                    del self.in_use[device]

    def try_take(self, resources_milli: Amounts, attempts: int) -> bool:
        if self.copies(resources_milli) < attempts:
            return False
        for _ in range(attempts):
            self.take(resources_milli, self.pick_gpus(resources_milli))
        return True

    def _gpu_copies(self, amount: int) -> int:
        idle = max(0, self.devices - len(self.in_use))
        if amount >= DEVICE:
            return idle * DEVICE // amount
        shared = (max(0, DEVICE - used) // amount for used in self.in_use.values())
        return idle * (DEVICE // amount) + sum(shared)
