"""Implements `gather`, `local` and `consolidate`, which turn sharded tensors into plain ones."""

from __future__ import annotations

import functools
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed._state_dict_utils import _gather_state_dict
from torch.utils._pytree import tree_map

from ..rank.tensor_kinds import is_dtensor, is_sharded_tensor


def gather(state: Any, *, group: Any, to: list[int] | None, cpu_offload: bool) -> Any:
    ranks_only = tuple(dist.get_group_rank(group, rank) for rank in to or ())
    return _gather_state_dict(state, pg=group, cpu_offload=cpu_offload, ranks_only=ranks_only)


def _waited(leaf: Any) -> Any:
    return leaf.wait() if isinstance(leaf, AsyncCollectiveTensor) else leaf


def _local_part(leaf: Any) -> Any:
    if not is_sharded_tensor(leaf):
        return _waited(leaf.to_local() if is_dtensor(leaf) else leaf)
    parts = [_waited(shard.tensor) for shard in leaf.local_shards()]
    if not parts:
        device = leaf.metadata().shards_metadata[0].placement.device()
        return torch.empty([0, *leaf.size()[1:]], dtype=leaf.dtype, device=device)
    return parts[0] if len(parts) == 1 else parts


def local(state: Any, *, group: Any) -> Any:
    return tree_map(_local_part, state)


def _merge(first: Any, second: Any) -> Any:
    """Returns the union of two trees. As in ZeRO, a leaf that both have is not compared."""
    if isinstance(first, dict) and isinstance(second, dict):
        shared = {key: _merge(first[key], second[key]) for key in first if key in second}
        return {**first, **second, **shared}
    if type(first) is type(second) and isinstance(first, (list, tuple)):
        shared_items = [_merge(*pair) for pair in zip(first, second)]
        count = len(shared_items)
        return type(first)([*shared_items, *first[count:], *second[count:]])
    return first


def consolidate(state: Any, to: int, *, group: Any) -> Any:
    whole = tree_map(_waited, _gather_state_dict(state, pg=group, cpu_offload=True))
    states = [None] * dist.get_world_size(group) if dist.get_rank() == to else None
    dist.gather_object(whole, states, dst=to, group=group)
    return {} if states is None else functools.reduce(_merge, states)
