"""Recognises PyTorch's distributed tensor classes, and finds the local tensors inside them.

Those classes move between releases and are slow to import, so they are imported only when a state
needs one.
"""

from __future__ import annotations

import importlib
import sys
from typing import Any

import torch
from torch.distributed._functional_collectives import AsyncCollectiveTensor

from .errors import Skip

_DTENSOR_MODULES = ("torch.distributed._tensor", "torch.distributed.tensor")
_SHARDED_TENSOR_MODULE = "torch.distributed._shard.sharded_tensor"


def dtensor_class(name: str) -> Any:
    """Returns `DTensor` or a placement's class by its name. Raises Skip if PyTorch lacks it."""
    package = _DTENSOR_MODULES[torch.__version__ >= "2.5"]
    for module in map(importlib.import_module, (package, f"{package}.placement_types")):
        for spelling in (name, f"_{name}"):
            if hasattr(module, spelling):
                return getattr(module, spelling)
    raise Skip(f"this PyTorch has no {name}")


def _is_instance(value: Any, module: str, name: str) -> bool:
    # Until a class has been imported, nothing can be an instance of it.
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_dtensor(value: Any) -> bool:
    return any(_is_instance(value, package, "DTensor") for package in _DTENSOR_MODULES)


def is_sharded_tensor(value: Any) -> bool:
    return _is_instance(value, _SHARDED_TENSOR_MODULE, "ShardedTensor")


def wrapped_locals(leaf: Any) -> list[torch.Tensor]:
    """Returns this rank's local tensors of any leaf. They may be AsyncCollectiveTensors."""
    if is_sharded_tensor(leaf):
        return [shard.tensor for shard in leaf.local_shards()]
    if is_dtensor(leaf):
        return [leaf._local_tensor]
    return [leaf] if isinstance(leaf, torch.Tensor) else []


def unwrapped(local: torch.Tensor) -> torch.Tensor:
    """Returns the tensor inside an AsyncCollectiveTensor, without waiting for the collective."""
    while isinstance(local, AsyncCollectiveTensor):
        local = local.elem
    return local


def has_raw_memory(local: Any) -> bool:
    """Returns whether the value is an ordinary strided tensor, which `raw_memory` can handle."""
    return (
        isinstance(local, torch.Tensor)
        and type(local).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and local.layout == torch.strided
        and not (local.is_quantized or local.is_nested)
    )


def data_locals(leaf: Any) -> list[torch.Tensor]:
    """Returns the plain tensors that hold a leaf's bytes on this rank. Meta tensors hold none."""
    plain = map(unwrapped, wrapped_locals(leaf))
    return [local for local in plain if has_raw_memory(local) and not local.is_meta]
