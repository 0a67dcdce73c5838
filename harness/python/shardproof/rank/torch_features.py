"""Looks up features that only some PyTorch releases have, and skips the case on the others."""

from __future__ import annotations

import importlib
import inspect
from typing import Any, Callable

from .errors import Skip


def require_feature(module: str, name: str) -> Any:
    """Returns `name` from the module `torch.distributed.<module>`, or raises Skip."""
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


def require_options(function: Callable[..., Any], **options: Any) -> dict[str, Any]:
    """Returns the options if `function` accepts them all, and otherwise raises Skip."""
    parameters = inspect.signature(function).parameters
    for name in options:
        if name not in parameters:
            raise Skip(f"this PyTorch's {function.__name__} has no {name}")
    return options
