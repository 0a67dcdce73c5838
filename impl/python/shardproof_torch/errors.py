"""The exceptions that an operation raises, alike on every rank that takes part."""

from __future__ import annotations


class Error(RuntimeError):
    """`kind` is one of those in docs/contract.md, such as "missing_key" or "corrupt"."""

    def __init__(self, message: str, kind: str = "unsupported") -> None:
        super().__init__(message)
        self.kind = kind


class PeerLost(Error, ConnectionError):
    """Another rank has died or given up. The process group cannot be used again."""


class Timeout(Error, TimeoutError):
    """The process group's timeout has passed. The group cannot be used again."""


def error_of(kind: str, message: bytes) -> Error:
    """Returns the exception for an error of the C++ library."""
    subclass = {"peer_lost": PeerLost, "timeout": Timeout}.get(kind, Error)
    return subclass(message.decode("utf-8", "backslashreplace"), kind)
