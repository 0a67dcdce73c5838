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

from .leaves import Leaves, Path

_ABSENT = object()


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


def _without_data(node: Any) -> Any:
    """On the source of a broadcast, the outline has that rank's real tensors."""
    return tree_map_only(torch.Tensor, lambda tensor: torch.empty_like(tensor, device="meta"), node)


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


class Changes:
    """Changes to a template's dicts, which can be undone."""

    def __init__(self) -> None:
        self._earlier: list[tuple[Any, Any, Any]] = []

    def put(self, mapping: Any, key: Any, value: Any) -> None:
        self._earlier.append((mapping, key, mapping.get(key, _ABSENT)))
        if value is _ABSENT:
            del mapping[key]
        else:
            mapping[key] = value

    def undo(self) -> None:
        for mapping, key, value in reversed(self._earlier[:]):
            self.put(mapping, key, value)
        self._earlier.clear()


def follow_source(own: Any, path: Path, outline: Any, adds_tensors: bool, changes: Changes) -> None:
    """Changes only the entries of parameters that both optimizers have.

    New entries have whole tensors. So none may be added where the parameters are sharded.
    """
    for key in path:
        outline = _children(outline).get(str(key))
    if isinstance(outline, Mapping):
        outline = {"state": {}, **outline}  # PyTorch saves no key for an empty dict.
    if not _is_optimizer(outline):
        return
    saved, known = _children(outline["state"]), _parameters(outline)
    for text, name in _parameters(own).items():
        if text in saved and not own["state"].get(name) and adds_tensors:
            changes.put(own["state"], name, _without_data(saved[text]))
        elif text in known and text not in saved and name in own["state"]:
            changes.put(own["state"], name, _ABSENT)
    for group, saved_group in zip(own["param_groups"], outline["param_groups"]):
        for key in saved_group.keys() - group.keys():
            changes.put(group, key, _without_data(saved_group[key]))
