"""Saves and loads checkpoints in the format of torch.distributed.checkpoint.

Every rank of the process group makes the call, on a folder that all of them see.
"""

from __future__ import annotations

import os
from concurrent.futures import Future
from functools import partial
from typing import Any, Sequence

import torch

from . import _native, dcp_arguments
from .connections import Connections, connections_of
from .errors import Error
from .filling import Filling
from .operands import Agreement, Operand, Template


def _save_options(
    connections: Connections,
    planner: Any,
    replicas_from: int | None,
    keep_per_rank: Sequence[str],
    key_rule: str,
) -> _native.SaveOptions:
    if dcp_arguments.prefers_first_rank(planner) and replicas_from is None:
        replicas_from = connections.ranks[0]
    if key_rule not in ("current", "2.3"):
        raise Error(f"key_rule is {key_rule!r}, but must be 'current' or '2.3'")
    patterns = [keep_per_rank] if isinstance(keep_per_rank, str) else list(keep_per_rank)
    return _native.SaveOptions(replicas_from, key_rule == "2.3", patterns)


def save(
    state_dict: Any,
    *,
    checkpoint_id: str | os.PathLike[str] | None = None,
    storage_writer: Any = None,
    planner: Any = None,
    process_group: Any = None,
    no_dist: bool = False,
    replicas_from: int | None = None,
    keep_per_rank: Sequence[str] = (),
    key_rule: str = "current",
) -> None:
    """Writes the union of the ranks' states. It is durable once this returns. If the save is
    interrupted, the folder holds its old checkpoint or the new one.

    Args:
        replicas_from: the rank whose copy is saved where the ranks' copies of a value differ.
            Without it, they must not differ.
        keep_per_rank: patterns such as "rng" or "layers/*/experts", for the leaves of which every
            rank's own is saved, and loaded again.
        key_rule: "2.3" writes keys that PyTorch 2.3 reads too.
    """
    connections = connections_of("save", process_group, no_dist)
    with connections.lock:
        group = connections.for_checkpoints()
        with Agreement(group, "save"):
            folder = dcp_arguments.folder_to_save(checkpoint_id, storage_writer)
            options = _save_options(connections, planner, replicas_from, keep_per_rank, key_rule)
            source = Operand(state_dict)
            connections.await_commits(folder)
        _native.save(source.state, folder, group, options)


def async_save(
    state_dict: Any,
    *,
    checkpoint_id: str | os.PathLike[str] | None = None,
    storage_writer: Any = None,
    planner: Any = None,
    process_group: Any = None,
    no_dist: bool = False,
    replicas_from: int | None = None,
    keep_per_rank: Sequence[str] = (),
    key_rule: str = "current",
) -> Future[None]:
    """Like `save`, but returns once this rank has copied its share, so that the state may change.

    The future is done when the checkpoint is in place and durable. Its `result` raises if the
    writing has failed on any rank.
    """
    connections = connections_of("async_save", process_group, no_dist)
    with connections.lock:
        group = connections.for_checkpoints()
        with Agreement(group, "async_save"):
            folder = dcp_arguments.folder_to_save(checkpoint_id, storage_writer)
            options = _save_options(connections, planner, replicas_from, keep_per_rank, key_rule)
            source = Operand(state_dict)
        commits = connections.for_commits()
        started = _native.save_async(source.state, folder, group, options)
        return connections.commit_later(started, commits, folder)


def load(
    state_dict: Any,
    *,
    checkpoint_id: str | os.PathLike[str] | None = None,
    storage_reader: Any = None,
    planner: Any = None,
    process_group: Any = None,
    no_dist: bool = False,
    strict: bool = True,
    skip_other_keys: bool = True,
    cast: bool = False,
    device: Any = None,
) -> Any:
    """Fills `state_dict` in place, whatever layout was saved, and returns it. If it is None,
    returns the whole checkpoint, unsharded.

    Args:
        strict: if False, the keys that both sides have are loaded, and no others are an error.
        skip_other_keys: if False, a top-level key of the checkpoint that no rank asks for is an
            error, as a key below one that is asked for always is.
        cast: if True, tensors are converted to the dtypes of `state_dict`, and not refused.
        device: where meta tensors and new tensors get their memory.
    """
    connections = connections_of("load", process_group, no_dist)
    with connections.lock:
        group = connections.for_checkpoints()
        with Agreement(group, "load") as lenient:
            folder = dcp_arguments.folder_to_load(checkpoint_id, storage_reader)
            connections.await_commits(folder)
            strict = not dcp_arguments.allows_partial_load(planner) and strict
            lenient.note = b"" if strict else b"+"
            template = None if state_dict is None else Template(state_dict, device)
            on = template.device if template else torch.device("cpu" if device is None else device)
            options = _native.LoadOptions(strict, cast, on, skip_other_keys)

        def operation() -> _native.Result | None:
            if not template:
                return _native.load(folder, group, options)
            _native.load_into(template.state, folder, group, options)
            return None

        no_data = _native.LoadOptions(False, cast, torch.device("meta"), False)
        outline = partial(_native.load, folder, group, no_data)
        return Filling("load", group, template, operation, outline, not lenient.note).run()
