"""The states that a rank holds, by name."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch

from . import raw_memory, trees
from .tensor_kinds import real_locals


@dataclass
class Held:
    """One state. Its aliases share this object."""

    state: Any
    watched: list[torch.Tensor] = field(default_factory=list)

    def local_tensors(self) -> list[torch.Tensor]:
        return [local for leaf in trees.leaves(self.state) for local in real_locals(leaf)]


class Holdings:
    def __init__(self) -> None:
        self._states: dict[str, Held] = {}
        self.async_saves: dict[str, Any] = {}  # By checkpoint, until they are waited on.
        self.jobs: dict[str, Any] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._states

    def __getitem__(self, name: str) -> Held:
        return self._states[name]

    def put(self, name: str, held: Held) -> None:
        """Replaces any state of that name under all its aliases."""
        slot = self._states.setdefault(name, held)
        slot.state, slot.watched = held.state, held.watched

    def alias(self, name: str, existing: str) -> None:
        self._states[name] = self._states[existing]

    def drop(self, name: str | None) -> None:
        """Forgets one state, or all, and poisons the memory that no other shares."""
        names = [each for each in self._states if name in (None, each)]
        dropped = [local for each in names for local in self._states.pop(each).local_tensors()]
        if not dropped:
            return
        kept = (local for held in self._states.values() for local in held.local_tensors())
        spared = set(map(raw_memory.storage_id, kept))
        for local in dropped:
            identity, storage = raw_memory.storage_id(local), local.untyped_storage()
            # Memory that is only borrowed, from a mapped file or from bytes, cannot be resized.
            if identity not in spared and storage.resizable():
                spared.add(identity)
                raw_memory.poison_storage(storage)
