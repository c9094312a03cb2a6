"""The kubelets' part: nodes, the status of pods and their logs, each when a test says so."""

import ssl
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.control_plane import HOST
from tests.support.waiting import wait_until

PODS = "/api/v1/namespaces/klamm-jobs/pods"
NODES = "/api/v1/nodes"


def name_of(pod):
    return pod["metadata"]["name"]


def variables_of(pod):
    return {entry["name"]: entry.get("value") for entry in pod["spec"]["containers"][0]["env"]}


class Kubelet:
    def __init__(self, plane, port, logs):
        self._call, self._port, self._logs = plane.call, port, logs

    def add_node(self, name, cpu, labels=None, pods=110, **spec):
        amounts = {"cpu": str(cpu), "memory": "8Gi", "pods": str(pods)}
        status = {
            "capacity": amounts,
            "allocatable": amounts,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": HOST}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._port}},
        }
        metadata = {"name": name, "labels": labels or {}}
        self._call("POST", NODES, {"metadata": metadata, "spec": spec, "status": status})

    def pods_of(self, job_id):
        pods = self._call("GET", PODS)["items"]
        return [pod for pod in pods if variables_of(pod)["KLAMM_JOB_ID"] == job_id]

    def pod_of(self, job_id, attempt=1):
        def made():
            pods = self.pods_of(job_id)
            return [pod for pod in pods if variables_of(pod)["KLAMM_ATTEMPT"] == str(attempt)]

        (pod,) = wait_until(made, f"the pod of attempt {attempt} of {job_id}")
        return pod

    def wait(self, pod, reason, message):
        self._set(pod, "Pending", {"waiting": {"reason": reason, "message": message}})

    def run(self, pod, output=""):
        self._logs[name_of(pod)] = output
        self._set(pod, "Running", {"running": {"startedAt": _now()}})

    def exit(self, pod, code, output="", result="", **status):
        self._logs[name_of(pod)] = self._logs.get(name_of(pod), "") + output
        ended = {"exitCode": code, "startedAt": _now(), "finishedAt": _now(), "message": result}
        self._set(pod, "Failed" if code else "Succeeded", {"terminated": ended}, **status)

    def remove(self, pod):
        self._call("DELETE", f"{PODS}/{name_of(pod)}", gracePeriodSeconds=0)

    def await_deletion(self, pod):
        """Then it takes the pod away."""
        path = f"{PODS}/{name_of(pod)}"
        wait_until(lambda: "deletionTimestamp" in self._call("GET", path)["metadata"], "a deletion")
        self.remove(pod)

    def _set(self, pod, phase, state, **status):
        own = {"name": pod["spec"]["containers"][0]["name"], "state": state}
        status |= {"phase": phase, "containerStatuses": [own]}
        self._call("PATCH", f"{PODS}/{name_of(pod)}/status", {"status": status})


@contextmanager
def kubelets(plane):
    logs = {}

    class Logs(BaseHTTPRequestHandler):
        def do_GET(self):
            _, _, _, pod, _ = self.path.split("/")
            self.send_response(200)
            self.end_headers()
            self.wfile.write(logs.get(pod, "").encode())

        def log_message(self, *_):
            pass

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(plane.folder / "server.pem")
    with ThreadingHTTPServer((HOST, 0), Logs) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield Kubelet(plane, server.server_port, logs)
        server.shutdown()


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
