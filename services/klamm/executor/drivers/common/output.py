"""An attempt's output, without its secrets, and capped so that its start and its end are kept.

Each chunk of capped output costs a record in Kafka and an entry in Redis, however small it is. So
after the first few, small writes are joined: the nth chunk follows the last by at least n ms.
"""

import codecs
import re
import time
from collections.abc import Callable, Collection

from klamm.executor.drivers.common.redaction import Redactor

HEAD_BYTES = 1024 * 1024
TAIL_BYTES = 256 * 1024

_PROMPT_CHUNKS = 200
_FULL_CHUNK_CHARACTERS = 16 * 1024
_STREAMS = ("stdout", "stderr")
_STRETCH = re.compile(b"\x00+|\x01+")

CAP_NOTICE = (
    f"\n[klamm: the log has reached its cap of {HEAD_BYTES // 2**20} MiB; "
    f"the last {TAIL_BYTES // 1024} KiB will follow when the attempt ends]\n"
)
_NOTICE_AFTER_S = 0.5
"""An attempt that ends by then needs no notice, since nobody is left waiting for its output."""

Send = Callable[[int, str, str, tuple[int, ...]], None]
"""Takes the `seq`, `stream`, `text` and `runs` of a `LogChunk`."""


class Output:
    def __init__(
        self,
        send: Send,
        *,
        capped: bool,
        secrets: Collection[str] = (),
        first_seq: int = 0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._send = send
        self._redactors = {s: Redactor(secrets) for s in _STREAMS} if secrets else {}
        self._head_left = HEAD_BYTES if capped else None
        self._tail = bytearray()
        self._tail_streams = bytearray()
        """For each byte of the tail, the position of its stream in `_STREAMS`."""
        self._notice_at: float | None = None
        self._omitted_bytes = 0
        self._first_seq = first_seq
        self._chunks = 0
        self._clock = clock
        self._first_stream = self._last_stream = ""
        self._runs: list[int] = []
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
        if self._notice_at is not None and self._clock() >= self._notice_at:
            self._notice_at = None
            self._hold("stderr", CAP_NOTICE)
        if self._held_text:
            if (wait_s := self._due_at - self._clock()) > 0:
                return wait_s
            self._send_chunk()
        return None if self._notice_at is None else max(0, self._notice_at - self._clock())

    def _cap(self, stream: str, data: bytes) -> None:
        if self._head_left is None:
            self._emit(stream, data)
            return
        head, rest = data[: self._head_left], data[self._head_left :]
        self._head_left -= len(head)
        self._emit(stream, head)
        if rest:
            self._keep(stream, rest)

    def close(self, *, was_given_all: bool = True) -> None:
        for stream, redactor in self._redactors.items():
            self._cap(stream, redactor.add(b"", final=True))
        self._notice_at = None
        if self._omitted_bytes:
            self._decoders.clear()
            count = self._omitted_bytes if was_given_all else f"at least {self._omitted_bytes}"
            self._emit("stderr", f"\n[klamm: {count} bytes omitted]\n".encode())
        if self._tail:
            self._emit_tail()
        for stream in list(self._decoders):
            self._emit(stream, b"", final=True)
        if self._held_text:
            self._send_chunk()

    def _keep(self, stream: str, data: bytes) -> None:
        if not self._tail:
            self._notice_at = self._clock() + _NOTICE_AFTER_S
        self._tail += data
        self._tail_streams += bytes([_STREAMS.index(stream)]) * len(data)
        if (excess := len(self._tail) - TAIL_BYTES) > 0:
            del self._tail[:excess], self._tail_streams[:excess]
            self._omitted_bytes += excess

    def _emit_tail(self) -> None:
        for stretch in _STRETCH.finditer(self._tail_streams):
            start, end = stretch.span()
            for at in range(start, end, _FULL_CHUNK_CHARACTERS):
                piece = self._tail[at : min(end, at + _FULL_CHUNK_CHARACTERS)]
                self._emit(_STREAMS[self._tail_streams[start]], bytes(piece))

    def _emit(self, stream: str, data: bytes, *, final: bool = False) -> None:
        if stream not in self._decoders:
            self._decoders[stream] = codecs.getincrementaldecoder("utf-8")(self._errors)
        if text := self._decoders[stream].decode(data, final):
            self._hold(stream, text)
            if len(self._held_text) >= _FULL_CHUNK_CHARACTERS:
                self._send_chunk()
            else:
                self.send_held()

    def _hold(self, stream: str, text: str) -> None:
        if not self._runs:
            self._first_stream = stream
        if not self._runs or stream != self._last_stream:
            self._runs.append(0)
        self._runs[-1] += len(text)
        self._last_stream = stream
        self._held_text += text

    def _send_chunk(self) -> None:
        runs = tuple(self._runs) if len(self._runs) > 1 else ()
        self._send(self._first_seq + self._chunks, self._first_stream, self._held_text, runs)
        self._held_text, self._runs = "", []
        self._chunks += 1
        if self._head_left is not None and self._chunks >= _PROMPT_CHUNKS:
            self._due_at = self._clock() + self._chunks / 1000
