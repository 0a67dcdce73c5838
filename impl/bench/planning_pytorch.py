"""What PyTorch's coordinator spends on planning the `mesh` job of planning_benchmark.

Usage: planning_pytorch.py RANKS [TENSORS [SHAPES]]

The steps are those of `dcp.save` and `dcp.load` with the default planners. The other ranks' plans
are made beforehand, and are pickled as they would arrive. Each step runs in a process of its own,
and its memory is the rise of that process's resident memory.
"""

import dataclasses
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.metadata import ChunkStorageMetadata, MetadataIndex
from torch.distributed.checkpoint.storage import WriteResult
from torch.distributed.tensor import DTensor, Shard, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

ROWS = 4  # Of each tensor, on each rank.


def memory(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


@contextmanager
def measured(step: str) -> Iterator[None]:
    Path("/proc/self/clear_refs").write_text("5")
    resident, cpu, wall = memory("VmRSS"), time.process_time(), time.perf_counter()
    yield
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    rise = (memory("VmHWM") - resident) / 1e6
    print(f"{step:12} {cpu:8.3f} s CPU {wall:8.3f} s wall {rise:8.1f} MB", flush=True)


def state_of_first_rank(ranks: int, tensors: int, shapes: int) -> dict[str, Any]:
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=ranks)
    mesh = init_device_mesh("cpu", (ranks,))
    shards = [torch.empty(ROWS, 4096 + shape, dtype=torch.bfloat16) for shape in range(shapes)]
    return {
        f"layers.{i}.weight": DTensor.from_local(shards[i * shapes // tensors], mesh, [Shard(0)])
        for i in range(tensors)
    }


def moved_to(plan: Any, rank: int) -> Any:
    """Returns the first rank's local plan as another rank would make it."""
    items = []
    for item in plan.items:
        offsets = torch.Size([ROWS * rank, 0])
        chunk = ChunkStorageMetadata(offsets, item.tensor_data.chunk.sizes)
        data = dataclasses.replace(item.tensor_data, chunk=chunk)
        index = MetadataIndex(item.index.fqn, offsets)
        items.append(dataclasses.replace(item, index=index, tensor_data=data))
    return dataclasses.replace(plan, items=items)


def local_plan(state: dict[str, Any]) -> tuple[Any, Any]:
    planner = dcp.DefaultSavePlanner()
    planner.set_up_planner(state, is_coordinator=True)
    return planner, planner.create_local_plan()


def save(state: dict[str, Any], ranks: int, folder: str) -> None:
    first = local_plan(state)[1]
    arriving = [pickle.dumps(moved_to(first, rank)) for rank in range(1, ranks)]
    with measured("save"):
        planner, own = local_plan(state)
        plans, metadata = planner.create_global_plan([own, *map(pickle.loads, arriving)])
        leaving = [pickle.dumps(plan) for plan in plans]
    assert len(leaving) == ranks

    location = dcp.filesystem._StorageInfo
    results = [
        [
            WriteResult(item.index, 1, location(name, number, 1))
            for number, item in enumerate(plan.items)
        ]
        for name, plan in ((f"__{rank}_0.distcp", plan) for rank, plan in enumerate(plans))
    ]
    writer = dcp.FileSystemWriter(folder)
    writer.set_up_storage_writer(True)
    with measured("write index"):
        writer.finish(metadata, results)


def load(state: dict[str, Any], ranks: int, folder: str) -> None:
    with measured("load"):
        metadata = dcp.FileSystemReader(folder).read_metadata()
        planner = dcp.DefaultLoadPlanner()
        planner.set_up_planner(state, metadata, is_coordinator=True)
        plan = planner.create_local_plan()
    assert len(plan.items) == len(state)
    assert len(metadata.storage_data) == ranks * len(state)


def in_child(step: Callable[..., None], *arguments: Any) -> None:
    child = os.fork()
    if child == 0:
        try:
            step(*arguments)
            os._exit(0)
        except Exception:
            sys.excepthook(*sys.exc_info())
        os._exit(1)
    if os.waitpid(child, 0)[1] != 0:
        sys.exit(f"{step.__name__} failed")


def main(ranks: int, tensors: int = 10_000, shapes: int = 16) -> None:
    state = state_of_first_rank(ranks, tensors, shapes)
    with tempfile.TemporaryDirectory() as folder:
        in_child(save, state, ranks, folder)
        in_child(load, state, ranks, folder)


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4 or not all(map(str.isdigit, sys.argv[1:])):
        sys.exit(__doc__)
    main(*map(int, sys.argv[1:]))
