"""How an executor runs attempts. What its node offers is in `node`."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_settings import NoDecode

from klamm.executor.secrets import Secrets
from klamm.service.settings import Settings, as_list
from klamm_schemas.values import Duration


def _check_drivers(drivers: list[str]) -> list[str]:
    if "kubernetes" in drivers and len(drivers) > 1:
        raise ValueError("kubernetes needs an executor of its own")
    return drivers


class DriverSettings(Settings):
    """An executor's drivers."""

    drivers: Annotated[
        list[Literal["process", "docker", "kubernetes"]],
        NoDecode,
        BeforeValidator(as_list),
        AfterValidator(_check_drivers),
    ] = Field(default_factory=list)
    """Any of `process`, `docker` and `kubernetes`, separated by commas. Default: `process`, and
    `docker` too if an engine answers."""
    enforce_limits: bool | None = None
    """`true` refuses to start without control groups, and `false` limits no process. Default: where
    the machine allows it."""
    job_user: str | None = None
    """The user of processes and containers, as a name or `uid:gid`. It needs root, and a
    `KLAMM_EXECUTOR_DIR` that this user can reach. Default: the executor's."""
    secrets_dir: Path | None = None
    """The folder with the values of the jobs' secrets."""
    docker_network: str | None = None
    """The containers' network. A gang's members use the machine's. Default: Docker's."""
    docker_pull_timeout: Duration = timedelta(minutes=15)
    """How long the pull of an image may take. After that the attempt is lost."""

    def secrets(self) -> Secrets | None:
        return Secrets(self.secrets_dir) if self.secrets_dir else None
