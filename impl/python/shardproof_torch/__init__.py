"""Saves, loads and moves PyTorch state dicts with shardproof's C++ library.

`save`, `async_save` and `load` are called as those of torch.distributed.checkpoint are. The manual
is docs/bindings.md in shardproof's repository.
"""

from . import _version_check  # noqa: F401  # It must come before the extension is loaded.
from .checkpoint import async_save, load, save
from .errors import Error, PeerLost, Timeout
from .transfer import broadcast, consolidate, gather, local, recv, reshard, send

__all__ = [
    "Error",
    "PeerLost",
    "Timeout",
    "async_save",
    "broadcast",
    "consolidate",
    "gather",
    "load",
    "local",
    "recv",
    "reshard",
    "save",
    "send",
]
