"""As much of GDB's remote protocol as it takes to stop, inspect and resume QEMU."""

import socket
from collections.abc import Sequence

from edgedefense.errors import JobError

_BYTES_PER_PACKET = 2000
_PACKETS_IN_FLIGHT = 32  # more could fill the socket in both directions at once


class GdbRemote:
    """Sends no acknowledgements: QEMU needs none, and any stray byte would stop its CPU."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._received = b""
        self.ask("qXfer:features:read:target.xml:0,ffb")  # unlocks single registers

    def ask(self, request: str) -> str:
        return self._ask_all([request])[0]

    def register(self, number: int) -> int:
        return int.from_bytes(bytes.fromhex(self.ask(f"p{number:x}")), "little")

    def set_register(self, number: int, value: int) -> None:
        self.ask(f"P{number:x}={(value & 0xFFFFFFFF).to_bytes(4, 'little').hex()}")

    def read(self, address: int, length: int) -> bytes:
        requests = [
            f"m{address + at:x},{min(_BYTES_PER_PACKET, length - at):x}"
            for at in range(0, length, _BYTES_PER_PACKET)
        ]
        return bytes.fromhex("".join(self._ask_all(requests)))

    def write(self, address: int, content: bytes) -> None:
        parts = (
            (address + at, content[at : at + _BYTES_PER_PACKET])
            for at in range(0, len(content), _BYTES_PER_PACKET)
        )
        self._ask_all([f"M{at:x},{len(part):x}:{part.hex()}" for at, part in parts])

    def _ask_all(self, requests: Sequence[str]) -> list[str]:
        replies = []
        for first in range(0, len(requests), _PACKETS_IN_FLIGHT):
            batch = [request.encode() for request in requests[first : first + _PACKETS_IN_FLIGHT]]
            self._connection.sendall(b"".join(b"$%b#%02x" % (r, sum(r) & 0xFF) for r in batch))
            replies += [self._reply_to(request) for request in batch]
        return replies

    def _reply_to(self, request: bytes) -> str:
        while not 0 <= (end := self._received.find(b"#")) <= len(self._received) - 3:
            if not (more := self._connection.recv(1 << 16)):
                raise ConnectionResetError("QEMU closed its debug connection")
            self._received += more
        reply = self._received[self._received.index(b"$") + 1 : end].decode()
        self._received = self._received[end + 3 :]
        if not reply or (len(reply) == 3 and reply.startswith("E")):
            raise JobError(f"QEMU refused the debug request {request[:24].decode()}")
        return reply
