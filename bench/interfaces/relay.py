"""A relay on loopback that delays what passes, without limiting its rate."""

import contextlib
import queue
import socket
import socketserver
import threading
import time
from typing import Iterator

from harness import reserve_port

HOST = "127.0.0.1"


def forward(source: socket.socket, sink: socket.socket, delay: float) -> None:
    """Until the source ends. Reading goes on during a delay, so that delays do not add up."""
    pieces: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def read() -> None:
        with contextlib.suppress(OSError):
            while piece := source.recv(2**16):
                pieces.put((time.monotonic() + delay, piece))
        pieces.put((0, b""))

    threading.Thread(target=read, daemon=True).start()
    with contextlib.suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for due, piece in iter(pieces.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            sink.sendall(piece)
        sink.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def delayed_port(port: int, round_trip: float) -> Iterator[int]:
    """A port that leads to `port`, and adds half of `round_trip` seconds in each direction."""
    class Link(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((HOST, port)) as far:
                back = threading.Thread(target=forward, args=(far, self.request, round_trip / 2),
                                        daemon=True)
                back.start()
                forward(self.request, far, round_trip / 2)
                back.join()

    near = reserve_port()
    with socketserver.ThreadingTCPServer((HOST, near), Link) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield near
        finally:
            relay.shutdown()
