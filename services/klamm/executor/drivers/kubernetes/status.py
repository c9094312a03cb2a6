"""What a pod's status says about its attempt."""

import math

from klamm.executor.drivers.common.causes import out_of_memory, timed_out
from klamm.executor.drivers.common.containers import Outcome, to_ms
from klamm.executor.drivers.kubernetes.api import Object

_STARTING = (None, "ContainerCreating", "PodInitializing")
_UNKNOWN = "ContainerStatusUnknown"
_AS_A_SHELL_WOULD_EXIT = {
    "executable file not found": 127,
    "no such file or directory": 127,
    "permission denied": 126,
    "is a directory": 126,
}
"""A runtime gives 128 for any program that it cannot start."""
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


def finished_at_ms(pod: Object) -> int | None:
    ended = _state(pod).get("terminated", {}).get("finishedAt")
    return to_ms(ended) if ended else None


def is_starting(pod: Object) -> bool:
    """Whether any of its containers has yet to start, but for init containers and sidecars."""
    return not all(state.keys() & {"running", "terminated"} for state in _states(pod))


def has_ended(pod: Object) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def exit_code(pod: Object) -> int | None:
    code: int | None = _state(pod).get("terminated", {}).get("exitCode")
    return code


def termination_message(pod: Object) -> str:
    return str(_state(pod).get("terminated", {}).get("message", ""))


def waiting_error(pod: Object) -> Object | None:
    """Says why a container has not started, unless it is simply still starting."""
    waits = (container.get("state", {}).get("waiting", {}) for container in _containers(pod))
    return next((waiting for waiting in waits if waiting.get("reason") not in _STARTING), None)


def unschedulable(pod: Object) -> Object | None:
    return _condition(pod, "PodScheduled", "False")


def address(pod: Object) -> str | None:
    found: str | None = pod.get("status", {}).get("podIP")
    return found


def deadline_after(pod: Object, timeout_s: float) -> int:
    """The `activeDeadlineSeconds` that give a running container its whole timeout.

    The kubelet counts from when it took the pod, and gives both times in whole seconds.
    """
    return ((started_at_ms(pod) or 0) - _taken_at_ms(pod)) // 1000 + 1 + math.ceil(timeout_s)


def outcome(
    pod: Object, timeout_s: float | None, memory_limit_bytes: int | None = None
) -> Outcome | None:
    """Returns the outcome of a pod that Klamm has not deleted, or None if it has none yet."""
    status, code = pod.get("status", {}), exit_code(pod)
    if not has_ended(pod):
        return None
    if status.get("reason") == "DeadlineExceeded":
        if code is None or _state(pod)["terminated"].get("reason") == _UNKNOWN:
            return Outcome("lost", None, "its pod was pending for too long")
        if not _has_ended_in_time(pod):
            return Outcome("failed", code, timed_out(timeout_s or 0), cause="timeout")
    # Such a pod would be evicted again wherever it ran.
    elif any(words in status.get("message", "") for words in OVER_ITS_OWN_LIMIT):
        return Outcome("failed", code, f"its pod was evicted: {status['message']}")
    # Whatever its exit code: it may have exited with 0 because it was told to stop.
    elif cause := disruption(pod):
        return Outcome("lost", code, cause)
    if status["phase"] == "Succeeded" or all(end.get("exitCode") == 0 for end in _ends(pod)):
        return Outcome("succeeded", 0)
    for container in _containers(pod):
        ended = container.get("state", {}).get("terminated", {})
        if ended.get("exitCode"):
            return _failure(ended, container["name"], pod, memory_limit_bytes)
    return Outcome("lost", code, "its pod failed, and Kubernetes gives no cause")


def _has_ended_in_time(pod: Object) -> bool:
    """A kubelet that was down at the deadline fails the pod, whatever its containers have done."""
    times = [end.get("finishedAt") for end in _ends(pod)]
    if not all(times):
        return False
    deadline_ms = _taken_at_ms(pod) + 1000 * pod["spec"].get("activeDeadlineSeconds", 0)
    return all(to_ms(str(time)) < deadline_ms for time in times)


def _taken_at_ms(pod: Object) -> int:
    return to_ms(pod["status"].get("startTime") or pod["metadata"]["creationTimestamp"])


def _states(pod: Object) -> list[Object]:
    """Of all its containers but init containers and sidecars."""
    states = {each["name"]: each.get("state", {}) for each in _containers(pod)}
    return [states.get(each["name"], {}) for each in pod["spec"]["containers"]]


def _ends(pod: Object) -> list[Object]:
    """Of the same. One that has not ended is empty."""
    return [state.get("terminated", {}) for state in _states(pod)]


def _condition(pod: Object, kind: str, value: str) -> Object | None:
    conditions = pod.get("status", {}).get("conditions", ())
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, value)), None)


def disruption(pod: Object) -> str | None:
    status = pod.get("status", {})
    if status.get("reason"):
        return f"its node gave its pod up: {joined(status)}"
    if condition := _condition(pod, "DisruptionTarget", "True"):
        return f"its pod was evicted: {joined(condition)}"
    return "its pod was deleted" if "deletionTimestamp" in pod["metadata"] else None


def _failure(ended: Object, container: str, pod: Object, memory_limit_bytes: int | None) -> Outcome:
    code, reason = ended["exitCode"], ended.get("reason")
    if reason == _UNKNOWN:
        return Outcome("lost", None, "its node lost its container")
    is_main = container == pod["spec"]["containers"][0]["name"]
    # Any other container has limits of its own, so more memory for the job would not help it.
    if reason == "OOMKilled" and not is_main:
        return Outcome("failed", code, f"its container {container} ran out of memory")
    if reason == "OOMKilled":
        message = out_of_memory(memory_limit_bytes, None)
        return Outcome("failed", code, message, cause="out_of_memory")
    # Any other message is the job's own text, which may hold a secret.
    if reason in ("StartError", "ContainerCannotRun"):
        cause = joined(ended)
        if "exec: " in cause:
            code = next((n for words, n in _AS_A_SHELL_WOULD_EXIT.items() if words in cause), code)
        return Outcome("failed", code, f"its container cannot start: {cause}")
    return Outcome("failed", code, "" if is_main else f"its container {container} failed")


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


def joined(part: Object) -> str:
    return ": ".join(filter(None, (part.get("reason"), part.get("message"))))
