"""A save raises.

Expected: The save returns on every rank.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import os
import sys
import tempfile
import threading
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.multiprocessing as mp
from torch.distributed.checkpoint.state_dict_saver import async_save
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard


def random_bits(shape, dtype, seed):
    size = (torch.Size(shape).numel() * dtype.itemsize,)
    generator = torch.Generator().manual_seed(seed)
    data = torch.randint(1, 100, size, dtype=torch.uint8, generator=generator)  # None makes a NaN.
    return data.view(dtype).reshape(shape)


TIMEOUT = timedelta(seconds=7.5)
A_A_B = torch.arange(1.0, 897.0).reshape((7, 8, 4, 4))
A_A_A = torch.empty((9, 0, 2, 6), dtype=torch.int64)
A_B_A_B = random_bits((5, 4, 6, 3), torch.bcomplex32, seed=2)


def reproduce(rank, folder, barrier):
    group = dist.new_group([0, 1, 2], timeout=TIMEOUT)
    mesh = init_device_mesh("cpu", (3,))
    writing = pause_new_threads()
    a = {
        "a.b": dtensor(
            with_strides(A_A_B, (1, 7, 56, 224)),
            mesh,
            [Replicate()],
            shape=(7, 8, 4, 4),
        ),
        "a": {
            "a": A_A_A.clone(),
            "b": {
                "a.b": dtensor(
                    [A_B_A_B[:, 0:2], A_B_A_B[:, 2:4], A_B_A_B[:, 4:4]][rank].clone(),
                    mesh,
                    [Shard(1)],
                    shape=(5, 4, 6, 3),
                ),
            },
        },
    }

    # The step that fails.
    writing.clear()
    saving = async_save(
        a, storage_writer=dcp.FileSystemWriter(f"{folder}/ckpt"), process_group=group,
    )
    barrier.wait()
    os._exit(0)  # The job ends without waiting for its save.


def dtensor(local, mesh, placements, shape):
    """Wraps this rank's part of a tensor, with global strides in the order of the local ones."""
    stride, step = [0] * len(shape), 1
    for dim in sorted(range(len(shape)), key=lambda dim: (local.stride(dim), -dim)):
        stride[dim], step = step, step * max(shape[dim], 1)
    return DTensor.from_local(
        local, mesh, placements, run_check=False, shape=torch.Size(shape), stride=tuple(stride)
    )


def with_strides(values, strides):
    tensor = torch.empty_strided(values.shape, strides, dtype=values.dtype, device=values.device)
    return tensor.copy_(values)


def pause_new_threads():
    """Returns an event. While it is clear, background threads pause, as if they were slow."""
    event = threading.Event()
    event.set()
    # The pause has a limit, since the main thread may rightly be waiting for another.
    threading.setprofile(lambda *_: event.is_set() or event.wait(3) or event.set())
    return event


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
