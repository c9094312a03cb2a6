"""The settings of the source. It finds the gateway as any client does."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, HttpUrl, SecretStr
from pydantic_settings import NoDecode

from klamm.errors import BadInputError
from klamm.service.settings import Settings
from klamm_schemas.values import Duration, Labels, as_pairs

Interval = Annotated[Duration, Field(gt=timedelta(0))]


class BuildkiteSettings(Settings):
    """The Buildkite source."""

    buildkite_token: SecretStr | None = None
    """The agent token. The source needs this or the file."""
    buildkite_token_file: Path | None = None
    """A file with the agent token."""
    buildkite_endpoint: HttpUrl = HttpUrl("https://agent.buildkite.com/v3")
    """The address of Buildkite's agent API."""
    buildkite_stack: str = Field(default="klamm", pattern=r"^[A-Za-z0-9_-]{1,80}$")
    """The stack's key in Buildkite."""
    buildkite_queue: str = "_default"
    """The key of the Buildkite queue to poll."""
    buildkite_tags: Annotated[Labels, NoDecode, BeforeValidator(as_pairs)] = Field(
        default_factory=dict
    )
    """The agents' tags, such as `os=linux`. The source takes only jobs whose agent rules these
    meet."""
    buildkite_job: Path | None = None
    """A file that describes the job which runs an agent."""
    buildkite_max_in_flight: int = Field(default=1000, ge=1)
    """The most jobs that are taken and unfinished. The highest priority goes first."""
    buildkite_poll: Interval = timedelta(seconds=1)
    """How often to look for new jobs."""
    buildkite_check: Interval = timedelta(seconds=5)
    """How often to look at the jobs that have not started."""
    buildkite_reservation: Annotated[
        Duration, Field(ge=timedelta(seconds=1), le=timedelta(hours=1))
    ] = timedelta(minutes=5)
    """How long a job is reserved. The reservation is renewed while the job waits."""
    buildkite_start_timeout: Interval = timedelta(minutes=15)
    """How long a job may wait for its agent."""

    @property
    def endpoint(self) -> str:
        return str(self.buildkite_endpoint).rstrip("/")

    def token(self) -> str:
        try:
            if self.buildkite_token:
                token = self.buildkite_token.get_secret_value().strip()
            elif self.buildkite_token_file:
                token = self.buildkite_token_file.read_text().strip()
            else:
                token = ""
        except (OSError, UnicodeError) as error:
            raise BadInputError(f"KLAMM_BUILDKITE_TOKEN_FILE: {error}") from None
        if not (token and token.isascii() and token.isprintable()):
            raise BadInputError(
                "set KLAMM_BUILDKITE_TOKEN or KLAMM_BUILDKITE_TOKEN_FILE to an agent token"
            )
        return token
