"""What an executor gives to every attempt that it runs on its own machine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from klamm.executor.drivers.common.users import User


@dataclass(frozen=True)
class RunContext:
    """What attempts inherit."""

    environment: Mapping[str, str]
    gpus: Sequence[str] = ()
    """The names of the node's devices."""
    directory: Path | None = None
    """For `klamm run`: the user's own. Attempts then end with the executor, and their output is
    passed on whole."""
    user: User | None = None
    has_secrets: bool = False
