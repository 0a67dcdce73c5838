"""Carries the objects that a state has no type for, such as a NumPy array, as torch.save does."""

from __future__ import annotations

import io
import pickle
import sys
import zipfile
from typing import Any

import torch

from .errors import Error
from .sharded import is_sharded


class Pickler(pickle._Pickler):
    """The pickler that torch.save takes from this module.

    Ranks compare their pickles, so it gives equal values equal bytes where Python's does not: it
    sorts sets, and never refers back to an earlier string.
    """

    def reducer_override(self, value: Any) -> Any:
        if is_sharded(value):
            raise Error(
                f"it holds a {type(value).__name__}, which can only be in dicts with str or int "
                "keys, lists and plain tuples"
            )
        if type(value) in (set, frozenset):
            return type(value), (sorted(value, key=repr),)
        return NotImplemented

    def memoize(self, value: Any) -> None:
        if type(value) not in (str, bytes):
            super().memoize(value)  # type: ignore[misc]


def pickled(value: Any) -> tuple[str, bytes, list[bytes]]:
    """Returns the value's class, its pickle, and the data of the tensors inside it."""
    file = io.BytesIO()
    torch.save(value, file, pickle_module=sys.modules[__name__])
    with zipfile.ZipFile(file) as archive:
        count = sum(name.startswith("archive/data/") for name in archive.namelist())
        return (
            f"{type(value).__module__}.{type(value).__qualname__}",
            archive.read("archive/data.pkl"),
            [archive.read(f"archive/data/{number}") for number in range(count)],
        )


def unpickled(pickle_bytes: bytes, storages: list[bytes]) -> Any:
    """As in `dcp.load`, this runs whatever code the pickle names."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", pickle_bytes)
        for number, storage in enumerate(storages):
            archive.writestr(f"archive/data/{number}", storage)
        archive.writestr("archive/version", "3\n")
    file.seek(0)
    return torch.load(file, weights_only=False)


def refilled(old: Any, new: Any) -> Any:
    """Returns what replaces a template's pickled value, `old`. A generator, and the tensors in a
    dict whose keys made it one value, are filled in place.
    """
    if isinstance(old, torch.Generator) and isinstance(new, torch.Generator):
        return old.set_state(new.get_state())
    if isinstance(old, torch.Tensor) and isinstance(new, torch.Tensor) and not old.is_meta:
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise Error(
                f"a tensor in a pickled dict is {new.dtype} {list(new.shape)} in the source, but "
                f"{old.dtype} {list(old.shape)} in the template"
            )
        old.detach().copy_(new)
        return old
    if isinstance(old, dict) and isinstance(new, dict):
        for key in new.keys() & old.keys():
            new[key] = refilled(old[key], new[key])
    elif isinstance(old, list) and isinstance(new, list):
        new[: len(old)] = map(refilled, old, new)
    return new
