"""Does not hold: A state can be broadcast into itself, as DDP does at start-up.

Expected: The broadcast leaves each tensor in the memory that it had.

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
from torch.distributed._state_dict_utils import _broadcast_state_dict

TIMEOUT = timedelta(seconds=22.5)
MODEL_WEIGHT = torch.tensor(1.0)


def reproduce(rank, folder, barrier):
    model = {"weight": MODEL_WEIGHT.clone()}

    # The step that fails.
    if rank == 1:
        memory_before = memory_of(model["weight"])
    _broadcast_state_dict((dict(model) if rank == 0 else {}), model, torch.device("cpu"))
    if rank == 1:
        expect(
            memory_of(model["weight"]) == memory_before,
            'model["weight"] has other memory or other strides than before',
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
