"""The `pytorch` subject: PyTorch's own functions, with no repairs. See docs/pytorch.md."""

from .checkpoint import load, save, save_async
from .gathering import consolidate, gather, local
from .transfer import broadcast, recv, send

__all__ = [
    "broadcast",
    "consolidate",
    "gather",
    "load",
    "local",
    "recv",
    "save",
    "save_async",
    "send",
]
