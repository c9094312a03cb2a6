"""An attempt's usage, from readings that are taken now and then."""

FIRST_SAMPLE_AFTER_S = 1.0
"""A shorter attempt sends no sample, so that a flood of them costs nothing."""


def reading_interval_s(attempts: int) -> float:
    """A driver takes about 20 readings a second at most, however many attempts it has."""
    return max(1, attempts / 20)


class Readings:
    def __init__(self, started_at: float) -> None:
        self.cpu_seconds = 0.0
        self.cores = 0.0
        """How many were busy between the last two readings."""
        self.memory_bytes = 0
        self.max_memory_bytes = 0
        self._taken_at = started_at

    def add(self, now: float, cpu_seconds: float, memory_bytes: int, peak_bytes: int = 0) -> None:
        # A process that exits during a reading may be missed.
        cpu_seconds = round(max(cpu_seconds, self.cpu_seconds), 3)
        if now > self._taken_at:
            self.cores = round((cpu_seconds - self.cpu_seconds) / (now - self._taken_at), 2)
        self.cpu_seconds, self._taken_at = cpu_seconds, now
        self.memory_bytes = memory_bytes
        self.max_memory_bytes = max(self.max_memory_bytes, memory_bytes, peak_bytes)
