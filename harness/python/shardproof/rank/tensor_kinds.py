"""Finds PyTorch's tensor subclasses, which move between releases and are slow to import."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import torch
from torch.distributed._functional_collectives import AsyncCollectiveTensor

from .answers import Skip

_DTENSOR_HOMES = ("torch.distributed._tensor", "torch.distributed.tensor")
_SHARDED_TENSOR_HOME = "torch.distributed._shard.sharded_tensor"


def dtensor_name(name: str) -> Any:
    """`DTensor` or one of the placements."""
    home = _DTENSOR_HOMES[torch.__version__ >= "2.5"]
    for module in map(importlib.import_module, (home, f"{home}.placement_types")):
        for spelling in (name, f"_{name}"):
            if hasattr(module, spelling):
                return getattr(module, spelling)
    raise Skip(f"this PyTorch has no {name}")


def _is_instance(value: Any, module: str, name: str) -> bool:
    # Until a class has been imported, nothing can be an instance of it.
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_dtensor(value: Any) -> bool:
    return any(_is_instance(value, home, "DTensor") for home in _DTENSOR_HOMES)


def is_sharded_tensor(value: Any) -> bool:
    return _is_instance(value, _SHARDED_TENSOR_HOME, "ShardedTensor")


def wrapped_locals(leaf: Any) -> list[torch.Tensor]:
    """The local tensors of any leaf, which may be AsyncCollectiveTensors."""
    if is_sharded_tensor(leaf):
        return [shard.tensor for shard in leaf.local_shards()]
    if is_dtensor(leaf):
        return [leaf._local_tensor]
    return [leaf] if isinstance(leaf, torch.Tensor) else []


def unwrapped(local: torch.Tensor) -> torch.Tensor:
    """The tensor behind an AsyncCollectiveTensor, without waiting."""
    while isinstance(local, AsyncCollectiveTensor):
        local = local.elem
    return local


def has_raw_memory(local: Any) -> bool:
    return (
        isinstance(local, torch.Tensor)
        and type(local).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and local.layout == torch.strided
        and not (local.is_quantized or local.is_nested)
    )


def real_locals(leaf: Any) -> list[torch.Tensor]:
    """The plain tensors that hold a leaf's bytes on this rank."""
    plain = map(unwrapped, wrapped_locals(leaf))
    return [local for local in plain if has_raw_memory(local) and not local.is_meta]
