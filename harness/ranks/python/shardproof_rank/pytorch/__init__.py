"""The `pytorch` subject: PyTorch's own functions, with no repairs. See docs/pytorch.md."""

from .checkpoint import load, save
from .gathering import consolidate, gather, local
from .transfer import broadcast, recv, send

__all__ = ["broadcast", "consolidate", "gather", "load", "local", "recv", "save", "send"]
