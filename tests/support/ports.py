"""Ports for what the tests start.

A process binds its port seconds after it was found free, so one chosen at random could be given
out twice. Each worker goes in order through a range of its own, below those of `klamm up`.
"""

import os
import random
from itertools import cycle, islice

from klamm.local.cluster.servers import is_free

_PER_WORKER = 1000
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_FIRST = 10_000 + _WORKER % 8 * _PER_WORKER

# From anywhere, so that two runs on one machine seldom meet.
_ports = islice(cycle(range(_FIRST, _FIRST + _PER_WORKER)), random.randrange(_PER_WORKER), None)


def new_ports(count):
    ports = list(islice(filter(is_free, islice(_ports, _PER_WORKER)), count))
    assert len(ports) == count, f"too few ports from {_FIRST} on are free"
    return ports
