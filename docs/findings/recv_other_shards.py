"""Does not hold: Shards sent to a rank that owns other boxes are refused.

Expected: The send raises an error (shape mismatch) on every rank that takes part.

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
import torch.multiprocessing as mp
from torch.distributed.checkpoint._pg_transport import PGTransport
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

TIMEOUT = timedelta(seconds=6)
MODEL_WEIGHT = torch.arange(1.0, 9.0).reshape((4, 2))
TEMPLATE_WEIGHT = torch.arange(11.0, 19.0).reshape((4, 2))


def reproduce(rank, folder, barrier):
    mesh = init_device_mesh("cpu", (2,))
    model = {
        "weight": dtensor(
            [MODEL_WEIGHT[0:2], MODEL_WEIGHT[2:4]][rank].clone(),
            mesh,
            [Shard(0)],
            shape=(4, 2),
        ),
    }
    template = {
        "weight": dtensor(
            [TEMPLATE_WEIGHT[0:2], TEMPLATE_WEIGHT[2:4]][rank].clone(),
            mesh,
            [Shard(0)],
            shape=(4, 2),
        ),
    }

    # The step that fails.
    if rank == 0:
        with caught() as errors:
            transport = PGTransport(dist.group.WORLD, timedelta(days=1), torch.device("cpu"))
            transport.send_checkpoint([1], model)
        expect(
            errors,
            "send returned, but must raise: weight is some shards in the source and others in the template",
        )
    if rank == 1:
        with caught() as errors:
            transport = PGTransport(
                dist.group.WORLD,
                timedelta(days=1),
                torch.device("cpu"),
                lambda: template,
            )
            template = transport.recv_checkpoint(0)
        expect(
            errors,
            "recv returned, but must raise: weight is some shards in the source and others in the template",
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
