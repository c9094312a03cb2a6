"""The waiting jobs that may be part of a cycle, or depend on one. None of this is stored."""

from collections import OrderedDict, deque

from klamm_schemas.private.cycles import Label
from klamm_schemas.private.messages import Watch
from klamm_schemas.private.progress import JobRecord


class Suspect:
    __slots__ = ("doubted", "followed", "hops", "job_id", "label", "relayed", "uid", "unproven")

    def __init__(self, record: JobRecord) -> None:
        self.job_id = record.job_id
        self.uid = record.uid
        self.unproven = dict.fromkeys(record.awaiting)
        """The ids of the parents that are not known to be acyclic, in a fixed order."""
        self.doubted: dict[str, None] = {}
        """Those of them that are known to exist."""
        self.followed: str | None = None
        """The one of those that gets its probes."""
        self.label = Label(0, record.uid)
        """The highest that it has seen."""
        self.hops = 0
        """From the label's origin to here."""
        self.relayed: set[str] = set()
        """The origins of the old probes that it has passed on."""

    def acquit(self, parent_id: str) -> None:
        self.unproven.pop(parent_id, None)
        self.doubted.pop(parent_id, None)
        if self.followed == parent_id:
            self.followed = next(reversed(self.doubted), None)


class Suspects:
    def __init__(self) -> None:
        self.by_uid: dict[str, Suspect] = {}

        # What is still to be sent.
        self.to_ask: deque[Suspect] = deque()
        """They were restored, and have lost their parents' answers."""
        self.to_tell: OrderedDict[Watch, None] = OrderedDict()
        self.to_probe: dict[str, Suspect] = {}

    def add(self, record: JobRecord) -> Suspect:
        suspect = self.by_uid[record.uid] = Suspect(record)
        return suspect

    def remove(self, uid: str) -> None:
        if suspect := self.by_uid.pop(uid, None):
            self.to_probe.pop(uid, None)
            # It may still stand in a line, and must then send nothing.
            suspect.unproven.clear()

    def tell(self, watches: list[Watch]) -> None:
        self.to_tell.update(dict.fromkeys(watches))
