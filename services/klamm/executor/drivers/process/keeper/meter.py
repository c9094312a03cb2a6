"""Measures the CPU time and the memory of all the processes of one attempt.

No one source tells it all. A control group counts every process, but only an attempt with limits
has one. The `rusage` of a process that has ended gives exact CPU time, but the peak of only its
largest process. Readings of /proc add the processes up, but miss what happens between them.
"""

from collections.abc import Iterable
from resource import struct_rusage

from klamm.executor.drivers.common.usage import Readings
from klamm.executor.drivers.process.keeper.cgroups import AttemptCgroups
from klamm.executor.drivers.process.keeper.processes import cpu_and_memory, own_peak_bytes

_FORK_SLACK_BYTES = 1024 * 1024


class Meter:
    def __init__(self, cgroups: AttemptCgroups, now: float) -> None:
        self.readings = Readings(now)
        self._cgroups = cgroups
        self._reaped_cpu_s = 0.0
        self._largest_process_bytes = 0

    def reaped(self, usage: struct_rusage) -> None:
        self._reaped_cpu_s += usage.ru_utime + usage.ru_stime
        self._largest_process_bytes = max(self._largest_process_bytes, 1024 * usage.ru_maxrss)

    def read(self, pids: Iterable[int], now: float) -> None:
        cpu_s, memory = self._cgroups.cpu_seconds(), self._cgroups.memory()
        if cpu_s is None or memory is None:
            live_cpu_s, resident_bytes = cpu_and_memory(pids)
        if cpu_s is None:
            cpu_s = self._reaped_cpu_s + live_cpu_s
        if memory is None:
            self.readings.add(now, cpu_s, resident_bytes)
        else:
            self.readings.add(now, cpu_s, memory.used - memory.cache, memory.peak - memory.cache)

    def total(self, *, ran_out_of_memory: bool) -> tuple[float, int]:
        """Returns the CPU seconds and the peak in bytes, once all the processes have ended."""
        cpu_s = max(self._cgroups.cpu_seconds() or self._reaped_cpu_s, self.readings.cpu_seconds)
        peak, largest = self.readings.max_memory_bytes, self._largest_process_bytes
        memory = self._cgroups.memory()
        if memory and memory.peak:
            # A group's peak includes the cache of files, which grows to fill any limit.
            own = memory.peak if ran_out_of_memory else memory.peak - memory.cache
            peak, largest = max(peak, own), min(largest, memory.peak)
        # A process starts with the peak of the keeper that forked it, so a peak as low as that is
        # only an upper bound.
        if not peak or (largest > peak and largest > own_peak_bytes() + _FORK_SLACK_BYTES):
            peak = largest
        return round(cpu_s, 3), peak
