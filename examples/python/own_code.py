"""A small subject: a project's own gather, and its wrapper around DCP. Needs PyTorch 2.5 or later.

./shardproof run scenarios/core --subject examples/python/own_code.py --python "$(which python)"
"""

from __future__ import annotations

from typing import Any

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed._shard.sharded_tensor import ShardedTensor
from torch.distributed.tensor import DTensor
from torch.utils._pytree import tree_map


def _whole(leaf: Any) -> Any:
    if isinstance(leaf, ShardedTensor):
        raise NotImplementedError("this project has no ShardedTensors")
    return leaf.full_tensor() if isinstance(leaf, DTensor) else leaf


def gather(state: Any, to: list[int] | None, **options: Any) -> Any:
    whole = tree_map(_whole, state)
    return whole if to is None or dist.get_rank() in to else {}


def save(state: Any, path: str, group: Any, **options: Any) -> None:
    dcp.save(state, checkpoint_id=path, process_group=group)


def load(state: Any, path: str, group: Any, **options: Any) -> None:
    if state is None:
        raise NotImplementedError("this project always loads into a model")
    dcp.load(state, checkpoint_id=path, process_group=group)
