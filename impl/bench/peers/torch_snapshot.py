"""The peer TorchSnapshot, in the last build that its makers published, which knows DTensors.

It syncs nothing by itself, so the ranks share out its files and folders and sync them.
"""

from __future__ import annotations

import random
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

import torch.distributed as dist
from rank_files import sync
from torchsnapshot import Snapshot, StateDict


@contextmanager
def _keeping_the_generator() -> Iterator[None]:
    """TorchSnapshot draws from Python's generator, which the harness counts as a fault."""
    before = random.getstate()
    yield
    random.setstate(before)


@_keeping_the_generator()
def save(state: Any, path: str, group: Any, **options: Any) -> None:
    Snapshot.take(path, {"app": StateDict(state)}, pg=group)
    dist.barrier(group)
    written = [Path(path).parent, Path(path), *sorted(Path(path).rglob("*"))]
    for each in written[dist.get_rank() :: dist.get_world_size()]:
        sync(each)
    dist.barrier(group)


@_keeping_the_generator()
def load(state: Any, path: str, group: Any, **options: Any) -> None:
    Snapshot(path, pg=group).restore({"app": StateDict(state)})
