"""A real etcd and API server on loopback, from conda-forge. There is no kubelet."""

import json
import secrets
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import httpx
import trustme

from klamm.local.cluster.toolchain import from_conda
from tests.support.ports import new_ports
from tests.support.waiting import wait_until

VERSION = "1.34.3"
HOST = "127.0.0.1"


def fetch(progress):
    specs = [f"kubernetes-server =={VERSION}", "etcd"]
    return from_conda("kubernetes", specs, "bin", "try again", progress)


class ControlPlane:
    def __init__(self, programs, folder, stack):
        self.folder, self.token = folder, secrets.token_hex(16)
        self.port, self._etcd_port, self._peer_port = new_ports(3)
        self.url = f"https://{HOST}:{self.port}"
        self._programs, self._stack = programs, stack
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        certificate = authority.issue_cert(HOST)
        certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        (folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.tls = ssl.create_default_context(cafile=folder / "ca.pem")
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = stack.enter_context(
            httpx.Client(
                base_url=self.url, headers=headers, verify=self.tls, trust_env=False, timeout=60
            )
        )

    def start(self, name, **flags):
        options = [f"--{flag.replace('_', '-')}={value}" for flag, value in flags.items()]
        with (self.folder / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                [self._programs / name, *options], cwd=self.folder, env={}, stdout=log, stderr=log
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def start_etcd(self):
        clients, peers = (f"http://{HOST}:{port}" for port in (self._etcd_port, self._peer_port))
        self.start(
            "etcd",
            listen_client_urls=clients,
            advertise_client_urls=clients,
            listen_peer_urls=peers,
            initial_advertise_peer_urls=peers,
            initial_cluster=f"default={peers}",
        )

    def start_api_server(self):
        self.api_server = self.start(
            "kube-apiserver",
            etcd_servers=f"http://{HOST}:{self._etcd_port}",
            bind_address=HOST,
            advertise_address=HOST,
            secure_port=self.port,
            endpoint_reconciler_type="none",
            service_cluster_ip_range="10.0.0.0/24",
            tls_cert_file="server.pem",
            tls_private_key_file="server.pem",
            token_auth_file="tokens.csv",
            authorization_mode="RBAC",
            allow_privileged="true",
            service_account_issuer="tests",
            service_account_key_file="server.pem",
            service_account_signing_key_file="server.pem",
            # No controller makes the default account of a namespace.
            disable_admission_plugins="ServiceAccount",
            kubelet_preferred_address_types="InternalIP",
            shutdown_watch_termination_grace_period="2s",
        )

        def is_ready():
            assert self.api_server.poll() is None, (self.folder / "kube-apiserver.log").read_text()
            with suppress(httpx.TransportError):
                paths = ("/readyz", "/api/v1/namespaces/default")
                return all(self.http.get(path).is_success for path in paths)

        wait_until(is_ready, "the API server")

    def call(self, method, path, body=None, **query):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Content-Type": kind}
        answer = self.http.request(method, path, json=body, params=query, headers=headers)
        assert answer.is_success, answer.text
        return answer.json()

    def kubeconfig(self, name="admin", token=None):
        cluster = {"server": self.url, "certificate-authority": str(self.folder / "ca.pem")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "own", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token or self.token}}],
            "contexts": [{"name": "own", "context": {"cluster": "own", "user": name}}],
            "current-context": "own",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path


@contextmanager
def control_plane(programs, folder):
    with ExitStack() as stack:
        plane = ControlPlane(programs, folder, stack)
        plane.start_etcd()
        plane.start_api_server()
        yield plane
