"""Does not hold: Tied weights are still one tensor after a gather.

Expected: The gather keeps tied tensors tied.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import os
import sys
import tempfile
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.distributed._state_dict_utils import _gather_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

TIMEOUT = timedelta(seconds=22.5)
MODEL_EMBED = torch.arange(1.0, 16.0).reshape((5, 3))


def reproduce(rank, folder, barrier):
    mesh = init_device_mesh("cpu", (2,))
    tied = dtensor(
        [MODEL_EMBED[0:3], MODEL_EMBED[3:5]][rank].clone(),
        mesh,
        [Shard(0)],
        shape=(5, 3),
    )
    model = {"embed": tied, "head": {"weight": tied}}

    # The step that fails.
    whole = _gather_state_dict(model)
    expect(
        memory_of(whole["head"]["weight"]) == memory_of(whole["embed"]),
        'whole["head"]["weight"] is not tied to whole["embed"]',
    )


def dtensor(local, mesh, placements, shape):
    """Wraps this rank's part of a tensor, with global strides in the order of the local ones."""
    stride, step = [0] * len(shape), 1
    for dim in sorted(range(len(shape)), key=lambda dim: (local.stride(dim), -dim)):
        stride[dim], step = step, step * max(shape[dim], 1)
    return DTensor.from_local(
        local, mesh, placements, run_check=False, shape=torch.Size(shape), stride=tuple(stride)
    )


def expect(condition, message):
    if not condition:
        raise AssertionError(f"rank {dist.get_rank()}: {message}")


def memory_of(leaf):
    """Returns the addresses of each local tensor's first and last element, and its strides."""
    tensors = [getattr(leaf, "_local_tensor", leaf)]
    tensors = [getattr(tensor, "elem", tensor) for tensor in tensors]
    tensors = [tensor.detach().squeeze() for tensor in tensors if tensor.numel()]
    return [(t.data_ptr(), t[(-1,) * t.ndim].data_ptr(), t.stride()) for t in tensors]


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
