"""Writes states as expressions: to build one, to change one, or to say what one must be."""

from __future__ import annotations

from collections import Counter
from typing import Any, Callable

from ..rank import trees
from .names import Names
from .plan import Json, Keys, Tensor, is_container, leaves_of, tensors_of, tree_of
from .source import (
    Constant,
    Expr,
    Line,
    assign,
    call,
    chain,
    dict_of,
    list_of,
    literal,
    tuple_of,
)
from .values import ANY, Values, dtype_option, local_shape, part_of, subscripts

_PLACEMENTS = {
    "replicate": "Replicate()",
    "partial": "Partial()",
    "shard": "Shard({dim})",
    "strided": "_StridedShard({dim}, split_factor={factor})",
}


def _tree(node: Any, tensor: Callable[[Tensor], Expr]) -> Expr:
    if isinstance(node, Tensor):
        return tensor(node)
    if not is_container(node):
        return literal(node)
    if isinstance(node, dict):
        return dict_of((key, _tree(item, tensor)) for key, item in node.items())
    return (list_of if isinstance(node, list) else tuple_of)(_tree(item, tensor) for item in node)


def _is_row_major(shape: tuple[int, ...], strides: list[int]) -> bool:
    step = 1
    for size, stride in reversed(list(zip(shape, strides))):
        if size > 1 and stride != step:
            return 0 in shape
        step *= size
    return True


def held_locals(json: Json) -> list[Json]:
    """A rank that has only the padding of a flat parameter has no shard of it."""
    is_flat = json["kind"] == "flat"
    return [each for each in json["locals"] if not is_flat or local_shape(each["region"]) != (0,)]


def local_tensors(leaf: str, json: Json) -> list[str]:
    """Returns an expression for each local tensor of the tensor `leaf`."""
    if json["kind"] in ("plain", "mesh"):
        return [leaf if json["kind"] == "plain" else f"{leaf}.to_local()"]
    return [f"{leaf}.local_shards()[{i}].tensor" for i in range(len(held_locals(json)))]


def store_at(variable: str, tree: Any, keys: Keys, value: Expr) -> Line:
    """Returns the statement that puts `value` at `keys`. A tuple on the way is replaced."""
    parent = trees.get_at(tree, keys[:-1])
    if not isinstance(parent, tuple):
        return assign(variable + subscripts(keys), value)
    old = [variable + subscripts((*keys[:-1], i)) for i in range(len(parent))]
    new = tuple_of(value if i == keys[-1] else each for i, each in enumerate(old))
    return store_at(variable, tree, keys[:-1], new)


class States:
    def __init__(self, values: Values, names: Names) -> None:
        self._values = values
        self._names = names
        self.members: list[int] = []  # Those of the stage that is being written.
        self.group: dict[str, Expr] = {}  # The keyword that names their group, if one is needed.

    def _part(self, json: Json, local: Json) -> Constant:
        return part_of(self._values.of(json["content"]), json["shape"], local["region"])

    def _expected_local(self, json: Json, local: Json) -> Expr:
        if json["device"] == "meta":
            shape = literal(local_shape(local["region"]))
            return call("torch.empty", shape, **dtype_option(json["dtype"]), device='"meta"')
        part = self._part(json, local)
        if part is ANY or json["device"] == "cpu":
            return part
        return chain(part, f".to({literal(json['device'])})")

    def _new_local(self, json: Json, local: Json, state: Json, buffers: dict[int, str]) -> Expr:
        values, view = self._expected_local(json, local), local.get("view")
        shape = local_shape(local["region"])
        if view is not None:
            buffer, strides = state["buffers"][view["buffer"]], literal(tuple(view["strides"]))
            if buffer["watched"]:
                memory = buffers.get(view["buffer"]) or self._new_buffer(buffer, json["device"])
                return call("view_in", memory, values, strides, offset=literal(view["offset"]))
            if not _is_row_major(shape, view["strides"]):
                return call("with_strides", values, strides)
        return chain(values, ".clone()") if json["device"] == "cpu" else values

    @staticmethod
    def _new_buffer(buffer: Json, device: str) -> Expr:
        options = {} if device == "cpu" else {"device": literal(device)}
        return call("new_buffer", literal(buffer["bytes"]), **options)

    def _sharded_tensor(self, json: Json, own: list[Expr]) -> Expr:
        shards = [(each["rank"], each["offset"], each["size"]) for each in json["shards"]]
        if json["kind"] == "flat":
            (length,), chunk = json["shape"], json["padded_length"]
            members = json["submesh"]["members"] if "submesh" in json else self.members
            starts = zip(members, range(0, length, max(chunk, 1)))
            shards = [(rank, [at], [min(chunk, length - at)]) for rank, at in starts]
        options = {} if json["device"] == "cpu" else {"device": literal(json["device"])}
        return call(
            "sharded_tensor",
            literal(tuple(json["shape"])),
            f"torch.{json['dtype']}",
            shards=list_of(map(literal, shards)),
            own=list_of(own),
            **options,
            **self.group,
        )

    def mesh_of(self, json: Json) -> str:
        """Returns the variable that holds the tensor's mesh."""
        if "submesh" not in json:
            return "mesh"
        return self._names.of(("submesh", str(json["submesh"])), "submesh")

    def _around(self, json: Json, local: Expr) -> Expr:
        """Returns the plain tensor, DTensor or Parameter that has this local tensor."""
        if json["kind"] == "mesh":
            placements = [_PLACEMENTS[each["kind"]].format(**each) for each in json["placements"]]
            shape = literal(tuple(json["shape"]))
            local = call("dtensor", local, self.mesh_of(json), list_of(placements), shape=shape)
        if "requires_grad" in json:
            frozen = {} if json["requires_grad"] else {"requires_grad": "False"}
            local = call("torch.nn.Parameter", local, **frozen)
        return local

    def expected(self, node: Any) -> Expr:
        """Returns the expression that `differences` compares with. Memory does not matter in it."""

        def tensor(leaf: Tensor) -> Expr:
            json = leaf.json
            if "content" in json and self._values.of(json["content"]) is ANY:
                return ANY
            if json["kind"] in ("plain", "mesh"):
                return self._around(json, self._expected_local(json, json["locals"][0]))
            shards = dict_of(
                (tuple(runs[0][0] for runs in local["region"]), self._expected_local(json, local))
                for local in json["locals"]
                if 0 not in local_shape(local["region"])
            )
            return call("Shards", literal(tuple(json["shape"])), shards)

        return _tree(node, tensor)

    def build(self, variable: str, state: Json) -> list[Line]:
        tree, lines = tree_of(state), []
        buffers: dict[int, str] = {}
        for json in state["tensors"]:
            for position in (each["view"]["buffer"] for each in json["locals"] if "view" in each):
                buffer = state["buffers"][position]
                if buffer["watched"] and buffer["users"] > 1 and position not in buffers:
                    buffers[position] = self._names.of(("buffer", json["device"]), "buffer")
                    lines.append(
                        assign(buffers[position], self._new_buffer(buffer, json["device"]))
                    )

        def new(leaf: Tensor) -> Expr:
            json = leaf.json
            own = [self._new_local(json, each, state, buffers) for each in held_locals(json)]
            if json["kind"] in ("plain", "mesh"):
                return self._around(json, own[0])
            return self._sharded_tensor(json, own)

        tied: dict[Tensor, str] = {}
        for leaf, count in Counter(leaf for _, leaf in tensors_of(tree)).items():
            if count > 1:
                tied[leaf] = self._names.of(("tied", len(tied)), "tied")
                lines.append(assign(tied[leaf], new(leaf)))
        return [*lines, assign(variable, _tree(tree, lambda leaf: tied.get(leaf) or new(leaf)))]

    def overwrite(self, variable: str, state: Json) -> list[Line]:
        """Returns the statements that give the state its new values, in place."""
        tree, lines, done = tree_of(state), [], set()
        for keys, leaf in leaves_of(tree):
            if not isinstance(leaf, Tensor):
                lines.append(store_at(variable, tree, keys, literal(leaf)))
            elif "content" in leaf.json and leaf not in done:
                done.add(leaf)
                json = leaf.json
                source = variable + subscripts(keys) + ".detach()" * ("requires_grad" in json)
                for target, local in zip(local_tensors(source, json), held_locals(json)):
                    lines.append(Line(call(f"{target}.copy_", self._part(json, local))))
                if json["kind"] == "mesh":
                    lines.append(Line(call("torch.autograd.graph.increment_version", source)))
        return lines

    @staticmethod
    def make_pending(variable: str, state: Json) -> list[Line]:
        tree, lines = tree_of(state), []
        first: dict[Tensor, str] = {}
        for keys, leaf in tensors_of(tree):
            json, place = leaf.json, variable + subscripts(keys)
            is_first = first.setdefault(leaf, place) == place
            if not json["pending"]:
                continue
            if json["kind"] == "plain":
                value = call("pending", place) if is_first else first[leaf]
                lines.append(store_at(variable, tree, keys, value))
            elif is_first:
                is_mesh = json["kind"] == "mesh"
                owned = [f"{place}._local_tensor"] if is_mesh else local_tensors(place, json)
                lines += [assign(each, call("pending", each)) for each in owned]
        return lines
