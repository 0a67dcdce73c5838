"""Builds and overwrites states from the bytes that the warden sends.

Nothing here communicates with other ranks, so preparing an input does not depend on the collectives
under test. docs/protocol.md describes the JSON under `build` and `overwrite`.
"""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed as dist

from . import raw_memory, trees
from .channel import Channel, Json
from .errors import Skip
from .process_groups import CaseGroup
from .state_store import StoredState
from .tensor_kinds import data_locals, dtensor_class, is_sharded_tensor


def _dtype_named(name: str) -> torch.dtype:
    dtype = getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype):
        raise Skip(f"this PyTorch has no {name}")
    return dtype


def make_placement(json: Json) -> Any:
    if json["kind"] == "shard":
        return dtensor_class("Shard")(json.get("dim", 0))
    if json["kind"] == "strided":
        return dtensor_class("StridedShard")(json.get("dim", 0), split_factor=json.get("factor", 1))
    return dtensor_class({"replicate": "Replicate", "partial": "Partial"}[json["kind"]])()


def _global_strides(shape: list[int], local: torch.Tensor) -> tuple[int, ...]:
    """Returns dense strides for `shape` that order the dimensions as the local tensor's do."""
    strides = [0] * len(shape)
    step = 1
    for dim in sorted(range(len(shape)), key=lambda dim: (local.stride(dim), -dim)):
        strides[dim] = step
        step *= max(shape[dim], 1)
    return tuple(strides)


def _make_dtensor(json: Json, local: torch.Tensor, case_group: CaseGroup) -> Any:
    mesh = case_group.mesh_of(json)
    coordinate = mesh.get_coordinate()
    places = zip(json["placements"], json["coordinate"], coordinate or ())
    if (
        coordinate is None
        or json["mesh"] != list(mesh.mesh.shape)
        or any(
            wanted != own and placement["kind"] != "replicate" for placement, wanted, own in places
        )
    ):
        raise Skip("a DTensor cannot be built around another rank's shard")
    if not local.is_meta and local.device.type != mesh.device_type:
        raise Skip(f"a DTensor on {local.device.type} needs --device {local.device.type}")
    return dtensor_class("DTensor").from_local(
        local,
        mesh,
        [make_placement(placement) for placement in json["placements"]],
        run_check=False,
        shape=torch.Size(json["shape"]),
        stride=_global_strides(json["shape"], local),
    )


def _flat_shards(json: Json, case_group: CaseGroup) -> list[Json]:
    """Lists the shards of a flat parameter as FSDP1 does. They exclude the padding, and a rank that
    has only padding has no shard.
    """
    (length,), chunk = json["shape"], json["padded_length"]
    return [
        {"rank": rank, "offset": [i * chunk], "size": [min(chunk, length - i * chunk)]}
        for i, rank in enumerate(
            json["submesh"]["members"] if "submesh" in json else case_group.members
        )
        if i * chunk < length
    ]


def _make_sharded_tensor(json: Json, views: list[torch.Tensor], case_group: CaseGroup) -> Any:
    from torch.distributed._shard import sharded_tensor as api

    def place_of(rank: int) -> str:
        device = json["device"]
        return f"rank:{rank}/{case_group.gpus.name_on(rank) if device == 'cuda' else device}"

    is_flat = json["kind"] == "flat"
    listed = _flat_shards(json, case_group) if is_flat else json["shards"]
    all_shards = [
        api.ShardMetadata(shard["offset"], shard["size"], place_of(shard["rank"]))
        for shard in listed
    ]
    own = [shard for shard in all_shards if shard.placement.rank() == dist.get_rank()]
    own_views = [
        (local["offset"], view)
        for local, view in zip(json["locals"], views)
        if view.numel() > 0 or not is_flat
    ]
    if [shard.shard_offsets for shard in own] != [offset for offset, _ in own_views]:
        raise Skip("a ShardedTensor cannot be built around another rank's shards")
    properties = api.TensorProperties(dtype=_dtype_named(json["dtype"]))
    try:
        return api.ShardedTensor._init_from_local_shards_and_global_metadata(
            [api.Shard(view, shard) for (_, view), shard in zip(own_views, own)],
            api.ShardedTensorMetadata(all_shards, torch.Size(json["shape"]), properties),
            process_group=case_group.process_group,
        )
    except ValueError as refusal:  # The shards are strided, overlap or leave gaps.
        raise Skip(f"a ShardedTensor cannot hold these shards: {refusal}") from None


def _make_tensor(json: Json, buffers: list[torch.Tensor], case_group: CaseGroup) -> Any:
    dtype = _dtype_named(json["dtype"])
    views = [
        raw_memory.view_of(
            buffers[local["buffer"]].untyped_storage(),
            dtype,
            local["start"],
            local["shape"],
            local["strides"],
        )
        for local in json["locals"]
    ]
    if json["kind"] not in ("plain", "mesh"):
        return _make_sharded_tensor(json, views, case_group)
    tensor = views[0] if json["kind"] == "plain" else _make_dtensor(json, views[0], case_group)
    return torch.nn.Parameter(tensor, json["requires_grad"]) if "requires_grad" in json else tensor


def _read_buffer(json: Json, channel: Channel, case_group: CaseGroup) -> torch.Tensor:
    if json["device"] == "meta":
        return torch.empty(json["bytes"], dtype=torch.uint8, device="meta")
    buffer = torch.empty(json["bytes"], dtype=torch.uint8, device="cpu")
    channel.read_into(raw_memory.memory_of(buffer))
    return buffer.to(case_group.gpus.use_device(json["device"]))


def build_state(request: Json, channel: Channel, case_group: CaseGroup) -> StoredState:
    """Builds the state that a `build` request describes, reading the payload from `channel`."""
    buffers = [_read_buffer(json, channel, case_group) for json in request["buffers"]]
    tensors = [_make_tensor(json, buffers, case_group) for json in request["tensors"]]
    watched = [buffer for buffer, json in zip(buffers, request["buffers"]) if json["watched"]]
    return StoredState(trees.decode(request["tree"], tensors), watched)


def _is_container(node: Any) -> bool:
    """Returns whether an encoded node must be overwritten item by item.

    A list or tuple with no tensor or dict inside is replaced as a whole, so its length may change.
    """
    if isinstance(node, dict) and "tuple" in node:
        node = node["tuple"]
    if isinstance(node, list):
        return any(_is_container(item) for item in node)
    return isinstance(node, dict) and ("dict" in node or "tensor" in node)


def overwrite_state(state: Any, node: Any, channel: Channel) -> Any:
    """Gives a state the values of the encoded tree `node`, reading tensor data from `channel`.

    Tensors, dicts and containing lists change in place. Tuples and plain values cannot, so the
    caller must store the returned state.
    """
    tag, content = next(iter(node.items())) if isinstance(node, dict) else (None, node)
    if tag == "tensor":
        for local in data_locals(state):
            target = raw_memory.bits_of(local)
            values = torch.empty(target.shape, dtype=target.dtype, device="cpu")
            channel.read_into(raw_memory.memory_of(values))
            target.copy_(values)
        # Any change in place increments the version counter, and incremental savers rely on that.
        for tensor in {id(each): each for each in (state, *data_locals(state))}.values():
            if not is_sharded_tensor(tensor):
                torch.autograd.graph.increment_version(tensor)
    elif _is_container(node):
        for key, item in content if tag == "dict" else enumerate(content):
            state = trees.set_at(state, [key], overwrite_state(state[key], item, channel))
    else:
        state = trees.decode(node)
    return state
