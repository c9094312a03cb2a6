"""What is free on one node, and how many attempts fit there.

GPUs are devices: an attempt has whole ones, or a part of one.
"""

import sys
from collections.abc import Iterable
from itertools import islice

from klamm.model.numbers import divide_up
from klamm_schemas.private.spec import Amounts

GPU = "gpu"
DEVICE = 1000
"""One whole GPU, in thousandths."""

Gpus = tuple[int, ...]
"""Devices of one node, counted from 0."""


class Room:
    __slots__ = ("devices", "free", "in_use")

    def __init__(self, resources_milli: Iterable[tuple[str, int]]) -> None:
        self.free = dict(resources_milli)
        self.devices = divide_up(self.free.get(GPU, 0), DEVICE)
        self.in_use: dict[int, int] = {}
        """What is taken of each device that is not idle."""

    def copy(self) -> "Room":
        room = Room(self.free.items())
        room.devices = self.devices
        room.in_use = dict(self.in_use)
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
            fitting = self.free.get(name, 0) // amount
            if name == GPU:
                fitting = min(fitting, self._gpu_copies(amount))
            if fitting <= 0:
                return 0
            if fitting < copies:
                copies = fitting
        return copies

    def pick_gpus(self, resources_milli: Amounts) -> Gpus:
        """The devices for an attempt that fits. A fraction goes to the fullest that has room."""
        amount = dict(resources_milli).get(GPU, 0)
        if not amount:
            return ()
        with_room = sorted(n for n, used in self.in_use.items() if used + amount <= DEVICE)
        if with_room:
            return (max(with_room, key=lambda device: self.in_use[device]),)
        return self.idle_gpus(divide_up(amount, DEVICE))

    def idle_gpus(self, count: int) -> Gpus:
        idle = (device for device in range(self.devices) if device not in self.in_use)
        return tuple(islice(idle, count))

    def take(self, resources_milli: Amounts, gpus: Gpus, sign: int = 1) -> None:
        """A sign of -1 gives the room back."""
        for name, amount in resources_milli:
            self.free[name] = self.free.get(name, 0) - sign * amount
            if name == GPU:
                self._take_gpus(gpus, sign * min(amount, DEVICE))

    def try_take(self, resources_milli: Amounts, attempts: int) -> bool:
        """Takes the room for all of the attempts, or for none."""
        if self.copies(resources_milli) < attempts:
            return False
        for _ in range(attempts):
            self.take(resources_milli, self.pick_gpus(resources_milli))
        return True

    def _take_gpus(self, gpus: Gpus, amount: int) -> None:
        for device in gpus:
            # An attempt can outlast its device, which must then not be shared with another.
            if device >= self.devices:
                continue
            self.in_use[device] = self.in_use.get(device, 0) + amount
            if not self.in_use[device]:
                del self.in_use[device]

    def _gpu_copies(self, amount: int) -> int:
        idle = max(0, self.devices - len(self.in_use))
        if amount >= DEVICE:
            return idle * DEVICE // amount
        on_shared = sum(max(0, DEVICE - used) // amount for used in self.in_use.values())
        return idle * (DEVICE // amount) + on_shared
