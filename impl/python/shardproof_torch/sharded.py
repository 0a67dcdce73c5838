"""Takes PyTorch's DTensors and ShardedTensors apart, and builds them around new local tensors."""

from __future__ import annotations

import copy
import dataclasses
import sys
from typing import Any

import torch
import torch.distributed as dist

from .errors import Error


def _imported_class(module: str, name: str) -> Any:
    """These modules are slow to import, and until then nothing can be of their classes."""
    return getattr(sys.modules.get(f"torch.distributed.{module}"), name, None)


def dtensor_class() -> Any:
    return _imported_class("tensor", "DTensor")


def is_dtensor(value: Any) -> bool:
    return isinstance(value, dtensor_class() or ())


def is_sharded_tensor(value: Any) -> bool:
    return isinstance(value, _imported_class("_shard.sharded_tensor", "ShardedTensor") or ())


def is_sharded(value: Any) -> bool:
    return is_dtensor(value) or is_sharded_tensor(value)


def plain(tensor: Any) -> Any:
    """Returns the tensor that has the bytes, once any collective has finished writing them."""
    while isinstance(
        tensor, _imported_class("_functional_collectives", "AsyncCollectiveTensor") or ()
    ):
        tensor.trigger_wait()
        tensor = tensor.elem
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise Error(f"the data of a {type(tensor).__name__} is not in plain memory")
    return tensor


def _describe_placement(placement: Any) -> tuple[str, int, int]:
    name = type(placement).__name__
    if name == "Shard":
        return "shard", placement.dim, 1
    if name == "_StridedShard":
        return "strided", placement.dim, int(placement.split_factor)
    if name == "Replicate":
        return "replicate", 0, 1
    if name == "Partial" and placement.reduce_op == "sum":
        return "partial", 0, 1
    raise Error(f"it is placed as {placement!r}; redistribute it to Shard or Replicate")


def mesh_placement(spec: Any) -> tuple[list[tuple[str, int, int]], list[int], list[int]] | None:
    """Returns a DTensor's placements, its mesh's shape, and this rank's coordinate, if any."""
    for entry in getattr(spec, "shard_order", None) or ():
        if list(entry.mesh_dims) != sorted(entry.mesh_dims):
            raise Error("its mesh's dimensions shard it out of their order; redistribute it")
    coordinate = spec.mesh.get_coordinate()
    if coordinate is None:
        return None
    placements = [_describe_placement(placement) for placement in spec.placements]
    return placements, list(spec.mesh.shape), list(coordinate)


def shards_of(leaf: Any) -> tuple[list[int], Any, list[tuple[list[int], Any]]] | None:
    """Returns a ShardedTensor's shape, a tensor of its dtype and device, and its local shards with
    their offsets. For any other tensor, returns None.
    """
    if not is_sharded_tensor(leaf):
        return None
    metadata = leaf.metadata()
    shards = [(list(each.metadata.shard_offsets), each.tensor) for each in leaf.local_shards()]
    if shards:
        return list(metadata.size), shards[0][1], shards
    devices = [shard.placement.device().type for shard in metadata.shards_metadata] or ["cpu"]
    sample = torch.empty(0, dtype=metadata.tensor_properties.dtype, device=devices[0])
    return list(metadata.size), sample, []


@dataclasses.dataclass(frozen=True)
class DTensorLayout:
    spec: Any

    def around(self, locals_: list[Any], group: Any, requires_grad: bool = False) -> Any:
        meta = self.spec.tensor_meta
        stride = torch.empty(meta.shape, device="meta").stride()
        spec = dataclasses.replace(self.spec, tensor_meta=meta._replace(stride=stride))
        local = locals_[0].detach() if locals_ else torch.empty(0, dtype=meta.dtype)
        return dtensor_class()(local, spec, requires_grad=requires_grad)


@dataclasses.dataclass(frozen=True)
class ShardedTensorLayout:
    metadata: Any
    own: list[Any]  # The metadata of the local shards, which are those of `rank`.
    rank: int

    def around(self, locals_: list[Any], group: Any, requires_grad: bool = False) -> Any:
        """If this is another rank's layout, the two ranks change places in it."""
        from torch.distributed._shard.sharded_tensor import Shard, ShardedTensor

        metadata, own = copy.deepcopy((self.metadata, self.own))
        swap = {self.rank: dist.get_rank(), dist.get_rank(): self.rank}
        for shard in metadata.shards_metadata:
            rank, device = shard.placement.rank(), shard.placement.device()
            if locals_ and (rank == self.rank or device.type == "meta"):
                device = locals_[0].device
            shard.placement = dist._remote_device(f"rank:{swap.get(rank, rank)}/{device}")
        for shard, local in zip(own, locals_):
            shard.placement = dist._remote_device(f"rank:{dist.get_rank()}/{local.device}")
            metadata.tensor_properties.requires_grad = local.requires_grad
        return ShardedTensor._init_from_local_shards_and_global_metadata(
            [Shard(local, shard) for local, shard in zip(locals_, own)], metadata, group
        )


def layout_of(leaf: Any) -> DTensorLayout | ShardedTensorLayout:
    """Returns all about a sharded tensor but its data. It can be pickled."""
    if is_dtensor(leaf):
        return DTensorLayout(leaf._spec)
    own = [shard.metadata for shard in leaf.local_shards()]
    return ShardedTensorLayout(leaf.metadata(), own, dist.get_rank())
