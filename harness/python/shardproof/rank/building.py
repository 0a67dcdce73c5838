"""Makes states from the warden's bytes, with no communication."""

from __future__ import annotations

from typing import Any

import torch
import torch.distributed as dist

from . import raw_memory, trees
from .answers import Skip
from .channel import Channel, Json
from .groups import Team
from .holdings import Held
from .tensor_kinds import dtensor_name, is_sharded_tensor, real_locals


def _dtype_named(name: str) -> torch.dtype:
    dtype = getattr(torch, name, None)
    if not isinstance(dtype, torch.dtype):
        raise Skip(f"this PyTorch has no {name}")
    return dtype


def make_placement(json: Json) -> Any:
    if json["kind"] == "shard":
        return dtensor_name("Shard")(json.get("dim", 0))
    if json["kind"] == "strided":
        return dtensor_name("StridedShard")(json.get("dim", 0), split_factor=json.get("factor", 1))
    return dtensor_name({"replicate": "Replicate", "partial": "Partial"}[json["kind"]])()


def _global_strides(shape: list[int], local: torch.Tensor) -> tuple[int, ...]:
    """Dense, with the dimensions in the order that they have in the local tensor's memory."""
    strides = [0] * len(shape)
    step = 1
    for dim in sorted(range(len(shape)), key=lambda dim: (local.stride(dim), -dim)):
        strides[dim] = step
        step *= max(shape[dim], 1)
    return tuple(strides)


def _make_dtensor(json: Json, local: torch.Tensor, team: Team) -> Any:
    places = zip(json["placements"], json["coordinate"], team.mesh.get_coordinate())
    if json["mesh"] != list(team.mesh.mesh.shape) or any(
        wanted != own and placement["kind"] != "replicate" for placement, wanted, own in places
    ):
        raise Skip("a DTensor cannot be built around another rank's shard")
    if not local.is_meta and local.device.type != team.mesh.device_type:
        raise Skip(f"a DTensor on {local.device.type} needs --device {local.device.type}")
    return dtensor_name("DTensor").from_local(
        local,
        team.mesh,
        [make_placement(placement) for placement in json["placements"]],
        run_check=False,
        shape=torch.Size(json["shape"]),
        stride=_global_strides(json["shape"], local),
    )


def _flat_shards(json: Json, team: Team) -> list[Json]:
    """As FSDP1 lists them: without padding, and with none for a rank that has only padding."""
    (length,), chunk = json["shape"], json["padded_length"]
    return [
        {"rank": rank, "offset": [i * chunk], "size": [min(chunk, length - i * chunk)]}
        for i, rank in enumerate(team.members)
        if i * chunk < length
    ]


def _make_sharded_tensor(json: Json, views: list[torch.Tensor], team: Team) -> Any:
    from torch.distributed._shard import sharded_tensor as api

    def place_of(rank: int) -> str:
        device = json["device"]
        return f"rank:{rank}/{team.gpus.name_on(rank) if device == 'cuda' else device}"

    is_flat = json["kind"] == "flat"
    listed = _flat_shards(json, team) if is_flat else json["shards"]
    everyones = [
        api.ShardMetadata(shard["offset"], shard["size"], place_of(shard["rank"]))
        for shard in listed
    ]
    own = [shard for shard in everyones if shard.placement.rank() == dist.get_rank()]
    held = [
        (local["offset"], view)
        for local, view in zip(json["locals"], views)
        if view.numel() > 0 or not is_flat
    ]
    if [shard.shard_offsets for shard in own] != [offset for offset, _ in held]:
        raise Skip("a ShardedTensor cannot be built around another rank's shards")
    properties = api.TensorProperties(dtype=_dtype_named(json["dtype"]))
    try:
        return api.ShardedTensor._init_from_local_shards_and_global_metadata(
            [api.Shard(view, shard) for (_, view), shard in zip(held, own)],
            api.ShardedTensorMetadata(everyones, torch.Size(json["shape"]), properties),
            process_group=team.group,
        )
    except ValueError as refusal:  # Shards that are strided, overlap or leave gaps.
        raise Skip(f"a ShardedTensor cannot hold these shards: {refusal}") from None


def _make_tensor(json: Json, buffers: list[torch.Tensor], team: Team) -> Any:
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
        return _make_sharded_tensor(json, views, team)
    tensor = views[0] if json["kind"] == "plain" else _make_dtensor(json, views[0], team)
    return torch.nn.Parameter(tensor, json["requires_grad"]) if "requires_grad" in json else tensor


def _read_buffer(json: Json, channel: Channel, team: Team) -> torch.Tensor:
    if json["device"] == "meta":
        return torch.empty(json["bytes"], dtype=torch.uint8, device="meta")
    buffer = torch.empty(json["bytes"], dtype=torch.uint8, device="cpu")
    channel.read_into(raw_memory.memory_of(buffer))
    return buffer.to(team.gpus.device(json["device"]))


def build_state(request: Json, channel: Channel, team: Team) -> Held:
    buffers = [_read_buffer(json, channel, team) for json in request["buffers"]]
    tensors = [_make_tensor(json, buffers, team) for json in request["tensors"]]
    watched = [buffer for buffer, json in zip(buffers, request["buffers"]) if json["watched"]]
    return Held(trees.decode(request["tree"], tensors), watched)


def _is_container(node: Any) -> bool:
    """A list or tuple with no tensor or dict inside is one leaf, whose length may change."""
    if isinstance(node, dict) and "tuple" in node:
        node = node["tuple"]
    if isinstance(node, list):
        return any(_is_container(item) for item in node)
    return isinstance(node, dict) and ("dict" in node or "tensor" in node)


def overwrite_state(state: Any, node: Any, channel: Channel) -> Any:
    """Returns the state, which is a new object only if it is a tuple or a plain value."""
    tag, content = next(iter(node.items())) if isinstance(node, dict) else (None, node)
    if tag == "tensor":
        for local in real_locals(state):
            target = raw_memory.bits_of(local)
            values = torch.empty(target.shape, dtype=target.dtype, device="cpu")
            channel.read_into(raw_memory.memory_of(values))
            target.copy_(values)
        # As any change in place does. Incremental savers rely on it.
        for tensor in {id(each): each for each in (state, *real_locals(state))}.values():
            if not is_sharded_tensor(tensor):
                torch.autograd.graph.increment_version(tensor)
    elif _is_container(node):
        for key, item in content if tag == "dict" else enumerate(content):
            state = trees.put(state, [key], overwrite_state(state[key], item, channel))
    else:
        state = trees.decode(node)
    return state
