import asyncio
import socket

from aiokafka.errors import KafkaConnectionError

from klamm.runtime.kafka.clients import Clients, cause_of
from klamm.service.settings import ServiceSettings


async def cause_of_failing_to_reach(port):
    clients = Clients(ServiceSettings(kafka=f"127.0.0.1:{port}"), "test")
    try:
        async with clients.admin():
            return None
    except KafkaConnectionError as error:
        return cause_of(error)


def test_each_client_that_cannot_connect_is_told_its_own_cause():
    async def main(ports):
        return await asyncio.gather(*map(cause_of_failing_to_reach, ports))

    # Bound but not listening, so both refuse and no other program can have their ports.
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        ports = [first.getsockname()[1], second.getsockname()[1]]
        causes = asyncio.run(main(ports))
    for port, cause in zip(ports, causes, strict=True):
        assert cause.startswith("cannot connect: [Errno 111]")
        assert str(port) in cause
