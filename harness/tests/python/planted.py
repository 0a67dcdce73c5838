"""A subject that is right on the core scenarios, except for the bug that PLANTED_BUG names."""

import io
import os
import signal
import time
from dataclasses import replace

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed._shard.sharded_tensor import ShardedTensor
from torch.distributed._state_dict_utils import _gather_state_dict
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Replicate
from torch.utils._pytree import tree_map, tree_map_only

BUG = os.environ.get("PLANTED_BUG")


def _whole(leaf, group):
    if isinstance(leaf, ShardedTensor):
        return _gather_state_dict({"leaf": leaf}, pg=group)["leaf"]
    if isinstance(leaf, DTensor):
        if BUG == "gather_reads_early" and isinstance(leaf._local_tensor, AsyncCollectiveTensor):
            leaf = DTensor(leaf._local_tensor.elem, leaf._spec, requires_grad=False)
        everywhere = [Replicate()] * leaf.device_mesh.ndim
        leaf = leaf.redistribute(placements=everywhere, async_op=True).to_local()
        if BUG == "gather_waits_on_plain":
            return leaf.wait()
    if isinstance(leaf, AsyncCollectiveTensor) and BUG != "gather_returns_early":
        return leaf.wait()
    return leaf


def gather(state, group, to, **options):
    if BUG == "hang" and dist.get_rank() == 1:
        time.sleep(600)
    if BUG == "crash" and dist.get_rank() == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    whole = tree_map(lambda leaf: _whole(leaf, group), state)
    return whole if to is None or dist.get_rank() in to else {}


def _local_part(leaf):
    if isinstance(leaf, DTensor):
        return leaf.to_local()
    if not leaf.local_shards():
        return torch.empty(0)
    valid = leaf.local_shards()[0].tensor
    if BUG == "padding_exposed":
        return valid.as_strided(leaf.metadata().shards_metadata[0].shard_sizes, [1])
    return valid


def local(state, **options):
    return tree_map(_local_part, state)


def send(state, dst, group, **options):
    dist.send_object_list([tree_map_only(DTensor, DTensor.to_local, state)], dst, group)


def _received(template, sent, reuse):
    if not isinstance(template, torch.Tensor):
        return sent
    if reuse:
        (template.to_local() if isinstance(template, DTensor) else template).copy_(sent)
        return template
    if isinstance(template, DTensor):
        return DTensor(sent, template._spec, requires_grad=False)
    return sent


def recv(src, group, into=None, like=None, **options):
    objects = [None]
    dist.recv_object_list(objects, src, group)
    reuse = into is not None or BUG == "recv_reuses_template"
    return tree_map(lambda *pair: _received(*pair, reuse), into or like, objects[0])


def broadcast(state, src, group, map_location=None, **options):
    written = io.BytesIO()
    torch.save(state, written)
    objects = [written.getvalue()]
    dist.broadcast_object_list(objects, src, group)
    if dist.get_rank() == src:
        return state
    device = None if BUG == "map_location_ignored" else map_location
    return torch.load(io.BytesIO(objects[0]), map_location=device, weights_only=False)


def save(state, path, group, **options):
    dcp.save(state, checkpoint_id=path, process_group=group)


def load(state, path, group, **options):
    loaded = tree_map(lambda leaf: leaf, state)
    dcp.load(loaded, checkpoint_id=path, process_group=group)

    def choose(old, new):
        if BUG == "other_mesh" and isinstance(new, DTensor):
            mesh = DeviceMesh("cpu", new.device_mesh.mesh.flip(0), _init_backend=False)
            return DTensor(new.to_local(), replace(new._spec, mesh=mesh), requires_grad=False)
        if BUG == "wrong_shard_table" and isinstance(new, ShardedTensor):
            new.metadata().shards_metadata[dist.get_rank() - 1].shard_offsets[0] += 1
        if isinstance(old, torch.Tensor):
            return old if BUG == "meta_left" else new
        return old if BUG == "values_not_loaded" else new

    return tree_map(choose, state, loaded)
