"""Stands between the services and the brokers, and does harm to commits on demand."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress

HOST = "127.0.0.1"

_PRODUCE, _END_TXN = 0, 26
_LONGEST_DELAY_S = 8


class Proxy:
    """Brokers must advertise its ports, so that clients come through it."""

    def __init__(self, ports):
        """`ports` maps each of its own to a broker's."""
        self._loop = asyncio.new_event_loop()
        self._traps = []
        self._late = {}
        for own, broker in ports.items():
            self._loop.run_until_complete(self._listen(own, broker))
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def lose_reply(self):
        """The next commit lands, and its sender never hears so."""
        return self._set(self._lose_reply)

    def delay_commit(self):
        """The next commit arrives in the middle of its sender's next transaction (KAFKA-17754)."""
        return self._set(self._delay_commit)

    def _set(self, trap):
        """Returns a future of the transactional id that it has caught."""
        caught = Future()
        self._loop.call_soon_threadsafe(self._traps.append, (trap, caught))
        return caught

    async def _listen(self, own_port, broker_port):
        async def serve(requests, client):
            with suppress(OSError, EOFError):
                replies, broker = await asyncio.open_connection(HOST, broker_port)
                answering = asyncio.create_task(_copy(replies, client))
                try:
                    if sprung := await self._pass_requests(requests, broker):
                        answering.cancel()
                        await asyncio.wait([answering])
                        (trap, caught), commit = sprung
                        try:
                            await trap(commit, broker, replies)
                        finally:
                            caught.set_result(_transactional_id(commit))
                finally:
                    answering.cancel()
                    broker.close()
            client.close()

        await asyncio.start_server(serve, HOST, own_port)

    async def _pass_requests(self, requests, broker):
        """Until a commit meets a trap."""
        while True:
            request = await _frame(requests)
            kind = int.from_bytes(request[4:6])
            if kind == _END_TXN and self._traps:
                return self._traps.pop(0), request
            broker.write(request)
            if kind == _PRODUCE and (late := self._late.get(_transactional_id(request))):
                late.set()
            await broker.drain()

    async def _lose_reply(self, commit, broker, replies):
        broker.write(commit)
        await _frame(replies)

    async def _delay_commit(self, commit, broker, replies):
        name = _transactional_id(commit)
        self._late[name] = has_begun = asyncio.Event()
        with suppress(TimeoutError):
            await asyncio.wait_for(has_begun.wait(), _LONGEST_DELAY_S)
        self._late.pop(name, None)
        await self._lose_reply(commit, broker, replies)


async def _copy(source, sink):
    try:
        with suppress(OSError):
            while data := await source.read(256 * 1024):
                sink.write(data)
                await sink.drain()
    finally:
        sink.close()


async def _frame(reader):
    size = await reader.readexactly(4)
    return size + await reader.readexactly(int.from_bytes(size))


def _transactional_id(request):
    """It follows the size, the kind, the version, the correlation id and the client's id."""
    start = 14 + int.from_bytes(request[12:14])
    length = int.from_bytes(request[start : start + 2], signed=True)
    return request[start + 2 : start + 2 + max(0, length)].decode(errors="replace")
