"""What an executor gives to every attempt that it runs on its own machine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from klamm.executor.drivers.common.users import User


@dataclass(frozen=True)
class RunContext:
    """What attempts inherit from their executor."""

    environment: Mapping[str, str]
    gpus: Sequence[str] = ()
    """The names of the node's devices."""
    directory: Path | None = None
    """The user's working directory under `klamm run`, and None on a cluster."""
    user: User | None = None
    has_secrets: bool = False

    @property
    def is_embedded(self) -> bool:
        """Under `klamm run`, attempts end with the executor and their output is not capped."""
        return self.directory is not None
