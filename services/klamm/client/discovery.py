"""Finds the gateway and the token: as given, in the environment, or in a local cluster's folder."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from klamm.client.login import login_name
from klamm.client.steps import ANSWER_TIMEOUT_S, CONNECT_TIMEOUT_S
from klamm.errors import BadInputError, KlammError
from klamm.identity import identity, works_elsewhere
from klamm_schemas.headers import USER

NAMED_TOKEN_PREFIX = "klamm_"
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Location(NamedTuple):
    url: str
    token: str

    def http_options(self) -> dict[str, Any]:
        import httpx

        try:
            url = httpx.URL(self.url)
        except (httpx.InvalidURL, UnicodeError) as error:
            raise _bad_address(self.url, error) from None
        if url.scheme not in ("http", "https") or not url.host:
            raise _bad_address(self.url, "write http://host:port")
        headers = {"Authorization": f"Bearer {self.token}"}
        if user := login_name():
            headers[USER] = quote(user)
        return {
            "base_url": url,
            # Each stream holds a connection, and must not keep other calls waiting for one.
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=20),
            "headers": headers,
            "timeout": httpx.Timeout(ANSWER_TIMEOUT_S, connect=CONNECT_TIMEOUT_S),
            # A proxy cannot reach this machine's loopback, and must not see the token.
            "trust_env": url.host not in LOOPBACK,
            # Loading the certificates takes longer than a request.
            "verify": url.scheme == "https",
        }


def locate(url: str | None = None, token: str | None = None) -> Location:
    file = os.environ.get("KLAMM_TOKEN_FILE")
    inherited = os.environ.get("KLAMM_TOKEN", "").strip()
    if url := url or os.environ.get("KLAMM_GATEWAY"):
        token = token or inherited
        if not token and file:
            token = _read_token(Path(file))
        if not token:
            raise BadInputError(
                "a gateway is named but no token; set KLAMM_TOKEN or KLAMM_TOKEN_FILE"
            )
        return _checked(url if "://" in url else f"http://{url}", token)
    # Any other token in the environment is that of another cluster.
    if not token and inherited.startswith(NAMED_TOKEN_PREFIX):
        token = inherited
    folder = local_folder()
    return _checked(_local_gateway(folder), token or _read_token(folder / "token"))


def local_folder(path: Path | None = None) -> Path:
    from platformdirs import user_state_path

    default = os.environ.get("KLAMM_DIR") or user_state_path("klamm") / "cluster"
    return Path(path or default).expanduser().absolute()


def no_cluster(folder: Path) -> KlammError:
    return KlammError(
        f"no cluster is running in {folder}; start one with `klamm up`, or choose "
        "another with KLAMM_DIR, or with KLAMM_GATEWAY and KLAMM_TOKEN"
    )


def _local_gateway(folder: Path) -> str:
    try:
        file = folder / "cluster.json"
        state = json.loads(file.read_bytes())
        started = [process for process in state["processes"] if process["identity"]]
        alive = [p["pid"] for p in started if identity(p["pid"]) == p["identity"]]
        # In a copy of a running cluster's folder, nothing runs.
        if alive and not any(works_elsewhere(pid, file) for pid in alive):
            return f"http://127.0.0.1:{state['ports']['gateway-0']}"
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise KlammError(f"cannot read {folder / 'cluster.json'}: {error}") from None
    raise no_cluster(folder)


def _read_token(path: Path) -> str:
    try:
        return path.read_text().strip()
    except (OSError, UnicodeError) as error:
        raise KlammError(f"cannot read the token: {error}") from None


def _bad_address(url: str, cause: object) -> BadInputError:
    return BadInputError(f"the gateway's address {url!r} is not valid: {cause}")


def _checked(url: str, token: str) -> Location:
    if not (token.isascii() and token.isprintable()):
        raise BadInputError("the token is not valid: it holds a line break, or is not ASCII")
    return Location(url, token)
