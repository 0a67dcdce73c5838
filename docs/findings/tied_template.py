"""Does not hold: Two different tensors are not loaded into one tied tensor.

Expected: The load raises an error (replica mismatch) on every rank that takes part.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import os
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

TIMEOUT = timedelta(seconds=22.5)
RESUMED_A = torch.arange(1.0, 9.0).reshape((4, 2))
SAVED_A = torch.arange(11.0, 19.0).reshape((4, 2))
SAVED_B = torch.arange(21.0, 29.0).reshape((4, 2))


def reproduce(rank, folder, barrier):
    mesh = init_device_mesh("cpu", (2,))
    tied = dtensor([RESUMED_A[0:2], RESUMED_A[2:4]][rank].clone(), mesh, [Shard(0)], shape=(4, 2))
    resumed = {"a": tied, "b": tied}
    saved = {
        "a": dtensor([SAVED_A[0:2], SAVED_A[2:4]][rank].clone(), mesh, [Shard(0)], shape=(4, 2)),
        "b": dtensor([SAVED_B[0:2], SAVED_B[2:4]][rank].clone(), mesh, [Shard(0)], shape=(4, 2)),
    }

    dcp.save(saved, storage_writer=dcp.FileSystemWriter(f"{folder}/ckpt"))
    barrier.wait()

    # The step that fails.
    with caught() as errors:
        dcp.load(resumed, storage_reader=dcp.FileSystemReader(f"{folder}/ckpt"))
    expect(
        errors,
        "load returned, but must raise: a and b are tied in the template, and differ in the source",
    )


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
