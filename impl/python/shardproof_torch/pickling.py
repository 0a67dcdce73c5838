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
