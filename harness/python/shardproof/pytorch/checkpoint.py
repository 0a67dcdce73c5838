"""Saving and loading with torch.distributed.checkpoint."""

from __future__ import annotations

from concurrent import futures
from typing import Any, Callable

import torch.distributed as dist
import torch.distributed.checkpoint as dcp

from ..rank.answers import Skip
from ..rank.torch_features import find, supported

_under_way: list[Any] = []


def _save_with(
    function: Callable[..., Any],
    state: Any,
    path: str,
    *,
    group: Any,
    replicas_from: int | None = None,
    **options: Any,
) -> Any:
    planner = None
    if replicas_from is not None:
        if dist.get_group_rank(group, replicas_from) != 0:
            raise Skip("dcp.save can prefer the lowest rank's replicas, but no other's")
        planner = dcp.DefaultSavePlanner(
            **supported(dcp.DefaultSavePlanner, dedup_save_to_lowest_rank=True)
        )
    return function(
        state,
        storage_writer=dcp.FileSystemWriter(path),
        planner=planner,
        process_group=group,
        **supported(function, **options),
    )


def save(state: Any, path: str, **options: Any) -> None:
    _save_with(dcp.save, state, path, **options)


def save_async(state: Any, path: str, **options: Any) -> Any:
    """As PyTorch's manual asks, it first waits for the save before, whose thread uses the group."""
    futures.wait(_under_way)
    saving = _save_with(find("checkpoint.state_dict_saver", "async_save"), state, path, **options)
    _under_way[:] = [saving]
    return saving


def load(state: Any, path: str, *, group: Any, strict: bool, cast: bool, **options: Any) -> Any:
    """`cast` changes nothing: PyTorch always casts."""
    reader = dcp.FileSystemReader(path)
    if state is None:
        load_all = find("checkpoint.state_dict_loader", "_load_state_dict_from_keys")
        return load_all(
            storage_reader=reader, process_group=group, **supported(load_all, **options)
        )
    partial = {} if strict else supported(dcp.DefaultLoadPlanner, allow_partial_load=True)
    dcp.load(
        state,
        storage_reader=reader,
        planner=dcp.DefaultLoadPlanner(**partial),
        process_group=group,
        **supported(dcp.load, **options),
    )
    return state
