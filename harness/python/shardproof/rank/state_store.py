"""The states, training jobs and unfinished saves that a rank keeps between requests."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch

from . import raw_memory, trees
from .tensor_kinds import data_locals


@dataclass
class StoredState:
    """One state, which is a tree of tensors and plain values. Its aliases share this object."""

    state: Any
    # Whole buffers that the state's tensors are views of. Reports include them, so that the warden
    # sees a write outside a view.
    watched: list[torch.Tensor] = field(default_factory=list)

    def local_tensors(self) -> list[torch.Tensor]:
        return [local for leaf in trees.leaves(self.state) for local in data_locals(leaf)]


class StateStore:
    """Maps the names that requests use to the rank's states."""

    def __init__(self) -> None:
        self._states: dict[str, StoredState] = {}
        # What each `save_async` returned, by the checkpoint's path, until the `wait` for it.
        self.async_saves: dict[str, Any] = {}
        # The training jobs by name, until the next case begins.
        self.jobs: dict[str, Any] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._states

    def __getitem__(self, name: str) -> StoredState:
        return self._states[name]

    def put(self, name: str, stored: StoredState) -> None:
        """Stores a state. If the name exists, the state replaces the old one under all aliases."""
        slot = self._states.setdefault(name, stored)
        slot.state, slot.watched = stored.state, stored.watched

    def alias(self, name: str, existing: str) -> None:
        self._states[name] = self._states[existing]

    def drop(self, name: str | None) -> None:
        """Forgets the named state, or every state if `name` is None.

        Memory that no remaining state shares is filled with poison, so that code which has kept a
        reference to it is caught.
        """
        names = [each for each in self._states if name in (None, each)]
        dropped = [local for each in names for local in self._states.pop(each).local_tensors()]
        if not dropped:
            return
        kept = (local for stored in self._states.values() for local in stored.local_tensors())
        spared = set(map(raw_memory.storage_id, kept))
        for local in dropped:
            identity, storage = raw_memory.storage_id(local), local.untyped_storage()
            # A storage that cannot be resized only borrows its memory, from a mapped file or a
            # bytes object, and must not be written.
            if identity not in spared and storage.resizable():
                spared.add(identity)
                raw_memory.poison_storage(storage)
