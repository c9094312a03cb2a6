"""How a service is configured: each field is the variable `KLAMM_<FIELD>`."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from klamm.errors import BadInputError
from klamm_schemas.forms import problems
from klamm_schemas.values import Duration, Name, as_pairs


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
    """Every service, and `klamm doctor`."""

    kafka: str = "127.0.0.1:9092"
    """The brokers, separated by commas."""
    kafka_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """How to connect to the brokers."""
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = (
        "SCRAM-SHA-512"
    )
    """How to log in, under a SASL protocol."""
    kafka_username: str | None = None
    """The user to log in as, or the OAuth client's id."""
    kafka_password: SecretStr | None = None
    """That user's password, or that client's secret."""
    kafka_oauth_token_url: str | None = Field(default=None, pattern=r"^https?://")
    """For `OAUTHBEARER`: the endpoint that gives a token for the client's id and secret."""
    kafka_oauth_scope: str | None = None
    """The scope to ask that endpoint for."""
    kafka_oauth_token_file: Path | None = None
    """For `OAUTHBEARER`, in place of an endpoint: a file in which another program keeps a fresh
    token."""
    kafka_oauth_extensions: Annotated[dict[str, str], NoDecode, BeforeValidator(as_pairs)] = Field(
        default_factory=dict
    )
    """SASL extensions to send with the token, such as `logicalCluster=a,identityPoolId=b`."""
    kafka_ca_file: Path | None = None
    """The authorities that sign the brokers' certificates. Default: the system's."""
    kafka_cert_file: Path | None = None
    """A client certificate."""
    kafka_key_file: Path | None = None
    """The client certificate's key."""

    topic_prefix: str = Field(default="klamm.", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    """The prefix of every topic, consumer group and transactional id."""
    partitions: int = Field(default=4, ge=1, le=1024)
    """The partitions of each topic. The first service to start creates the topics, and the number
    changes only by a backup and a restore."""
    replicas: int | None = Field(default=None, ge=1)
    """The replicas of each topic, when it is created. Default: one for each broker, up to 3,
    once as many brokers are up as the broker's own topics need."""
    retention: Duration = timedelta(days=14)
    """How long `events`, `logs`, `dead-letters` and `usage` keep a record. It is set when the
    topics are created."""
    trim_after: Duration = timedelta(minutes=5)
    """The least time for which a deciding service leaves a record in its inbox after dealing with
    it."""
    accept_gaps: bool = False
    """Lets a deciding service go on although records were deleted from its inbox unread."""

    redis: SecretStr = SecretStr("redis://127.0.0.1:6379")
    """The Redis of the projector and the gateway."""
    compress_view: bool | None = None
    """Whether the projector compresses the jobs that it writes to Redis, which the first release's
    gateway cannot read. Default: true, unless the cluster is older than this setting."""

    instance: Name | None = None
    """A stable, unique name for an instance of a deciding service or the projector. After a crash
    that instance gets its partitions back at once. When it is removed, they wait 6 s."""
    node_timeout: Duration = timedelta(seconds=30)
    """The silence after which the scheduler takes an executor for lost."""
    dependency_grace: Duration = timedelta(seconds=60)
    """How long the rescheduler waits for a dependency that does not exist."""
    health_address: Address | None = None
    """Where to serve the probes and the metrics. The image sets `0.0.0.0:8471`."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """`info` has a line of JSON for each job in each service. `debug` adds the Kafka client's
    lines."""
