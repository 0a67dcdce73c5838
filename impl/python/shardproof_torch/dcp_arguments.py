"""Reads the arguments that torch.distributed.checkpoint (DCP) takes besides the state.

The library does its own planning and writing. So it takes the settings of DCP's default planners,
reader and writer, and refuses any other, whose work it would silently leave out.
"""

from __future__ import annotations

import os
from typing import Any

from .errors import Error


def _require_default(given: Any, name: str, advice: str) -> None:
    import torch.distributed.checkpoint as dcp

    if type(given) is not getattr(dcp, name):
        raise Error(f"a {type(given).__name__} cannot be used, but only a {name}; {advice}")


def _folder(checkpoint_id: Any, storage: Any, name: str) -> bytes:
    if storage is not None:
        _require_default(storage, name, "or pass the folder as checkpoint_id")
    elif checkpoint_id is None:
        raise Error("it needs checkpoint_id, the checkpoint's folder")
    folder = os.fsencode(storage.path if checkpoint_id is None else checkpoint_id)
    if b"://" in folder or b"\0" in folder or not folder:
        raise Error(f"{os.fsdecode(folder)!r} is not the path of a folder on a mounted file system")
    return folder


def folder_to_load(checkpoint_id: Any, reader: Any) -> bytes:
    return _folder(checkpoint_id, reader, "FileSystemReader")


def folder_to_save(checkpoint_id: Any, writer: Any) -> bytes:
    folder = _folder(checkpoint_id, writer, "FileSystemWriter")
    if writer is None:
        return folder
    if writer.transforms.extensions or writer.serialization_format.value != "torch_save":
        raise Error("a FileSystemWriter's extensions and serialization_format cannot be used")
    if not writer.overwrite and os.path.exists(os.path.join(folder, b".metadata")):
        raise Error(f"{os.fsdecode(folder)} has a checkpoint, and overwrite is False", "io")
    return folder


def prefers_first_rank(planner: Any) -> bool:
    if planner is None:
        return False
    _require_default(planner, "DefaultSavePlanner", "change the state dict before the call")
    return bool(planner.dedup_save_to_lowest_rank)


def allows_partial_load(planner: Any) -> bool:
    if planner is None:
        return False
    _require_default(planner, "DefaultLoadPlanner", "change the state dict before the call")
    return bool(planner.allow_partial_load)
