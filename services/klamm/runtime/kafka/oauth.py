"""Gets the tokens for SASL OAUTHBEARER. aiokafka asks for one whenever it opens a connection."""

import asyncio
import re
import ssl
import threading
import time
from pathlib import Path
from urllib.parse import quote_plus

import httpx
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import SaslAuthenticationFailed
from msgspec import DecodeError, Struct, json

from klamm.errors import BadInputError
from klamm.service.settings import ServiceSettings

_TIMEOUT_S = 5
_RENEW_AFTER = 0.5
"""Of a token's lifetime. A broker may close a connection when its token expires."""
_RETRY_AFTER_S = 2
_TOKEN = re.compile(r"[!-~]+")
_EXTENSION_NAME = re.compile(r"[A-Za-z]+")
_EXTENSION_VALUE = re.compile(r"[ -~]+")


class TokenError(SaslAuthenticationFailed):  # type: ignore[misc]
    """A Kafka error, so that a service tries again as it does when the broker is down."""

    def __str__(self) -> str:
        return f"no OAuth token: {self.args[0]}"


class _Grant(Struct):
    access_token: str
    expires_in: float = 60


class _Refusal(Struct):
    error: str


class _Provider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, extensions: dict[str, str]) -> None:
        self._extensions = extensions

    def extensions(self) -> dict[str, str]:
        return self._extensions


class TokenFile(_Provider):
    def __init__(self, path: Path, extensions: dict[str, str]) -> None:
        super().__init__(extensions)
        self._path = path

    async def token(self) -> str:
        try:
            token = self._path.read_text(errors="replace").strip()
        except OSError as error:
            raise TokenError(f"cannot read {self._path}: {error.strerror}") from None
        if not _TOKEN.fullmatch(token):
            raise TokenError(f"{self._path} must hold the token alone")
        return token


class TokenEndpoint(_Provider):
    """Uses the client credentials grant (RFC 6749, 4.4), and shares a token among connections."""

    def __init__(self, url: str, client: tuple[str, str], settings: ServiceSettings) -> None:
        super().__init__(settings.kafka_oauth_extensions)
        self._url = url
        self._client = client
        self._form = {"grant_type": "client_credentials"}
        if settings.kafka_oauth_scope:
            self._form["scope"] = settings.kafka_oauth_scope
        self._tls = ssl.create_default_context()
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.kafka_ca_file and settings.kafka_protocol == "SASL_SSL":
            self._tls.load_verify_locations(settings.kafka_ca_file)
        # Not asyncio's, since Faust connects from a thread with a loop of its own.
        self._lock = threading.Lock()
        self._token = self._failure = ""
        self._renew_at = self._expires_at = -float("inf")

    async def token(self) -> str:
        return await asyncio.to_thread(self._current)

    def _current(self) -> str:
        with self._lock:
            if time.monotonic() >= self._renew_at:
                self._renew()
            # The old token goes on serving through an outage of the endpoint.
            if self._failure and time.monotonic() >= self._expires_at:
                raise TokenError(self._failure)
            return self._token

    def _renew(self) -> None:
        asked_at = time.monotonic()
        try:
            grant = self._ask()
        except TokenError as error:
            self._failure, self._renew_at = error.args[0], time.monotonic() + _RETRY_AFTER_S
            return
        self._token, self._failure = grant.access_token, ""
        self._renew_at = asked_at + _RENEW_AFTER * grant.expires_in
        self._expires_at = asked_at + grant.expires_in

    def _ask(self) -> _Grant:
        client_id, secret = map(quote_plus, self._client)
        try:
            answer = httpx.post(
                self._url,
                data=self._form,
                auth=(client_id, secret),
                verify=self._tls,
                timeout=_TIMEOUT_S,
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise TokenError(f"cannot reach KLAMM_KAFKA_OAUTH_TOKEN_URL: {error}") from None
        what = f"KLAMM_KAFKA_OAUTH_TOKEN_URL answered {answer.status_code}"
        try:
            if not answer.is_success:
                raise TokenError(f"{what}, {json.decode(answer.content, type=_Refusal).error!r}")
            # Not strictly, since some endpoints write the lifetime as text.
            grant = json.decode(answer.content, type=_Grant, strict=False)
        except (DecodeError, UnicodeError):
            raise TokenError(f"{what}, with no token") from None
        if not _TOKEN.fullmatch(grant.access_token):
            raise TokenError(f"{what}, with no token")
        return grant


def token_provider(settings: ServiceSettings) -> TokenFile | TokenEndpoint:
    url, path = settings.kafka_oauth_token_url, settings.kafka_oauth_token_file
    for name, value in settings.kafka_oauth_extensions.items():
        is_valid = _EXTENSION_NAME.fullmatch(name) and _EXTENSION_VALUE.fullmatch(value)
        if not is_valid or name == "auth":
            raise BadInputError(f"KLAMM_KAFKA_OAUTH_EXTENSIONS: {name!r} is not a SASL extension")
    if path and not url:
        return TokenFile(path, settings.kafka_oauth_extensions)
    if path or not url:
        raise BadInputError(
            "OAUTHBEARER needs either KLAMM_KAFKA_OAUTH_TOKEN_URL or KLAMM_KAFKA_OAUTH_TOKEN_FILE"
        )
    if not settings.kafka_username or not settings.kafka_password:
        raise BadInputError(
            "KLAMM_KAFKA_OAUTH_TOKEN_URL needs the client's id in KLAMM_KAFKA_USERNAME, "
            "and its secret in KLAMM_KAFKA_PASSWORD"
        )
    client = settings.kafka_username, settings.kafka_password.get_secret_value()
    return TokenEndpoint(url, client, settings)
