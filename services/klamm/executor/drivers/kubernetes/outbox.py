"""A pod's result is its termination message, and its progress goes to its log.

Reading a file in a pod would need the right to run commands in it, and a program in its image.
"""

from collections.abc import Collection

from klamm.executor.drivers.common.containers import Outcome
from klamm.executor.drivers.common.environment import OutboxPaths
from klamm.executor.drivers.common.results import ResultError, result_text
from klamm.executor.drivers.kubernetes import status
from klamm.executor.drivers.kubernetes.api import Object

OUTBOX = OutboxPaths("/dev/termination-log", "/proc/self/fd/2")
"""A job cannot set its `terminationMessagePath`."""

_MOST_BYTES_OF_A_CONTAINER = 4 * 1024
_MOST_BYTES_OF_A_POD = 12 * 1024


def with_result(success: Outcome, pod: Object, secrets: Collection[str] | None) -> Outcome:
    try:
        return success._replace(result=result_of(pod, secrets))
    except ResultError as error:
        if _names_the_result_file(pod):
            return success._replace(state="failed", message=str(error))
        # The job may know nothing of results, and Kubernetes fails no pod for its message.
        return success._replace(message=f"it has no result: its termination message {error.fault}")


def _names_the_result_file(pod: Object) -> bool:
    """In its command, or in its files, which are annotations."""
    container, annotations = pod["spec"]["containers"][0], pod["metadata"].get("annotations", {})
    texts = [*container.get("command", ()), *container.get("args", ()), *annotations.values()]
    return any("KLAMM_RESULT_FILE" in text for text in texts)


def result_of(pod: Object, secrets: Collection[str] | None) -> str | None:
    """Raises `ResultError`. `secrets` is None if they cannot be read."""
    if not (text := status.termination_message(pod)):
        return None
    if secrets is None:
        raise ResultError("cannot be shown, since the pod's Secret cannot be read")
    # Kubernetes neither says that it has replaced bytes, nor that it has cut a message.
    if "\N{REPLACEMENT CHARACTER}" in text:
        raise ResultError("is not UTF-8 text, or is too large for Kubernetes")
    containers = len(pod["spec"]["containers"]) + len(pod["spec"].get("initContainers", ()))
    cut_at = min(_MOST_BYTES_OF_A_CONTAINER, _MOST_BYTES_OF_A_POD // containers)
    if len(text.encode()) >= cut_at:
        raise ResultError(f"is too large: the limit on Kubernetes is {cut_at - 1} bytes")
    return result_text(text.encode(), secrets)
