"""Describes a rank's states to the warden, in reply to `report` and `fetch`.

It reads raw memory and neither communicates nor waits, because either could complete work that the
code under test has left unfinished. A blob is one local tensor's bytes in row-major order.
"""

from __future__ import annotations

import itertools
import struct
import zlib
from typing import Any

import torch

from . import raw_memory, trees
from .channel import Json
from .pending_collectives import is_pending
from .state_store import StoredState
from .tensor_kinds import has_raw_memory, is_dtensor, is_sharded_tensor, unwrapped, wrapped_locals

BLOCK_BYTES = 65536


class _UnsupportedTensor(Exception):
    """The protocol cannot encode this tensor. The report shows the message in its place."""


def _describe_placement(placement: Any, dims: int) -> Json:
    if hasattr(placement, "split_factor"):
        factor = int(placement.split_factor)
        return {"kind": "strided", "dim": placement.dim % dims, "factor": factor}
    if placement.is_shard():
        return {"kind": "shard", "dim": placement.dim % dims}
    if placement.is_replicate():
        return {"kind": "replicate"}
    if placement.is_partial() and str(placement.reduce_op).lower().endswith("sum"):
        return {"kind": "partial"}
    raise _UnsupportedTensor(f"a DTensor placed as {placement!r}")


def _check_locals(plain: list[torch.Tensor], dtype: torch.dtype) -> None:
    for local in plain:
        if not has_raw_memory(local):
            raise _UnsupportedTensor(f"a {type(local).__name__} that is not dense, plain memory")
        if not (local.is_meta or raw_memory.fits_its_storage(local)):
            raise _UnsupportedTensor("a tensor whose storage has been freed or shrunk")
        if local.dtype != dtype or local.device != plain[0].device:
            raise _UnsupportedTensor("a shard that belies its tensor's dtype or device")


def _check_shard_table(leaf: Any) -> None:
    """Rejects a ShardedTensor whose list of shards does not tile it, or lacks the local shards.

    The list includes the other ranks' shards, and later operations trust it.
    """

    def ranges(shard: Any) -> list[range]:
        return [range(at, at + n) for at, n in zip(shard.shard_offsets, shard.shard_sizes)]

    shape = leaf.metadata().size
    boxes = [box for box in map(ranges, leaf.metadata().shards_metadata) if all(box)]
    own = [ranges(shard.metadata) for shard in leaf.local_shards()]
    if (
        any(span.start < 0 or span.stop > n for box in boxes for span, n in zip(box, shape))
        or sum(torch.Size(map(len, box)).numel() for box in boxes) != torch.Size(shape).numel()
        or any(
            all(x.start < y.stop and y.start < x.stop for x, y in zip(*pair))
            for pair in itertools.combinations(boxes, 2)
        )
        or any(all(box) and box not in boxes for box in own)
    ):
        raise _UnsupportedTensor("a ShardedTensor with a wrong list of shards")


class StateReport:
    """One reply to `report`. It keeps its tensors alive for the `fetch` requests that follow."""

    def __init__(self, mesh: Any = None) -> None:
        self._mesh = mesh
        self._states: Json = {}
        self._blobs: list[torch.Tensor] = []
        self._payload = bytearray()

    def add(self, name: str, stored: StoredState) -> None:
        """Adds a state, and reads its memory now."""
        tensors: list[Json] = []

        def encode_tensor(leaf: Any) -> Any:
            if not isinstance(leaf, torch.Tensor):
                return None
            try:
                tensors.append(self._describe_tensor(leaf))
            except _UnsupportedTensor as description:
                return trees.other(str(description))
            return {"tensor": len(tensors) - 1}

        tree = trees.encode(stored.state, encode_tensor)
        watched = [self._add_blob(buffer) for buffer in stored.watched]
        self._states[name] = {"tree": tree, "tensors": tensors, "watched": watched}

    def reply(self) -> tuple[Json, bytes]:
        sizes = [blob.numel() * blob.element_size() for blob in self._blobs]
        return {"states": self._states, "blobs": sizes}, bytes(self._payload)

    def block(self, blob: int, number: int) -> bytes:
        """Returns one block of a blob, as the tensor's memory is now."""
        packed = raw_memory.packed(self._blobs[blob])
        return bytes(raw_memory.memory_of(packed)[number * BLOCK_BYTES :][:BLOCK_BYTES])

    def _add_blob(self, tensor: torch.Tensor) -> int:
        """Adds a small tensor's bytes, or a large one's checksums. Returns the blob's number."""
        packed = raw_memory.packed(tensor)
        data = raw_memory.memory_of(packed)
        if len(data) <= BLOCK_BYTES:
            self._payload += data
        else:
            for start in range(0, len(data), BLOCK_BYTES):
                self._payload += struct.pack("<I", zlib.crc32(data[start : start + BLOCK_BYTES]))
        self._blobs.append(tensor)
        return len(self._blobs) - 1

    def _describe_local(self, local: torch.Tensor) -> Json:
        json: Json = {"shape": list(local.shape), "strides": list(local.stride()), "address": 0}
        if not local.is_meta:
            json.update(address=local.data_ptr(), blob=self._add_blob(local))
        return json

    def _describe_tensor(self, leaf: Any) -> Json:
        if is_sharded_tensor(leaf):
            _check_shard_table(leaf)
            shape, dtype = leaf.metadata().size, leaf.metadata().tensor_properties.dtype
        elif leaf.is_nested:
            raise _UnsupportedTensor("a nested tensor")
        else:
            shape, dtype = leaf.shape, leaf.dtype
        wrapped = wrapped_locals(leaf)
        plain = [unwrapped(local) for local in wrapped]
        _check_locals(plain, dtype)
        json: Json = {
            "shape": list(shape),
            "dtype": str(dtype).replace("torch.", ""),
            "sharded": is_dtensor(leaf) or is_sharded_tensor(leaf),
            "pending": any(map(is_pending, wrapped)),
        }
        if not is_sharded_tensor(leaf):
            json["parameter"] = isinstance(leaf, torch.nn.Parameter)
            json["requires_grad"] = leaf.requires_grad
        if plain:
            json["device"] = str(plain[0].device)
        if is_dtensor(leaf):
            ranks = leaf.device_mesh.mesh
            if ranks.tolist() != self._mesh.mesh.tolist():
                json["submesh"] = {"members": ranks.flatten().tolist(), "mesh": list(ranks.shape)}
            dims = max(len(shape), 1)
            json["placements"] = [_describe_placement(each, dims) for each in leaf.placements]
        json["locals"] = [self._describe_local(local) for local in plain]
        if is_sharded_tensor(leaf):
            for local, shard in zip(json["locals"], leaf.local_shards()):
                offset, size = list(shard.metadata.shard_offsets), list(shard.metadata.shard_sizes)
                box = {"offset": offset, "size": size, "at": [0] * len(size)}
                local["boxes"] = [] if 0 in size else [box]
        return json
