"""Shell completions. If the cluster does not answer at once, none are offered."""

from typing import Any

_TIMEOUT_S = 1


def job_ids(incomplete: str) -> list[str]:
    return [job["id"] for job in _fetch("jobs", search=incomplete)]


def queue_names(incomplete: str) -> list[str]:
    return [queue["name"] for queue in _fetch("queues")]


def node_names(incomplete: str) -> list[str]:
    return [node["name"] for node in _fetch("nodes", search=incomplete, limit=100)]


def service_names(incomplete: str) -> list[str]:
    from klamm.local.names import SERVICES, SOURCES

    return [*SERVICES, *SOURCES]


def _fetch(plural: str, **query: Any) -> list[dict[str, Any]]:
    import httpx

    from klamm.client.discovery import locate
    from klamm.errors import KlammError

    try:
        with httpx.Client(**locate().http_options()) as http:
            return list(http.get(f"/v1/{plural}", params=query, timeout=_TIMEOUT_S).json()[plural])
    except (KlammError, httpx.HTTPError, ValueError, KeyError):
        return []
