"""Does not hold: One flipped bit in a tensor's payload is refused, unless the right value can
still be found.

Expected: The load leaves every rank with the right keys, types and values, or raises an error.

Seen with PyTorch 2.14.1, Python 3.13.16. Run this file with python. It starts its own ranks,
and prints OK once the fault is gone.
"""

import os
import re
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
RESUMED_WEIGHT = torch.arange(4101.0, 8197.0).reshape((64, 64))


def reproduce(rank, folder, barrier):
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
    if rank == 0:
        flip_bit_in_tensor(f"{folder}/latest", MODEL_WEIGHT)
    barrier.wait()
    resumed = {
        "weight": dtensor(
            [RESUMED_WEIGHT[0:32], RESUMED_WEIGHT[32:64]][rank].clone(),
            mesh,
            [Shard(0)],
            shape=(64, 64),
        ),
    }

    # The step that fails.
    with caught() as errors:
        dcp.load(resumed, storage_reader=dcp.FileSystemReader(f"{folder}/latest"))
    if errors:
        return  # Refusing is right too.
    expected = {
        "weight": dtensor(
            [MODEL_WEIGHT[0:32], MODEL_WEIGHT[32:64]][rank],
            mesh,
            [Shard(0)],
            shape=(64, 64),
        ),
    }
    expect_equal(resumed, expected, "resumed")


def dtensor(local, mesh, placements, shape):
    """Wraps this rank's part of a tensor, with global strides in the order of the local ones."""
    stride, step = [0] * len(shape), 1
    for dim in sorted(range(len(shape)), key=lambda dim: (local.stride(dim), -dim)):
        stride[dim], step = step, step * max(shape[dim], 1)
    return DTensor.from_local(
        local, mesh, placements, run_check=False, shape=torch.Size(shape), stride=tuple(stride)
    )


def files_of(checkpoint, is_index):
    files = [Path(checkpoint), *sorted(Path(checkpoint).rglob("*"))]
    files = [file for file in files if file.is_file() and file.stat().st_size]
    return [f for f in files if bool(re.search("metadata|index|manifest", f.name)) == is_index]


def flip_bit(file, byte, bit=0):
    data = bytearray(file.read_bytes())
    data[byte] ^= 1 << bit
    file.write_bytes(data)


def flip_bit_in_tensor(checkpoint, tensor):
    """Finds the tensor's first elements in the checkpoint's files, and changes one bit of them."""
    for count in (8, 4, 2, 1):
        sample = bytes(bits(tensor.flatten()[:count]).tolist())
        for file in files_of(checkpoint, is_index=False):
            # The storages of an archive of torch.save start at multiples of 64 bytes.
            data = file.read_bytes()
            places = [match.start() for match in re.finditer(re.escape(sample), data)]
            if places:
                return flip_bit(file, min(places, key=lambda place: place % 64 != 0), bit=2)
    raise LookupError("the tensor's bytes are in none of the checkpoint's files")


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
            if found.numel() > 24:
                i = (bits(found) != bits(expected)).nonzero()[0].item() // found.itemsize
                path += f".flatten()[{i}:{i + 4}]"
                found, expected = (t.flatten()[i : i + 4] for t in (found, expected))
            yield " ".join(f"{path}: expected {expected!r}, found {found!r}".split())
    elif type(found) is not type(expected) or repr(found) != repr(expected):
        yield f"{path}: expected {expected!r}, found {found!r}"


def bits(tensor):
    return tensor.detach().clone(memory_format=torch.contiguous_format).flatten().view(torch.uint8)


def start_rank(rank, function, folder, ranks, barrier):
    torch.set_num_threads(1)
    torch.set_printoptions(precision=10)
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
