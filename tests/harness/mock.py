"""The server's end of connections, played by the caller, and what the proxy holds for them."""

import contextlib
import re
import resource
import socket
import ssl
import struct
import threading
import time
from pathlib import Path
from typing import NamedTuple

from .certificates import Identity
from .program import Proxy
from .support import reserve_port
from .wire import TIMEOUT, TLS_REQUEST, Wire, authentication, message, query, startup

AUTHENTICATION_OK = authentication(0)
READY = message("Z", b"I")


class Pair(NamedTuple):
    client: Wire
    server: Wire


class MockServer(contextlib.ExitStack):
    """Start the proxy with flags(). Leaving the with statement closes every connection."""

    def __init__(self) -> None:
        super().__init__()
        self.port = reserve_port()
        self.listener = self.enter_context(socket.create_server(("127.0.0.1", self.port)))
        self.listener.settimeout(TIMEOUT)
        self._sessions = 0

    def flags(self, options: str = "sslmode=disable") -> list[str]:
        """The scheduler is sent to a port where nothing listens, so only clients arrive here."""
        return ["--upstream", f"host=127.0.0.1 port={self.port} {options}",
                "--service-upstream", f"host=127.0.0.1 port={reserve_port()}"]

    def accept(self) -> Wire:
        """The next connection that sends something."""
        while True:
            server = self.enter_context(Wire(self.listener.accept()[0]))
            server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with contextlib.suppress(ConnectionResetError):
                if server.socket.recv(1, socket.MSG_PEEK):
                    return server

    def accept_tls(self, identity: Identity) -> Wire:
        server = self.accept()
        assert server.take(len(TLS_REQUEST)) == TLS_REQUEST
        server.send(b"S")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*identity)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        return server

    def begin(self, port: int) -> Pair:
        """A client has sent its startup packet to the proxy. The server has yet to read it."""
        client = self.enter_context(Wire.open(port))
        client.send(startup(user="app"))
        return Pair(client, self.accept())

    def log_in(self, port: int) -> Pair:
        client, server = self.begin(port)
        self._sessions += 1
        client.key = struct.pack("!II", self._sessions, 12345)
        server.take_packet()
        server.send(AUTHENTICATION_OK, message("K", client.key), READY)
        client.until()
        return Pair(client, server)


def memory_kb(proxy: Proxy) -> int:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{proxy.pid}/status").read_text())[0])


def cpu_seconds(pid: int) -> float:
    """What all threads of a process have used. The number names its CPU clock on Linux."""
    return time.clock_gettime(~pid << 3 | 2)


def kb_per_idle_connection(mock: MockServer, proxy: Proxy, count: int) -> float:
    """Each connection relays a large query and a large result before it falls idle."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    mock.log_in(proxy.port)
    before = memory_kb(proxy)
    for _ in range(count):
        client, server = mock.log_in(proxy.port)
        client.send(query("SELECT" + " " * 50_000))
        server.receive()
        server.send(message("D", bytes(50_000)), READY)
        client.until()
    return (memory_kb(proxy) - before) / count


def kb_grown_by_slow_reader(mock: MockServer, proxy: Proxy, row_size: int, total: int) -> int:
    """The server sends rows as fast as it can, to a client that pauses after each 64 MB."""
    client, server = mock.log_in(proxy.port)
    before = peak = memory_kb(proxy)
    row = message("D", bytes(row_size - 5))
    batch = row * max(1, 2**20 // row_size)
    batches = total // len(batch)

    def answer() -> None:
        server.receive()
        for _ in range(batches):
            server.socket.sendall(batch)
        server.send(READY)

    sender = threading.Thread(target=answer)
    sender.start()
    client.send(query("TABLE large"))
    room = bytearray(2**16)
    left, pause_at = batches * len(batch), total
    while left:
        if left <= pause_at:
            time.sleep(0.05)
            peak = max(peak, memory_kb(proxy))
            pause_at -= 64 * 2**20
        received = client.socket.recv_into(room, min(left, len(room)))
        assert received, "the connection was closed"
        left -= received
    assert client.receive().brief() == "Z:I"
    sender.join()
    return peak - before
