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
    buildkite_token: SecretStr | None = None
    buildkite_token_file: Path | None = None
    buildkite_endpoint: HttpUrl = HttpUrl("https://agent.buildkite.com/v3")
    buildkite_stack: str = Field(default="klamm", pattern=r"^[A-Za-z0-9_-]{1,80}$")
    buildkite_queue: str = "_default"
    buildkite_tags: Annotated[Labels, NoDecode, BeforeValidator(as_pairs)] = Field(
        default_factory=dict
    )
    buildkite_job: Path | None = None
    buildkite_max_in_flight: int = Field(default=1000, ge=1)
    buildkite_poll: Interval = timedelta(seconds=1)
    buildkite_check: Interval = timedelta(seconds=5)
    buildkite_reservation: Annotated[
        Duration, Field(ge=timedelta(seconds=1), le=timedelta(hours=1))
    ] = timedelta(minutes=5)
    buildkite_start_timeout: Interval = timedelta(minutes=15)

    @property
    def endpoint(self) -> str:
        return str(self.buildkite_endpoint).rstrip("/")

    def token(self) -> str:
        try:
            if self.buildkite_token:
                token = self.buildkite_token.get_secret_value().strip()
            else:
                token = (
                    self.buildkite_token_file.read_text().strip()
                    if self.buildkite_token_file
                    else ""
                )
        except (OSError, UnicodeError) as error:
            raise BadInputError(f"KLAMM_BUILDKITE_TOKEN_FILE: {error}") from None
        if not (token and token.isascii() and token.isprintable()):
            raise BadInputError(
                "set KLAMM_BUILDKITE_TOKEN or KLAMM_BUILDKITE_TOKEN_FILE to an agent token"
            )
        return token
