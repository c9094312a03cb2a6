"""Checks each request's token, and limits how often a token may be used."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import structlog
from fastapi import Response
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from klamm.auth.keyring import Token, hash_of, read_keyring
from klamm.errors import KlammError
from klamm.gateway.web import Page

OPEN_PATHS = ("/healthz", "/readyz")

_BURST_S = 5

log = structlog.get_logger()


@dataclass(slots=True)
class _RateLimiter:
    requests: float = math.inf
    at: float = 0

    def take(self, rate: float, now: float) -> float:
        """Returns how long to wait, or 0 if the request may go on."""
        self.requests = min(max(1, rate * _BURST_S), self.requests + (now - self.at) * rate)
        self.at = now
        if self.requests < 1:
            return (1 - self.requests) / rate
        self.requests -= 1
        return 0


class Authenticator:
    def __init__(self, secret: str, keyring_file: Path | None, rate_limit: float) -> None:
        self._own = Token(name="admin", role="admin", sha256=hash_of(secret.encode()))
        self._file = keyring_file
        self._rate_limit = rate_limit
        self._tokens: dict[str, Token] = {}
        self._limiters: dict[str, _RateLimiter] = {}
        self._file_version = self._read_file_version()
        self._load()

    def find(self, secret: bytes) -> Token | None:
        """Looks a token up by its hash, so the time that this takes reveals nothing about any."""
        if (version := self._read_file_version()) != self._file_version:
            self._file_version = version
            try:
                self._load()
            except KlammError as error:
                log.error("the keyring is broken; its last good version holds", cause=str(error))
        return self._tokens.get(hash_of(secret))

    def rate_limit(self, token: Token) -> float:
        return token.rate_limit or self._rate_limit

    def wait_s(self, token: Token) -> float:
        return self._limiters[token.sha256].take(self.rate_limit(token), time.monotonic())

    def _load(self) -> None:
        tokens = read_keyring(self._file) if self._file else []
        tokens.append(self._own)
        self._tokens = {token.sha256: token for token in tokens}
        self._limiters = {key: self._limiters.get(key, _RateLimiter()) for key in self._tokens}

    def _read_file_version(self) -> tuple[int, ...] | None:
        with suppress(OSError):
            if self._file:
                found = self._file.stat()
                return found.st_ino, found.st_ctime_ns, found.st_size
        return None


class RequireToken:
    """This is middleware, so that no route can be added without the check."""

    def __init__(self, app: ASGIApp, authenticator: Authenticator, page: Page) -> None:
        self._app = app
        self._authenticator = authenticator
        self._page = page

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["path"] in OPEN_PATHS else self._check(scope)
        await (refusal or self._app)(scope, receive, send)

    def _check(self, scope: Scope) -> Response | None:
        headers = dict(scope["headers"])
        scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
        token = self._authenticator.find(secret) if secret and scheme.lower() == b"bearer" else None
        if token is None:
            challenge = {"WWW-Authenticate": "Bearer"}
            if scope["path"] == "/" and b"text/html" in headers.get(b"accept", b""):
                # A browser cannot send the header yet. The page holds no data, and asks for it.
                return self._page.response(401, challenge)
            detail = "the token is missing or wrong; send Authorization: Bearer <token>"
            return JSONResponse({"detail": detail}, 401, challenge)
        if wait_s := math.ceil(self._authenticator.wait_s(token)):
            limit = self._authenticator.rate_limit(token)
            detail = (
                f"token {token.name} is over its limit of {limit:g} "
                f"requests a second; nothing was done. Try again in {wait_s} s, or send lists"
            )
            return JSONResponse({"detail": detail}, 429, {"Retry-After": str(wait_s)})
        scope.setdefault("state", {})["token"] = token
        return None
