"""Does not hold: Every rank refuses a broadcast state with a key that the template lacks.

Expected: The broadcast raises an error (unexpected key) on every rank that takes part and
leaves every rank with the right keys, types and values.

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
import torch.multiprocessing as mp
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

TIMEOUT = timedelta(seconds=6)
SHARDED_WEIGHT = torch.arange(1.0, 13.0).reshape((4, 3))
WHOLE_WEIGHT = torch.arange(21.0, 33.0).reshape((4, 3))
WHOLE_EXTRA = torch.arange(41.0, 43.0)


def reproduce(rank, folder, barrier):
    mesh = init_device_mesh("cpu", (2,))
    sharded = {
        "weight": dtensor(
            [SHARDED_WEIGHT[0:2], SHARDED_WEIGHT[2:4]][rank].clone(),
            mesh,
            [Shard(0)],
            shape=(4, 3),
        ),
    }
    whole = {"weight": WHOLE_WEIGHT.clone(), "extra": WHOLE_EXTRA.clone()}

    # The step that fails.
    with caught() as errors:
        sharded = broadcast_into_model((dict(whole) if rank == 0 else {}), sharded)
    expect(errors, "broadcast returned, but must raise: only the source has extra")
    expected = {
        "weight": dtensor(
            [SHARDED_WEIGHT[0:2], SHARDED_WEIGHT[2:4]][rank],
            mesh,
            [Shard(0)],
            shape=(4, 3),
        ),
    }
    expect_equal(sharded, expected, "sharded")


def dtensor(local, mesh, placements, shape):
    """Wraps this rank's part of a tensor, with global strides in the order of the local ones."""
    stride, step = [0] * len(shape), 1
    for dim in sorted(range(len(shape)), key=lambda dim: (local.stride(dim), -dim)):
        stride[dim], step = step, step * max(shape[dim], 1)
    return DTensor.from_local(
        local, mesh, placements, run_check=False, shape=torch.Size(shape), stride=tuple(stride)
    )


def broadcast_into_model(state, template):
    model = torch.nn.Module()
    for name, tensor in template.items():
        model.register_buffer(name, tensor)
    options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    set_model_state_dict(model, state, options=options)
    return {name: model.get_buffer(name) for name in template}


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
