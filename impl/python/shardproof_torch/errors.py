"""The exceptions that an operation raises, alike on every rank that takes part."""

from __future__ import annotations

# The C++ library's names for calls, which start its messages, and ours.
_CALLS = {
    "load_into": "load",
    "recv_into": "recv",
    "broadcast_into": "broadcast",
    "save_async": "async_save",
    "wait": "async_save",
}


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
    text = message.decode("utf-8", "backslashreplace")
    call = text.split(" ")[0].rstrip(":")
    text = _CALLS.get(call, call) + text[len(call) :]
    if kind == "replica_mismatch" and call in ("save", "save_async"):
        text += (
            "; to keep each rank's, name it in keep_per_rank, or to keep one, give replicas_from"
        )
    return {"peer_lost": PeerLost, "timeout": Timeout}.get(kind, Error)(text, kind)
