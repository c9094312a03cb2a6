"""The driver that runs attempts as pods. It is also the copy of those that are its own."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from http import HTTPStatus

import structlog

from klamm.executor.driver import Observer, OnOutput, Task
from klamm.executor.drivers.common.containers import ContainerDriver
from klamm.executor.drivers.common.metadata import NOTE_KEY, OWNER_LABEL, Note, name_of
from klamm.executor.drivers.kubernetes import status
from klamm.executor.drivers.kubernetes.allowed import AllowList
from klamm.executor.drivers.kubernetes.api import Api, Object, RefusedError
from klamm.executor.drivers.kubernetes.attempt import Pod
from klamm.executor.drivers.kubernetes.mirror import Mirror
from klamm.executor.drivers.kubernetes.nodes import Machines, Tenants, offered
from klamm.executor.drivers.kubernetes.pods import pod_of
from klamm.executor.drivers.kubernetes.settings import PodSettings
from klamm_schemas.codec import FormatError, decode
from klamm_schemas.private.leases import AttemptId, Node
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
        self._machines = Machines(self.nodes_changed)
        self._tenants = Tenants(self.nodes_changed)
        self._pods: dict[str, Pod] = {}
        """By key. One that is forgotten stays until it is gone, so that it is not adopted."""
        self._seated: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        """By node, those that it has set about creating."""
        core = api.core
        own = {"namespace": settings.pod_namespace, "label_selector": f"{OWNER_LABEL}={owner}"}
        self._mirrors = [
            Mirror(api, "pods", self, core.list_namespaced_pod, **own),
            Mirror(api, "nodes", self._machines, core.list_node, label_selector=settings.pod_nodes),
            Mirror(
                api,
                "pods in all namespaces",
                self._tenants,
                core.list_pod_for_all_namespaces,
                field_selector=_OCCUPYING,
            ),
        ]

    def obstacle(self) -> str | None:
        return next((mirror.fault for mirror in self._mirrors if mirror.fault), None)

    def nodes(self, features: tuple[Feature, ...]) -> list[Node]:
        return offered(self._machines, self._tenants, self._is_leased, features)

    async def catch_up(self, observer: Observer, on_output: OnOutput) -> None:
        await super().catch_up(observer, on_output)
        for mirror in self._mirrors:
            self.spawn(mirror.run())
        filling = asyncio.create_task(self._filled())
        failing = asyncio.create_task(self.listen())
        try:
            await asyncio.wait([filling, failing], return_when=asyncio.FIRST_COMPLETED)
            if failing.done():
                failing.result()
        finally:
            filling.cancel()
            failing.cancel()
            await asyncio.gather(filling, failing, return_exceptions=True)

    def launch(self, task: Task) -> None:
        self._follow(Note.of(task), task)

    def forget(self, attempts: list[AttemptId]) -> None:
        for pod in filter(None, map(self.attempts.get, attempts)):
            key, node = self._key(pod.note.present.attempt), pod.note.present.node
            self._seated[node].pop(key, None)
            if not self._seated[node]:
                del self._seated[node]
            if pod.is_gone or pod.seen is None:
                del self._pods[key]
        self.nodes_changed.set()
        super().forget(attempts)

    def renew(self, at_s: float) -> None:
        """Nothing here could stop a pod if this executor were cut off, so none counts on that."""

    def kill_all(self) -> None:
        for pod in self.attempts.values():
            pod.stop()

    # What its mirror tells it.

    def known(self) -> Iterable[str]:
        return (key for key, pod in self._pods.items() if pod.seen)

    def put(self, key: str, item: Object) -> None:
        if key not in self._pods:
            try:
                note = decode(Note, item["metadata"].get("annotations", {}).get(NOTE_KEY, ""))
            except FormatError as error:
                log.warning(
                    "a pod has this executor's label and no note", pod=key, cause=str(error)
                )
                return
            # A copy, as `kubectl debug` makes one, is not the attempt.
            if key != self._key(note.present.attempt):
                return
            self._follow(note, None)
        self._pods[key].see(item)

    def drop(self, key: str, last: Object | None) -> None:
        if pod := self._pods.get(key):
            pod.see(last, is_gone=True)
            if pod.note.present.attempt not in self.attempts:
                del self._pods[key]

    async def _filled(self) -> None:
        for mirror in self._mirrors:
            await mirror.is_filled.wait()

    def _follow(self, note: Note, task: Task | None) -> None:
        pod = Pod(self._api, self._settings, note, task, self._prepare)
        self._pods[self._key(note.present.attempt)] = pod
        self.follow(pod)

    def _prepare(self, pod: Pod, task: Task) -> Object | None:
        """A kubelet would reject a pod beyond its count, which the scheduler does not keep."""
        node = task.present.node
        if (machine := self._machines.by_name.get(node)) is None:
            raise RefusedError(HTTPStatus.CONFLICT, "its node is no longer ready")
        seated = self._seated[node]
        own = {key for key, p in seated.items() if not (p.seen and status.has_ended(p.seen))}
        if len(own | self._tenants.by_node.get(node, {}).keys()) >= machine.most_pods:
            return None
        seated[self._key(task.present.attempt)] = pod
        return pod_of(task, self._owner, machine.taints, self._allowed)

    def _is_leased(self, key: str) -> bool:
        return key in self._pods and self._pods[key].note.present.attempt in self.attempts

    def _key(self, attempt: AttemptId) -> str:
        return f"{self._settings.pod_namespace}/{name_of(attempt)}"
