"""A load goes wrong.

Expected: The load leaves every rank with the right keys, types and values.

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
from torch.distributed.tensor import DTensor, Replicate

TIMEOUT = timedelta(seconds=7.5)
A_A = torch.tensor(1.0)
A_A_2 = torch.tensor(11.0)
RESUMED_A = torch.tensor(21.0)


def reproduce(rank, folder, barrier):
    group = dist.new_group([0, 1], timeout=TIMEOUT)
    mesh = init_device_mesh("cpu", (2,))
    writing = pause_new_threads()
    a = {"a": dtensor(A_A.clone(), mesh, [Replicate()], shape=())}

    writing.clear()
    saving = async_save(
        a, storage_writer=dcp.FileSystemWriter(f"{folder}/ckpt"), process_group=group,
    )
    barrier.wait()
    a["a"].to_local().copy_(A_A_2)
    torch.autograd.graph.increment_version(a["a"])

    writing.set()
    saving.result()
    barrier.wait()
    resumed = {"a": dtensor(RESUMED_A.clone(), mesh, [Replicate()], shape=())}

    # The step that fails.
    dcp.load(resumed, storage_reader=dcp.FileSystemReader(f"{folder}/ckpt"), process_group=group)
    expected = {"a": dtensor(A_A, mesh, [Replicate()], shape=())}
    expect_equal(resumed, expected, "resumed")


def dtensor(local, mesh, placements, shape):
    """Wraps this rank's part of a tensor, with global strides in the order of the local ones."""
    stride, step = [0] * len(shape), 1
    for dim in sorted(range(len(shape)), key=lambda dim: (local.stride(dim), -dim)):
        stride[dim], step = step, step * max(shape[dim], 1)
    return DTensor.from_local(
        local, mesh, placements, run_check=False, shape=torch.Size(shape), stride=tuple(stride)
    )


def pause_new_threads():
    """Returns an event. While it is clear, background threads pause, as if they were slow."""
    event = threading.Event()
    event.set()
    # The pause has a limit, since the main thread may rightly be waiting for another.
    threading.setprofile(lambda *_: event.is_set() or event.wait(3) or event.set())
    return event


def expect(condition, message):
    if not condition:
        raise AssertionError(f"rank {dist.get_rank()}: {message}")


def expect_equal(found, expected, name):
    problems = list(differences(found, expected, name))
    expect(not problems, "\n  ".join(problems))


def differences(found, expected, path):
    """Yields each way in which a state differs from the expected one."""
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
    elif isinstance(expected, DTensor) and isinstance(found, DTensor):
        for name in ("shape", "placements", "_local_tensor"):
            yield from differences(getattr(found, name), getattr(expected, name), f"{path}.{name}")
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
