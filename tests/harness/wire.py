"""A raw client of the wire protocol, for what no driver would send or show."""

import base64
import hashlib
import hmac
import socket
import ssl
import struct
from typing import NamedTuple, Optional, Sequence

from .postgres import PASSWORD

VERSION_3_0 = 3 << 16
TLS_REQUEST = struct.pack("!II", 8, 80877103)
GSS_REQUEST = struct.pack("!II", 8, 80877104)
TIMEOUT = 20


def message(kind: str, body: bytes = b"") -> bytes:
    return kind.encode() + struct.pack("!I", len(body) + 4) + body


def string(text: str | bytes) -> bytes:
    return (text.encode() if isinstance(text, str) else text) + b"\0"


SYNC = message("S")
FLUSH = message("H")
COPY_DONE = message("c")
TERMINATE = message("X")


def startup(version: int = VERSION_3_0, **parameters: str | bytes) -> bytes:
    body = b"".join(string(name) + string(value) for name, value in parameters.items()) + b"\0"
    return struct.pack("!II", len(body) + 8, version) + body


def cancel_request(key: bytes) -> bytes:
    return struct.pack("!II", len(key) + 8, 80877102) + key


def query(sql: str | bytes) -> bytes:
    return message("Q", string(sql))


def parse(sql: str | bytes, name: str = "") -> bytes:
    return message("P", string(name) + string(sql) + b"\0\0")


def bind(statement: str = "", portal: str = "", values: Sequence[bytes] = (),
         binary: bool = False) -> bytes:
    parameters = b"".join(struct.pack("!I", len(value)) + value for value in values)
    return message("B", string(portal) + string(statement) + struct.pack("!HH", 0, len(values))
                   + parameters + struct.pack("!HH", 1, binary))


def describe(kind: str, name: str = "") -> bytes:
    return message("D", kind.encode() + string(name))


def execute(portal: str = "", limit: int = 0) -> bytes:
    return message("E", string(portal) + struct.pack("!i", limit))


def close(kind: str, name: str = "") -> bytes:
    return message("C", kind.encode() + string(name))


def run(sql: str | bytes) -> bytes:
    """One statement in the extended protocol, without Sync."""
    return parse(sql) + bind() + execute()


def authentication(code: int, content: bytes = b"") -> bytes:
    return message("R", struct.pack("!I", code) + content)


def copy_data(data: bytes) -> bytes:
    return message("d", data)


class Reply(NamedTuple):
    kind: str
    body: bytes

    @property
    def fields(self) -> dict[str, str]:
        """Of an error or a notice."""
        return {chr(field[0]): field[1:].decode(errors="replace")
                for field in self.body.split(b"\0") if field}

    @property
    def cells(self) -> list[Optional[bytes]]:
        """Of a row."""
        cells: list[Optional[bytes]] = []
        offset = 2
        while offset < len(self.body):
            (length,) = struct.unpack_from("!i", self.body, offset)
            cells.append(None if length < 0 else self.body[offset + 4:offset + 4 + length])
            offset += 4 + max(length, 0)
        return cells

    def brief(self) -> str:
        """Its type, with the SQLSTATE of a report or the status of ReadyForQuery."""
        if self.kind in "EN":
            return f"{self.kind}:{self.fields['C']}"
        return f"Z:{self.body.decode()}" if self.kind == "Z" else self.kind


def brief(replies: Sequence[Reply]) -> str:
    return " ".join(reply.brief() for reply in replies)


def answers(replies: Sequence[Reply]) -> str:
    """As brief(), without the notices."""
    return brief([reply for reply in replies if reply.kind != "N"])


def _sign(key: bytes, text: bytes) -> bytes:
    return hmac.digest(key, text, "sha256")


class Wire:
    """One connection. A test may also use it as the server's end of one."""

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self.socket.settimeout(TIMEOUT)
        self.key = b""
        self._input = bytearray()

    @classmethod
    def open(cls, port: int) -> "Wire":
        connected = socket.create_connection(("127.0.0.1", port))
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return cls(connected)

    def __enter__(self) -> "Wire":
        return self

    def __exit__(self, *exception: object) -> None:
        self.socket.close()

    def start_tls(self, alpn: Sequence[str] = ()) -> ssl.SSLSocket:
        """Shakes hands as a client that takes any certificate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        if alpn:
            context.set_alpn_protocols(alpn)
        self.socket = secured = context.wrap_socket(self.socket)
        return secured

    def request_tls(self) -> ssl.SSLSocket:
        self.send(TLS_REQUEST)
        assert self.take(1) == b"S"
        return self.start_tls()

    def send(self, *messages: bytes) -> None:
        self.socket.sendall(b"".join(messages))

    def take(self, size: int) -> bytes:
        """Raises EOFError if the connection closes first."""
        while len(self._input) < size:
            try:
                received = self.socket.recv(65536)
            except ConnectionResetError:
                received = b""
            if not received:
                raise EOFError
            self._input += received
        taken = bytes(self._input[:size])
        del self._input[:size]
        return taken

    def take_packet(self) -> bytes:
        """A startup packet, without its length."""
        return self.take(int.from_bytes(self.take(4), "big") - 4)

    def receive(self) -> Reply:
        return Reply(self.take(1).decode("latin1"), self.take_packet())

    def until(self, kind: str = "Z", count: int = 1) -> list[Reply]:
        replies = []
        while count:
            replies.append(self.receive())
            count -= replies[-1].kind == kind
        return replies

    def until_closed(self) -> list[Reply]:
        replies = []
        try:
            while True:
                replies.append(self.receive())
        except EOFError:
            return replies

    def ask(self, *messages: bytes, readies: int = 1) -> list[Reply]:
        self.send(*messages)
        return self.until("Z", readies)

    def value(self, sql: str) -> Optional[bytes]:
        replies = self.ask(query(sql))
        assert [reply.kind for reply in replies] == list("TDCZ"), replies
        return replies[1].cells[0]

    def _scram(self) -> None:
        first = b"n=,r=fixed"
        self.send(message("p", string("SCRAM-SHA-256") + struct.pack("!I", len(first) + 3)
                          + b"n,," + first))
        challenge = self.receive().body[4:]
        nonce, salt, count = (part[2:] for part in challenge.split(b","))
        salted = hashlib.pbkdf2_hmac("sha256", PASSWORD.encode(), base64.b64decode(salt),
                                     int(count))
        answer = b"c=biws,r=" + nonce
        key = _sign(salted, b"Client Key")
        signature = _sign(hashlib.sha256(key).digest(), b",".join([first, challenge, answer]))
        proof = bytes(a ^ b for a, b in zip(key, signature))
        self.send(message("p", answer + b",p=" + base64.b64encode(proof)))

    def log_in(self, database: str, user: str = "app", version: int = VERSION_3_0,
               **parameters: str) -> list[Reply]:
        """Returns every reply up to ReadyForQuery, or up to an error."""
        self.send(startup(version, user=user, database=database, **parameters))
        replies: list[Reply] = []
        while not replies or replies[-1].kind not in "ZE":
            reply = self.receive()
            replies.append(reply)
            if reply.kind == "K":
                self.key = reply.body
            elif reply.kind == "R" and reply.body[3] == 10:
                self._scram()
            elif reply.kind == "R" and reply.body[3] == 3:
                self.send(message("p", string(PASSWORD)))
        return replies


def cancel(port: int, key: bytes) -> None:
    """Returns once the request has been acted on."""
    with Wire.open(port) as wire:
        wire.send(cancel_request(key))
        assert wire.until_closed() == []
