"""Measured use beside what was asked for, and progress, in a few words."""

import math
from collections.abc import Mapping

from klamm.cli.render.text import span
from klamm_schemas.forms import printable
from klamm_schemas.quantities import parse_quantity
from klamm_schemas.status import AttemptUsage, Progress

_UNITS = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")


def size(count: float) -> str:
    """Formats bytes to two or three significant figures, as a quantity that a job could ask for."""
    for unit in _UNITS:
        if count < 1023.5 or unit == _UNITS[-1]:
            break
        count /= 1024
    return f"{count:.1f}".removesuffix(".0") + unit if count < 10 else f"{count:.0f}{unit}"


def cores(count: float) -> str:
    return f"{count:.2f}".rstrip("0").removesuffix(".")


def asked_cores(resources: Mapping[str, str]) -> str | None:
    return f"{parse_quantity(resources['cpu']):f}" if "cpu" in resources else None


def memory_use(resources: Mapping[str, str], usage: AttemptUsage | None) -> str:
    """As in `asked 8Gi, peak 1.2Gi`, without the part that is not known."""
    asked = resources.get("memory")
    parts = (asked and f"asked {asked}", usage and f"peak {size(usage.max_memory_bytes)}")
    return ", ".join(part for part in parts if part)


def cpu_use(resources: Mapping[str, str], usage: AttemptUsage | None) -> str:
    asked = asked_cores(resources)
    parts = (asked and f"asked {asked}", usage and f"used {span(usage.cpu_seconds)} of CPU time")
    return ", ".join(part for part in parts if part)


def progress_text(progress: Progress | None) -> str:
    if progress is None:
        return ""
    # Rounded down, so that 100% means done.
    share = "" if progress.fraction is None else f"{math.floor(100 * progress.fraction + 1e-9)}%"
    return f"{share} {printable(progress.message)}".strip()
