"""Messages on the socket between a rank and its warden.

A message is two lengths, a JSON header and a binary payload (docs/protocol.md).
"""

from __future__ import annotations

import json
import socket
import struct
from typing import Any, Dict

Json = Dict[str, Any]

_LENGTHS = struct.Struct("<QQ")


class Closed(BaseException):
    """The warden has closed the connection. It is no Exception, so that it always ends the rank."""


class Channel:
    """The rank's end of a blocking socket. Only one thread may use it."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._unread = 0

    def receive(self) -> Json:
        """Waits for the next message and returns its header. `read_into` reads its payload."""
        header_length, self._unread = _LENGTHS.unpack(self._read(_LENGTHS.size))
        header: Json = json.loads(self._read(header_length))
        return header

    def read_into(self, target: memoryview) -> None:
        """Fills `target` with the next bytes of the current message's payload."""
        if len(target) > self._unread:
            raise ValueError("the request's payload is too short")
        self._fill(target)
        self._unread -= len(target)

    def send(self, header: Json, payload: bytes = b"") -> None:
        """Discards what is left of the current message's payload, and sends a message."""
        # The warden reads no reply until it has written its whole request.
        while self._unread:
            self.read_into(memoryview(bytearray(min(self._unread, 1 << 20))))
        # An error message may quote a lone surrogate, which JSON parsers refuse.
        text = json.dumps(header, ensure_ascii=False).encode(errors="replace")
        try:
            self._socket.sendall(_LENGTHS.pack(len(text), len(payload)) + text + payload)
        except ConnectionError:
            raise Closed from None

    def _read(self, length: int) -> bytearray:
        data = bytearray(length)
        self._fill(memoryview(data))
        return data

    def _fill(self, target: memoryview) -> None:
        while target:
            try:
                count = self._socket.recv_into(target)
            except ConnectionError:
                raise Closed from None
            if count == 0:
                raise Closed
            target = target[count:]
