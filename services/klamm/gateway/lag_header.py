"""Tells each caller which services are late, since an answer may then be out of date."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from klamm_schemas.headers import LAG


class ReportLag:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_lag(message: Message) -> None:
            if message["type"] == "http.response.start" and (late := _late_services(scope)):
                value = ", ".join(f"{service}={int(seconds)}" for service, seconds in late.items())
                message["headers"] = [*message["headers"], (LAG.encode(), value.encode())]
            await send(message)

        await self._app(scope, receive, send_with_lag)


def _late_services(scope: Scope) -> dict[str, float]:
    backend = scope["app"].state.backend
    # The probes are open to callers without a token.
    if backend is None or not scope["path"].startswith("/v1/"):
        return {}
    late: dict[str, float] = backend.monitor.late_services()
    if scope["path"] != "/v1/usage":
        late.pop("accounting", None)
    return late
