"""Does not hold: A rank that dies while overwriting a checkpoint leaves no mix of old and new.

Expected: The load finds one whole checkpoint, the same on all ranks, and none older than a save
that has returned.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import itertools
import os
import signal
import sys
import tempfile
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.multiprocessing as mp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

TIMEOUT = timedelta(seconds=22.5)
MODEL_WEIGHT = torch.arange(1.0, 4097.0).reshape((64, 64))
MODEL_WEIGHT_2 = torch.arange(4101.0, 8197.0).reshape((64, 64))
RESUMED_WEIGHT = torch.arange(12301.0, 16397.0).reshape((64, 64))


def job_1(rank, folder, barrier):
    mesh = init_device_mesh("cpu", (2,))
    model = {
        "weight": dtensor(
            [MODEL_WEIGHT[0:32], MODEL_WEIGHT[32:64]][rank].clone(),
            mesh,
            [Shard(0)],
            shape=(64, 64),
        ),
    }

    dcp.save(model, storage_writer=dcp.FileSystemWriter(f"{folder}/latest"))
    barrier.wait()
    model["weight"].to_local().copy_([MODEL_WEIGHT_2[0:32], MODEL_WEIGHT_2[32:64]][rank])
    torch.autograd.graph.increment_version(model["weight"])

    with caught():
        with at_file_call(
            1,
            "create",
            folder,
            lambda: os.kill(os.getpid(), signal.SIGKILL),
            here=rank == 1,
        ):
            dcp.save(model, storage_writer=dcp.FileSystemWriter(f"{folder}/latest"))
        Path(f"{folder}/save3.returned").touch()


def job_2(rank, folder, barrier):
    mesh = init_device_mesh("cpu", (2,))
    resumed = {
        "weight": dtensor(
            [RESUMED_WEIGHT[0:32], RESUMED_WEIGHT[32:64]][rank].clone(),
            mesh,
            [Shard(0)],
            shape=(64, 64),
        ),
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
    }
    if not Path(f"{folder}/save3.returned").exists():
        versions["save 1"] = {
            "weight": dtensor(
                [MODEL_WEIGHT[0:32], MODEL_WEIGHT[32:64]][rank],
                mesh,
                [Shard(0)],
                shape=(64, 64),
            ),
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


@contextmanager
def at_file_call(nth, kind, folder, action, here, and_later=False):
    """If `here`, calls `action` just before this process's nth file call of that kind."""
    calls, is_armed = itertools.count(1), [here]

    def count(seen):
        if is_armed[0] and seen == kind:
            number = next(calls)
            if number == nth or (and_later and number > nth):
                action()

    def audit(event, args):
        opens = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if opens or event == "os.mkdir":
            is_inside = str(args[0]).startswith(folder) and not os.path.isdir(args[0])
            count("create" if is_inside else None)
        else:
            count({"os.rename": "rename", "os.remove": "remove", "os.rmdir": "remove"}.get(event))

    sys.addaudithook(audit)
    fsync = os.fsync
    os.fsync = os.fdatasync = lambda file: count("fsync") or fsync(file)
    try:
        yield
    finally:
        is_armed[0] = False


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
            first = (bits(found) != bits(expected)).nonzero()[0].item() // found.itemsize
            path += f".flatten()[{first}:][:6]"
            found, expected = found.flatten()[first:][:6], expected.flatten()[first:][:6]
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
