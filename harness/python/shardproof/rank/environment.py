"""Checks that this interpreter can run a rank, and tells the user what to do if it cannot."""

from __future__ import annotations

import importlib
import re
import sys
from types import ModuleType

from .errors import HarnessError, Skip

OLDEST_TORCH = (2, 3)


def check_platform(backend: str, device: str) -> None:
    """Raises Skip unless Python ranks support that backend on that device."""
    if (device, backend) not in (("cpu", "gloo"), ("cuda", "gloo"), ("cuda", "nccl")):
        raise Skip(f"Python ranks cannot run on {device} over {backend}")


def _import(name: str, title: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            raise HarnessError(
                f"{sys.executable} has no {title}; install {name} there, "
                "or choose another interpreter with --python"
            ) from None
        cause = " ".join(str(error).split())
        raise HarnessError(f"{sys.executable} cannot import {title}: {cause}") from None


def check_packages() -> None:
    """Imports PyTorch and NumPy, and raises HarnessError if either is missing or unusable."""
    torch = _import("torch", "PyTorch")
    version = str(getattr(torch, "__version__", "of no known version"))
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_TORCH:
        raise HarnessError(
            f"{sys.executable} has PyTorch {version}; "
            f"shardproof needs {OLDEST_TORCH[0]}.{OLDEST_TORCH[1]} or later"
        )
    numpy = _import("numpy", "NumPy")
    try:
        torch.empty(0).numpy()  # PyTorch's object collectives go through NumPy.
    except RuntimeError:
        raise HarnessError(
            f"PyTorch {version} cannot use NumPy {numpy.__version__} in {sys.executable}; "
            "install the NumPy that it was built for"
        ) from None
    distributed = _import("torch.distributed", "torch.distributed")
    if not distributed.is_available() or not distributed.is_gloo_available():
        raise HarnessError(f"PyTorch {version} in {sys.executable} was built without Gloo")
