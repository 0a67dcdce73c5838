"""A subject that reshards as many trainers update their inference workers: it gathers each tensor,
broadcasts it whole, and lets the receivers keep their parts. It handles only states of
DTensors with their keys in
the same order, and is the peer of the reference's `reshard` in docs/benchmarks.md.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.utils._pytree import tree_leaves


def reshard(state: Any, into: Any, src: list[int], group: Any, **options: Any) -> None:
    sources, targets = tree_leaves(state or {}), tree_leaves(into or {})
    described = [[(leaf.shape, leaf.dtype) for leaf in sources if isinstance(leaf, DTensor)]]
    dist.broadcast_object_list(described, src[0], group)
    for i, (shape, dtype) in enumerate(described[0]):
        whole = sources[i].full_tensor() if sources else torch.empty(shape, dtype=dtype)
        dist.broadcast(whole, src[0], group)
        if targets:
            mesh, placements = targets[i].device_mesh, targets[i].placements
            targets[i].copy_(distribute_tensor(whole, mesh, placements, src_data_rank=None))
