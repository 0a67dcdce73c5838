"""Does not hold: Gathering 80 MiB to one rank costs no rank much more than the result.

Expected: The gather stays within its limit on extra memory.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import os
import re
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.distributed._state_dict_utils import _gather_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard


def random_bits(shape, dtype, seed):
    size = (torch.Size(shape).numel() * dtype.itemsize,)
    generator = torch.Generator().manual_seed(seed)
    data = torch.randint(1, 100, size, dtype=torch.uint8, generator=generator)  # None makes a NaN.
    return data.view(dtype).reshape(shape)


TIMEOUT = timedelta(seconds=22.5)
MODEL_WEIGHT = random_bits((20480, 1024), torch.float32, seed=0)


def reproduce(rank, folder, barrier):
    mesh = init_device_mesh("cpu", (2,))
    model = {
        "weight": dtensor(
            [MODEL_WEIGHT[0:10240], MODEL_WEIGHT[10240:20480]][rank].clone(),
            mesh,
            [Shard(0)],
            shape=(20480, 1024),
        ),
    }

    # The step that fails.
    resident = reset_peak_memory()
    whole = _gather_state_dict(model, ranks_only=(0,))
    expect_peak_memory(resident, most_extra_bytes=[117440512, 16777216][rank])


def dtensor(local, mesh, placements, shape):
    """Wraps this rank's part of a tensor, with global strides in the order of the local ones."""
    stride, step = [0] * len(shape), 1
    for dim in sorted(range(len(shape)), key=lambda dim: (local.stride(dim), -dim)):
        stride[dim], step = step, step * max(shape[dim], 1)
    return DTensor.from_local(
        local, mesh, placements, run_check=False, shape=torch.Size(shape), stride=tuple(stride)
    )


def expect(condition, message):
    if not condition:
        raise AssertionError(f"rank {dist.get_rank()}: {message}")


def peak_memory():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def reset_peak_memory():
    Path("/proc/self/clear_refs").write_text("5")
    return peak_memory()


def expect_peak_memory(before, most_extra_bytes):
    rise, most = (peak_memory() - before) / 2**20, most_extra_bytes / 2**20
    expect(rise <= most, f"expected at most {most:g} MiB of extra memory, found {rise:.0f} MiB")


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
    os.environ["MALLOC_MMAP_THRESHOLD_"] = "1048576"  # Freed memory leaves the process.
    mp.spawn(start_rank, (function, folder, ranks, mp.get_context("spawn").Barrier(ranks)), ranks)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        launch(reproduce, folder, ranks=2)
    print("OK")
