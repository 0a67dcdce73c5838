"""Does not hold: Sending small views of one buffer moves each view's bytes, not the buffer.

Expected: The send stays within its limit on extra memory.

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
from torch.distributed.checkpoint._pg_transport import PGTransport

TIMEOUT = timedelta(seconds=22.5)
SOURCE_VIEWS_0 = torch.arange(1.0, 257.0)
SOURCE_VIEWS_1 = torch.arange(261.0, 517.0)
SOURCE_VIEWS_2 = torch.arange(521.0, 777.0)
SOURCE_VIEWS_3 = torch.arange(781.0, 1037.0)
SOURCE_VIEWS_4 = torch.arange(1041.0, 1297.0)
SOURCE_VIEWS_5 = torch.arange(1301.0, 1557.0)
SOURCE_VIEWS_6 = torch.arange(1561.0, 1817.0)
SOURCE_VIEWS_7 = torch.arange(1821.0, 2077.0)
SOURCE_VIEWS_8 = torch.arange(2081.0, 2337.0)
SOURCE_VIEWS_9 = torch.arange(2341.0, 2597.0)
SOURCE_VIEWS_10 = torch.arange(2601.0, 2857.0)
SOURCE_VIEWS_11 = torch.arange(2861.0, 3117.0)
SOURCE_VIEWS_12 = torch.arange(3121.0, 3377.0)
SOURCE_VIEWS_13 = torch.arange(3381.0, 3637.0)
SOURCE_VIEWS_14 = torch.arange(3641.0, 3897.0)
SOURCE_VIEWS_15 = torch.arange(3901.0, 4157.0)


def reproduce(rank, folder, barrier):
    buffer = new_buffer(8388608)
    source = {
        "views": [
            view_in(buffer, SOURCE_VIEWS_0, (1,), offset=16),
            view_in(buffer, SOURCE_VIEWS_1, (1,), offset=288),
            view_in(buffer, SOURCE_VIEWS_2, (1,), offset=560),
            view_in(buffer, SOURCE_VIEWS_3, (1,), offset=832),
            view_in(buffer, SOURCE_VIEWS_4, (1,), offset=1104),
            view_in(buffer, SOURCE_VIEWS_5, (1,), offset=1376),
            view_in(buffer, SOURCE_VIEWS_6, (1,), offset=1648),
            view_in(buffer, SOURCE_VIEWS_7, (1,), offset=1920),
            view_in(buffer, SOURCE_VIEWS_8, (1,), offset=2192),
            view_in(buffer, SOURCE_VIEWS_9, (1,), offset=2464),
            view_in(buffer, SOURCE_VIEWS_10, (1,), offset=2736),
            view_in(buffer, SOURCE_VIEWS_11, (1,), offset=3008),
            view_in(buffer, SOURCE_VIEWS_12, (1,), offset=3280),
            view_in(buffer, SOURCE_VIEWS_13, (1,), offset=3552),
            view_in(buffer, SOURCE_VIEWS_14, (1,), offset=3824),
            view_in(buffer, SOURCE_VIEWS_15, (1,), offset=4096),
        ],
    }

    # The step that fails.
    resident = reset_peak_memory()
    if rank == 0:
        transport = PGTransport(dist.group.WORLD, timedelta(days=1), torch.device("cpu"))
        transport.send_checkpoint([1], source)
    if rank == 1:
        transport = PGTransport(dist.group.WORLD, timedelta(days=1), torch.device("cpu"))
        received = transport.recv_checkpoint(0)
    expect_peak_memory(resident, most_extra_bytes=33554432)


def new_buffer(size, device="cpu"):
    return torch.full((size,), 0xDB, dtype=torch.uint8, device=device)


def view_in(buffer, values, strides, offset):
    """Copies the values into a part of a larger buffer, and returns that part."""
    view = torch.empty(0, dtype=values.dtype, device=buffer.device)
    return view.set_(buffer.untyped_storage(), offset, values.shape, strides).copy_(values)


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
