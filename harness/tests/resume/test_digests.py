"""The watcher's digests notice any change, and do not depend on how a tensor is cut up."""

import itertools
from types import SimpleNamespace

import pytest
import torch
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard

from shardproof.watcher.digests import digest_tensor

DTYPES = [torch.float32, torch.bfloat16, torch.float64, torch.complex128, torch.uint8, torch.bool]


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_bit_counts(dtype):
    tensor = torch.zeros(2, 3, dtype=dtype)
    raw = tensor.view(torch.uint8).view(-1)
    totals = {digest_tensor(tensor).total}
    bits = list(itertools.product(range(len(raw)), range(1 if dtype == torch.bool else 8)))
    for byte, bit in bits:
        raw[byte] ^= 1 << bit
        totals.add(digest_tensor(tensor).total)
        raw[byte] ^= 1 << bit
    assert len(totals) == len(bits) + 1


def test_the_place_of_an_element_counts_and_its_stride_does_not():
    tensor = torch.randn(400, 400)
    assert digest_tensor(tensor) == digest_tensor(tensor.t().contiguous().t())
    others = [tensor, tensor.t(), tensor.flip(0), tensor.roll(1, 1), -tensor]
    assert len({digest_tensor(each).total for each in others}) == len(others)


def shard_of(whole, placements, mesh, coordinate):
    """Imitates one rank's DTensor, cut by PyTorch's own code."""
    local = whole
    for placement, ranks, own in zip(placements, mesh, coordinate):
        if not placement.is_replicate():
            local = placement._split_tensor(local, ranks, with_padding=False)[0][own]
    tensor = whole.clone()
    tensor._local_tensor, tensor.placements = local, placements
    tensor.device_mesh = SimpleNamespace(shape=mesh, get_coordinate=lambda: coordinate)
    return tensor


@pytest.mark.parametrize("shape", [(12, 5), (7, 3), (1, 300_000), (700, 400)])
@pytest.mark.parametrize(
    "placements",
    [
        (Shard(0), Shard(1)),
        (Shard(0), Shard(0)),
        (Replicate(), Shard(1)),
        (_StridedShard(0, split_factor=2), Shard(0)),
    ],
)
def test_the_digests_of_shards_add_up(shape, placements):
    whole = torch.randn(shape)
    coordinates = itertools.product(range(3), range(2))
    parts = {digest_tensor(shard_of(whole, placements, (3, 2), each)) for each in coordinates}
    assert sum(part.total for part in parts) % 2**64 == digest_tensor(whole).total
