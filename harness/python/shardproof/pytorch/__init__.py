"""The built-in subject `pytorch`, which implements each operation with PyTorch's own functions.

It only adapts arguments and results. It never repairs what PyTorch does, so that a failure is
PyTorch's. docs/pytorch.md lists what each function calls.
"""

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
