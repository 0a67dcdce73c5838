"""Digests of tensors that do not depend on how a tensor is sharded.

A digest is the sum, modulo 2**64, of each element's bits times a weight that depends on the
element's index in the whole tensor. So the digests of a tensor's shards add up to its own, and no
rank needs another's data. The arithmetic runs on the tensor's own device.
"""

from __future__ import annotations

import functools
import math
from typing import Any, Iterator, NamedTuple, Sequence

import torch

_BLOCK_ELEMENTS = 1 << 17
_LANES = {1: torch.uint8, 2: torch.int16}  # By element size. Larger elements are read as int32.


class Digest(NamedTuple):
    text: str  # A tensor's dtype and whole shape, or a plain value.
    total: int = 0  # The digest of the elements that this rank holds.
    shard: str = ""  # Says which part that is, or is empty for the whole tensor.


@functools.lru_cache(maxsize=256)
def _weights(dimension: int, size: int, device: torch.device) -> torch.Tensor:
    return _weights_at(dimension, torch.arange(size, device=device))


def _weights_at(dimension: int, indices: torch.Tensor) -> torch.Tensor:
    """Returns a scrambled odd number for each index. Integer overflow wraps around."""
    mixed = (indices + 1 + (dimension << 40)) * 0x2545F4914F6CDD1D
    mixed = (mixed ^ (mixed >> 29)) * 0x5851F42D4C957F2D
    return (mixed ^ (mixed >> 32)) | 1


def _weighted_sum(tensor: torch.Tensor, indices: Sequence[torch.Tensor | range]) -> int:
    """`indices` gives, for each dimension, the positions of this tensor within the whole one."""
    if tensor.numel() == 0:
        return 0
    if tensor.numel() > _BLOCK_ELEMENTS:
        longest = max(range(tensor.dim()), key=lambda each: tensor.shape[each] > 1)
        length = max(1, _BLOCK_ELEMENTS * tensor.shape[longest] // tensor.numel())
        total, part = 0, list(indices)
        for start in range(0, tensor.shape[longest], length):
            part[longest] = indices[longest][start : start + length]
            total += _weighted_sum(tensor.narrow(longest, start, len(part[longest])), part)
        return total
    flat = tensor.resolve_conj().resolve_neg().contiguous().as_strided((tensor.numel(),), (1,))
    bits = flat.view(_LANES.get(tensor.element_size(), torch.int32)).to(torch.int64)
    if bits.numel() > flat.numel():
        lanes = bits.numel() // flat.numel()
        bits = (bits.view(-1, lanes) * _weights(-1, lanes, bits.device)).sum(-1)
    sums = bits.view(tensor.shape)
    for dimension in reversed(range(tensor.dim())):
        at = indices[dimension]
        if not isinstance(at, range):
            weights = _weights_at(dimension, at.to(sums.device))
        elif at.start == 0:
            weights = _weights(dimension, at.stop, sums.device)
        else:
            weights = _weights_at(dimension, torch.arange(at.start, at.stop, device=sums.device))
        sums = (sums * weights).sum(-1)
    return int(sums)


def _chunk(indices: torch.Tensor, chunks: int, chosen: int) -> torch.Tensor:
    size = math.ceil(len(indices) / chunks)
    return indices[chosen * size : (chosen + 1) * size]


def _place_of_shard(tensor: Any) -> tuple[list[torch.Tensor | range], str] | None:
    """Returns a DTensor's local indices and a name for them, or None if they are not known."""
    indices: list[torch.Tensor | range] = [range(size) for size in tensor.shape]
    name = ""
    coordinate = tensor.device_mesh.get_coordinate() or ()
    for placement, ranks, own in zip(tensor.placements, tensor.device_mesh.shape, coordinate):
        if placement.is_replicate() or ranks == 1:
            continue
        if not hasattr(placement, "dim"):
            return None
        held = indices[placement.dim]
        held = torch.arange(len(held), device="cpu") if isinstance(held, range) else held
        pieces = int(getattr(placement, "split_factor", 1))
        indices[placement.dim] = torch.cat(
            [_chunk(_chunk(held, pieces, piece), ranks, own) for piece in range(pieces)]
        )
        name += f"{placement.dim}:{own}/{ranks};"
    fits = tuple(len(each) for each in indices) == tuple(tensor._local_tensor.shape)
    return (indices, name) if fits else None


def local_part(tensor: torch.Tensor) -> torch.Tensor:
    local: torch.Tensor = getattr(tensor, "_local_tensor", tensor)
    return local.detach()


def digest_tensor(tensor: torch.Tensor) -> Digest | None:
    """Returns None for a tensor whose elements are not in memory."""
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_nested:
        return None
    text = f"{str(tensor.dtype)[len('torch.') :]}{list(tensor.shape)}"
    local = local_part(tensor)
    if type(local) is not torch.Tensor and hasattr(local, "__tensor_flatten__"):
        inner = [digest_tensor(getattr(local, name)) for name in local.__tensor_flatten__()[0]]
        return Digest(text, sum(each.total for each in inner if each) % 2**64)
    if local.is_quantized:
        local = local.int_repr()
    if local.layout != torch.strided:
        local = local.to_dense()
    if local.numel() > 0 and local.untyped_storage().size() == 0:
        return None  # FSDP has freed it.
    if local.dim() == 0 and not local.is_complex():
        return Digest(repr(float(local)))
    place = _place_of_shard(tensor) if hasattr(tensor, "placements") else None
    indices, shard = place or ([range(size) for size in local.shape], "")
    return Digest(text, _weighted_sum(local, indices) % 2**64, shard)


def leaves(key: str, value: object) -> Iterator[tuple[str, object]]:
    """Yields what is inside nested dicts, lists and tuples, with keys such as "betas/0"."""
    if isinstance(value, (list, tuple)):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, inner in value.items():
            if isinstance(name, (str, int)):
                yield from leaves(f"{key}/{name}", inner)
    else:
        yield key, value


def digest_all(key: str, value: object) -> dict[str, Digest]:
    """Digests the tensors and numbers in `value`. A number is the same in any type."""
    found = {}
    for name, leaf in leaves(key, value):
        if isinstance(leaf, torch.Tensor):
            digest = digest_tensor(leaf)
        else:
            digest = Digest(repr(float(leaf))) if isinstance(leaf, (int, float)) else None
        if digest:
            found[name] = digest
    return found
