"""The Job controller, etcd and the API server. Each pod is marked as succeeded as it appears."""

import json
import secrets
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.json import decode

from benchmarks.timing import PARALLELISM
from tests.support.control_plane import HOST, ControlPlane, control_plane, fetch

__all__ = ["fetch", "running"]

_JOBS = "/apis/batch/v1/namespaces/default/jobs"
_PODS = "/api/v1/namespaces/default/pods"
_QPS = 2000
_CLIENTS = 16
_SUCCEEDED = {"status": {"phase": "Succeeded"}}


class _Metadata(Struct):
    name: str = ""


class _Pod(Struct):
    metadata: _Metadata


class _PodEvent(Struct):
    type: str
    object: _Pod


class Kubernetes:
    def __init__(self, plane: ControlPlane) -> None:
        self._headers = {"Authorization": f"Bearer {plane.token}"}
        self._plane = plane
        self._own = threading.local()

    def rate(self, jobs: int, indexes: int) -> float:
        pod = {"restartPolicy": "Never", "containers": [{"name": "c", "image": "none"}]}
        spec: dict[str, Any] = {"template": {"spec": pod}}
        if indexes > 1:
            spec |= {
                "completionMode": "Indexed",
                "completions": indexes,
                "parallelism": PARALLELISM,
            }
        names = {f"job-{secrets.token_hex(6)}" for _ in range(jobs)}
        began_at = time.perf_counter()
        with ThreadPoolExecutor(_CLIENTS) as pool:
            bodies = [{"metadata": {"name": name}, "spec": spec} for name in names]
            created = pool.map(lambda body: self.call("POST", _JOBS, body), bodies)
            for line in self._watch(_JOBS):
                if b'"type":"Complete"' in line:
                    names.discard(json.loads(line)["object"]["metadata"]["name"])
                    if not names:
                        break
            list(created)
        return jobs * indexes / (time.perf_counter() - began_at)

    def finish_pods(self) -> None:
        """Plays the kubelets, until the API server goes."""
        with ThreadPoolExecutor(_CLIENTS) as pool, suppress(OSError, HTTPException):
            for line in self._watch(_PODS, "status.phase=Pending"):
                if (event := decode(line, type=_PodEvent)).type == "ADDED":
                    path = f"{_PODS}/{event.object.metadata.name}/status"
                    pool.submit(self.call, "PATCH", path, _SUCCEEDED)

    def call(self, method: str, path: str, body: object = None) -> bytes:
        connection = vars(self._own).pop("connection", None) or self._connect()
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        data = None if body is None else json.dumps(body)
        connection.request(method, path, data, self._headers | {"Content-Type": kind})
        response = connection.getresponse()
        answer = response.read()
        self._own.connection = connection
        if response.status >= 300:
            raise OSError(f"{method} {path}: {answer[:300]!r}")
        return answer

    def _watch(self, path: str, fields: str = "") -> Iterator[bytes]:
        """The server ends a watch that falls behind. The next starts with all that exists."""
        while True:
            connection = self._connect()
            query = f"watch=1&resourceVersion=0&fieldSelector={fields}"
            connection.request("GET", f"{path}?{query}", headers=self._headers)
            yield from connection.getresponse()

    def _connect(self) -> HTTPSConnection:
        return HTTPSConnection(HOST, self._plane.port, context=self._plane.tls, timeout=300)


@contextmanager
def running(programs: Path, folder: Path) -> Iterator[Kubernetes]:
    with control_plane(programs, folder) as plane:
        plane.start(
            "kube-controller-manager",
            kubeconfig=plane.kubeconfig(),
            controllers="job-controller",
            leader_elect="false",
            secure_port=0,
            kube_api_qps=_QPS,
            kube_api_burst=_QPS,
            concurrent_job_syncs=_CLIENTS,
        )
        kubernetes = Kubernetes(plane)
        threading.Thread(target=kubernetes.finish_pods, daemon=True).start()
        kubernetes.rate(20, 1)
        yield kubernetes
