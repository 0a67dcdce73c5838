"""Does not hold: Interleaved and partial tensors can be saved and can be loaded into.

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
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.placement_types import _StridedShard

TIMEOUT = timedelta(seconds=22.5)
UNUSUAL_WEIGHT = torch.arange(1.0, 27.0).reshape((13, 2))


def reproduce(rank, folder, barrier):
    mesh = init_device_mesh("cpu", (3,))
    unusual = {
        "weight": dtensor(
            [
                UNUSUAL_WEIGHT[[0, 1, 2, 7, 8]],
                UNUSUAL_WEIGHT[[3, 4, 5, 9, 10]],
                UNUSUAL_WEIGHT[[6, 11, 12]],
            ][rank].clone(),
            mesh,
            [_StridedShard(0, split_factor=2)],
            shape=(13, 2),
        ),
    }

    # The step that fails.
    dcp.save(unusual, storage_writer=dcp.FileSystemWriter(f"{folder}/ckpt"))


def dtensor(local, mesh, placements, shape):
    """Wraps this rank's part of a tensor, with global strides in the order of the local ones."""
    stride, step = [0] * len(shape), 1
    for dim in sorted(range(len(shape)), key=lambda dim: (local.stride(dim), -dim)):
        stride[dim], step = step, step * max(shape[dim], 1)
    return DTensor.from_local(
        local, mesh, placements, run_check=False, shape=torch.Size(shape), stride=tuple(stride)
    )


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
        launch(reproduce, folder, ranks=3)
    print("OK")
