"""The web page, as one document that holds no data.

A browser cannot send a token when it loads a script, and no route works without one. So the
style and the scripts are put into the page, and the scripts share one scope, in the order below.
"""

import base64
import hashlib
from importlib.resources import files

from fastapi.responses import HTMLResponse

_SCRIPTS = (
    *("dom", "format", "api", "view", "actions", "controls", "charts"),
    *("cohorts", "queues", "job_filter", "jobs", "logs", "index_map", "attempts"),
    *("timeline", "job", "pipeline", "schedules", "nodes", "usage", "app"),
)


class Page:
    def __init__(self) -> None:
        style = _read("style.css")
        script = "\n".join(_read(f"{name}.js") for name in _SCRIPTS)
        head, middle, tail = _read("index.html").split("/* inserted */")
        self._body = head + style + middle + script + tail
        policy = (
            "default-src 'none'",
            f"script-src {_fingerprint(script)}",
            f"style-src {_fingerprint(style)}",
            "connect-src 'self'",
            "img-src data:",
            "base-uri 'none'",
            "form-action 'none'",
            "frame-ancestors 'none'",
            # The browser then refuses to read any string as markup.
            "require-trusted-types-for 'script'",
        )
        self._headers = {
            "Content-Security-Policy": "; ".join(policy),
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
        }

    def response(self, status: int = 200, headers: dict[str, str] | None = None) -> HTMLResponse:
        return HTMLResponse(self._body, status, self._headers | (headers or {}))


def _read(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _fingerprint(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
