"""Collectives in flight, whose outputs are poison until somebody waits.

A real collective finishes when it likes, so a missing wait would show only by luck. Here the data
arrives inside `wait_tensor`, which every wait on an AsyncCollectiveTensor goes through.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence

import torch
from torch.distributed import _functional_collectives as collectives

from . import raw_memory, trees
from .holdings import Held
from .tensor_kinds import has_raw_memory, is_dtensor, is_sharded_tensor, unwrapped

# Set on a storage, which a tensor's views share, once it has been waited on.
_WAITED = "_shardproof_waited"


def is_pending(local: torch.Tensor) -> bool:
    """Whether it is the output of a collective, ours or a real one, that nobody has waited on."""
    return (
        isinstance(local, collectives.AsyncCollectiveTensor)
        and not local.completed
        and not getattr(unwrapped(local).untyped_storage(), _WAITED, False)
    )


class Deliveries:
    """Make only one: it hooks `wait_tensor` for the life of the process."""

    def __init__(self) -> None:
        self._due: dict[int, list[tuple[torch.Tensor, torch.Tensor]]] = {}
        self._unwrappers: list[Callable[[], None]] = []
        wait_tensor = collectives.wait_tensor

        @functools.wraps(wait_tensor)
        def deliver_and_wait(tensor: torch.Tensor) -> Any:
            self._deliver(unwrapped(tensor))
            return wait_tensor(tensor)

        collectives.wait_tensor = deliver_and_wait

    def unsettle(self, held: Held, paths: Sequence[Sequence[Any]]) -> None:
        """Makes one tensor pending, given every path that leads to it."""
        leaf = trees.at(held.state, paths[0])
        if is_sharded_tensor(leaf):
            for shard in leaf.local_shards():
                self._wrap_attribute(shard, "tensor")
        elif is_dtensor(leaf):
            self._wrap_attribute(leaf, "_local_tensor")
        else:
            wrapper = self._withhold(leaf)
            for path in paths:
                held.state = trees.put(held.state, path, wrapper)
                self._unwrappers.append(functools.partial(_unwrap_leaf, held, path, wrapper))

    def settle(self) -> None:
        """Delivers what nobody waited for, and makes the states plain again."""
        for due in list(self._due.values()):
            self._deliver(due[0][0])
        while self._unwrappers:
            self._unwrappers.pop()()

    def _wrap_attribute(self, owner: Any, name: str) -> None:
        local = getattr(owner, name)
        setattr(owner, name, self._withhold(local))
        self._unwrappers.append(lambda: setattr(owner, name, local))

    def _withhold(self, local: torch.Tensor) -> torch.Tensor:
        local = unwrapped(local)
        if not local.is_meta:
            bits = raw_memory.bits_of(local)
            self._due.setdefault(raw_memory.storage_id(local), []).append((bits, bits.clone()))
            raw_memory.poison(local)
        setattr(local.untyped_storage(), _WAITED, False)
        return collectives.AsyncCollectiveTensor(local)

    def _deliver(self, tensor: torch.Tensor) -> None:
        if has_raw_memory(tensor):
            setattr(tensor.untyped_storage(), _WAITED, True)
            for target, data in self._due.pop(raw_memory.storage_id(tensor), ()):
                target.copy_(data)
                raw_memory.poison(data)


def _unwrap_leaf(held: Held, path: Sequence[Any], wrapper: torch.Tensor) -> None:
    try:
        leaf = trees.at(held.state, path)
    except (LookupError, TypeError):
        return  # The subject has changed the tree, and the report will say so.
    if leaf is wrapper:
        held.state = trees.put(held.state, path, unwrapped(wrapper))
