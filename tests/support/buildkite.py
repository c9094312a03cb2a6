"""A local server with the documented rules of Buildkite's Stacks API, and what an agent needs."""

import gzip
import json
import threading
import time
import uuid
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "an-agent-token-for-the-tests"
QUEUE = "linux"

_PAGE = 3
_MOST = 1000


@dataclass
class Build:
    rules: list
    priority: int = 0
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    outcome: str | None = None
    reserved_until: float = 0
    reservations: int = 0
    acquisitions: int = 0
    reports: list = field(default_factory=list)
    command: str = "true"
    log: str = ""

    @property
    def state(self):
        return self.outcome or ("reserved" if time.time() < self.reserved_until else "scheduled")


class Buildkite:
    url: str

    def __init__(self):
        self.jobs, self.stacks, self.calls = {}, set(), Counter()
        self.is_paused = False
        self.forgets_reservations = False
        self.refusals = {}
        """By route, statuses to answer with first."""
        self.too_soon = []
        """The routes that were called again before Retry-After had passed."""
        self._not_before = {}

    def add(self, *rules, **fields):
        job = Build([f"queue={QUEUE}", *rules], **fields)
        self.jobs = self.jobs | {job.id: job}
        return job

    def answer(self, method, url, token, body):
        path, query = url.path.strip("/").split("/")[1:], dict(parse_qsl(url.query))
        route = path[-1]
        self.calls[route] += 1
        if token != f"Token {TOKEN}":
            return 401, {"message": "Invalid access token"}
        if time.monotonic() < self._not_before.get(route, 0):
            self.too_soon.append(route)
        if self.refusals.get(route):
            self._not_before[route] = time.monotonic() + 1
            return self.refusals[route].pop(), {"message": "Try again"}
        if len(body.get("job_uuids", ())) > _MOST or int(query.get("limit", 0)) > _MOST:
            return 422, {"message": "Too many"}
        match method, path:
            case "PUT", ["jobs", job_id, "acquire"]:
                return self._acquire(self.jobs[job_id])
            case _, ["jobs", job_id, *rest]:
                return self._of_agent(self.jobs[job_id], rest, body)
            case "POST", ["register"]:
                every = dict.fromkeys(("ping", "job_status", "heartbeat"), 1)
                intervals = {f"{name}_interval": seconds for name, seconds in every.items()}
                return 200, {"id": "a", "name": "a", "access_token": TOKEN, **intervals}
            case "POST", ["connect" | "disconnect" | "heartbeat"]:
                return 200, {}
            case "POST", ["stacks", "register"] if body["queue_key"] == "_default":
                self.stacks.add(body["key"])
                return 201, {"key": body["key"], "cluster_queue_key": QUEUE}
            case _, ["stacks", key, *rest] if key in self.stacks:
                return self._of_stack(method, rest, query, body)
        return 404, {"message": "Not found"}

    def _of_stack(self, method, path, query, body):
        match method, path:
            case "GET", ["scheduled-jobs"] if query["queue_key"] == QUEUE:
                return 200, self._page(int(query.get("after", -1)))
            case "PUT", ["scheduled-jobs", "batch-reserve"]:
                ids = body["job_uuids"]
                reserved = [job_id for job_id in ids if not self.jobs[job_id].outcome]
                for job in map(self.jobs.get, reserved):
                    job.reservations += 1
                    if not self.forgets_reservations:
                        job.reserved_until = time.time() + body["reservation_expiry_seconds"]
                return 200, {"reserved": reserved, "not_reserved": list(set(ids) - set(reserved))}
            case "POST", ["jobs", "get-states"]:
                return 200, {"states": {i: self.jobs[i].state for i in body["job_uuids"]}}
            case "POST", ["jobs", job_id, "finish"] if len(body["detail"].encode()) <= 4096:
                self.jobs[job_id].reports.append(body)
                self.jobs[job_id].outcome = "finished"
                return 200, {}
        return 404, {"message": "Not found"}

    def _of_agent(self, job, path, body):
        if path == ["chunks"]:
            job.log += body["text"]
        elif path == ["finish"]:
            job.outcome = "finished"
            job.reports.append(body)
        return 200, {"state": job.state}

    def _page(self, after):
        numbered = enumerate(self.jobs.values())
        waiting = [(n, job) for n, job in numbered if n > after and job.state == "scheduled"]
        page = waiting[:_PAGE]
        origin = {"pipeline": {"slug": "app"}, "build": {"number": 7, "branch": None}, "step": None}
        return {
            "jobs": [
                {"id": job.id, "priority": job.priority, "agent_query_rules": job.rules, **origin}
                for _, job in page
            ],
            "page_info": {
                "has_next_page": len(waiting) > _PAGE,
                "end_cursor": str(page[-1][0]) if page else None,
            },
            "cluster_queue": {"id": QUEUE, "dispatch_paused": self.is_paused},
        }

    def _acquire(self, job):
        job.acquisitions += 1
        if job.outcome:
            return 422, {"message": "Cannot acquire it"}
        job.outcome = "running"
        env = {"JOB_ID": job.id, "COMMAND": job.command, "SKIP_CHECKOUT": "true", "REPO": "none"}
        env |= {"COMMIT": "HEAD", "BRANCH": "main", "PIPELINE_PROVIDER": "custom"}
        env |= {"AGENT_NAME": "a", "ORGANIZATION_SLUG": "lab", "PIPELINE_SLUG": "app"}
        variables = {f"BUILDKITE_{name}": value for name, value in env.items()}
        return 200, {"id": job.id, "env": variables, "chunks_max_size_bytes": 100_000}


@contextmanager
def local_buildkite():
    buildkite, lock = Buildkite(), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not self.path.startswith("/v3/"):
                # The agent tries a streaming API first.
                self.send_error(404)
                return
            is_log = self.headers.get("Content-Encoding") == "gzip"
            body = {"text": gzip.decompress(data).decode()} if is_log else json.loads(data or "{}")
            with lock:
                status, answer = buildkite.answer(
                    self.command, urlsplit(self.path), self.headers["Authorization"], body
                )
            self.send_response(status)
            if status in (429, 503):
                self.send_header("Retry-After", "1")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_POST = do_PUT = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        buildkite.url = f"http://127.0.0.1:{server.server_port}/v3"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield buildkite
        server.shutdown()
