"""What a pod's status says about its attempt."""

from klamm.executor.drivers.common.causes import out_of_memory, timed_out
from klamm.executor.drivers.common.containers import CANNOT_CREATE, Outcome, to_ms
from klamm.executor.drivers.kubernetes.api import Object

_STARTING = (None, "ContainerCreating", "PodInitializing")
_INVALID_IMAGE = "InvalidImageName"
# A kubelet gives every eviction the reason `Evicted`, so only the message says that the pod broke
# a storage limit of its own. A test looks for these words in a real kubelet's binary.
OVER_ITS_OWN_LIMIT = (
    "exceeds the limit",
    "exceeded its local ephemeral storage",
    "exceeds the total",
)


def started_at_ms(pod: Object) -> int | None:
    state = _state(pod)
    began = (state.get("running") or state.get("terminated") or {}).get("startedAt")
    # A container that could not be started has the time 0.
    return (to_ms(began) or None) if began else None


def has_ended(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def exit_code(pod: Object) -> int | None:
    code: int | None = _state(pod).get("terminated", {}).get("exitCode")
    return code


def termination_message(pod: Object) -> str:
    return str(_state(pod).get("terminated", {}).get("message", ""))


def waiting_error(pod: Object) -> str | None:
    """Says why a pod has not started, unless it is simply still starting."""
    for container in _containers(pod):
        waiting = container.get("state", {}).get("waiting", {})
        if waiting.get("reason") not in _STARTING:
            return _joined(waiting)
    return None


def outcome(
    pod: Object, timeout_s: float | None, memory_limit_bytes: int | None = None
) -> Outcome | None:
    """Returns the outcome of a pod that Klamm has not deleted, or None if it has none yet."""
    status, code = pod.get("status", {}), exit_code(pod)
    if (cause := waiting_error(pod)) and cause.startswith(_INVALID_IMAGE):
        return Outcome("failed", CANNOT_CREATE, f"its pod cannot start: {cause}")
    if not has_ended(pod):
        return None
    if status.get("reason") == "DeadlineExceeded":
        return Outcome("failed", code, timed_out(timeout_s or 0), cause="timeout")
    # Such a pod would be evicted again wherever it ran.
    if any(words in status.get("message", "") for words in OVER_ITS_OWN_LIMIT):
        return Outcome("failed", code, f"its pod was evicted: {status['message']}")
    # Whatever its exit code: it may have exited with 0 because it was told to stop.
    if cause := disruption(pod):
        return Outcome("lost", code, cause)
    for container in _containers(pod):
        ended = container.get("state", {}).get("terminated", {})
        if status["phase"] == "Failed" and ended.get("exitCode"):
            return _failure(ended, container["name"], pod, memory_limit_bytes)
    if status["phase"] == "Succeeded":
        return Outcome("succeeded", 0)
    return Outcome("lost", code, "its pod failed, and Kubernetes gives no cause")


def disruption(pod: Object) -> str | None:
    status = pod.get("status", {})
    if status.get("reason"):
        return f"its node gave its pod up: {_joined(status)}"
    for condition in status.get("conditions", ()):
        if (condition["type"], condition["status"]) == ("DisruptionTarget", "True"):
            return f"its pod was evicted: {_joined(condition)}"
    return "its pod was deleted" if "deletionTimestamp" in pod["metadata"] else None


def _failure(ended: Object, container: str, pod: Object, memory_limit_bytes: int | None) -> Outcome:
    code, reason = ended["exitCode"], ended.get("reason")
    if reason == "ContainerStatusUnknown":
        return Outcome("lost", None, "its node lost its container")
    is_main = container == pod["spec"]["containers"][0]["name"]
    # An init container has limits of its own, so more memory for the job would not help it.
    if reason == "OOMKilled" and not is_main:
        return Outcome("failed", code, f"its init container {container} ran out of memory")
    if reason == "OOMKilled":
        message = out_of_memory(memory_limit_bytes, None)
        return Outcome("failed", code, message, cause="out_of_memory")
    # Any other message is the job's own text, which may hold a secret.
    if reason in ("StartError", "ContainerCannotRun"):
        return Outcome("failed", code, f"its container cannot start: {_joined(ended)}")
    return Outcome("failed", code, "" if is_main else f"its init container {container} failed")


def _containers(pod: Object) -> list[Object]:
    """The job's own container comes first, since sidecars are killed when it ends."""
    status = pod.get("status", {})
    name = pod["spec"]["containers"][0]["name"]
    found = [*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ())]
    main = [container for container in found if container["name"] == name]
    others = [container for container in found if container["name"] != name]
    return main + others


def _state(pod: Object) -> Object:
    name = pod["spec"]["containers"][0]["name"]
    return next((c.get("state", {}) for c in _containers(pod) if c["name"] == name), {})


def _joined(part: Object) -> str:
    return ": ".join(filter(None, (part.get("reason"), part.get("message"))))
