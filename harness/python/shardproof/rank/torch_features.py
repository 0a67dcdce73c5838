"""Looks for what only some releases have, and skips the case in the others."""

from __future__ import annotations

import importlib
import inspect
from typing import Any, Callable

from .answers import Skip


def find(module: str, name: str) -> Any:
    """`name` from that module under torch.distributed."""
    full_name = f"torch.distributed.{module}"
    try:
        found = getattr(importlib.import_module(full_name), name, None)
    except ModuleNotFoundError as error:
        if error.name != full_name:
            raise
        found = None
    if found is None:
        raise Skip(f"this PyTorch has no {name}")
    return found


def supported(function: Callable[..., Any], **options: Any) -> dict[str, Any]:
    """Returns the options, if `function` takes them all."""
    parameters = inspect.signature(function).parameters
    for name in options:
        if name not in parameters:
            raise Skip(f"this PyTorch's {function.__name__} has no {name}")
    return options
