"""The model's shard arithmetic against DTensor's, with one process posing as each rank in turn."""

import itertools
import json
import math
import os
import re
import subprocess

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard
from torch.testing._internal.distributed.fake_pg import FakeStore

from driver import ROOT


def placements_of(layout):
    placements = []
    for kind, numbers in re.findall(r"(\w+)(?:\((.*?)\))?", layout):
        if kind == "strided":
            dim, factor = map(int, numbers.split(","))
            placements.append(_StridedShard(dim, split_factor=factor))
        else:
            placements.append(Shard(int(numbers)) if kind == "shard" else Replicate())
    return placements


def by_model(mesh, cases):
    """For each (shape, layout), what each rank holds."""
    lines = [
        json.dumps({"shape": shape, "mesh": mesh, "layout": layout}) for shape, layout in cases
    ]
    program = os.environ["SHARDPROOF_PRINT_LAYOUTS"]
    output = subprocess.check_output([program], input="\n".join(lines), text=True)
    return dict(zip(cases, map(json.loads, output.splitlines())))


def by_pytorch(mesh, cases, cut):
    held = {case: [] for case in cases}
    ranks = math.prod(mesh)
    for rank in range(ranks):
        dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=ranks)
        try:
            names = ("dp", "tp", "third")[: len(mesh)]
            device_mesh = DeviceMesh("cpu", torch.arange(ranks).reshape(mesh), mesh_dim_names=names)
            for shape, layout in cases:
                whole = torch.arange(math.prod(shape), dtype=torch.float32).reshape(shape)
                local = cut(whole, device_mesh, layout)
                elements = local.flatten().long().tolist()
                held[shape, layout].append({"shape": list(local.shape), "elements": elements})
        finally:
            dist.destroy_process_group()
    return held


def distributed(whole, mesh, layout):
    return distribute_tensor(whole, mesh, placements_of(layout), src_data_rank=None).to_local()


def fully_sharded(whole, mesh, layout):
    """What FSDP2 really makes of a tensor-parallel parameter."""
    module = torch.nn.Module()
    by_tp = distribute_tensor(whole, mesh["tp"], [Shard(0)], src_data_rank=None)
    module.weight = torch.nn.Parameter(by_tp)
    fully_shard(module, mesh=mesh["dp"])
    assert list(module.weight.placements) == placements_of(layout)
    return module.weight.to_local().detach()


def differing(mesh, cases, cut):
    model, pytorch = by_model(mesh, cases), by_pytorch(mesh, cases, cut)
    return [case for case in cases if model[case] != pytorch[case]]


def fsdp2_over_tp(tp):
    return [((rows,), f"strided(0, {tp}), shard(0)") for rows in range(1, 25)]


@pytest.mark.parametrize("mesh", [[1], [2], [3], [4], [5], [2, 2], [3, 2], [2, 4], [2, 2, 2]])
def test_shard_and_replicate(mesh):
    shapes = [(rows, columns) for rows in (0, 1, 2, 3, 5, 7, 10, 12) for columns in (1, 4, 5)]
    choices = itertools.product(["replicate", "shard(0)", "shard(-1)"], repeat=len(mesh))
    cases = list(itertools.product(shapes, map(", ".join, choices)))
    assert differing(mesh, cases, distributed) == [], mesh


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_strided_alone(ranks):
    layouts = [f"strided({dim}, {factor})" for dim in (0, 1) for factor in (1, 2, 3, 4)]
    cases = list(itertools.product([(rows, 5) for rows in range(1, 25)], layouts))
    assert differing([ranks], cases, distributed) == [], ranks


@pytest.mark.parametrize("dp, tp", list(itertools.product((2, 3, 4), repeat=2)))
def test_the_model_cuts_as_fsdp2_over_tp_does(dp, tp):
    assert differing([dp, tp], fsdp2_over_tp(tp), fully_sharded) == [], (dp, tp)


def test_the_manual_lists_where_dtensor_cuts_otherwise():
    manual = (ROOT / "docs/pytorch.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\d)x(\d) \| ([\d, ]+) \|$", manual, re.MULTILINE)
    listed = {(int(dp), int(tp)): json.loads(f"[{lengths}]") for dp, tp, lengths in rows}
    found = {}
    for dp, tp in itertools.product((2, 3, 4), repeat=2):
        if cases := differing([dp, tp], fsdp2_over_tp(tp), distributed):
            found[dp, tp] = [shape[0] for shape, _ in cases]
    assert found == listed
