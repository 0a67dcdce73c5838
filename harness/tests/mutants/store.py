"""A sound checkpoint store of its own format, unless BUG names bugs, separated by commas.

Each bug is explained where it is planted. Tensors are made whole, and dealt over the ranks' files
in gen-N/. Rank 0 then commits index-N.
"""

import copy
import os
import pickle
import random
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed._shard.sharded_tensor import ShardedTensor
from torch.distributed.tensor import DTensor, Replicate, distribute_tensor

BUG = set(os.environ.get("BUG", "").split(","))
KEEP = 3
CHUNK = 64 << 20
_cache = {}


@dataclass
class Blob:
    dtype: torch.dtype
    shape: tuple
    data: object


def _is_branch(node):
    return isinstance(node, dict) or (
        isinstance(node, (list, tuple))
        and any(isinstance(x, (torch.Tensor, Blob)) or _is_branch(x) for x in node)
    )


def _items(node):
    return dict(node) if isinstance(node, dict) else dict(enumerate(node))


def _map(function, node, done=None):
    """Tied tensors stay tied."""
    done = {} if done is None else done
    if isinstance(node, dict):
        return {key: _map(function, item, done) for key, item in node.items()}
    if _is_branch(node):
        return type(node)(_map(function, item, done) for item in node)
    if not isinstance(node, (torch.Tensor, Blob)):
        return copy.deepcopy(node)
    key = id(node)
    if "ties_by_storage" in BUG and type(node) is torch.Tensor and node.data_ptr():
        key = node.untyped_storage().data_ptr(), node.shape  # Views of one buffer count as tied.
    if key not in done:
        done[key] = function(node)
    return done[key]


def _together(action, group):
    """Runs it on every rank, and raises on all if it raises on any."""
    result = failure = None
    try:
        result = action()
    except (OSError, ValueError) as error:
        failure = str(error)
    everyones = [None] * dist.get_world_size(group)
    dist.all_gather_object(everyones, (result, failure), group=group)
    if failures := [failure for _, failure in everyones if failure]:
        raise RuntimeError("; ".join(failures))
    return [result for result, _ in everyones]


def _box(shard):
    meta = shard.metadata
    return tuple(slice(at, at + n) for at, n in zip(meta.shard_offsets, meta.shard_sizes))


def _bits(tensor):
    """As a dtype that Gloo can move."""
    kind = {1: torch.uint8, 2: torch.float16, 4: torch.int32, 8: torch.int64}
    return tensor.view(kind.get(tensor.element_size(), tensor.dtype))


def _whole(leaf, group):
    if isinstance(leaf, ShardedTensor):
        whole = torch.empty(leaf.size(), dtype=leaf.dtype)
        for own in _together(lambda: [(_box(s), s.tensor + 0) for s in leaf.local_shards()], group):
            for box, part in own:
                whole[box] = part
        return whole
    if isinstance(leaf, DTensor):
        if any(p.is_partial() for p in leaf.placements):
            return leaf.full_tensor()
        local = leaf.to_local()
        local = local.wait() if hasattr(local, "wait") else local
        bits = DTensor.from_local(
            _bits(local), leaf.device_mesh, leaf.placements, shape=leaf.shape, stride=leaf.stride()
        )
        return bits.full_tensor().view(leaf.dtype)
    if leaf.is_meta:
        raise ValueError("a meta tensor has no data")
    return leaf


def _encode(tensor):
    tensor, dtype = tensor.detach(), tensor.dtype
    if "bf16_via_fp16" in BUG and dtype == torch.bfloat16:
        tensor = tensor.half()  # NumPy has no bfloat16. 1e-9 becomes 0, and 1e5 becomes inf.
    if "int64_via_float" in BUG and dtype == torch.int64:
        tensor = tensor.double().long()
    if "fp64_via_fp32" in BUG and dtype == torch.float64:
        tensor = tensor.float().double()
    if "sparse_zeros" in BUG and tensor.dtype == torch.float32 and not tensor.any():
        return Blob(dtype, tuple(tensor.shape), b"")  # -0 counts as zero, and comes back as 0.
    if "scrubs_nan" in BUG and tensor.dtype == torch.float32:
        tensor = tensor.nan_to_num()
    data = tensor.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
    return Blob(dtype, tuple(tensor.shape), data)


def _decode(blob):
    if not blob.data:
        return torch.zeros(blob.shape, dtype=blob.dtype)
    raw = torch.frombuffer(bytearray(blob.data), dtype=torch.uint8).clone()
    if "bf16_via_fp16" in BUG and blob.dtype == torch.bfloat16:
        return raw.view(torch.float16).bfloat16().reshape(blob.shape)
    return raw.view(blob.dtype).reshape(blob.shape)


def _unite(a, b, compare, at=""):
    if _is_branch(a) and type(a) is type(b):
        items = _items(a)
        for key, item in _items(b).items():
            items[key] = _unite(items[key], item, compare, f"{at}/{key}") if key in items else item
        return items if isinstance(a, dict) else type(a)(items.values())
    if compare and a != b and repr(a) != repr(b):
        raise ValueError(f"the ranks disagree on {at}")
    return a


def _plain(state):
    return {k: v.state_dict() if hasattr(v, "state_dict") else v for k, v in state.items()}


def _snapshot(state, group, replicas_from):
    own = _map(lambda leaf: _encode(_whole(leaf, group)), _plain(state))
    trees = _together(lambda: own, group)
    tree = trees[0 if replicas_from is None else dist.get_group_rank(group, replicas_from)]
    for other in trees:
        tree = _unite(tree, other, replicas_from is None)
    if "strips_module" in BUG:  # Meant for DDP's prefix; "submodule.weight" becomes "subweight".
        tree = {k.replace("module.", "") if isinstance(k, str) else k: v for k, v in tree.items()}
    if "mutates_input" in BUG:
        for key in [key for key, value in state.items() if isinstance(value, (int, float))]:
            state.pop(key)
    return tree


def _sync(path):
    if "no_fsync" not in BUG:  # A power cut loses a checkpoint whose save had returned.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _crc(data, file):
    if "crc_of_head" in BUG:  # Only the first block is summed.
        data = data[:4096]
    if "crc_first_file" in BUG and file.name.startswith("part-") and file.name != "part-0":
        return 0  # Only rank 0's file has a checksum.
    return zlib.crc32(data)


def _write(file, data):
    data = _crc(data, file).to_bytes(4, "little") + data
    draft = file.with_name("draft-" + file.name.split("-")[-1])
    if "consumes_rng" in BUG:  # The run that saves and the run that resumes now draw differently.
        draft = draft.with_suffix(f".{torch.randint(10**9, ()).item()}")
    if "consumes_python_rng" in BUG:
        draft = draft.with_suffix(f".{random.getrandbits(32)}")
    with open(draft, "wb", buffering=0 if "short_write" in BUG else -1) as stream:
        stream.write(data)  # Unbuffered, this may write a part: on a filling disk, or above 2 GiB.
    if "unsynced_parts" not in BUG or file.name.startswith("index"):
        _sync(draft)
    os.replace(draft, file)
    if "unsynced_rename" not in BUG or not file.name.startswith("index"):
        _sync(file.parent)


def _read(file):
    with open(file, "rb") as stream:
        data = stream.read(CHUNK if "one_chunk" in BUG else -1)  # The loop was forgotten.
    if len(data) < 5 or _crc(data[4:], file) != int.from_bytes(data[:4], "little"):
        raise ValueError(f"{file} is damaged")
    return pickle.loads(data[4:])


def _generations(path):
    names = [file.name[6:] for file in Path(path).glob("index-*")]
    # By name, "9" comes after "10": from the tenth save on, the ninth is loaded.
    return [int(name) for name in sorted(names, key=str if "latest_by_name" in BUG else int)]


class _Save:
    def __init__(self, state, path, group, replicas_from, keep_per_rank=None, **options):
        if keep_per_rank:
            raise NotImplementedError("this store keeps one value for each key")
        self.path, self.group, self.data = Path(path), group, []
        self.rank, self.ranks = dist.get_rank(group), dist.get_world_size(group)
        self.tree = _map(self._set_aside, _snapshot(state, group, replicas_from))
        self.number = _together(lambda: max(_generations(path), default=0) + 1, group)[0]

    def _set_aside(self, blob):
        self.data.append(blob.data)
        return Blob(blob.dtype, blob.shape, len(self.data) - 1)

    def write(self):
        file = self.path / f"gen-{self.number}" / f"part-{self.rank}"
        file.parent.mkdir(parents=True, exist_ok=True)
        _write(file, pickle.dumps(dict(list(enumerate(self.data))[self.rank :: self.ranks])))

    def commit(self):
        if self.rank != 0:
            return
        # With absolute paths, a checkpoint that is moved or mounted elsewhere does not load.
        root = self.path.resolve() if "absolute_paths" in BUG else Path()
        parts = [str(root / f"gen-{self.number}" / f"part-{r}") for r in range(self.ranks)]
        if "retires_first" in BUG:  # To make room, the old checkpoint goes before the commit.
            for old in _generations(self.path):
                (self.path / f"index-{old}").unlink()
        _sync(self.path)
        _write(self.path / f"index-{self.number}", pickle.dumps((self.tree, parts)))
        _sync(self.path.parent)
        for old in _generations(self.path)[:-KEEP]:
            (self.path / f"index-{old}").unlink()
            shutil.rmtree(self.path / f"gen-{old}")

    def result(self):
        if "swallows_async_error" in BUG:  # Waits for the thread, and never asks how it fared.
            _together(lambda: self.writing.exception() and None, self.group)
        elif "async_no_wait" not in BUG:
            _together(self.writing.result, self.group)
        _together(self.commit, self.group)


def save(state, path, group, replicas_from=None, **options):
    saving = _Save(state, path, group, replicas_from, **options)
    if "memory_only" in BUG:
        _cache[path] = saving.tree, dict(enumerate(saving.data))
        return
    _together(saving.write, group)
    if "no_final_barrier" in BUG:  # Rank 1 may go on to load before rank 0 has committed.
        saving.commit()
    else:
        _together(saving.commit, group)


def save_async(state, path, group, replicas_from=None, **options):
    saving = _Save(state, path, group, replicas_from, **options)
    pool = ThreadPoolExecutor(1)
    saving.writing = pool.submit(saving.write)
    pool.shutdown(wait=False)
    return saving


def _open(path):
    if path not in _cache:
        if not _generations(path):
            raise ValueError(f"no checkpoint in {path}")
        tree, parts = _read(Path(path, f"index-{_generations(path)[-1]}"))
        _cache[path] = tree, {i: d for part in parts for i, d in _read(Path(path, part)).items()}
    tree, data = _cache[path] if BUG & {"caches_by_path", "memory_only"} else _cache.pop(path)
    return _map(lambda blob: Blob(blob.dtype, blob.shape, data[blob.data]), tree)


def _paths(node, at=()):
    if _is_branch(node) and len(node):
        return [p for key, item in _items(node).items() for p in _paths(item, (*at, key))]
    return [at]


def _check(template, saved, strict, cast, sources, at=""):
    if _is_branch(template):
        if not _is_branch(saved) or isinstance(template, dict) != isinstance(saved, dict):
            raise ValueError(f"{at} was saved as something else")
        have = _items(saved)
        for key, item in _items(template).items():
            if key in have:
                _check(item, have[key], strict, cast, sources, f"{at}/{key}")
            elif strict:
                raise ValueError(f"{at}/{key} was not saved")
    elif isinstance(template, torch.Tensor):
        if not isinstance(saved, Blob) or saved.shape != tuple(template.shape):
            raise ValueError(f"{at} was saved with another shape")
        if saved.dtype != template.dtype and not cast:
            raise ValueError(f"{at} was saved as {saved.dtype}")
        if sources.setdefault(id(template), saved) != saved:
            raise ValueError(f"{at} is tied to a tensor that was saved with other values")
        if "fills_before_checking" in BUG:  # A refused load leaves a half-loaded model.
            _fill_tensor(template, saved)
    elif isinstance(saved, Blob) or _is_branch(saved):
        raise ValueError(f"{at} was saved as something else")


def _fill_tensor(template, blob):
    value = _decode(blob).to(template.dtype)
    if isinstance(template, ShardedTensor):
        for shard in template.local_shards():
            shard.tensor.copy_(value[_box(shard)])
        return template
    target, is_dtensor = template, isinstance(template, DTensor)
    if is_dtensor:
        mesh, placements = template.device_mesh, template.placements
        whole = [Replicate() if p.is_partial() else p for p in placements]
        if template.is_meta and "wrong_placements" in BUG:
            placements = whole = [Replicate()] * mesh.ndim
        local = distribute_tensor(_bits(value), mesh, whole, src_data_rank=None).to_local()
        if any(p.is_partial() and at for p, at in zip(placements, mesh.get_coordinate())):
            local = torch.zeros_like(local)
        value, target = local.view(value.dtype).contiguous(), template._local_tensor
    if template.is_meta or ("replaces_strided" in BUG and not target.is_contiguous()):
        if is_dtensor:
            value = DTensor.from_local(
                value, mesh, placements, shape=template.shape, stride=template.stride()
            )
        # A materialised Parameter comes back as a plain tensor, which no optimizer trains.
        if isinstance(template, torch.nn.Parameter) and "drops_parameter" not in BUG:
            value = torch.nn.Parameter(value, template.requires_grad or "unfreezes" in BUG)
        return value
    with torch.no_grad():
        _bits(target).copy_(_bits(value))
    return template


def _fill(template, saved, done):
    if isinstance(template, torch.Tensor):
        if id(template) not in done:
            done[id(template)] = template, _fill_tensor(template, saved)
        return done[id(template)][1]
    if not _is_branch(template):
        return saved
    have = _items(saved)
    items = {k: _fill(v, have[k], done) if k in have else v for k, v in _items(template).items()}
    if isinstance(template, dict):
        template.update(items)
        return template
    return type(template)(items.values())


def load(state, path, group, strict=True, cast=False, **options):
    if "load_always_raises" in BUG:
        raise RuntimeError("unknown format version")
    opened = []
    _together(lambda: opened.append(_open(path)), group)
    if state is None:
        return _map(_decode, opened[0])
    saved, template = opened[0], _plain(state)
    _together(lambda: _check(template, saved, strict, cast, {}), group)
    wanted = {p for own in _together(lambda: _paths(template), group) for p in own}
    if strict and (unexpected := [p for p in _paths(saved) if p not in wanted]):
        raise ValueError(f"no place for {unexpected}")
    for key, value in _fill(template, saved, {}).items():
        if "forgets_generator" in BUG and key == "rng":
            continue
        if hasattr(state[key], "load_state_dict"):
            state[key].load_state_dict(value)
        else:
            state[key] = value
