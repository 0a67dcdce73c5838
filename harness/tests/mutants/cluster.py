"""What a job on a cluster needs: per-rank leaves, several hosts, and replicas that join.

A checkpoint is the first rank's shared leaves, made whole, and a file with each rank's own. It is
sound for those three things, unless BUG is one of these:

first_ranks_leaves    every rank loads the first rank's per-rank leaves
files_by_global_rank  a rank's own file is named by its global rank, not its place in the group
files_by_local_rank   it is named by LOCAL_RANK
wraps_around          another number of ranks takes the own files in turn, instead of refusing
late_own_copy         save_async copies the per-rank leaves only when it writes them
slices_by_local_rank  load cuts a sharded tensor by LOCAL_RANK
first_of_each_host    the first rank of every host cleans up, and removes the others' files
stale_job             send keeps the state that a live job had when it was first sent
weights_only          a joiner takes the model, and keeps its own optimizer
"""

import copy
import io
import os
from fnmatch import fnmatchcase
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor
from torch.utils._pytree import tree_leaves, tree_map_only

BUG = os.environ.get("BUG", "")
_sent = []


def _plain(state):
    return {k: v.state_dict() if hasattr(v, "state_dict") else v for k, v in state.items()}


def _items(node):
    if isinstance(node, dict):
        return list(node.items())
    opens = isinstance(node, list) and any(isinstance(x, (dict, torch.Tensor)) for x in node)
    return list(enumerate(node)) if opens else []


def _take_own(node, patterns, at=(), matches=False):
    """Removes the per-rank entries of the dicts below `node`, and returns them by their paths."""
    own = {}
    for key, item in _items(node):
        path = "/".join(map(str, (*at, key)))
        is_own = matches or any(fnmatchcase(path, each.removesuffix("/*")) for each in patterns)
        if is_own and not any(isinstance(leaf, DTensor) for leaf in tree_leaves(item)):
            own[(*at, key)] = node.pop(key)
        else:
            own |= _take_own(item, patterns, (*at, key), is_own)
    return own


def _own_file(path, group, ranks):
    number = {
        "files_by_global_rank": dist.get_rank(),
        "files_by_local_rank": int(os.environ["LOCAL_RANK"]),
        "wraps_around": dist.get_rank(group) % ranks,
    }.get(BUG, dist.get_rank(group))
    return Path(path, f"own-{number}")


class save_async:
    def __init__(self, state, path, group, keep_per_rank=(), **options):
        self.path, self.group = Path(path), group
        shared = tree_map_only(torch.Tensor, lambda tensor: tensor, _plain(state))
        own = _take_own(shared, keep_per_rank)
        self.own = own if BUG == "late_own_copy" else copy.deepcopy(own)
        self.shared = copy.deepcopy(tree_map_only(DTensor, DTensor.full_tensor, shared))

    def result(self):
        ranks = dist.get_world_size(self.group)
        self.path.mkdir(parents=True, exist_ok=True)
        if dist.get_rank(self.group) == 0:
            torch.save((self.shared, ranks if self.own else 0), self.path / "shared")
        for turn in range(ranks):  # In turns, so that the planted bugs do not depend on a race.
            if turn == dist.get_rank(self.group):
                if BUG == "first_of_each_host" and os.environ["LOCAL_RANK"] == "0":
                    for file in self.path.glob("own-*"):
                        file.unlink()
                torch.save(self.own, _own_file(self.path, self.group, ranks))
            dist.barrier(self.group)


def save(state, path, group, **options):
    save_async(state, path, group, **options).result()


def _fill(template, source, group):
    if isinstance(template, DTensor):
        by_host = BUG == "slices_by_local_rank"
        rank = int(os.environ["LOCAL_RANK"]) if by_host else dist.get_rank(group)
        local, dim = template.to_local(), template.placements[0].dim
        start = min(rank * -(-source.size(dim) // dist.get_world_size(group)), source.size(dim))
        local.copy_(source.narrow(dim, start, local.size(dim)))
    elif torch.is_tensor(template):
        template.copy_(source)
    elif not _items(template):
        return source
    for key, item in _items(template):
        if key in dict(_items(source)):
            template[key] = _fill(item, source[key], group)
    return template


def _deliver(source, into, group):
    if into is None:
        return source
    for key, value in _fill(_plain(into), source, group).items():
        if not hasattr(into[key], "load_state_dict"):
            into[key] = value
        elif not (BUG == "weights_only" and key == "optim"):
            into[key].load_state_dict(value)
    return None


def load(state, path, group, strict, **options):
    saved, ranks = torch.load(Path(path, "shared"))
    if ranks == dist.get_world_size(group) or (ranks and BUG == "wraps_around"):
        first = Path(path, "own-0")
        file = first if BUG == "first_ranks_leaves" else _own_file(path, group, ranks)
        own = torch.load(file, weights_only=False)
        for (*above, key), value in own.items():
            node = saved
            for step in above:
                node = node[step]
            node[key] = value
    elif ranks and strict:
        raise ValueError(f"{ranks} ranks saved leaves of their own")
    return _deliver(saved, state, group)


def _packed(state):
    buffer = io.BytesIO()
    torch.save(_plain(state), buffer)
    return buffer.getvalue()


def send(state, dst, group, **options):
    if not (BUG == "stale_job" and _sent):
        _sent[:] = [_packed(state)]
    dist.send_object_list(_sent, dst, group=group)


def recv(src, group, into=None, **options):
    packed = [None]
    dist.recv_object_list(packed, src, group=group)
    return _deliver(torch.load(io.BytesIO(packed[0])), into, group)


def broadcast(state, src, group, into=None, **options):
    packed = [None if state is None else _packed(state)]
    dist.broadcast_object_list(packed, src, group=group)
    if state is not None and into is None:
        return state
    return _deliver(torch.load(io.BytesIO(packed[0])), into, group)
