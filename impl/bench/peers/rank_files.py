"""What the subjects for torch.save and safetensors share: each rank keeps its shards in a file.

They handle only what the benchmarks have, DTensors on one mesh dimension that were saved by rows.
A save is as durable as the reference's: the file is synced, renamed into place, and its folder
synced. Unlike the reference's, it does not switch all ranks' files at once.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, Callable

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_leaves


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def save_shards(state: Any, folder: str, write: Callable[[dict[str, Any], Path], None]) -> None:
    file = Path(folder) / str(dist.get_rank())
    file.parent.mkdir(exist_ok=True)
    temporary = file.with_suffix(".tmp")
    write({str(i): leaf._local_tensor for i, leaf in enumerate(tree_leaves(state))}, temporary)
    sync(temporary)
    temporary.rename(file)
    sync(file.parent)
    sync(file.parent.parent)
    dist.barrier()


def load_shards(state: Any, folder: str, open_file: Callable[[Path], Callable[[str], Any]]) -> None:
    """`open_file` returns a function that gives a key's tensor, without reading it if it can."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    leaves = tree_leaves(state)
    by_columns = {i: leaf for i, leaf in enumerate(leaves) if leaf.placements[0].dim != 0}
    for saver in range(ranks) if by_columns else [rank]:
        saved = open_file(Path(folder) / str(saver))
        for i, leaf in enumerate(leaves):
            if i in by_columns:
                rows = torch.chunk(leaf._local_tensor, ranks)[saver]
                rows.copy_(torch.chunk(saved(str(i)), ranks, dim=-1)[rank])
            elif saver == rank:
                leaf._local_tensor.copy_(saved(str(i)))
