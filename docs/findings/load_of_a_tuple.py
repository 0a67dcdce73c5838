"""A load goes wrong.

Expected: The load leaves each tensor in the memory that it had.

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

TIMEOUT = timedelta(seconds=7.5)
S2_B_0 = torch.tensor(11.0)
COPY_B_0 = torch.tensor(21.0)


def reproduce(rank, folder, barrier):
    s2 = {"b": (S2_B_0.clone(),)}

    dcp.save(s2, storage_writer=dcp.FileSystemWriter(f"{folder}/ckpt"))
    barrier.wait()
    copy = {"b": (COPY_B_0.clone(),)}

    # The step that fails.
    memory_before = memory_of(copy["b"][0])
    dcp.load(copy, storage_reader=dcp.FileSystemReader(f"{folder}/ckpt"))
    expect(
        memory_of(copy["b"][0]) == memory_before,
        'copy["b"][0] has other memory or other strides than before',
    )


def expect(condition, message):
    if not condition:
        raise AssertionError(f"rank {dist.get_rank()}: {message}")


def memory_of(leaf):
    """Returns the addresses of each local tensor's first and last element, and its strides."""
    tensors = [getattr(leaf, "_local_tensor", leaf)]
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
