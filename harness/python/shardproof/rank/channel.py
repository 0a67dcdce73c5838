"""Frames on the warden's socket."""

from __future__ import annotations

import json
import socket
import struct
from typing import Any, Dict

Json = Dict[str, Any]

_LENGTHS = struct.Struct("<QQ")


class Closed(BaseException):
    """The warden has gone."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._unread = 0

    def receive(self) -> Json:
        """Returns the next header, leaving its payload to `read_into`."""
        header_length, self._unread = _LENGTHS.unpack(self._read(_LENGTHS.size))
        header: Json = json.loads(self._read(header_length))
        return header

    def read_into(self, target: memoryview) -> None:
        if len(target) > self._unread:
            raise ValueError("the request's payload is too short")
        self._fill(target)
        self._unread -= len(target)

    def send(self, header: Json, payload: bytes = b"") -> None:
        # The warden reads no answer until it has written its whole request.
        while self._unread:
            self.read_into(memoryview(bytearray(min(self._unread, 1 << 20))))
        # A message may quote a lone surrogate, which JSON parsers refuse.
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
