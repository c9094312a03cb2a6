"""An attempt's output, without its secrets, and capped so that its start and its end are kept."""

import codecs
from collections import deque
from collections.abc import Callable, Collection

from klamm.executor.drivers.common.redaction import Redactor

HEAD_BYTES = 1024 * 1024
TAIL_BYTES = 256 * 1024


class Output:
    def __init__(
        self,
        send: Callable[[int, str, str], None],
        *,
        capped: bool,
        secrets: Collection[str] = (),
        first_seq: int = 0,
    ) -> None:
        self._send = send
        self._redactors = {s: Redactor(secrets) for s in ("stdout", "stderr")} if secrets else {}
        self._head_left = HEAD_BYTES if capped else None
        self._tail: deque[tuple[str, bytes]] = deque()
        self._tail_bytes = 0
        self._omitted_bytes = 0
        self._seq = first_seq
        self._decoders: dict[str, codecs.IncrementalDecoder] = {}
        # Only output that is shown here and now can keep bytes that are not UTF-8.
        self._errors = "replace" if capped else "surrogateescape"

    def add(self, stream: str, data: bytes) -> None:
        self._cap(stream, self._redactors[stream].add(data) if self._redactors else data)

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

    def _keep(self, stream: str, data: bytes) -> None:
        self._tail_bytes += len(data)
        # Small writes are joined, or the tail could be a quarter of a million pieces.
        if self._tail and self._tail[-1][0] == stream and len(self._tail[-1][1]) < 4096:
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
            self._send(self._seq, stream, text)
            self._seq += 1
