"""Does not hold: An in-place receive honours both sides' strides, and writes nothing beside a
view.

Expected: The send leaves each tensor in the memory that it had.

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
from torch.distributed.checkpoint._pg_transport import PGTransport

TIMEOUT = timedelta(seconds=3)
SOURCE_KERNEL = torch.arange(1.0, 121.0).reshape((2, 3, 4, 5))
SOURCE_BIAS = torch.arange(121.0, 126.0)
TEMPLATE_KERNEL = torch.arange(131.0, 251.0).reshape((2, 3, 4, 5))
TEMPLATE_BIAS = torch.arange(251.0, 256.0)


def reproduce(rank, folder, barrier):
    source = {"kernel": SOURCE_KERNEL.clone(), "bias": SOURCE_BIAS.clone()}
    template = {
        "kernel": with_strides(TEMPLATE_KERNEL, (1, 2, 6, 24)),
        "bias": TEMPLATE_BIAS.clone(),
    }

    # The step that fails.
    if rank == 1:
        memory_before = memory_of(template["kernel"])
    if rank == 0:
        transport = PGTransport(dist.group.WORLD, timedelta(days=1), torch.device("cpu"))
        transport.send_checkpoint([1], source)
    if rank == 1:
        transport = PGTransport(
            dist.group.WORLD,
            timedelta(days=1),
            torch.device("cpu"),
            lambda: template,
        )
        template = transport.recv_checkpoint(0)
        expect(
            memory_of(template["kernel"]) == memory_before,
            'template["kernel"] has other memory or other strides than before',
        )


def with_strides(values, strides):
    tensor = torch.empty_strided(values.shape, strides, dtype=values.dtype, device=values.device)
    return tensor.copy_(values)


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
