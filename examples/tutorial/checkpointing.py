"""A project's checkpoint code. It has a bug, which docs/tutorial.md finds."""

import os
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed._tensor import DTensor
from torch.utils._pytree import tree_map


def _local(leaf: Any) -> Any:
    return leaf.to_local() if isinstance(leaf, DTensor) else leaf


def _restore(leaf: Any, saved: Any) -> Any:
    if not torch.is_tensor(leaf):
        return saved
    _local(leaf).detach().copy_(saved)
    return leaf


def save_checkpoint(state: Any, folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    if dist.get_rank() == 0:
        torch.save(tree_map(_local, state), f"{folder}/state.pt")
    dist.barrier()


def load_checkpoint(state: Any, folder: str) -> Any:
    saved = torch.load(f"{folder}/state.pt")
    return tree_map(_restore, state, saved)
