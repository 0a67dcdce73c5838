"""Does not hold: A rank that dies during an async overwrite leaves the old checkpoint or the new
one.

Expected: The load finds one whole checkpoint, the same on all ranks, and none older than a save
that has returned.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import os
import resource
import signal
import sys
import tempfile
import threading
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.multiprocessing as mp
from torch.distributed.checkpoint.state_dict_saver import async_save
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

TIMEOUT = timedelta(seconds=22.5)
MODEL_WEIGHT = torch.arange(1.0, 4097.0).reshape((64, 64))
MODEL_BIAS = torch.arange(4101.0, 4165.0)
MODEL_SCALE = torch.arange(4171.0, 4179.0)
MODEL_WEIGHT_2 = torch.arange(4181.0, 8277.0).reshape((64, 64))
MODEL_BIAS_2 = torch.arange(8281.0, 8345.0)
MODEL_SCALE_2 = torch.arange(8351.0, 8359.0)
RESUMED_WEIGHT = torch.arange(12541.0, 16637.0).reshape((64, 64))
RESUMED_BIAS = torch.arange(16641.0, 16705.0)
RESUMED_SCALE = torch.arange(16711.0, 16719.0)


def job_1(rank, folder, barrier):
    group = dist.new_group([0, 1], timeout=TIMEOUT)
    mesh = init_device_mesh("cpu", (2,))
    writing = pause_new_threads()
    model = {
        "weight": dtensor(
            [MODEL_WEIGHT[0:32], MODEL_WEIGHT[32:64]][rank].clone(),
            mesh,
            [Shard(0)],
            shape=(64, 64),
        ),
        "bias": dtensor(
            [MODEL_BIAS[0:32], MODEL_BIAS[32:64]][rank].clone(),
            mesh,
            [Shard(0)],
            shape=(64,),
        ),
        "scale": MODEL_SCALE.clone(),
        "step": 1,
    }

    dcp.save(model, storage_writer=dcp.FileSystemWriter(f"{folder}/latest"), process_group=group)
    barrier.wait()
    model["weight"].to_local().copy_([MODEL_WEIGHT_2[0:32], MODEL_WEIGHT_2[32:64]][rank])
    torch.autograd.graph.increment_version(model["weight"])
    model["bias"].to_local().copy_([MODEL_BIAS_2[0:32], MODEL_BIAS_2[32:64]][rank])
    torch.autograd.graph.increment_version(model["bias"])
    model["scale"].copy_(MODEL_SCALE_2)
    model["step"] = -580908

    writing.clear()
    saving = async_save(
        model, storage_writer=dcp.FileSystemWriter(f"{folder}/latest"), process_group=group,
    )
    barrier.wait()

    with caught():
        with file_size_limit(1000, signal.SIG_DFL, here=rank == 1):
            writing.set()
            saving.result()
        Path(f"{folder}/save4.returned").touch()


def job_2(rank, folder, barrier):
    mesh = init_device_mesh("cpu", (2,))
    resumed = {
        "weight": dtensor(
            [RESUMED_WEIGHT[0:32], RESUMED_WEIGHT[32:64]][rank].clone(),
            mesh,
            [Shard(0)],
            shape=(64, 64),
        ),
        "bias": dtensor(
            [RESUMED_BIAS[0:32], RESUMED_BIAS[32:64]][rank].clone(),
            mesh,
            [Shard(0)],
            shape=(64,),
        ),
        "scale": RESUMED_SCALE.clone(),
        "step": -646211,
    }

    # The step that fails.
    dcp.load(resumed, storage_reader=dcp.FileSystemReader(f"{folder}/latest"))
    versions = {}
    versions["save 2"] = {
        "weight": dtensor(
            [MODEL_WEIGHT_2[0:32], MODEL_WEIGHT_2[32:64]][rank],
            mesh,
            [Shard(0)],
            shape=(64, 64),
        ),
        "bias": dtensor(
            [MODEL_BIAS_2[0:32], MODEL_BIAS_2[32:64]][rank],
            mesh,
            [Shard(0)],
            shape=(64,),
        ),
        "scale": MODEL_SCALE_2,
        "step": -580908,
    }
    if not Path(f"{folder}/save4.returned").exists():
        versions["save 1"] = {
            "weight": dtensor(
                [MODEL_WEIGHT[0:32], MODEL_WEIGHT[32:64]][rank],
                mesh,
                [Shard(0)],
                shape=(64, 64),
            ),
            "bias": dtensor(
                [MODEL_BIAS[0:32], MODEL_BIAS[32:64]][rank],
                mesh,
                [Shard(0)],
                shape=(64,),
            ),
            "scale": MODEL_SCALE,
            "step": 1,
        }
    expect_one_of(resumed, versions, "resumed")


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


@contextmanager
def file_size_limit(size, on_excess, here):
    """If `here`, a write beyond that size fails as on a full disk, and raises SIGXFSZ."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    if here:
        signal.signal(signal.SIGXFSZ, on_excess)  # SIG_DFL kills the process on the spot.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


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


def expect_one_of(found, versions, name, group=None):
    """All ranks must have loaded the same one of the versions."""
    problems = {label: list(differences(found, each, name)) for label, each in versions.items()}
    ranks = from_all_ranks(problems, group)
    lines = [
        f"not {label}, since on rank {rank} {problem}"
        for rank, theirs in enumerate(ranks)
        for label in theirs
        for problem in theirs[label]
    ]
    is_whole = any(not any(theirs[label] for theirs in ranks) for label in versions)
    expect(is_whole, "\n  ".join(["the ranks did not load one whole checkpoint:", *lines]))


def from_all_ranks(value, group=None):
    values = [None] * dist.get_world_size(group)
    dist.all_gather_object(values, value, group=group)
    return values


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
            if found.numel() > 24:
                i = (bits(found) != bits(expected)).nonzero()[0].item() // found.itemsize
                path += f".flatten()[{i}:{i + 4}]"
                found, expected = (t.flatten()[i : i + 4] for t in (found, expected))
            yield " ".join(f"{path}: expected {expected!r}, found {found!r}".split())
    elif type(found) is not type(expected) or repr(found) != repr(expected):
        yield f"{path}: expected {expected!r}, found {found!r}"


def bits(tensor):
    return tensor.detach().clone(memory_format=torch.contiguous_format).flatten().view(torch.uint8)


def start_rank(rank, function, folder, ranks, barrier, loses_a_rank=False):
    torch.set_num_threads(1)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    store = dist.FileStore(f"{folder}/{function.__name__}.store", ranks)
    barrier.wait()
    dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks, timeout=TIMEOUT)
    barrier.wait()
    function(rank, folder, barrier)
    if loses_a_rank:
        os._exit(0)
    barrier.wait()
    dist.destroy_process_group()


def launch(function, folder, ranks):
    barrier = mp.get_context("fork").Barrier(ranks)
    mp.start_processes(start_rank, (function, folder, ranks, barrier), ranks, start_method="fork")


def launch_with_victim(function, folder, ranks, victim):
    """Lets the other ranks run to their end, although the victim dies or is stopped."""
    context = mp.get_context("fork")
    arguments = (function, folder, ranks, context.Barrier(ranks, timeout=120), True)
    processes = [context.Process(target=start_rank, args=(r, *arguments)) for r in range(ranks)]
    for process in processes:
        process.start()
    os.waitid(os.P_PID, processes[victim].pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
    for process in processes:
        if process is not processes[victim]:
            process.join()
    processes[victim].kill()
    processes[victim].join()
    is_struck = processes[victim].exitcode in (-signal.SIGKILL, -signal.SIGXFSZ)
    statuses = [p.exitcode for p in processes if not (is_struck and p is processes[victim])]
    if any(statuses):
        sys.exit(f"ranks ended with the statuses {statuses}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        launch_with_victim(job_1, folder, ranks=2, victim=1)
        launch(job_2, folder, ranks=2)
    print("OK")
