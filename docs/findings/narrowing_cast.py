"""Does not hold: A count above 2^32 is not cut down to fit an int32 template.

Expected: The load raises an error (dtype mismatch) on every rank that takes part.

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

TIMEOUT = timedelta(seconds=22.5)
RESUMED_TOKENS = torch.arange(1, 2, dtype=torch.int32)
SAVED_TOKENS = torch.tensor([4294967301], dtype=torch.int64)


def reproduce(rank, folder, barrier):
    resumed = {"tokens": RESUMED_TOKENS.clone()}
    saved = {"tokens": SAVED_TOKENS.clone()}

    dcp.save(saved, storage_writer=dcp.FileSystemWriter(f"{folder}/ckpt"))
    barrier.wait()

    # The step that fails.
    with caught() as errors:
        dcp.load(resumed, storage_reader=dcp.FileSystemReader(f"{folder}/ckpt"))
    expect(
        errors,
        "load returned, but must raise: tokens is int64 in the source and int32 in the template",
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
