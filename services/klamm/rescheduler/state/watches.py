"""The watches that dependent jobs have on the jobs of this partition."""

from collections import defaultdict
from typing import NamedTuple

from sortedcontainers import SortedList

from klamm_schemas.private.messages import Watch
from klamm_schemas.private.progress import WATCH_KEY, WatchRecord


class _Expiry(NamedTuple):
    at_ms: int
    parent_id: str
    key: str


def key_of(watch: Watch) -> str:
    key = _key(watch.parent_id, watch.uid)
    return f"{key}/probe" if watch.is_probe else key


def _key(parent_id: str, uid: str) -> str:
    return f"{WATCH_KEY}{parent_id}/{uid}"


class Watches:
    def __init__(self, grace_ms: int) -> None:
        self.grace_ms = grace_ms
        """How long a watch waits for a parent that does not exist."""
        self.grace_until_ms: int | None = None
        """No watch expires before then, since its parent may only be waiting to be read."""
        self._by_parent_id: dict[str, dict[str, WatchRecord]] = defaultdict(dict)
        self.by_index: dict[str, dict[str, WatchRecord]] = {}
        """Those of them that want to hear of each index, likewise."""
        self._expiries: SortedList[_Expiry] = SortedList()

    @property
    def wake_at_ms(self) -> int | None:
        if not self._expiries:
            return None
        return max(self._expiries[0].at_ms, self.grace_until_ms or 0)

    def restart_grace(self, now_ms: int) -> None:
        self.grace_until_ms = now_ms + self.grace_ms

    def add(self, record: WatchRecord) -> None:
        key, parent_id = key_of(record.watch), record.watch.parent_id
        self._by_parent_id[parent_id][key] = record
        if record.watch.indexes:
            self.by_index.setdefault(parent_id, {})[key] = record
        if record.expires_at_ms is not None:
            self._expiries.add(_Expiry(record.expires_at_ms, parent_id, key))

    def remove(self, watch: Watch) -> bool:
        """Returns whether it was there."""
        peers, key = self._by_parent_id[watch.parent_id], key_of(watch)
        record = peers.pop(key, None)
        if not peers:
            del self._by_parent_id[watch.parent_id]
        if record and record.watch.indexes:
            del self.by_index[watch.parent_id][key]
            if not self.by_index[watch.parent_id]:
                del self.by_index[watch.parent_id]
        if record and record.expires_at_ms is not None:
            self._expiries.remove(_Expiry(record.expires_at_ms, watch.parent_id, key))
        return record is not None

    def get(self, parent_id: str, uid: str) -> WatchRecord | None:
        return self._by_parent_id.get(parent_id, {}).get(_key(parent_id, uid))

    def bound_to(self, job_id: str, uid: str | None) -> list[Watch]:
        """With no uid, those that wait for a job of that id to appear."""
        if job_id not in self._by_parent_id:
            return []
        records = self._by_parent_id[job_id].values()
        return [record.watch for record in records if record.parent_uid == uid]

    def by_index_of(self, job_id: str, uid: str) -> list[Watch]:
        records = self.by_index.get(job_id, {}).values()
        return [record.watch for record in records if record.parent_uid == uid]

    def first_expired(self, now_ms: int) -> Watch | None:
        if self.wake_at_ms is None or self.wake_at_ms > now_ms:
            return None
        first = self._expiries[0]
        return self._by_parent_id[first.parent_id][first.key].watch
