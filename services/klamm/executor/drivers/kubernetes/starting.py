"""Why a pod has not started, and when to give up on it.

What the job has named and the cluster lacks fails the attempt. Anything else may be the fault of
the node or of a registry, so the attempt is lost, which costs no retry.
"""

import math
import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from klamm.executor.drivers.common.containers import CANNOT_CREATE, Outcome
from klamm.executor.drivers.common.pulls import is_image_missing, is_registry_busy
from klamm.executor.drivers.kubernetes import status
from klamm.executor.drivers.kubernetes.api import Object
from klamm.executor.drivers.kubernetes.settings import PodSettings

_MISSING_SOURCE = re.compile(
    r'(configmap|secret) "[^"]*" not found|non-existent (config|secret) key'
)
_USUAL_START_S = 3
"""A pod that starts within this time needs no explanation."""


class Obstacle(NamedTuple):
    cause: str
    ends_as: Literal["failed", "lost"] | None = None
    """What becomes of the attempt after `pod_error_grace`. None says that this is no error."""
    is_final: bool = False


_NONE_KNOWN = Obstacle("its pod is being created")


class StartWatch:
    def __init__(self, settings: PodSettings, now: float) -> None:
        self._settings = settings
        self._since = now
        self._failing_since = math.inf
        self._by_event = self._by_status = _NONE_KNOWN
        self._told = ""

    def is_overdue(self, now: float) -> bool:
        return now > self._since + self._settings.pod_start_timeout.total_seconds()

    def note_event(self, event: Object) -> None:
        """Only events tell of volumes that cannot be mounted, and of a pull that is under way."""
        cause = status.joined(event)
        is_missing = event.get("reason") == "FailedMount" and _MISSING_SOURCE.search(cause)
        self._by_event = Obstacle(cause, "failed" if is_missing else None)

    def outcome(self, pod: Object, now: float, tell: Callable[[str], None]) -> Outcome | None:
        """Of a pod that is still starting. It calls `tell` with each new cause."""
        obstacle = self._obstacle(pod)
        self._failing_since = min(now, self._failing_since) if obstacle.ends_as else math.inf
        grace_s = 0 if obstacle.is_final else self._settings.pod_error_grace.total_seconds()
        if obstacle.ends_as and now >= self._failing_since + grace_s:
            code = CANNOT_CREATE if obstacle.ends_as == "failed" else None
            return Outcome(obstacle.ends_as, code, f"its pod cannot start: {obstacle.cause}")
        if self.is_overdue(now):
            return Outcome("lost", None, f"its pod was pending for too long: {obstacle.cause}")
        is_worth_telling = obstacle.ends_as or now > self._since + _USUAL_START_S
        if is_worth_telling and obstacle.cause != self._told:
            tell(obstacle.cause)
            self._told = obstacle.cause
        return None

    def _obstacle(self, pod: Object) -> Obstacle:
        if condition := status.unschedulable(pod):
            cause = status.joined(condition)
            return Obstacle(cause, "failed" if "not found" in cause else "lost")
        if (waiting := status.waiting_error(pod)) is None:
            return self._by_event
        # It alternates with the error, and an older kubelet does not repeat that.
        if waiting["reason"] != "ImagePullBackOff" or self._by_status is _NONE_KNOWN:
            self._by_status = _of_container(waiting["reason"], status.joined(waiting))
        return self._by_status


def _of_container(reason: str, cause: str) -> Obstacle:
    if reason in ("InvalidImageName", "ErrImageNeverPull"):
        return Obstacle(cause, "failed", is_final=True)
    if reason in ("ErrImagePull", "ImagePullBackOff") and not is_registry_busy(cause):
        return Obstacle(cause, "failed", is_final=is_image_missing(cause))
    return Obstacle(cause, "failed" if reason == "CreateContainerConfigError" else "lost")
