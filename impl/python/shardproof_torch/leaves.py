"""What the extension asks Python about the less common objects in one state."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, Tuple, Union

import torch

from . import pickling, sharded
from .errors import Error

Path = Tuple[Union[str, int], ...]


def _is_stateful(value: Any) -> bool:
    methods = (getattr(value, name, None) for name in ("state_dict", "load_state_dict"))
    return not isinstance(value, type) and all(map(callable, methods))


def _replace_meta_tensors(module: Any, state: Any) -> None:
    """Copying into a meta tensor does nothing. Each stays the same object, so that its ties last,
    and an optimizer that has it goes on to train it.
    """
    if not any(tensor.is_meta for tensor in (*module.parameters(), *module.buffers())):
        return
    for key, own in module.state_dict(keep_vars=True).items():
        if isinstance(own, torch.Tensor) and own.is_meta and not state[key].is_meta:
            loaded = state[key].detach()
            if isinstance(own, torch.nn.Parameter):
                loaded = torch.nn.Parameter(loaded, own.requires_grad)
            loaded.__dict__.update(own.__dict__)
            torch.utils.swap_tensors(own, loaded)


class Leaves:
    """native/python_state.h calls its public methods by name.

    A Stateful object's `state_dict` is called once, and kept in a *cell*, a list of one item that
    the extension may replace.
    """

    pickled = staticmethod(pickling.pickled)
    unpickled = staticmethod(pickling.unpickled)
    refilled = staticmethod(pickling.refilled)
    plain = staticmethod(sharded.plain)
    shards_of = staticmethod(sharded.shards_of)

    def __init__(self, group: Any = None) -> None:
        self.failed_at = ""
        self.mesh_device: str | None = None  # The kind of device of a DTensor's mesh.
        self.layouts: dict[Path, Any] = {}  # Those that `sharded_at` gives new tensors.
        self._group = group
        self._statefuls: dict[int, tuple[Any, list[Any]]] = {}
        self._materialised: dict[int, tuple[Any, Any]] = {}

    @property
    def dtensor(self) -> Any:
        return sharded.dtensor_class()

    def cell_of(self, value: Any) -> list[Any] | None:
        if inspect.ismethod(value) and _is_stateful(value.__self__):
            raise Error(f"it is the method {value.__name__}; call it, or pass its object")
        if id(value) not in self._statefuls and _is_stateful(value):
            state = value.state_dict()
            if not isinstance(state, Mapping):
                raise Error(f"its state_dict() returns a {type(state).__name__}, and not a dict")
            self._statefuls[id(value)] = value, [state]
        return self.known_cell_of(value)

    def known_cell_of(self, value: Any) -> list[Any] | None:
        known = self._statefuls.get(id(value))
        return known[1] if known else None

    def load_statefuls(self) -> None:
        """Calls each object's `load_state_dict`, in the order of the calls of `state_dict`."""
        for value, (state,) in self._statefuls.values():
            if isinstance(value, torch.nn.Module):
                _replace_meta_tensors(value, state)
        for value, (state,) in self._statefuls.values():
            value.load_state_dict(state)

    def optimizer_with(self, state: Any) -> Any:
        """Returns the optimizer whose `state_dict` this is, or None."""
        for value, (own,) in self._statefuls.values():
            if own is state and isinstance(value, torch.optim.Optimizer):
                return value
        return None

    def at(self, root: Any, path: Path) -> Any:
        for key in path:
            cell = self.known_cell_of(root)
            root = (cell[0] if cell else root)[key]
        return root

    def mesh_placement(self, spec: Any) -> Any:
        self.mesh_device = spec.mesh.device_type
        return sharded.mesh_placement(spec)

    def sharded_at(self, path: Path, locals_: list[Any]) -> Any:
        return self.layouts[path].around(locals_, self._group)

    def is_meta(self, leaf: Any) -> bool:
        shards = sharded.shards_of(leaf)
        return bool((shards[1] if shards else leaf).is_meta)

    def materialised(self, leaf: Any, locals_: list[Any]) -> Any:
        """Returns what takes a meta tensor's place. A tensor under several keys stays one."""
        if id(leaf) not in self._materialised:
            if sharded.is_sharded_tensor(leaf):
                made = sharded.layout_of(leaf).around(locals_, leaf._process_group)
            elif sharded.is_dtensor(leaf):
                made = sharded.layout_of(leaf).around(locals_, None, leaf.requires_grad)
            else:
                made = locals_[0]
            if isinstance(leaf, torch.nn.Parameter):
                made = torch.nn.Parameter(made, leaf.requires_grad)
            self._materialised[id(leaf)] = leaf, made
        return self._materialised[id(leaf)][1]
