"""Does not hold: A sharded view of a larger buffer is saved from inside a tuple.

Expected: The save returns on every rank.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import os
import sys
import tempfile
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.multiprocessing as mp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

TIMEOUT = timedelta(seconds=22.5)
SAVED_MOMENTS_0 = torch.arange(1.0, 5.0)


def reproduce(rank, folder, barrier):
    mesh = init_device_mesh("cpu", (2,))
    saved = {
        "moments": (
            dtensor(
                view_in(
                    new_buffer(20),
                    [SAVED_MOMENTS_0[0:2], SAVED_MOMENTS_0[2:4]][rank],
                    (2,),
                    offset=1,
                ),
                mesh,
                [Shard(0)],
                shape=(4,),
            ),
        ),
    }

    # The step that fails.
    dcp.save(saved, storage_writer=dcp.FileSystemWriter(f"{folder}/ckpt"))


def dtensor(local, mesh, placements, shape):
    """Wraps this rank's part of a tensor, with global strides in the order of the local ones."""
    stride, step = [0] * len(shape), 1
    for dim in sorted(range(len(shape)), key=lambda dim: (local.stride(dim), -dim)):
        stride[dim], step = step, step * max(shape[dim], 1)
    return DTensor.from_local(
        local, mesh, placements, run_check=False, shape=torch.Size(shape), stride=tuple(stride)
    )


def new_buffer(size, device="cpu"):
    return torch.full((size,), 0xDB, dtype=torch.uint8, device=device)


def view_in(buffer, values, strides, offset):
    """Copies the values into a part of a larger buffer, and returns that part."""
    view = torch.empty(0, dtype=values.dtype, device=buffer.device)
    return view.set_(buffer.untyped_storage(), offset, values.shape, strides).copy_(values)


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
