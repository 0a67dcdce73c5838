"""Hands the states of one call to the extension, and brings its results back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from . import _native
from .errors import Error
from .leaves import Leaves, Path
from .sharded import layout_of


class Operand:
    """A state dict, and the native state that shares its tensors."""

    def __init__(self, root: Any, is_template: bool = False) -> None:
        self.leaves = Leaves()
        self.root = root
        try:
            if is_template and isinstance(root, Mapping):
                self._visit_statefuls_in_order(root)
            self.state = _native.State(root, self.leaves, is_template)
        except Exception as error:
            kind, reason = describe(error)
            raise Error(f"{self.leaves.failed_at}: {reason}", kind) from error

    def _visit_statefuls_in_order(self, root: Mapping[Any, Any]) -> None:
        """`dcp.load` takes them in the order of their keys, and programs may rely on that."""
        others = [key for key, value in root.items() if not isinstance(value, torch.Tensor)]
        for key in sorted(others, key=str):
            self.leaves.failed_at = f"'{key}'"
            self.leaves.cell_of(root[key])

    def layouts(self) -> dict[Path, Any]:
        paths = self.state.sharded_paths()
        return {path: layout_of(self.leaves.at(self.root, path)) for path in paths}


class Template(Operand):
    """A state dict that an operation fills in place."""

    def __init__(self, root: Any, device: Any) -> None:
        super().__init__(root, is_template=True)
        # Where its meta tensors get their memory.
        self.device = torch.device((self.leaves.mesh_device or "cpu") if device is None else device)

    def read_again(self) -> None:
        """Call this when its keys have changed. No `state_dict` is called a second time."""
        self.state = _native.State(self.root, self.leaves, True)

    def finish(self) -> Any:
        """Call this when the operation has succeeded. Returns the filled state."""
        self.root = self.state.write_back()
        self.leaves.load_statefuls()
        return self.root


def describe(error: Exception) -> tuple[str, str]:
    """Returns the kind and the message under which an exception reaches the other ranks."""
    if isinstance(error, Error):
        return error.kind, str(error)
    return "unsupported", f"{type(error).__name__}: {error}"


class Agreement:
    """A block that all ranks of a call run. If it raises on any of them, it raises on all.

    `operation` must be the same on all. The block may set `note`. Afterwards, that holds all ranks'
    notes, joined.
    """

    def __init__(self, group: _native.Group, call: str, operation: str | None = None) -> None:
        self.note = b""
        self._group = group
        self._names = call, operation or call

    def __enter__(self) -> Agreement:
        return self

    def __exit__(self, _type: Any, error: BaseException | None, _traceback: Any) -> None:
        if error is None:
            self.note = self._group.agree(*self._names, None, self.note)
        elif isinstance(error, Exception):
            kind, message = describe(error)
            try:
                self._group.agree(*self._names, (kind, message.encode(errors="replace")), b"")
            except Error as shared:
                raise shared from error.__cause__ if isinstance(error, Error) else error
