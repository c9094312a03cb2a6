"""What the executor asks the keeper to launch."""

import math
from dataclasses import dataclass, field


@dataclass(slots=True)
class LaunchRequest:
    arguments: list[str]
    environment: dict[str, str]
    directory: str
    """A relative path starts from the scratch folder."""
    scratch: bool
    """Whether the attempt gets a folder of its own, which is also its home."""
    timeout_s: float | None
    disconnect_s: float | None
    grace_s: float
    capped: bool
    note: object
    groups: dict[str, dict[str, str]] = field(default_factory=dict)
    """The control groups to make and join, and what to write to their files."""
    user: tuple[int, int, list[int]] | None = None
    """The uid, the gid and the supplementary groups to run as."""
    secrets: list[str] = field(default_factory=list)
    """The variables whose values must not be shown."""
    files: dict[str, str] = field(default_factory=dict)
    """The text of each file to put in the directory, which needs a scratch folder."""
    outbox: tuple[str, str] = ("", "")
    """The paths of the result file and the progress file."""
    stall_s: float | None = None
    is_shell: bool = False
    """Whether the program is only the shell that runs the job's command."""

    @property
    def secret_values(self) -> list[str]:
        return [self.environment[variable] for variable in self.secrets]

    def disconnect_deadline(self, renewed_at: float) -> float | None:
        cut_off_at = None if self.disconnect_s is None else renewed_at + self.disconnect_s
        return None if cut_off_at == math.inf else cut_off_at
