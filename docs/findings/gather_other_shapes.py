"""Does not hold: Gather refuses ranks that disagree on a sharded tensor.

Expected: The gather raises an error (shape mismatch) on every rank that takes part.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import faulthandler
import os
import sys
import tempfile
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.distributed._state_dict_utils import _gather_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

TIMEOUT = timedelta(seconds=6)
SHAPES_W = torch.arange(11.0, 15.0)
SHAPES_W_2 = torch.arange(21.0, 27.0)


def reproduce(rank, folder, barrier):
    mesh = init_device_mesh("cpu", (2,))
    shapes = {
        "w": dtensor(
            [SHAPES_W[0:2], SHAPES_W_2[3:6]][rank].clone(),
            mesh,
            [Shard(0)],
            shape=[(4,), (6,)][rank],
        ),
    }

    # The step that fails.
    with caught() as errors:
        whole = _gather_state_dict(shapes)
    expect(errors, "gather returned, but must raise: w is [4] on rank 0 and [6] on rank 1")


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


def expect(condition, message):
    if not condition:
        raise AssertionError(f"rank {dist.get_rank()}: {message}")


def start_rank(rank, function, folder, ranks, barrier):
    faulthandler.enable()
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
