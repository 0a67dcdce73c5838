"""Implements `send`, `recv` and `broadcast`, which carry one rank's state to other ranks."""

from __future__ import annotations

import os
from datetime import timedelta
from typing import Any, Iterator

import torch
import torch.distributed as dist
from torch.distributed.checkpoint.stateful import Stateful

from ..rank import trees
from ..rank.errors import Skip
from ..rank.torch_features import require_feature, require_options


def _run_device() -> torch.device:
    """Returns the device of `--device`, which the rank library puts in the environment."""
    return torch.device(os.environ["SHARDPROOF_DEVICE"])


def _uses_nccl(group: Any) -> bool:
    return "nccl" in dist.get_backend(group)


def _transport(group: Any, template: Any = None) -> Any:
    transport = require_feature("checkpoint._pg_transport", "PGTransport")
    device = _run_device() if _uses_nccl(group) else torch.device("cpu")
    # The group's own timeout, which is the step's, ends a wait long before this one.
    return transport(
        group, timedelta(days=1), device, None if template is None else lambda: template
    )


def _is_job(state: Any) -> bool:
    return isinstance(state, dict) and any(isinstance(part, Stateful) for part in state.values())


def _state_of(state: Any) -> Any:
    """Returns a live job's state, as `dcp.save` would take it. Anything else stays as it is."""
    return {key: part.state_dict() for key, part in state.items()} if _is_job(state) else state


def _deliver(received: Any, into: Any) -> Any:
    """Returns the call's result. A live job loads it instead, as under `dcp.load`."""
    if not _is_job(into):
        return received
    for key, part in into.items():
        part.load_state_dict(received[key])
    return None


def send(state: Any, dst: int, *, group: Any) -> None:
    _transport(group).send_checkpoint([dist.get_group_rank(group, dst)], _state_of(state))


def recv(
    src: int, *, group: Any, into: Any = None, like: Any = None, map_location: Any = None
) -> Any:
    """`like` is ignored, because PGTransport allocates new tensors as the sender describes them."""
    transport = _transport(group, _state_of(into))
    if map_location is not None:
        raise Skip("PGTransport has no map_location")
    return _deliver(transport.recv_checkpoint(dist.get_group_rank(group, src)), into)


def _leaf_paths(tree: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """Yields the path of each leaf. A list or tuple with no tensor inside counts as one leaf."""
    if isinstance(tree, dict):
        keys = list(tree)
    elif isinstance(tree, (list, tuple)) and any(map(torch.is_tensor, trees.leaves(tree))):
        keys = list(range(len(tree)))
    else:
        keys = []
        yield path
    for key in keys:
        yield from _leaf_paths(tree[key], (*path, key))


def _flatten(tree: Any) -> dict[Any, Any]:
    return {path: trees.get_at(tree, path) for path in _leaf_paths(tree)}


def _broadcast_into_dict(state: Any, template: Any, group: Any) -> Any:
    flat = _flatten(template)
    paths = list(flat)
    broadcast_state_dict = require_feature("_state_dict_utils", "_broadcast_state_dict")
    broadcast_state_dict(_flatten(state or {}), flat, _run_device(), pg=group)
    for path in paths:
        template = trees.set_at(template, path, flat[path])
    return template


def _broadcast_into_model(state: Any, template: Any, group: Any) -> Any:
    options_class = require_feature("checkpoint.state_dict", "StateDictOptions")
    options = require_options(options_class, full_state_dict=True, broadcast_from_rank0=True)
    if dist.get_world_size(group) != dist.get_world_size():
        raise Skip("set_model_state_dict broadcasts on the default group only")
    model = torch.nn.Module()
    for name, tensor in template.items():
        if not (isinstance(name, str) and name.isidentifier() and torch.is_tensor(tensor)):
            raise Skip("as_model needs a template of tensors under plain names")
        model.register_buffer(name, tensor)
    set_model_state_dict = require_feature("checkpoint.state_dict", "set_model_state_dict")
    set_model_state_dict(model, dict(state or {}), options=options_class(**options))
    return {name: model.get_buffer(name) for name in template}


def broadcast(
    state: Any,
    src: int,
    *,
    group: Any,
    into: Any = None,
    map_location: Any = None,
    as_model: bool = False,
) -> Any:
    state = _state_of(state)
    if into is not None:
        if src != 0:
            raise Skip("PyTorch broadcasts into a template from rank 0 only")
        fill = _broadcast_into_model if as_model else _broadcast_into_dict
        return _deliver(fill(state, _state_of(into), group), into)
    if map_location is None:
        objects = [state]
        dist.broadcast_object_list(objects, src=src, group=group)
        return objects[0]
    if map_location not in (("cuda",) if _uses_nccl(group) else ("cpu", "cuda")):
        raise Skip("PyTorch's _broadcast_object can map only to the device that it sends through")
    broadcast_object = require_feature("optim.zero_redundancy_optimizer", "_broadcast_object")
    return broadcast_object(state, src, group, torch.device(map_location))
