"""The Job controller, etcd and the API server. Each pod is marked as succeeded as it appears."""

import json
import secrets
import ssl
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Any

import trustme
from msgspec import Struct
from msgspec.json import decode

from benchmarks.timing import PARALLELISM, wait_for
from klamm.local.cluster.toolchain import Progress, from_conda

VERSION = "1.34.3"

_HOST, _PORT = "127.0.0.1", 6443
_ETCD = f"http://{_HOST}:2379"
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


def fetch(progress: Progress) -> Path:
    specs = [f"kubernetes-server =={VERSION}", "etcd"]
    return from_conda("kubernetes", specs, "bin", "try again", progress)


class Kubernetes:
    def __init__(self, token: str, tls: ssl.SSLContext) -> None:
        self._headers = {"Authorization": f"Bearer {token}"}
        self._tls = tls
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
        return HTTPSConnection(_HOST, _PORT, context=self._tls, timeout=300)


@contextmanager
def running(programs: Path, folder: Path) -> Iterator[Kubernetes]:
    token, tls = secrets.token_hex(16), ssl.create_default_context()
    _write_credentials(folder, token)
    tls.load_verify_locations(folder / "ca.pem")
    kubernetes = Kubernetes(token, tls)
    with ExitStack() as stack:

        def start(name: str, **flags: object) -> None:
            options = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
            log = stack.enter_context((folder / f"{name}.log").open("wb"))
            process = subprocess.Popen(
                [programs / name, *options], cwd=folder, env={}, stdout=log, stderr=log
            )
            stack.callback(process.wait)
            stack.callback(process.kill)

        start("etcd", listen_client_urls=_ETCD, advertise_client_urls=_ETCD)
        start(
            "kube-apiserver",
            etcd_servers=_ETCD,
            bind_address=_HOST,
            advertise_address=_HOST,
            secure_port=_PORT,
            endpoint_reconciler_type="none",
            service_cluster_ip_range="10.0.0.0/24",
            tls_cert_file="server.pem",
            tls_private_key_file="server.pem",
            token_auth_file="tokens.csv",
            service_account_issuer="bench",
            service_account_key_file="server.pem",
            service_account_signing_key_file="server.pem",
            disable_admission_plugins="ServiceAccount",
        )
        wait_for(lambda: kubernetes.call("GET", "/api/v1/namespaces/default"), "Kubernetes", 90)
        start(
            "kube-controller-manager",
            kubeconfig="kubeconfig",
            controllers="job-controller",
            leader_elect="false",
            secure_port=0,
            kube_api_qps=_QPS,
            kube_api_burst=_QPS,
            concurrent_job_syncs=_CLIENTS,
        )
        threading.Thread(target=kubernetes.finish_pods, daemon=True).start()
        kubernetes.rate(20, 1)
        yield kubernetes


def _write_credentials(folder: Path, token: str) -> None:
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert(_HOST).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "tokens.csv").write_text(f"{token},bench,bench,system:masters\n")
    cluster = {"server": f"https://{_HOST}:{_PORT}", "certificate-authority": "ca.pem"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "bench", "cluster": cluster}],
        "users": [{"name": "bench", "user": {"token": token}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
        "current-context": "bench",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
