"""Callers that do not read, on real sockets."""

import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn
from starlette.responses import Response, StreamingResponse

from klamm.gateway.connections import Connection, limit_unsent_bytes

MIB = 2**20


@asynccontextmanager
async def serving(app, **limits):
    """Yields the server, and a function that opens a connection and asks."""
    server = uvicorn.Server(
        uvicorn.Config(
            app, http=type("Limited", (Connection,), limits), lifespan="off", log_config=None
        )
    )
    listener, callers = socket.create_server(("127.0.0.1", 0)), []
    limit_unsent_bytes(listener)

    def ask():
        callers.append(caller := socket.socket())
        caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * 1024)
        caller.connect(listener.getsockname())
        caller.sendall(b"GET / HTTP/1.1\r\nHost: here\r\nConnection: close\r\n\r\n")
        caller.setblocking(False)
        return caller

    running = asyncio.create_task(server.serve([listener]))
    try:
        async with asyncio.timeout(60):
            yield server.server_state, ask
    finally:
        for caller in callers:
            caller.close()
        server.should_exit = True
        await running


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def size_of_answer(caller):
    size = 0
    while data := await asyncio.get_running_loop().sock_recv(caller, MIB):
        size += len(data)
    return size


def test_a_stream_that_is_not_read_is_ended():
    async def story():
        async def endless():
            while True:
                yield b"x" * 10_000
                await asyncio.sleep(0)

        async with serving(StreamingResponse(endless()), patience_s=0.1) as (state, ask):
            caller = ask()
            await asyncio.get_running_loop().sock_recv(caller, 1)
            await until(lambda: not state.connections and not state.tasks)
            return await size_of_answer(caller)

    assert 0 < asyncio.run(story()) < MIB


def test_beyond_the_limit_of_unsent_bytes_the_longest_waits_end():
    async def story():
        app = Response(b"x" * 10 * MIB)
        async with serving(app, most_unsent_bytes=25 * MIB) as (_, ask):
            stuck = []
            for _ in range(4):
                stuck.append(ask())
                await asyncio.get_running_loop().sock_recv(stuck[-1], 1)
            return [await size_of_answer(caller) > 10 * MIB for caller in stuck]

    assert asyncio.run(story()) == [False, False, True, True]
