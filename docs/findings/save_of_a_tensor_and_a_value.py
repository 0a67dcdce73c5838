"""A save raises.

Expected: The save raises an error (shape mismatch) on every rank that takes part.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import os
import re
import sys
import tempfile
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.multiprocessing as mp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

TIMEOUT = timedelta(seconds=7.5)
B_A_B_0 = torch.arange(1.0, 2.0)


def reproduce(rank, folder, barrier):
    mesh = init_device_mesh("cpu", (4,))
    b = {
        "a.b": {
            0: (
                0.003 if rank == 0 else
                0 if rank == 1 else
                {} if rank == 2 else
                dtensor(B_A_B_0[1:1].clone(), mesh, [Shard(0)], shape=(1,))
            ),
        },
    }

    # The step that fails.
    with caught() as errors:
        dcp.save(b, storage_writer=dcp.FileSystemWriter(f"{folder}/ckpt"))
    expect(errors, "save returned, but must raise: the ranks' shards of a.b/0 do not tile it")
    raise_again_if(errors, MISTAKE, LOST_PEER)


def dtensor(local, mesh, placements, shape):
    """Wraps this rank's part of a tensor, with global strides in the order of the local ones."""
    stride, step = [0] * len(shape), 1
    for dim in sorted(range(len(shape)), key=lambda dim: (local.stride(dim), -dim)):
        stride[dim], step = step, step * max(shape[dim], 1)
    return DTensor.from_local(
        local, mesh, placements, run_check=False, shape=torch.Size(shape), stride=tuple(stride)
    )


@contextmanager
def caught():
    errors = []
    try:
        yield errors
    except BaseException as error:  # A CheckpointException is no Exception.
        errors.append(error)


MISTAKE = "NameError|ImportError|AttributeError|out of memory"


LOST_PEER = "[Tt]imed out|Connection (closed|reset)|pair closure|gloo/transport/"


def raise_again_if(errors, *patterns):
    """An error that matches is an accident, and does not show that the problem was noticed."""
    for error in errors:
        if re.search("|".join(patterns), f"{type(error).__name__}: {error}"):
            raise error


def expect(condition, message):
    if not condition:
        raise AssertionError(f"rank {dist.get_rank()}: {message}")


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
        launch(reproduce, folder, ranks=4)
    print("OK")
