"""Does not hold: A tensor in explicit shards is gathered although it has no rows.

Expected: The gather returns on every rank.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import os
import sys
import tempfile
from collections import namedtuple
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed._shard.sharded_tensor as sharding
import torch.multiprocessing as mp
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed._state_dict_utils import _gather_state_dict

TIMEOUT = timedelta(seconds=22.5)
MODEL_TABLE = torch.empty((0, 4))


def reproduce(rank, folder, barrier):
    model = {
        "table": sharded_tensor(
            (0, 4),
            torch.float32,
            shards=[(1, [0, 0], [0, 4])],
            own=([] if rank == 0 else [MODEL_TABLE.clone()]),
        ),
    }

    # The step that fails.
    whole = _gather_state_dict(model)
    expected = {"table": torch.zeros((0, 4))}
    expect_equal(whole, expected, "whole")


def sharded_tensor(shape, dtype, shards, own, device="cpu", group=None):
    """`shards` has the rank, offset and size of every shard, and `own` this rank's tensors."""
    listed = []
    for rank, offset, size in shards:
        listed.append(sharding.ShardMetadata(offset, size, f"rank:{rank}/{device}"))
    mine = [shard for shard in listed if shard.placement.rank() == dist.get_rank()]
    properties = sharding.TensorProperties(dtype=dtype)
    return sharding.ShardedTensor._init_from_local_shards_and_global_metadata(
        [sharding.Shard(tensor, shard) for tensor, shard in zip(own, mine)],
        sharding.ShardedTensorMetadata(listed, torch.Size(shape), properties),
        process_group=group,
    )


def expect(condition, message):
    if not condition:
        raise AssertionError(f"rank {dist.get_rank()}: {message}")


def expect_equal(found, expected, name):
    problems = list(differences(found, expected, name))
    expect(not problems, "\n  ".join(problems))


Shards = namedtuple("Shards", "shape by_offset")  # What a rank must hold of a ShardedTensor.


def differences(found, expected, path):
    """Yields each way in which a state differs from the expected one."""
    if isinstance(found, AsyncCollectiveTensor):
        if not (found.completed or getattr(found.elem.untyped_storage(), "arrived", False)):
            yield f"{path}: found a tensor that still awaits a collective"
        found = found.elem
    if isinstance(expected, dict) and isinstance(found, dict):
        for key in {**expected, **found}:
            if key not in found:
                yield f"{path}: expected the key {key!r}, found none"
            elif key not in expected:
                yield f"{path}: expected no key {key!r}, found one"
            else:
                yield from differences(found[key], expected[key], f"{path}[{key!r}]")
    elif type(found) is type(expected) in (list, tuple) and len(found) == len(expected):
        for i, pair in enumerate(zip(found, expected)):
            yield from differences(*pair, f"{path}[{i}]")
    elif isinstance(expected, Shards) and isinstance(found, sharding.ShardedTensor):
        own = {tuple(s.metadata.shard_offsets): s.tensor for s in found.local_shards()}
        own = {offset: tensor for offset, tensor in own.items() if tensor.numel()}
        yield from differences(tuple(found.size()), expected.shape, f"{path}.size()")
        yield from differences(own, expected.by_offset, f"{path}.local_shards()")
    elif {type(found), type(expected)} <= {torch.Tensor, torch.nn.Parameter}:
        forms = [f"{t.dtype} {list(t.shape)} on {t.device}" for t in (expected, found)]
        if forms[0] != forms[1]:
            yield f"{path}: expected {forms[0]}, found {forms[1]}"
        elif not found.is_meta and not torch.equal(bits(found), bits(expected)):
            yield " ".join(f"{path}: expected {expected!r}, found {found!r}".split())
    elif type(found) is not type(expected) or repr(found) != repr(expected):
        yield f"{path}: expected {expected!r}, found {found!r}"


def bits(tensor):
    return tensor.detach().clone(memory_format=torch.contiguous_format).flatten().view(torch.uint8)


def start_rank(rank, function, folder, ranks, barrier):
    torch.set_num_threads(1)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    store = dist.FileStore(f"{folder}/{function.__name__}.store", ranks)
    barrier.wait()
    dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks, timeout=TIMEOUT)
    barrier.wait()
    function(rank, folder, barrier)
    barrier.wait()
    dist.destroy_process_group()


def launch(function, folder, ranks):
    barrier = mp.get_context("fork").Barrier(ranks)
    mp.start_processes(start_rank, (function, folder, ranks, barrier), ranks, start_method="fork")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        launch(reproduce, folder, ranks=2)
    print("OK")
