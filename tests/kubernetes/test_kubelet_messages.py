"""A kubelet's binary holds the messages of the evictions that no test waits for."""

from contextlib import nullcontext

from klamm.executor.drivers.kubernetes.status import OVER_ITS_OWN_LIMIT
from tests.support.control_plane import fetch

# For an emptyDir volume, for a container and for a whole pod.
EVICTIONS = (
    "Usage of EmptyDir volume %q exceeds the limit",
    "Container %s exceeded its local ephemeral storage limit",
    "Pod ephemeral local storage usage exceeds the total limit",
)


def test_each_eviction_for_a_pods_own_limit_is_recognised_by_the_kubelets_words():
    kubelet = (fetch(lambda what: nullcontext()) / "kubelet").read_bytes()
    assert [message for message in EVICTIONS if message.encode() not in kubelet] == []
    for message in EVICTIONS:
        assert any(words in message for words in OVER_ITS_OWN_LIMIT), message
