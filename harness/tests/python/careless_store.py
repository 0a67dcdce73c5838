"""A small checkpoint format of its own, sound unless PLANTED_BUG names a way to spoil it.

Each rank writes its local tensors to a file of the next generation; rank 0 then commits that.
"""

import os
import pickle
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import torch.distributed as dist

BUG = os.environ.get("PLANTED_BUG", "")


def _local(leaf):
    return leaf.to_local() if hasattr(leaf, "to_local") else leaf


def _snapshot(state):
    return {
        key: _local(leaf).numpy().copy() if torch.is_tensor(leaf) else leaf
        for key, leaf in state.items()
    }


def _together(action, group):
    """Runs it on every rank, and raises on all if it raises on any."""
    failures = [None] * dist.get_world_size(group)
    result = failure = None
    try:
        result = action()
    except OSError as error:
        failure = str(error)
    dist.all_gather_object(failures, failure, group=group)
    if any(failures) and BUG != "swallows_disk_errors":
        raise OSError(next(filter(None, failures)))
    return result


def _pointer(path):
    return Path(path, f"index-{dist.get_rank()}" if BUG == "commits_by_rank" else "index")


def _generation(path):
    return int(_pointer(path).read_text()) if _pointer(path).exists() else 0


def _write(state, path, generation):
    os.makedirs(path, exist_ok=True)
    data = pickle.dumps(_snapshot(state))
    name = f"{0 if BUG == 'overwrites_in_place' else generation}-{dist.get_rank()}"
    Path(path, name).write_bytes(zlib.crc32(data).to_bytes(4, "little") + data)


def _commit(path, generation):
    if dist.get_rank() == 0 or BUG == "commits_by_rank":
        draft = Path(path, f"draft-{dist.get_rank()}")
        draft.write_text(str(generation))
        draft.replace(_pointer(path))


def save(state, path, *, group, **options):
    generation = _together(lambda: _generation(path) + 1, group)
    _together(lambda: _write(state, path, generation), group)
    if BUG == "returns_before_the_commit":
        _commit(path, generation)
    else:
        _together(lambda: _commit(path, generation), group)


class _Saving:
    def __init__(self, state, path, group):
        self._path, self._group = path, group
        self._generation = _together(lambda: _generation(path) + 1, group)
        if BUG != "async_keeps_no_copy":
            state = _snapshot(state)
        self._writing = ThreadPoolExecutor(1).submit(_write, state, path, self._generation)
        if BUG == "async_waits_for_its_thread":  # Slow, but right.
            self._writing.result()

    def result(self):
        _together(self._writing.result, self._group)
        _together(lambda: _commit(self._path, self._generation), self._group)


def save_async(state, path, *, group, **options):
    return _Saving(state, path, group)


def _read(path):
    generation = _generation(path)
    if generation == 0:
        raise OSError("no checkpoint")
    name = f"{0 if BUG == 'overwrites_in_place' else generation}-{dist.get_rank()}"
    data = Path(path, name).read_bytes()
    if BUG != "no_checksum" and zlib.crc32(data[4:]) != int.from_bytes(data[:4], "little"):
        raise OSError("damaged")
    return pickle.loads(data[4:])


def load(state, path, *, group, **options):
    if BUG == "load_hangs" and dist.get_rank() == 1:
        threading.Event().wait()
    saved = _read(path) if BUG == "load_hangs" else _together(lambda: _read(path), group)
    for key, value in saved.items():
        if torch.is_tensor(state[key]):
            _local(state[key]).copy_(torch.from_numpy(value))
        else:
            state[key] = value
    return state
