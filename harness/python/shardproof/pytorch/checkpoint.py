"""Saves and loads with torch.distributed.checkpoint."""

from __future__ import annotations

from concurrent import futures
from typing import Any, Callable

import torch.distributed as dist
import torch.distributed.checkpoint as dcp

from ..rank.errors import Skip
from ..rank.torch_features import require_feature, require_options

# Holds the future of the latest `save_async`, once there has been one.
_latest_async_save: list[Any] = []


def _save_with(
    function: Callable[..., Any],
    state: Any,
    path: str,
    *,
    group: Any,
    replicas_from: int | None = None,
    keep_per_rank: list[str] | None = None,
    **options: Any,
) -> Any:
    if keep_per_rank:
        raise Skip("dcp.save keeps one value for each key, and has no way to keep each rank's")
    planner = None
    if replicas_from is not None:
        if dist.get_group_rank(group, replicas_from) != 0:
            raise Skip("dcp.save can prefer the lowest rank's replicas, but no other's")
        planner = dcp.DefaultSavePlanner(
            **require_options(dcp.DefaultSavePlanner, dedup_save_to_lowest_rank=True)
        )
    return function(
        state,
        storage_writer=dcp.FileSystemWriter(path),
        planner=planner,
        process_group=group,
        **require_options(function, **options),
    )


def save(state: Any, path: str, **options: Any) -> None:
    _save_with(dcp.save, state, path, **options)


def save_async(state: Any, path: str, **options: Any) -> Any:
    """Starts a save, and returns its future.

    As PyTorch's manual asks, it first waits for the previous save, whose thread still uses the
    group.
    """
    futures.wait(_latest_async_save)
    saving = _save_with(
        require_feature("checkpoint.state_dict_saver", "async_save"), state, path, **options
    )
    _latest_async_save[:] = [saving]
    return saving


def load(state: Any, path: str, *, group: Any, strict: bool, cast: bool, **options: Any) -> Any:
    """Fills `state`, or loads everything if it is None. `cast` is ignored: PyTorch always casts."""
    reader = dcp.FileSystemReader(path)
    if state is None:
        load_all = require_feature("checkpoint.state_dict_loader", "_load_state_dict_from_keys")
        return load_all(
            storage_reader=reader, process_group=group, **require_options(load_all, **options)
        )
    partial = {} if strict else require_options(dcp.DefaultLoadPlanner, allow_partial_load=True)
    dcp.load(
        state,
        storage_reader=reader,
        planner=dcp.DefaultLoadPlanner(**partial),
        process_group=group,
        **require_options(dcp.load, **options),
    )
    return state
