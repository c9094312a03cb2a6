"""A relay to a broker on loopback that can go silent, as a cut cable does.

A client asks the broker where it is, and would go there directly. So the relay writes its own port
over the broker's wherever that follows the broker's host in an answer.
"""

import socket
import threading
import time
from contextlib import contextmanager, suppress


class Relay:
    def __init__(self, broker):
        host, port = broker.split(":")
        self._broker = (host, int(port))
        self._listener = socket.create_server((host, 0))
        own_port = self._listener.getsockname()[1]
        self._rewrite = [host.encode() + number.to_bytes(4) for number in (int(port), own_port)]
        self.address = f"{host}:{own_port}"
        self.is_open = True

    def serve(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                broker = socket.create_connection(self._broker)
                for ends in ((client, broker), (broker, client)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def close(self):
        self.is_open = True
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _carry(self, source, sink):
        with suppress(OSError), source, source.makefile("rb") as frames:
            while size := frames.read(4):
                frame = frames.read(int.from_bytes(size))
                while not self.is_open:
                    time.sleep(0.02)
                sink.sendall(size + frame.replace(*self._rewrite))
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def relay(broker):
    wire = Relay(broker)
    threading.Thread(target=wire.serve, daemon=True).start()
    try:
        yield wire
    finally:
        wire.close()
