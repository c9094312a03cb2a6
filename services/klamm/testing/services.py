"""How the services of a test cluster are set up, and when they are ready."""

import secrets
from collections.abc import Callable
from contextlib import suppress

from klamm.client.blocking import Client
from klamm.errors import UnavailableError
from klamm.testing.waiting import wait_until

SETTINGS = {
    # With one partition all commands are in one order, so a marker shows when earlier ones are in.
    "KLAMM_PARTITIONS": "1",
    "KLAMM_DRIVERS": "process",
    "KLAMM_ENFORCE_LIMITS": "false",
    "KLAMM_NODE_NAME": "test",
    "KLAMM_NODE_ADDRESS": "127.0.0.1",
    "KLAMM_NODE_RESOURCES": "cpu=64,memory=256Gi,gpu=8",
}


def new_token() -> str:
    return secrets.token_urlsafe(24)


def wait_until_ready(client: Client, check_alive: Callable[[], None], *, with_node: bool) -> None:
    """Until the gateway answers from the view. A service that is later only delays a job."""

    def is_ready() -> bool:
        check_alive()
        with suppress(UnavailableError):
            return bool(client.nodes()) or not with_node
        return False

    wait_until(is_ready, "Klamm's services")
