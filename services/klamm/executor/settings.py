"""How an executor runs attempts. What its node offers is in `node`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_settings import NoDecode

from klamm.executor.secrets import Secrets
from klamm.service.settings import Settings, as_list


def _check_drivers(drivers: list[str]) -> list[str]:
    if "kubernetes" in drivers and len(drivers) > 1:
        raise ValueError("kubernetes needs an executor of its own")
    return drivers


class DriverSettings(Settings):
    drivers: Annotated[
        list[Literal["process", "docker", "kubernetes"]],
        NoDecode,
        BeforeValidator(as_list),
        AfterValidator(_check_drivers),
    ] = Field(default_factory=list)
    """None means processes, and Docker too if an engine answers."""
    enforce_limits: bool | None = None
    """Unset means where the host allows it."""
    job_user: str | None = None
    secrets_dir: Path | None = None
    docker_network: str | None = None

    def secrets(self) -> Secrets | None:
        return Secrets(self.secrets_dir) if self.secrets_dir else None
