"""A save raises.

Expected: The save returns on every rank.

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
import torch.distributed._functional_collectives as funcol
import torch.distributed.checkpoint as dcp
import torch.multiprocessing as mp
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.checkpoint.state_dict_saver import async_save
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

TIMEOUT = timedelta(seconds=7.5)
B_A_B = torch.empty((0,))


def reproduce(rank, folder, barrier):
    group = dist.new_group([0, 1], timeout=TIMEOUT)
    mesh = init_device_mesh("cpu", (2,))
    writing = pause_new_threads()
    b = {"a.b": dtensor(B_A_B.clone(), mesh, [Shard(0)], shape=(0,))}

    # The step that fails.
    b["a.b"]._local_tensor = pending(b["a.b"]._local_tensor)
    writing.clear()
    saving = async_save(
        b, storage_writer=dcp.FileSystemWriter(f"{folder}/ckpt"), process_group=group,
    )
    barrier.wait()
    os._exit(0)  # The job ends without waiting for its save.


def dtensor(local, mesh, placements, shape):
    """Wraps this rank's part of a tensor, with global strides in the order of the local ones."""
    stride, step = [0] * len(shape), 1
    for dim in sorted(range(len(shape)), key=lambda dim: (local.stride(dim), -dim)):
        stride[dim], step = step, step * max(shape[dim], 1)
    return DTensor.from_local(
        local, mesh, placements, run_check=False, shape=torch.Size(shape), stride=tuple(stride)
    )


def pending(tensor):
    """Imitates the result of a slow collective, whose data arrives only when it is waited for."""
    tensor = tensor.wait() if isinstance(tensor, AsyncCollectiveTensor) else tensor
    storage, wait = tensor.untyped_storage(), funcol.wait_tensor
    data = [tensor.detach().clone()]
    tensor.detach().zero_()
    storage.arrived = False

    def arrive_and_wait(waited):
        if data and getattr(waited, "elem", waited).untyped_storage() is storage:
            tensor.detach().copy_(data.pop())
            storage.arrived = True
        return wait(waited)

    funcol.wait_tensor = arrive_and_wait
    return AsyncCollectiveTensor(tensor)


def waited(leaf):
    return leaf.wait() if isinstance(leaf, AsyncCollectiveTensor) else leaf


def pause_new_threads():
    """Returns an event. While it is clear, background threads pause, as if they were slow."""
    event = threading.Event()
    event.set()
    # The pause has a limit, since the main thread may rightly be waiting for another.
    threading.setprofile(lambda *_: event.is_set() or event.wait(3) or event.set())
    return event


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
