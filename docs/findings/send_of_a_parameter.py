"""Does not hold: A Parameter stays one, with its requires_grad, when a transfer fills it.

Expected: The send returns on every rank.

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
MODEL_WEIGHT = torch.arange(1.0, 9.0).reshape((4, 2))
MODEL_FROZEN = torch.arange(11.0, 15.0)
COPY_WEIGHT = torch.arange(21.0, 29.0).reshape((4, 2))
COPY_FROZEN = torch.arange(31.0, 35.0)


def reproduce(rank, folder, barrier):
    model = {
        "weight": torch.nn.Parameter(MODEL_WEIGHT.clone()),
        "frozen": torch.nn.Parameter(MODEL_FROZEN.clone(), requires_grad=False),
    }
    copy = {
        "weight": torch.nn.Parameter(COPY_WEIGHT.clone()),
        "frozen": torch.nn.Parameter(COPY_FROZEN.clone(), requires_grad=False),
    }

    # The step that fails.
    if rank == 0:
        transport = PGTransport(dist.group.WORLD, timedelta(days=1), torch.device("cpu"))
        transport.send_checkpoint([1], model)
    if rank == 1:
        transport = PGTransport(
            dist.group.WORLD,
            timedelta(days=1),
            torch.device("cpu"),
            lambda: copy,
        )
        copy = transport.recv_checkpoint(0)
    expected = {
        "weight": torch.nn.Parameter([COPY_WEIGHT, MODEL_WEIGHT][rank]),
        "frozen": torch.nn.Parameter([COPY_FROZEN, MODEL_FROZEN][rank], requires_grad=False),
    }
    expect_equal(copy, expected, "copy")


def expect(condition, message):
    if not condition:
        raise AssertionError(f"rank {dist.get_rank()}: {message}")


def expect_equal(found, expected, name):
    problems = list(differences(found, expected, name))
    expect(not problems, "\n  ".join(problems))


def differences(found, expected, path):
    """Yields each way in which a state differs from the expected one."""
    if isinstance(expected, torch.nn.Parameter):
        if not isinstance(found, torch.nn.Parameter):
            yield f"{path}: expected a Parameter, found {type(found).__name__}"
        elif found.requires_grad != expected.requires_grad:
            yield f"{path}: expected requires_grad to be {expected.requires_grad}"
    if isinstance(expected, dict) and isinstance(found, dict):
        for key in {**expected, **found}:
            if key not in found:
                yield f"{path}: expected the key {key!r}, found none"
            elif key not in expected:
                yield f"{path}: expected no key {key!r}, found one"
            else:
                yield from differences(found[key], expected[key], f"{path}[{key!r}]")
    elif type(found) is type(expected) in (list, tuple) and len(found) == len(expected):
        for i, pair in enumerate(zip(found, expected)):
            yield from differences(*pair, f"{path}[{i}]")
    elif {type(found), type(expected)} <= {torch.Tensor, torch.nn.Parameter}:
        forms = [f"{t.dtype} {list(t.shape)} on {t.device}" for t in (expected, found)]
        if forms[0] != forms[1]:
            yield f"{path}: expected {forms[0]}, found {forms[1]}"
        elif not found.is_meta and not torch.equal(bits(found), bits(expected)):
            yield " ".join(f"{path}: expected {expected!r}, found {found!r}".split())
    elif type(found) is not type(expected) or repr(found) != repr(expected):
        yield f"{path}: expected {expected!r}, found {found!r}"


def bits(tensor):
    return tensor.detach().clone(memory_format=torch.contiguous_format).flatten().view(torch.uint8)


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
