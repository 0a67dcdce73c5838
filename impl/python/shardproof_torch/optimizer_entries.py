"""Lets the source decide which entries an optimizer's state dict has.

An optimizer makes a parameter's entry at its first step with a gradient, and a scheduler adds
`initial_lr` to its groups. So a fresh optimizer seldom has the keys of the one that was saved.
Here, any dict with the keys `state` and `param_groups` counts as an optimizer's.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Iterator

import torch
from torch.utils._pytree import tree_map_only

from .errors import Error
from .leaves import Leaves, Path
from .sharded import is_dtensor, is_sharded

_ABSENT = object()
# In PyTorch's own optimizers, these have the shape of their parameter.
_ELEMENTWISE = {"exp_avg", "exp_avg_sq", "momentum_buffer", "square_avg", "sum", "ax", "prev"}


class OutlineLeaves(Leaves):
    """For the outline of a source: its keys, with meta tensors. No pickle in it is run."""

    def __init__(self) -> None:
        super().__init__()
        self.has_sharded = False

    @staticmethod
    def unpickled(pickle_bytes: bytes, storages: list[bytes]) -> Any:
        return None

    def sharded_at(self, path: Path, locals_: list[Any]) -> Any:
        self.has_sharded = True


def _is_optimizer(node: Any) -> bool:
    return (
        isinstance(node, Mapping)
        and isinstance(node.get("state"), Mapping)
        and isinstance(node.get("param_groups"), list)
        and all(isinstance(group, Mapping) for group in node["param_groups"])
    )


def _children(node: Any) -> dict[str, Any]:
    """The keys are strings, as a checkpoint of PyTorch's has them."""
    if isinstance(node, Mapping):
        return {str(key): child for key, child in node.items()}
    return (
        {str(i): child for i, child in enumerate(node)} if isinstance(node, (list, tuple)) else {}
    )


def _parameters(optimizer: Any) -> dict[str, Any]:
    groups = optimizer["param_groups"]
    return {str(name): name for group in groups for name in group.get("params", ())}


def find_optimizers(node: Any, leaves: Leaves, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if cell := leaves.known_cell_of(node):
        node = cell[0]
    if _is_optimizer(node):
        yield path, node
        return
    for key, child in _children(node).items():
        yield from find_optimizers(child, leaves, (*path, key))


class EntryMatcher:
    """Changes a template's optimizers, in a way that can be undone.

    It touches only the entries of parameters that both optimizers list. Unless it `removes`, it
    only adds. `is_sharded` says whether the template or the source has any sharded tensor.
    """

    def __init__(self, leaves: Leaves, outline: Any, is_sharded: bool, removes: bool) -> None:
        self.lacks_layouts = False  # Whether it has left out an entry for that reason.
        self._leaves = leaves
        self._outline = outline
        self._is_sharded = is_sharded
        self._removes = removes
        self._removed: list[tuple[Any, Any]] = []
        self._earlier: list[tuple[Any, Any, Any]] = []

    def match(self, path: Path, own: Any) -> None:
        source = self._outline
        for key in path:
            source = _children(source).get(str(key))
        if isinstance(source, Mapping):
            source = {"state": {}, **source}  # PyTorch saves no key for an empty dict.
        if not _is_optimizer(source):
            return
        saved, known = _children(source["state"]), _parameters(source)
        optimizer = self._leaves.optimizer_with(own)
        live = (
            [each for group in optimizer.param_groups for each in group["params"]]
            if optimizer
            else []
        )
        for position, (text, name) in enumerate(_parameters(own).items()):
            if saved.get(text) and not own["state"].get(name):
                parameter = live[position] if position < len(live) else None
                if parameter is not None and type(optimizer).__module__.startswith("torch.optim"):
                    _check_shapes(
                        "/".join(map(str, (*path, "state", name))), saved[text], parameter
                    )
                self._add_entry(own["state"], name, saved[text], parameter)
            elif text in saved and not saved[text]:
                self._put(own["state"], name, {})
            elif self._removes and text in known and text not in saved and name in own["state"]:
                self._put(own["state"], name, _ABSENT)
                self._removed += [] if optimizer else [(own["state"], name)]
        for group, saved_group in zip(own["param_groups"], source["param_groups"]):
            for key in saved_group.keys() - group.keys():
                self._add_entry(group, key, saved_group[key], None)

    def leave_empty_entries(self) -> None:
        """Call this once the template is filled. An optimizer takes an empty entry as none, whereas
        `set_optimizer_state_dict` refuses a missing one.
        """
        for entries, name in self._removed:
            entries[name] = {}

    def undo(self) -> None:
        for mapping, key, value in self._earlier[::-1]:
            self._put(mapping, key, value)
        self._earlier.clear()

    def _add_entry(self, mapping: Any, key: Any, saved: Any, parameter: Any) -> None:
        """A tensor gets the layout of its parameter. Without that, it must be safe to be whole."""
        unknown = []

        def template_for(tensor: Any) -> Any:
            if tensor.dim() == 0:
                return torch.empty((), dtype=tensor.dtype, device="cpu")
            if is_dtensor(parameter) and tensor.shape == parameter.shape:
                return torch.empty_like(parameter.detach(), dtype=tensor.dtype)
            if self._is_sharded if parameter is None else is_sharded(parameter):
                unknown.append(tensor)
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")

        entry = tree_map_only(torch.Tensor, template_for, saved)
        if unknown:
            self.lacks_layouts = True
        else:
            self._put(mapping, key, entry)

    def _put(self, mapping: Any, key: Any, value: Any) -> None:
        self._earlier.append((mapping, key, mapping.get(key, _ABSENT)))
        if value is _ABSENT:
            del mapping[key]
        else:
            mapping[key] = value


def _check_shapes(path: str, entry: Any, parameter: Any) -> None:
    for key, value in _children(entry).items():
        if (
            key in _ELEMENTWISE
            and isinstance(value, torch.Tensor)
            and value.shape != parameter.shape
        ):
            raise Error(
                f"'{path}/{key}' has shape {list(value.shape)} in the source, but its parameter "
                f"has {list(parameter.shape)}",
                "shape_mismatch",
            )
