"""Simulates collectives that are still in flight, to catch code that does not wait for them.

A real collective finishes at an unpredictable time, so a missing wait would show only by luck. A
simulated one is an AsyncCollectiveTensor whose memory holds poison. Its data is put back inside
`wait_tensor`, which every wait on such a tensor goes through.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence

import torch
from torch.distributed import _functional_collectives as collectives

from . import raw_memory, trees
from .state_store import StoredState
from .tensor_kinds import has_raw_memory, is_dtensor, is_sharded_tensor, unwrapped

# This attribute is true once a tensor has been waited on. It is set on the storage, so that it also
# covers the tensor's views.
_WAITED = "_shardproof_waited"


def is_pending(local: torch.Tensor) -> bool:
    """Returns whether the tensor awaits a collective, simulated or real."""
    return (
        isinstance(local, collectives.AsyncCollectiveTensor)
        and not local.completed
        and not getattr(unwrapped(local).untyped_storage(), _WAITED, False)
    )


class PendingCollectives:
    """A process may have only one instance, which patches `wait_tensor` for the process's life."""

    def __init__(self) -> None:
        # For each storage, its poisoned tensors, each with a copy of its true data.
        self._saved_data: dict[int, list[tuple[torch.Tensor, torch.Tensor]]] = {}
        self._unwrappers: list[Callable[[], None]] = []
        wait_tensor = collectives.wait_tensor

        @functools.wraps(wait_tensor)
        def complete_and_wait(tensor: torch.Tensor) -> Any:
            self._complete(unwrapped(tensor))
            return wait_tensor(tensor)

        collectives.wait_tensor = complete_and_wait

    def make_pending(self, stored: StoredState, paths: Sequence[Sequence[Any]]) -> None:
        """Makes one tensor of a state pending. A tied tensor has several `paths`."""
        leaf = trees.get_at(stored.state, paths[0])
        if is_sharded_tensor(leaf):
            for shard in leaf.local_shards():
                self._wrap_attribute(shard, "tensor")
        elif is_dtensor(leaf):
            self._wrap_attribute(leaf, "_local_tensor")
        else:
            wrapper = self._poison_and_wrap(leaf)
            for path in paths:
                stored.state = trees.set_at(stored.state, path, wrapper)
                self._unwrappers.append(functools.partial(_unwrap_leaf, stored, path, wrapper))

    def complete_all(self) -> None:
        """Restores the data that nobody has waited for, and unwraps the states' tensors."""
        for saved in list(self._saved_data.values()):
            self._complete(saved[0][0])
        while self._unwrappers:
            self._unwrappers.pop()()

    def _wrap_attribute(self, owner: Any, name: str) -> None:
        local = getattr(owner, name)
        setattr(owner, name, self._poison_and_wrap(local))
        self._unwrappers.append(lambda: setattr(owner, name, local))

    def _poison_and_wrap(self, local: torch.Tensor) -> torch.Tensor:
        local = unwrapped(local)
        if not local.is_meta:
            bits = raw_memory.bits_of(local)
            self._saved_data.setdefault(raw_memory.storage_id(local), []).append(
                (bits, bits.clone())
            )
            raw_memory.poison(local)
        setattr(local.untyped_storage(), _WAITED, False)
        return collectives.AsyncCollectiveTensor(local)

    def _complete(self, tensor: torch.Tensor) -> None:
        """Restores the data of every pending tensor that shares this tensor's storage."""
        if has_raw_memory(tensor):
            setattr(tensor.untyped_storage(), _WAITED, True)
            for target, data in self._saved_data.pop(raw_memory.storage_id(tensor), ()):
                target.copy_(data)
                raw_memory.poison(data)


def _unwrap_leaf(stored: StoredState, path: Sequence[Any], wrapper: torch.Tensor) -> None:
    try:
        leaf = trees.get_at(stored.state, path)
    except (LookupError, TypeError):
        return  # The subject has changed the tree, and the report will say so.
    if leaf is wrapper:
        stored.state = trees.set_at(stored.state, path, unwrapped(wrapper))
