"""Tells what is new in a pod's log, which is read from its start again after each break.

A kubelet serves only the newest of a container's log files. While that is the same file, the bytes
that were seen are counted off. Once it has been rotated, the times of the lines decide.
"""

import re
from io import BytesIO

ROTATED = b"\n[klamm: the kubelet has rotated the log, so output may be missing here]\n"

_TIME = re.compile(rb"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)) ")
_START_OF_A_TIME = re.compile(rb"\d[\dT:.Z+-]{0,40}")
_KUBELETS_WORDS = (b"unable to ", b"failed to ", b"rpc error: ")


class KubeletError(Exception):
    """A kubelet writes its errors into the log's stream, where only their lack of a time shows."""


class LogCursor:
    def __init__(self) -> None:
        self.has_rotated = False
        self._first_time: bytes | None = None
        """Of the first line of the file, by which the file is known."""
        self._newest_time = b""
        self._seen = 0
        """The bytes of that file that have been dealt with."""
        self._is_seeking = False
        """Whether the lines of a new file are still those that were seen while it was written."""
        self.rewind()

    def rewind(self) -> None:
        """Call this before each reading."""
        self._position = 0
        self._line_time: bytes | None = None
        """None at the start of a line."""
        self._held = b""
        self._has_begun = False

    @property
    def has_lost_its_place(self) -> bool:
        """After a reading: it was empty, although an earlier one was not."""
        return self._first_time is not None and not self._has_begun

    def fresh(self, data: bytes) -> bytes:
        """Returns the part of the data that is new, without the times. It raises `KubeletError`
        for data that begins with an error, and holds back an error that follows some output."""
        fresh = bytearray()
        pieces, self._held = BytesIO(self._held + data), b""
        for piece in pieces:
            if self._line_time is None:
                if match := _TIME.match(piece):
                    self._line_time, piece = match[1], piece[match.end() :]
                elif _START_OF_A_TIME.fullmatch(piece):
                    self._held = piece
                    break
                elif self._newest_time or piece.startswith(_KUBELETS_WORDS):
                    if not fresh:
                        raise KubeletError(piece.decode(errors="replace").strip())
                    self._held = piece
                    break
                else:
                    # Not all that acts as a kubelet adds the times.
                    self._line_time = b""
                fresh += self._begin_line(self._line_time)
            if not self._is_seeking:
                fresh += piece[max(0, self._seen - self._position) :]
            self._position += len(piece)
            self._seen = max(self._seen, self._position)
            if piece.endswith(b"\n"):
                self._line_time = None
        return bytes(fresh)

    def _begin_line(self, time: bytes) -> bytes:
        """Returns a notice if the line follows a gap."""
        notice = b""
        if not self._has_begun and self._first_time not in (None, time):
            self.has_rotated = self._is_seeking = True
            self._seen = 0
            notice = ROTATED if time > self._newest_time else b""
        if not self._has_begun:
            self._has_begun, self._first_time = True, time
        if time > self._newest_time:
            self._newest_time, self._is_seeking = time, False
        return notice
