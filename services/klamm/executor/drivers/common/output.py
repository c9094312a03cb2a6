"""An attempt's output, without its secrets, and capped so that its start and its end are kept.

Each chunk of capped output costs a record in Kafka and an entry in Redis, however small it is. So
after the first few, small writes are joined: the nth chunk follows the last by at least n ms.
"""

import codecs
import time
from collections import deque
from collections.abc import Callable, Collection

from klamm.executor.drivers.common.redaction import Redactor

HEAD_BYTES = 1024 * 1024
TAIL_BYTES = 256 * 1024

_PROMPT_CHUNKS = 200
_FULL_CHUNK_CHARACTERS = 16 * 1024
_MANY_TAIL_PIECES = 1024


class Output:
    def __init__(
        self,
        send: Callable[[int, str, str], None],
        *,
        capped: bool,
        secrets: Collection[str] = (),
        first_seq: int = 0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._send = send
        self._redactors = {s: Redactor(secrets) for s in ("stdout", "stderr")} if secrets else {}
        self._head_left = HEAD_BYTES if capped else None
        self._tail: deque[tuple[str, bytes]] = deque()
        self._tail_bytes = 0
        self._omitted_bytes = 0
        self._first_seq = first_seq
        self._chunks = 0
        self._clock = clock
        self._held_stream = ""
        self._held_text = ""
        self._due_at = 0.0
        self._decoders: dict[str, codecs.IncrementalDecoder] = {}
        # Only output that is shown here and now can keep bytes that are not UTF-8.
        self._errors = "replace" if capped else "surrogateescape"

    def add(self, stream: str, data: bytes) -> None:
        self._cap(stream, self._redactors[stream].add(data) if self._redactors else data)

    def send_held(self) -> float | None:
        """Call this after `add`. If text is still held, it returns in how many seconds to call
        again."""
        if not self._held_text:
            return None
        if (wait_s := self._due_at - self._clock()) > 0:
            return wait_s
        self._send_chunk()
        return None

    def _cap(self, stream: str, data: bytes) -> None:
        if self._head_left is None:
            self._emit(stream, data)
            return
        head, rest = data[: self._head_left], data[self._head_left :]
        self._head_left -= len(head)
        self._emit(stream, head)
        if rest:
            self._keep(stream, rest)

    def close(self) -> None:
        for stream, redactor in self._redactors.items():
            self._cap(stream, redactor.add(b"", final=True))
        if self._omitted_bytes:
            self._decoders.clear()
            self._emit("stderr", f"\n[klamm: {self._omitted_bytes} bytes omitted]\n".encode())
        for stream, data in self._tail:
            self._emit(stream, data)
        for stream in list(self._decoders):
            self._emit(stream, b"", final=True)
        if self._held_text:
            self._send_chunk()

    def _keep(self, stream: str, data: bytes) -> None:
        self._tail_bytes += len(data)
        # Small writes are joined, or the tail could be a quarter of a million pieces.
        may_join = self._tail and (
            self._tail[-1][0] == stream or len(self._tail) > _MANY_TAIL_PIECES
        )
        if may_join and len(self._tail[-1][1]) < 4096:
            data = self._tail.pop()[1] + data
        self._tail.append((stream, data))
        while (excess := self._tail_bytes - TAIL_BYTES) > 0:
            first_stream, first = self._tail.popleft()
            if first[excess:]:
                self._tail.appendleft((first_stream, first[excess:]))
            dropped = min(excess, len(first))
            self._tail_bytes -= dropped
            self._omitted_bytes += dropped

    def _emit(self, stream: str, data: bytes, *, final: bool = False) -> None:
        if stream not in self._decoders:
            self._decoders[stream] = codecs.getincrementaldecoder("utf-8")(self._errors)
        if text := self._decoders[stream].decode(data, final):
            # A cluster shows both streams as one log, so a chunk may hold text of both.
            self._held_stream = stream
            self._held_text += text
            if len(self._held_text) >= _FULL_CHUNK_CHARACTERS:
                self._send_chunk()
            else:
                self.send_held()

    def _send_chunk(self) -> None:
        self._send(self._first_seq + self._chunks, self._held_stream, self._held_text)
        self._held_text = ""
        self._chunks += 1
        if self._head_left is not None and self._chunks >= _PROMPT_CHUNKS:
            self._due_at = self._clock() + self._chunks / 1000
