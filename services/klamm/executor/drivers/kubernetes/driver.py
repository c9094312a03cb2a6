"""The driver that runs attempts as pods. It is also the reflector's store for its own pods."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from http import HTTPStatus

import structlog
from msgspec import structs

from klamm.executor.driver import Observer, OnOutput, Task
from klamm.executor.drivers.common.containers import ContainerDriver
from klamm.executor.drivers.common.metadata import INFO_KEY, OWNER_LABEL, AttemptInfo, name_of
from klamm.executor.drivers.kubernetes import status
from klamm.executor.drivers.kubernetes.allowed import AllowList
from klamm.executor.drivers.kubernetes.api import Api, Object, RefusedError
from klamm.executor.drivers.kubernetes.attempt import Pod
from klamm.executor.drivers.kubernetes.events import PodEvents
from klamm.executor.drivers.kubernetes.nodes import PodsByNode, ReadyNodes, offered
from klamm.executor.drivers.kubernetes.pods import OWN_ADDRESS, pod_of
from klamm.executor.drivers.kubernetes.reflector import Reflector
from klamm.executor.drivers.kubernetes.settings import PodSettings
from klamm_schemas.codec import FormatError, decode
from klamm_schemas.private.leases import AttemptId, Gang, NodeSpec
from klamm_schemas.private.spec import Feature

_OCCUPYING = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"

log = structlog.get_logger()


class KubernetesDriver(ContainerDriver[Pod]):
    features: tuple[Feature, ...] = ("containers", "pods")

    def __init__(self, api: Api, settings: PodSettings, owner: str) -> None:
        super().__init__(capped=True)
        self.nodes_changed = asyncio.Event()
        self._api = api
        self._settings = settings
        self._owner = owner
        self._allowed = AllowList(settings.pod_allow)
        self._ready_nodes = ReadyNodes(self.nodes_changed, self._on_silence)
        self._pods_by_node = PodsByNode(self.nodes_changed)
        self._pods: dict[str, Pod] = {}
        """Its pods, by key. A forgotten pod stays until it is deleted, or it would be adopted."""
        self._placed: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        """The pods that it has created or is creating, by node."""
        core = api.core
        own = {"namespace": settings.pod_namespace, "label_selector": f"{OWNER_LABEL}={owner}"}
        self._reflectors = [
            Reflector(api, "pods", self, core.list_namespaced_pod, **own),
            Reflector(
                api, "nodes", self._ready_nodes, core.list_node, label_selector=settings.pod_nodes
            ),
            Reflector(
                api,
                "pods in all namespaces",
                self._pods_by_node,
                core.list_pod_for_all_namespaces,
                field_selector=_OCCUPYING,
            ),
        ]

    def why_not_ready(self) -> str | None:
        return next((reflector.fault for reflector in self._reflectors if reflector.fault), None)

    def nodes(self, features: tuple[Feature, ...]) -> list[NodeSpec]:
        return offered(self._ready_nodes, self._pods_by_node, self._is_leased, features)

    async def catch_up(self, observer: Observer, on_output: OnOutput) -> None:
        await super().catch_up(observer, on_output)
        for reflector in self._reflectors:
            self.spawn(reflector.run())
        self.spawn(PodEvents(self._api, self._settings.pod_namespace, self._on_event).run())
        syncing = asyncio.create_task(self._wait_for_sync())
        failing = asyncio.create_task(self.listen())
        try:
            await asyncio.wait([syncing, failing], return_when=asyncio.FIRST_COMPLETED)
            if failing.done():
                failing.result()
        finally:
            syncing.cancel()
            failing.cancel()
            await asyncio.gather(syncing, failing, return_exceptions=True)

    def launch(self, task: Task) -> None:
        self._track(AttemptInfo.of(task), task)

    def forget(self, attempts: list[AttemptId]) -> None:
        for pod in filter(None, map(self.attempts.get, attempts)):
            key, node = self._key(pod.info.present.attempt), pod.info.present.node
            self._placed[node].pop(key, None)
            if not self._placed[node]:
                del self._placed[node]
            if pod.is_gone or pod.latest is None:
                del self._pods[key]
        self.nodes_changed.set()
        super().forget(attempts)

    def renew(self, at_s: float) -> None:
        """Nothing here could stop a pod if this executor were cut off, so none counts on that."""

    def kill_all(self) -> None:
        for pod in self.attempts.values():
            pod.stop()

    # Calls from the reflector of its own pods.

    def known(self) -> Iterable[str]:
        return (key for key, pod in self._pods.items() if pod.latest)

    def put(self, key: str, item: Object) -> None:
        if key not in self._pods:
            try:
                info = decode(
                    AttemptInfo, item["metadata"].get("annotations", {}).get(INFO_KEY, "")
                )
            except FormatError as error:
                log.warning(
                    "a pod has this executor's label and no note", pod=key, cause=str(error)
                )
                return
            # A copy, as `kubectl debug` makes one, is not the attempt.
            if key != self._key(info.present.attempt):
                return
            self._track(info, None)
        self._pods[key].update(item)

    def drop(self, key: str, last: Object | None) -> None:
        if pod := self._pods.get(key):
            pod.update(last, is_gone=True)
            if pod.info.present.attempt not in self.attempts:
                del self._pods[key]

    async def _wait_for_sync(self) -> None:
        for reflector in self._reflectors:
            await reflector.has_synced.wait()

    def _on_event(self, key: str, event: Object) -> None:
        if pod := self._pods.get(key):
            pod.start_watch.note_event(event)

    def _on_silence(self, node: str) -> None:
        for pod in self.attempts.values():
            if pod.info.present.node == node:
                pod.changed.set()

    def _track(self, info: AttemptInfo, task: Task | None) -> None:
        pod = Pod(self._api, self._settings, info, task, self._prepare, self._ready_nodes.silent)
        self._pods[self._key(info.present.attempt)] = pod
        self.track(pod)

    def _prepare(self, pod: Pod, task: Task) -> Object | None:
        """A kubelet would reject a pod beyond its count, which the scheduler does not keep."""
        node = task.present.node
        if (kube_node := self._ready_nodes.by_name.get(node)) is None:
            raise RefusedError(HTTPStatus.CONFLICT, "its node is no longer ready")
        if task.gang:
            if (address := self._leader_address(task.present.attempt, task.gang)) is None:
                return None
            task = replace(task, gang=structs.replace(task.gang, leader_address=address))
        placed = self._placed[node]
        own = {key for key, p in placed.items() if not (p.latest and status.has_ended(p.latest))}
        if len(own | self._pods_by_node.by_node.get(node, {}).keys()) >= kube_node.most_pods:
            return None
        placed[self._key(task.present.attempt)] = pod
        start_timeout_s = self._settings.pod_start_timeout.total_seconds()
        return pod_of(task, self._owner, kube_node.taints, self._allowed, start_timeout_s)

    def _leader_address(self, member: AttemptId, gang: Gang) -> str | None:
        """The lease has the address of the leader's node, and the leader listens on its pod's.
        Returns None until Kubernetes has given it one."""
        if member.index == 0:
            return OWN_ADDRESS
        # Its lease comes before the others', so it is known by now unless another executor has it.
        leader = self.attempts.get(member._replace(index=0))
        if leader is None:
            return gang.leader_address
        if leader.latest is None:
            return None
        return status.address(leader.latest) or (
            gang.leader_address if status.has_ended(leader.latest) else None
        )

    def _is_leased(self, key: str) -> bool:
        return key in self._pods and self._pods[key].info.present.attempt in self.attempts

    def _key(self, attempt: AttemptId) -> str:
        return f"{self._settings.pod_namespace}/{name_of(attempt)}"
