"""Does not hold: Send and broadcast refuse a template with another shape.

Expected: The send raises an error (shape mismatch) on every rank that takes part.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import faulthandler
import os
import re
import sys
import tempfile
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.distributed.checkpoint._pg_transport import PGTransport

TIMEOUT = timedelta(seconds=6)
SOURCE_A = torch.arange(1.0, 5.0)
SOURCE_B = torch.arange(11.0, 15.0)
TEMPLATE_A = torch.arange(21.0, 25.0)
TEMPLATE_B = torch.arange(31.0, 36.0)


def reproduce(rank, folder, barrier):
    source = {"a": SOURCE_A.clone(), "b": SOURCE_B.clone()}
    template = {"a": TEMPLATE_A.clone(), "b": TEMPLATE_B.clone()}

    # The step that fails.
    faulthandler.dump_traceback_later(8, exit=True)
    if rank == 0:
        with caught() as errors:
            transport = PGTransport(dist.group.WORLD, timedelta(days=1), torch.device("cpu"))
            transport.send_checkpoint([1], source)
        expect(
            errors,
            "send returned, but must raise: b is [4] in the source and [5] in the template",
        )
        raise_again_if(errors, MISTAKE, LOST_PEER)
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
            "recv returned, but must raise: b is [4] in the source and [5] in the template",
        )
        raise_again_if(errors, MISTAKE, LOST_PEER)
    faulthandler.cancel_dump_traceback_later()


@contextmanager
def caught():
    errors = []
    try:
        yield errors
    except BaseException as error:  # A CheckpointException is no Exception.
        errors.append(error)


MISTAKE = "NameError|ImportError|AttributeError|out of memory"


LOST_PEER = "[Tt]imed out|Connection (closed|reset)|pair closure|gloo/transport/"


def raise_again_if(errors, *patterns):
    """An error that matches is an accident, and does not show that the problem was noticed."""
    for error in errors:
        if re.search("|".join(patterns), f"{type(error).__name__}: {error}"):
            raise error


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
