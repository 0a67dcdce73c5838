"""Does not hold: A template that is wrong on one rank is refused on all, and none is changed.

Expected: The broadcast raises an error (shape mismatch) on every rank that takes part.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import os
import re
import sys
import tempfile
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.multiprocessing as mp
from torch.distributed._state_dict_utils import _broadcast_state_dict

TIMEOUT = timedelta(seconds=6)
SOURCE_FIRST = torch.arange(1.0, 5.0)
SOURCE_WEIGHT = torch.arange(11.0, 15.0)
TEMPLATE_FIRST = torch.arange(21.0, 25.0)
TEMPLATE_WEIGHT = torch.arange(31.0, 35.0)
TEMPLATE_WEIGHT_2 = torch.arange(41.0, 44.0)


def reproduce(rank, folder, barrier):
    source = {"first": SOURCE_FIRST.clone(), "weight": SOURCE_WEIGHT.clone()}
    template = {
        "first": TEMPLATE_FIRST.clone(),
        "weight": [TEMPLATE_WEIGHT, TEMPLATE_WEIGHT, TEMPLATE_WEIGHT_2][rank].clone(),
    }

    dcp.save(source, storage_writer=dcp.FileSystemWriter(f"{folder}/ckpt"))
    barrier.wait()

    with caught():
        dcp.load(template, storage_reader=dcp.FileSystemReader(f"{folder}/ckpt"))
    barrier.wait()

    # The step that fails.
    with caught() as errors:
        _broadcast_state_dict((dict(source) if rank == 0 else {}), template, torch.device("cpu"))
    expect(
        errors,
        "broadcast returned, but must raise: weight is [4] in the source and [3] in the template",
    )
    expect(re.search("weight", str(errors[0])), "expected a message that matches weight")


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
        launch(reproduce, folder, ranks=3)
    print("OK")
