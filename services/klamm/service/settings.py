"""How a service is configured: each field is the variable `KLAMM_<FIELD>`."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from klamm.errors import BadInputError
from klamm_schemas.forms import problems
from klamm_schemas.values import Duration, Name


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{address!r} is not an address; write host:port")
    return host.strip("[]"), int(port)


def _check_address(address: str) -> str:
    split_address(address)
    return address


def as_list(value: object) -> object:
    """Reads text such as `a,b`. Anything else is passed through."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


Address = Annotated[str, AfterValidator(_check_address)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KLAMM_", env_ignore_empty=True)

    @classmethod
    def load(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            faults = (f"KLAMM_{str(p.path[0]).upper()}: {p.cause}" for p in problems(error))
            raise BadInputError("\n".join(faults)) from None


class ServiceSettings(Settings):
    kafka: str = "127.0.0.1:9092"
    kafka_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_ca_file: Path | None = None
    kafka_cert_file: Path | None = None
    kafka_key_file: Path | None = None

    topic_prefix: str = Field(default="klamm.", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    partitions: int = Field(default=4, ge=1, le=1024)
    replicas: int | None = Field(default=None, ge=1)
    retention: Duration = timedelta(days=14)
    trim_after: Duration = timedelta(minutes=5)
    accept_gaps: bool = False

    redis: SecretStr = SecretStr("redis://127.0.0.1:6379")

    instance: Name | None = None
    node_timeout: Duration = timedelta(seconds=30)
    dependency_grace: Duration = timedelta(seconds=60)
    health_address: Address | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
